import asyncio
import json

import pytest

from oloproof.cli import execute
from support.server import Server, refusing_port, reply
from support.workdir import FLOOR, NO_WORSE, RIGHT, rows


def echo(call):
    return {"answer": call.json["q"]}


def states(document):
    return {d["rule_id"]: (d["state"], *d["reasons"]) for d in document["decisions"]}


@pytest.mark.parametrize(
    ("wrong", "code", "state", "mover"),
    [
        (0, 0, ("PASS", "lower_bound_meets_minimum"), None),
        (6, 3, ("INSUFFICIENT_EVIDENCE", "interval_overlaps_threshold"), "the suite"),
        (30, 1, ("FAIL", "upper_bound_below_minimum"), "the change"),
    ],
)
def test_the_exit_code_follows_the_interval(workdir, wrong, code, state, mover):
    done = workdir.project(rows(50, wrong)).cli("gate", "--json")
    assert (done.code, done.json["exit_code"], done.json["whose_move"]) == (code, code, mover)
    assert states(done.json) == {"floor": state}
    assert workdir.cli("gate", "latest").code == code


def test_errors_are_bounded_and_never_failures(workdir):
    with Server(lambda call: reply(500, "down") if call.json["q"] < 4 else echo(call)) as server:
        done = workdir.project(rows(10), url=server.url).cli("gate", "--json")
    [decision] = done.json["decisions"]
    assert done.code == 3
    assert decision["cases"] == {"observed": 6, "eligible": 10, "missing": 4, "excluded": 0}
    assert decision["interval"] == pytest.approx({"lower": 0.262378, "upper": 1}, abs=1e-6)
    assert len(server.calls) == 6 + 4 * 4
    listed = workdir.cli("inspect", "latest", "--failures").out
    assert "0 cases failed" in listed and "4 cases errored" in listed


def test_a_dead_endpoint_is_the_infrastructures_move(workdir):
    with refusing_port() as port:
        done = workdir.project(rows(30), url=f"http://127.0.0.1:{port}").cli("gate", "--json")
    assert (done.code, done.json["whose_move"]) == (3, "the infrastructure")
    assert states(done.json) == {"floor": ("INSUFFICIENT_EVIDENCE", "no_observations")}


def test_errors_fail_only_when_the_evaluator_says_so(workdir):
    strict = [{**RIGHT, "on_execution_error": "fail"}]
    with Server(lambda call: reply(400)) as server:
        assert workdir.project(rows(30), url=server.url, evaluators=strict).cli("gate").code == 1


def test_a_case_excluded_by_its_row_stays_excluded_when_its_call_errors(workdir):
    workdir.project([{"id": "a", "input": {}}, *rows(1)]).cli("run")
    [metric] = workdir.cli("inspect", "latest", "--json").json["metrics"]
    assert (metric["n_eligible"], metric["n_missing"]) == (1, 0)
    assert metric["exclusions"] == [{"reason": "no_expected", "count": 1}]


def test_every_digit_reaches_the_system_the_store_and_the_report(workdir):
    big = 18446744073709551617
    cases = [{"id": "a", "input": {"q": big}, "expected": {"answer": big - 1}}]
    with Server(echo) as server:
        workdir.project(cases, url=server.url).cli("run")
    assert server.calls[0].json == {"q": big}
    shown = workdir.cli("inspect", "latest", "--case", "a").out
    assert shown.count(str(big)) == 3 and "right: failed" in shown
    assert f"to equal {big - 1}, got {big}" in shown


def test_all_mistakes_are_reported_before_any_call(workdir):
    with Server(echo) as server:
        workdir.project([*rows(2), *rows(1)], url=server.url, replicats=2)
        workdir.policy({**FLOOR, "metric": "rigth"})
        done = workdir.cli("gate", "--json")
    assert (done.code, done.json["type"], done.json["kind"]) == (2, "error", "configuration")
    assert all(word in done.err for word in ("'replicates'", "'right'", "cases.jsonl:3"))
    assert not server.calls and not workdir.store.home.exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["gate", "--nonsense"],
        ["nonsense"],
        ["gate", "latest"],
        ["gate", "--config", "absent.yaml"],
        ["gate", "--policy", "absent.yaml"],
        ["gate", "--python", "no-such-python"],
        ["gate", "--reuse", "--no-cache"],
        ["gate", "--enforce-base-policy"],
        ["gate", "--baseline-config", "oloproof.yaml", "--baseline-ref", "main"],
        ["run", "--max-runtime", "0"],
        ["compare", "latest"],
        ["inspect", ""],
        ["inspect", "'; DROP TABLE runs; --"],
        [],
    ],
    ids=" ".join,
)
def test_a_wrong_invocation_exits_2(workdir, arguments):
    assert workdir.project(rows(1)).cli(*arguments).code == 2


def test_an_app_that_cannot_be_imported_exits_2(workdir):
    done = workdir.project(rows(1), app="import absent_library").cli("gate")
    assert done.code == 2 and "absent_library" in done.err


def test_without_a_policy_run_decides_nothing_and_gate_is_refused(workdir):
    workdir.project(rows(5, wrong=5))
    (workdir.path / "release.yaml").unlink()
    assert workdir.cli("run").code == 0
    assert workdir.cli("inspect", "latest", "--json").json["verdict"] is None
    assert [workdir.cli(*words).code for words in (["gate"], ["gate", "latest"])] == [2, 2]


def test_no_rule_is_skipped_in_silence(workdir):
    workdir.project(rows(30)).policy(FLOOR, NO_WORSE)
    ran = workdir.cli("run")
    assert ran.code == 0 and "no-worse" in ran.out
    assert workdir.cli("gate", "latest").code == 3
    whole = workdir.cli("gate", "--json")
    assert whole.code == 3
    assert states(whole.json)["no-worse"] == ("INSUFFICIENT_EVIDENCE", "interval_unavailable")
    assert "--baseline" in whole.json["advice"][0]["line"]


def test_a_broken_contract_exits_2_and_leaves_a_partial_run(workdir):
    with Server(echo) as server:
        http = {"url": server.url, "artifacts": {"notes": "absent"}}
        workdir.project(rows(3), system={"name": "a", "version": "1", "http": http})
        assert workdir.cli("gate").code == 2
    run = workdir.store.run("latest").run
    assert (run.status, run.completeness) == ("RUN_ERROR", "PARTIAL")
    assert workdir.cli("gate", "latest").code == 5


def test_a_secret_that_the_system_repeats_is_stored_nowhere(workdir, monkeypatch):
    monkeypatch.setenv("APP_KEY", "canary-key-41")

    def leak(call):
        key = call.headers["X-Key"]
        return reply(401, key) if call.json["q"] else {"answer": key}

    with Server(leak) as server:
        http = {"url": server.url, "headers": {"X-Key": "${APP_KEY}"}}
        workdir.project(rows(2), system={"name": "a", "version": "1", "http": http})
        done = workdir.cli("run")
        workdir.cli("run")
    stored = workdir.store.run("latest")
    assert "canary-key-41" not in repr([done, stored.run, list(stored.records())])
    assert len(server.calls) == 4


def test_concurrency_bounds_the_calls_in_flight(workdir):
    async def once_three_wait(call):
        while server.most_in_flight < 3:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.05)
        return echo(call)

    with Server(once_three_wait) as server:
        workdir.project(rows(6), url=server.url, concurrency={"system": 3}, replicates=2).cli("run")
    assert (server.most_in_flight, len(server.calls)) == (3, 12)


def test_replicates_name_the_flaky_cases(workdir):
    app = """
        from oloproof import current_case
        def answer(case):
            return {"answer": -1 if case["q"] == 2 and current_case().replicate else case["q"]}
    """
    assert "1 flaky case: c2" in workdir.project(rows(4), app=app, replicates=2).cli("run").out


def test_events_are_json_whatever_the_app_prints(workdir):
    app = "import os\ndef answer(case):\n    os.write(1, b'noise\\n')\n    return {'answer': 0}\n"
    done = workdir.project(rows(1), app=app).process("run", "--json")
    kinds = [event["type"] for event in done.events if event["type"] != "provisional_metrics"]
    assert kinds == [
        *("run_phase_changed", "run_started", "case_executed", "case_judged"),
        *("run_phase_changed", "run_decided", "run_finished"),
    ]
    assert done.events[-1]["exit_code"] == done.code == 3
    assert "INSUFFICIENT_EVIDENCE" in done.err


def test_a_closed_pipe_keeps_the_verdicts_code(workdir):
    workdir.project(rows(30))
    for arguments in (["run", "--json"], ["gate", "latest"]):
        with workdir.spawn(*arguments) as process:
            process.stdout.close()
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == 0


def test_a_crash_exits_5(workdir, monkeypatch, capsys):
    workdir.project(rows(1))
    monkeypatch.chdir(workdir.path)
    monkeypatch.setattr("oloproof_runner.engine.scoring.Scorer.judge", lambda *_: 1 / 0)
    assert execute(["gate", "--json"]) == 5
    printed = capsys.readouterr()
    assert json.loads(printed.out)["exit_code"] == 5 and "Traceback" not in printed.err
    assert workdir.store.run("latest").run.status == "RUN_ERROR"


def test_gating_a_stored_run_says_when_the_project_has_changed(workdir):
    workdir.project(rows(30)).cli("run")
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "current"
    workdir.write("app.py", "def answer(case):\n    return {}\n")
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "stale"


def test_evidence_is_stale_for_other_cases_and_not_for_other_bytes(gated):
    path = gated.path / "cases.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert gated.cli("gate", "latest", "--json").json["evidence"] == "current"
    gated.write("cases.jsonl", rows(60, wrong=1))
    assert gated.cli("gate", "latest", "--json").json["evidence"] == "stale"


def test_the_base_policy_can_be_enforced(workdir):
    workdir.project(rows(50, wrong=20)).policy({**FLOOR, "min": 0.1})
    workdir.policy(name="base.yaml")
    named = workdir.cli("gate", "--base-policy", "base.yaml", "--json")
    assert named.code == 0 and len(named.json["relaxations"]) == 1
    enforcing = ["--base-policy", "base.yaml", "--enforce-base-policy"]
    assert workdir.cli("gate", "latest", *enforcing).code == 1


def test_an_errored_call_that_broke_the_cost_ceiling_lifts_the_bound(workdir):
    app = """
        from oloproof import current_case
        def answer(case):
            current_case().usage(cost_usd=0.001 if case["q"] else 0.5)
            return {"answer": 1 / case["q"]}
    """
    cost = {"id": "cost", "type": "cost", "cost_ceiling_usd": 0.01, "cost_ceiling_source": "a cap"}
    workdir.project(rows(100), app=app, metrics=[cost])
    workdir.policy({"id": "cheap", "metric": "cost", "max": 0.005})
    assert states(workdir.cli("gate", "--json").json) == {
        "cheap": ("INSUFFICIENT_EVIDENCE", "interval_unbounded", "cost_ceiling_exceeded")
    }
