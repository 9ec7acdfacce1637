"""Reruns of an unchanged system, which must not pick its calls by how they ended."""

import pytest

from support.workdir import FLOOR, RIGHT, rows

STRICT = [{**RIGHT, "on_execution_error": "fail"}]
P95 = {"id": "p95", "type": "quantile", "source": "latency_ms", "quantile": 0.95}
# What it does to which cases is set from outside the project, as a server's luck would be.
UNLUCKY = """
import json, os, signal, time
from pathlib import Path
from oloproof import TransientError, rag_system

def answer(case):
    statement, unlucky = json.loads(Path("../luck.json").read_text())
    if case["q"] in unlucky:
        exec(statement)
    return {"answer": case["q"]}

@rag_system(name="app", depth=1, top_k=1)
class Staged:
    def retrieve(self, case, depth):
        return {"depth": 1, "candidates": [{"doc_id": "d"}]}

    def generate(self, case, context):
        return answer(case)
"""
CRASH, BUSY = "1 / 0", "raise TransientError('busy')"


def run(workdir, statement=CRASH, unlucky=(), *options):
    workdir.write("../luck.json", [[statement, list(unlucky)]])
    return workdir.cli("run", *options).code


def executions(workdir):
    return [result.execution for result in workdir.store.run("latest").results()]


def reused(workdir):
    return sum(one.reused_from is not None for one in executions(workdir))


@pytest.mark.parametrize(
    ("statement", "evaluators", "code"),
    [(CRASH, STRICT, 1), (BUSY, STRICT, 1), (CRASH, [RIGHT], 3)],
)
def test_reruns_never_pass_an_app_that_errs_on_30_percent_of_calls(
    workdir, statement, evaluators, code
):
    workdir.project(rows(50), app=UNLUCKY, evaluators=evaluators).policy({**FLOOR, "min": 0.9})
    codes = [run(workdir, statement, range(start, start + 15)) for start in (0, 15, 30)]
    assert codes == [code] * 3
    assert reused(workdir) == 0


def test_an_outage_is_made_good_alone_until_errors_count(workdir):
    workdir.project(rows(4), app=UNLUCKY)
    run(workdir, BUSY, [0])
    run(workdir)
    assert reused(workdir) == 3
    workdir.cli("prune", "--keep", 1)
    workdir.config(evaluators=STRICT)
    run(workdir)
    assert reused(workdir) == 0
    run(workdir)
    assert reused(workdir) == 4


@pytest.mark.parametrize(
    ("config", "rule"), [({}, {"max_missing_fraction": 0.1}), ({"metrics": [P95]}, {})]
)
def test_errors_also_count_for_a_limit_on_them_and_for_latency(workdir, config, rule):
    workdir.project(rows(4), app=UNLUCKY, **config).policy(FLOOR | rule)
    run(workdir, BUSY, [0])
    run(workdir)
    assert reused(workdir) == 0


def test_an_older_run_does_not_stand_in_for_one_with_errors(workdir):
    workdir.project(rows(4), app=UNLUCKY, evaluators=STRICT)
    run(workdir)
    run(workdir, CRASH, [0], "--no-cache")
    run(workdir)
    assert reused(workdir) == 0


def test_a_case_that_errs_in_every_run_costs_the_others_one_rerun(workdir):
    workdir.project(rows(4), app=UNLUCKY)
    counts = []
    for _ in range(3):
        run(workdir, CRASH, [0])
        counts.append(reused(workdir))
    assert counts == [0, 0, 3]


def test_retrievals_are_not_reused_from_a_run_with_errors(workdir):
    system = {"name": "app", "rag": {"object": "app:Staged"}}
    workdir.project(rows(4), app=UNLUCKY, system=system, evaluators=STRICT)
    run(workdir, CRASH, [0])
    run(workdir)
    assert {(one.reused_from, one.retrieval_reused_from) for one in executions(workdir)} == {
        (None, None)
    }


@pytest.mark.parametrize(("evaluators", "expected"), [(STRICT, 0), ([RIGHT], 3)])
def test_a_run_that_abandoned_a_hung_call_is_reused_unless_errors_count(
    workdir, evaluators, expected
):
    workdir.project(rows(4), app=UNLUCKY, evaluators=evaluators, concurrency={"system": 1})
    assert run(workdir, "os.kill(os.getppid(), signal.SIGTERM); time.sleep(600)", [3]) == 5
    run(workdir)
    assert reused(workdir) == expected


def test_a_spent_budget_abandons_no_call(workdir):
    workdir.project(rows(4), app=UNLUCKY, evaluators=STRICT, budget={"model_calls": 3})
    assert run(workdir) == 5
    run(workdir)
    assert reused(workdir) == 3


def test_a_crash_of_the_process_that_does_not_recur_is_still_an_error(workdir):
    workdir.project(rows(8), app=UNLUCKY, evaluators=STRICT)
    run(workdir, "if not os.path.exists('../once'): os.mkdir('../once'); os._exit(1)", [2])
    assert [one.error_kind for one in executions(workdir) if one.error_kind] == ["process_died"]


@pytest.mark.parametrize(("evaluators", "expected"), [(STRICT, 0), ([RIGHT], 3)])
def test_the_estimate_and_the_report_tell_what_errors_did_to_reuse(workdir, evaluators, expected):
    workdir.project(rows(4), app=UNLUCKY, evaluators=evaluators)
    run(workdir, BUSY, [0])
    said = f"no call was reused after {workdir.store.run('latest').run.id}"
    assert workdir.cli("run", "--estimate", "--json").json["reused"] == expected
    run(workdir)
    assert reused(workdir) == expected
    workdir.cli("report", "latest", "--summary-file", "../report.md")
    report = (workdir.path / "../report.md").read_text().replace("`", "")
    assert (said in report) == (not expected)
    assert "no call was reused" not in " ".join(workdir.cli("run").out.split())
