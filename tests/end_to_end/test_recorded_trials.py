"""Recorded answers as trials, under a file's own columns, and as TREC files."""

import os
from pathlib import Path

import pytest

from oloproof_gatekeeper.intervals.cases import read_cases
from oloproof_runner.store.observations import observe
from support.workdir import NO_WORSE

SOLVED = {"type": "exact_match", "criterion": "right", "value": 1}
STEADY = {"id": "steady", "type": "pass_all_k", "source": "right", "k": 2}
EVERY_TIME = {"id": "steady", "type": "every_replicate", "criterion": "right"}


def column(name, path="log.csv"):
    columns = {"case_id": "task", "output": name, "replicate": "trial"}
    return {"name": "agent", "recorded": {"path": str(path), "columns": columns}}


def project(workdir, log, **keys):
    workdir.write("cases.jsonl", [{"id": name, "input": "q"} for name in "ab"])
    workdir.write("log.csv", "task,trial,new,old\n" + log.replace(" ", "\n"))
    workdir.config(system=column("new"), **{"evaluators": [SOLVED], **keys})


def cases_by_metric(workdir):
    done = workdir.cli("run")
    assert done.code == 0, done.err
    run = observe(workdir.store.run("latest"))
    return {spec.id: read_cases(run, spec) for spec in run.metrics}


def test_two_columns_of_trials_are_compared_and_verified(workdir):
    project(workdir, "a,0,1,0 b,0,1,1 a,1,1,1 b,1,0,0 a,2,1,0 b,2,1,0", metrics=[STEADY])
    workdir.config("old.yaml", system=column("old"), evaluators=[SOLVED])
    workdir.policy(NO_WORSE | {"metric": "steady"})
    assert workdir.cli("check").code == workdir.cli("plan").code == 0
    done = workdir.cli("gate", "--baseline-config", "old.yaml")
    assert "from 0.0% to 66.7%" in " ".join(done.out.split()), done.out + done.err
    assert workdir.cli("export", "latest", "--output", "bundle").code == 0
    assert workdir.cli("verify", "bundle").code == 0
    assert workdir.cli("gate", "--baseline-config", "oloproof.yaml").code == 2


def test_a_case_with_fewer_rows_has_missing_trials(workdir):
    strict = [SOLVED | {"on_execution_error": "fail"}]
    log = "a,0,1,0 a,1,1,0 a,2,1,0 b,0,1,0 b,1,1,0"
    project(workdir, log, evaluators=strict, metrics=[STEADY], replicates=3)
    steady = cases_by_metric(workdir)["steady"]
    assert (list(steady.lowest), list(steady.highest)) == ([1, 1 / 3], [1, 1])


@pytest.mark.parametrize("keys", [{}, {"replicates": 2}])
@pytest.mark.parametrize(
    ("metric", "words"),
    [(STEADY, "needs 2 trials of each case, but the run has 1"), (EVERY_TIME, "has only one")],
)
def test_one_answer_is_never_several_trials(workdir, metric, words, keys):
    project(workdir, "a,0,1,0 b,0,1,0", metrics=[metric], **keys)
    done = workdir.cli("run")
    assert (done.code, words in done.err) == (2, True)


@pytest.mark.parametrize(
    ("earlier", "compared", "code"),
    [
        ("a,0,1,0 b,0,1,0", "steady", 2),
        ("a,0,1,0 b,0,1,0", "again", 3),
        ("a,0,1,0 b,0,0,0 a,1,1,0 b,1,0,0", "steady", 2),
        ("a,0,1,0 b,0,0,0 a,1,1,0 b,1,1,0", "steady", 3),
    ],
)
def test_a_stored_baseline_needs_trials_only_where_they_are_compared(
    workdir, earlier, compared, code
):
    project(workdir, earlier)
    assert workdir.cli("run").code == 0
    evaluators = [SOLVED, SOLVED | {"criterion": "again"}]
    project(workdir, "a,0,1,0 b,0,1,0 a,1,0,0 b,1,1,0", evaluators=evaluators, metrics=[STEADY])
    workdir.policy(NO_WORSE | {"metric": compared})
    done = workdir.cli("gate", "--baseline", workdir.store.run("latest").run.id)
    assert (done.code, "too few separate trials" in done.err) == (code, code == 2), done.err


@pytest.mark.parametrize(
    ("expected", "evaluators"),
    [
        ("a refund", [SOLVED]),
        (None, [{"type": "contains", "criterion": "other", "value": "x"}, SOLVED]),
        ([2, 1], [{"type": "one_of", "criterion": "right"}]),
        ("1.0", [{"type": "exact_match", "criterion": "right"}, SOLVED | {"criterion": "other"}]),
    ],
)
def test_a_cell_takes_the_type_of_what_it_is_compared_with(workdir, expected, evaluators):
    project(workdir, "a,0,1.0,0", evaluators=evaluators)
    workdir.write("cases.jsonl", [{"id": "a", "input": "q", "expected": expected}])
    assert list(cases_by_metric(workdir)["right"].value) == [1]


@pytest.mark.component
def test_tau_bench_gives_its_published_figures(workdir):
    path = Path(os.environ["SHARED_DATA"], "tau-bench/rewards.csv")
    workdir.config(
        dataset=str(path),
        columns={"id": "task", "input": "task"},
        system=column("reward", path),
        evaluators=[SOLVED],
        metrics=[STEADY | {"id": f"k{k}", "k": k} for k in (1, 2, 3, 4)],
    )
    found = cases_by_metric(workdir)
    assert [round(found[f"k{k}"].value.mean(), 3) for k in (1, 2, 3, 4)] == [0.42, 0.273, 0.22, 0.2]


@pytest.mark.component
@pytest.mark.parametrize(
    ("qrels", "output", "level", "means"),
    [
        ("qrels.test", "aq", {}, {"ndcg_cut_10": 0.3016, "P_10": 0.3, "map": 0.1785}),
        ("qrels.rel_level", "aql", {"min_grade": 2}, {"recip_rank": 0.352}),
    ],
)
def test_trec_files_give_trec_evals_figures(workdir, qrels, output, level, means):
    folder = Path(os.environ["SHARED_DATA"], "trec_eval")
    measures = {
        "map": {"type": "average_precision", **level},
        "recip_rank": {"type": "mrr", "k": 1000, **level},
        "success_5": {"type": "hit_rate", "k": 5, **level},
    }
    for k in (10, 1000):
        measures[f"P_{k}"] = {"type": "precision", "k": k, **level}
        measures[f"recall_{k}"] = {"type": "recall", "k": k, **level}
        measures[f"ndcg_cut_{k}"] = {"type": "ndcg", "k": k}
    workdir.config(
        dataset=str(folder / qrels),
        system={"name": "standard", "recorded": str(folder / "results.test")},
        evaluators=[{"criterion": name, **options} for name, options in measures.items()],
    )
    found = cases_by_metric(workdir)
    lines = [line.split() for line in (folder / f"out.test.{output}").read_text().splitlines()]
    for name in measures:
        theirs = [float(value) for one, query, value in lines if one == name and query != "all"]
        assert list(found[name].value) == pytest.approx(theirs, abs=5.1e-5), name
    assert {name: round(found[name].value.mean(), 4) for name in means} == means
