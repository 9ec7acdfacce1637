"""A session's repeats: fresh for every kind of system, and stored like any record."""

import asyncio
from contextlib import chdir
from pathlib import Path

import pytest

from oloproof.gate.context import ProjectContext
from oloproof_runner.engine.interface import Answers, Listener, RepeatRequest, Reuse
from oloproof_runner.engine.staleness import changed_code
from oloproof_runner.repeats import judgments_of
from oloproof_runner.store import Store
from oloproof_runner.store.observations import observe
from oloproof_runner.store.queries.spending import budget_spent
from support import planted
from support.judges import Provider, rubric_judge
from support.server import Server
from support.workdir import RIGHT, rows

REUSING = Reuse()


def repeat(workdir, calls, criteria=("right",), reuse=REUSING, before=lambda: None):
    """Run every case, make the repeats, and return them."""

    async def run(context, project):
        async with context.runner.start(project, reuse, Listener()) as session:
            await session.advance(range(session.run.n_cases))
            before()
            request = RepeatRequest(calls=calls, criteria=list(criteria))
            made = await session.repeat(request, session)
            await session.complete(None)
            return made

    with chdir(workdir.path):
        context = ProjectContext(Path("oloproof.yaml"))
        with context.project(None) as project:
            return asyncio.run(run(context, project))


def test_a_repeat_retrieves_afresh_is_priced_and_records_what_it_reads(workdir):
    reads = '    if current_case().replicate:\n        Path("later.txt").read_text()\n'
    app = planted.APP.replace("def log(stage):\n", f"def log(stage):\n{reads}")
    planted.staged(workdir, [planted.row("a")], app=app).write("later.txt", "one")
    made = repeat(workdir, [(0, 1), (0, 2)])
    stored = workdir.store.run("latest")
    assert (planted.calls(workdir), [one.cost_usd for one in made]) == ((3, 3), [3, 3])
    assert (budget_spent(stored)["usd"], changed_code(stored, workdir.path)) == (9, [])
    workdir.write("later.txt", "two")
    assert changed_code(stored, workdir.path) == ["the system's files"]


def test_a_repeat_is_judged_afresh_scrubbed_copied_and_pruned(workdir, monkeypatch, tmp_path):
    monkeypatch.setenv("APP_KEY", "canary-key-41")
    provider, long = Provider(), "x" * 20_000

    def app(call):
        return {"answer": 0, "more": f"{call.headers['X-Key']} {long}"}

    def turn_against():
        provider.fails, provider.model = {0}, "m-2"

    with Server(app) as server, Server(provider) as judge:
        http = {"url": server.url, "headers": {"X-Key": "${APP_KEY}"}}
        judges = [rubric_judge(judge.url), rubric_judge(judge.url, criterion="unread")]
        system = {"name": "app", "version": "1", "http": http}
        workdir.project(rows(1), system=system, evaluators=[RIGHT, *judges])
        [made] = repeat(workdir, [(0, 1)], ["good"], before=turn_against)
    assert {name: one.rationale for name, one in judgments_of(made).items()} == {"good": "no date"}
    assert (long in made.output_json, "canary" in repr(made)) == (True, False)

    stored = workdir.store.run("latest")
    copy = Store(tmp_path / "other").import_run(stored.run, stored.records())
    assert list(copy.repeats()) == [made]
    observed = observe(copy)
    assert [one.values for one in observed.repeats] == [{"good": 0}]
    good = observed.series["good"]
    assert (good.values, good.served_models) == ([1], ["m-1", "m-2"])
    workdir.store.delete([stored.run.id])
    with workdir.store.writing() as connection:
        assert connection.execute("FROM repeats").fetchall() == []


def test_a_run_that_took_its_answers_calls_only_the_system_that_gave_them(workdir):
    with Server(lambda call: {"answer": call.number}) as server:
        workdir.project(rows(1), url=server.url)
        repeat(workdir, [])
        reuse = Reuse(answers=Answers(run_id=workdir.store.run("latest").run.id))
        assert [one.output_json for one in repeat(workdir, [(0, 1)], reuse=reuse)] == [
            '{"answer":1}'
        ]
        workdir.config(url=f"{server.url}/other")
        assert (repeat(workdir, [(0, 1)], reuse=reuse), len(server.calls)) == (None, 2)


def test_recorded_answers_cannot_be_repeated(workdir):
    workdir.project(rows(1), system={"name": "app", "recorded": "answers.jsonl"})
    workdir.write("answers.jsonl", [{"case_id": "c0", "input": {"q": 0}, "output": {"answer": 1}}])
    assert repeat(workdir, [(0, 1)]) is None


def test_a_cancelled_round_keeps_the_repeats_that_ended(workdir):
    running = []

    async def app(call):
        if call.number == 2:
            running[0].get_loop().call_soon_threadsafe(running[0].cancel)
            await asyncio.Event().wait()
        return {"answer": 1}

    with Server(app) as server, pytest.raises(asyncio.CancelledError):
        workdir.project(rows(1), url=server.url, concurrency={"system": 1})
        repeat(workdir, [(0, 1), (0, 2)], before=lambda: running.append(asyncio.current_task()))
    stored = workdir.store.run("latest")
    assert (stored.run.status, [one.replicate for one in stored.repeats()]) == ("CANCELLED", [1])
