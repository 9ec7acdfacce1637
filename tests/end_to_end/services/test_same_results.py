"""Through the services, every command gives what it gives embedded."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import replace

from oloproof.decisions.records import GateRecords
from oloproof_runner.store.observations import observe
from support.server import Server
from support.workdir import ECHO_APP, FLOOR, NO_WORSE, RIGHT, rows

WRONG_APP = "def answer(case):\n    return {'answer': None}\n"
OF_ONE_RUN = {"id", "created_at", "finished_at", "trace_id"}


def evidence(stored):
    results = [
        (one.case, one.execution and replace(one.execution, latency_ms=None), one.judgments)
        for one in stored.results()
    ]
    names = sorted(span.name for span in stored.spans())
    return stored.run.model_dump(exclude=OF_ONE_RUN), observe(stored), results, names


def assert_same(workdir, both, *arguments, n_runs=1):
    """Return the exit code that both ways gave."""
    seen = []
    for way in ([], both):
        done = workdir.cli("gate", "--json", "--no-cache", *arguments, *way)
        assert "decisions" in done.json, done.err
        runs = list(map(evidence, workdir.store.runs(n_runs)))
        terms = GateRecords(workdir.store).own_gate(workdir.store.run("latest").run.id)
        seen.append((done.code, terms.assessment, runs))
    assert seen[0] == seen[1]
    return done.code


def test_a_callable_with_files_slices_and_awkward_values(workdir, both, runner_store):
    cases = [row | {"metadata": {"odd": n % 2}} for n, row in enumerate(rows(12, wrong=8))]
    cases[0]["input"]["q"] = [18446744073709551617, "\ud800 \u2028 é", "x" * 70_000]
    schema = {"type": "json_schema", "criterion": "shaped", "schema": "shape.json"}
    workdir.write("shape.json", '{"required": ["answer"]}')
    workdir.project(cases, evaluators=[RIGHT, schema], slices=["metadata.odd"], replicates=2)

    assert assert_same(workdir, both) == 1
    assert runner_store.run("latest").run == workdir.store.run("latest").run
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "current"


def test_csv_cells_still_take_the_type_of_the_output(workdir, both):
    workdir.project([], app="def answer(case):\n    return {'answer': int(case['q'])}\n")
    workdir.write(
        "cases.csv", "input.q,expected.answer\n" + "".join(f"{n},{n}\n" for n in range(20))
    )
    workdir.config(dataset="cases.csv")
    assert assert_same(workdir, both) == 0


def test_files_of_several_formats_are_mapped_once_and_keep_their_types(workdir, both):
    columns = {"input": {"q": "question"}, "expected": {"answer": "truth"}}
    app = "def answer(case):\n    return {'answer': int(case['q'])}\n"
    workdir.project([], app=app, dataset=["a.json", "b.csv"], columns=columns)
    workdir.write("a.json", '[{"question": "1", "truth": "1"}]')
    workdir.write("b.csv", "question,truth\n2,2\n")
    assert_same(workdir, both)
    results = workdir.store.run("latest").results()
    assert [one.judgments["right"].passed for one in results] == [False, True]


def test_a_decorator_still_fills_in_what_the_config_leaves_unset(workdir, both):
    workdir.write(
        "checks.py",
        """
        from oloproof import evaluator

        @evaluator(criterion="right", deterministic=True)
        def check(case):
            return True
        """,
    )
    workdir.project(rows(20), evaluators=[{"type": "python", "function": "checks:check"}])
    assert assert_same(workdir, both) == 0


def test_early_stopping_beside_a_baseline_leaves_the_candidate_latest(workdir, both):
    cases = [row | {"metadata": {"third": n % 3}} for n, row in enumerate(rows(200))]
    workdir.project(cases, app=WRONG_APP, slices=["metadata.third"])
    workdir.write("old/app.py", ECHO_APP)
    workdir.config("old/oloproof.yaml")
    workdir.policy(FLOOR, NO_WORSE, early_stopping=True)

    assert assert_same(workdir, both, "--baseline-config", "old/oloproof.yaml", n_runs=2) == 1
    latest = workdir.store.run("latest")
    assert latest.run.status == "DECIDED_EARLY"
    assert all(one.failed for one in latest.results() if one.execution)


def test_a_git_ref_runs_its_own_code(workdir, both, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    workdir.project(rows(20)).policy(NO_WORSE)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "start"]):
        subprocess.run(["git", *command], cwd=workdir.path, check=True)
    workdir.write("app.py", WRONG_APP)

    assert workdir.cli("gate", "--baseline-ref", "HEAD", *both).code == 1


def test_an_app_that_is_installed_outside_the_allowed_folders(workdir, both):
    system = {"name": "app", "callable": "json:dumps"}
    workdir.project(rows(20), system=system)
    assert assert_same(workdir, both) == 3


def test_progress_events_and_reuse(workdir, both, echo):
    workdir.project(rows(5), url=echo.url)
    for reused in (False, True):
        events = workdir.cli("run", "--json", *both).events
        calls = [event["from_cache"] for event in events if event["type"] == "case_executed"]
        assert calls == [reused] * 5
        assert [e["passed"] for e in events if e["type"] == "case_judged"] == [True] * 5
    assert len(echo.calls) == 5


def test_a_file_read_while_answering_makes_the_copy_stale(workdir, both):
    workdir.write("prompt.txt", "one")
    workdir.project(rows(2), app="def answer(case):\n    return open('prompt.txt').read()\n")
    workdir.cli("run", *both)
    workdir.write("prompt.txt", "two")
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "stale"


def test_a_file_behind_answers_that_another_client_made_does_so_too(workdir, both):
    workdir.write("prompt.txt", "one")
    workdir.project(rows(2), app="def answer(case):\n    return open('prompt.txt').read()\n")
    workdir.cli("run", *both)
    shutil.rmtree(workdir.path / ".oloproof")
    assert workdir.cli("gate", "--reuse", "--json", *both).json["calls"]["reused"] == 2
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "current"
    workdir.write("prompt.txt", "two")
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "stale"


def test_the_app_may_read_through_a_link_and_still_be_reused(workdir, both):
    (workdir.path / "model.bin").symlink_to(__file__)
    workdir.project(rows(1), app="def answer(case):\n    return len(open('model.bin').read())\n")
    assert [workdir.cli("run", *both).code for _ in range(2)] == [3, 3]
    [result] = workdir.store.run("latest").results()
    assert result.execution.reused_from == workdir.store.run("latest~1").run.id


def test_a_broken_contract_exits_2_and_keeps_the_run(workdir, both, echo):
    http = {"url": echo.url, "artifacts": {"retrieval/v1": "absent"}}
    workdir.project(rows(2), system={"name": "app", "version": "1", "http": http})
    assert workdir.cli("gate", *both).code == 2
    run = workdir.store.run("latest").run
    assert (run.status, run.stop_reason) == ("RUN_ERROR", "contract_broken")


def test_a_question_that_cannot_be_answered_exits_2(workdir, gated, both):
    workdir.config(evaluators=[RIGHT | {"type": "contains"}])
    workdir.policy(NO_WORSE)
    before = workdir.store.run("latest").run.id
    done = workdir.cli("gate", "--baseline", "latest", *both)
    assert (done.code, workdir.store.run("latest").run.id) == (2, before)
    assert "did not measure right as today's files do, and cannot be scored again" in done.err
    workdir.cli("run", *both)
    done = workdir.cli("compare", "latest", before, *both[2:])
    assert done.code == 2
    assert "different versions of its evaluator" in done.err


def test_the_gatekeeper_is_sent_no_content(workdir, gatekeeper):
    def relay(call):
        headers = {"Content-Type": "application/json"}
        request = {"content": call.body, "headers": headers}
        return gatekeeper.client.request(call.method, call.path, **request).json()

    text = "canary-text-42"
    case = {"id": text, "input": {"q": text}, "expected": {"answer": text}}
    workdir.project(
        [case | {"metadata": {"to": text}}], slices=["metadata.to"], min_slice_support=1
    )
    with Server(relay) as tap:
        done = workdir.cli("gate", "--gatekeeper-url", tap.url)
    assert (done.code, f"metadata.to={text}" in done.out) == (3, True)
    assert json.loads(tap.calls[-1].body)["candidate"]["series"]["right"]["values"] == [1]
    assert not any(text.encode() in call.body for call in tap.calls)
