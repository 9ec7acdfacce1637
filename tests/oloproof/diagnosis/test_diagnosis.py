import json
import re
import shutil

import pytest

from oloproof import ConfigError, Passage, Retrieval, diagnose, evaluate, rag_system
from oloproof.evaluators import ExactMatch
from oloproof_runner.store.rows import query_run
from support.planted import APP, calls, configure, row, staged
from support.workdir import RIGHT

PLANTED = {
    "RETRIEVAL_MISS": [row(f"miss{n}", "d9") for n in range(5)],
    "RANKED_OUT": [row(f"low{n}", "d3" if n else "d4") for n in range(7)],
    "CONTEXT_ASSEMBLY_LOSS": [row(f"cut{n}", "d2", size=4 + n % 2) for n in range(3)],
    "GENERATION_FAILURE": [row(f"dull{n}", quirk="dull") for n in range(2)],
}
SUITE = [row(f"fine{n}") for n in range(4)] + [one for rows in PLANTED.values() for one in rows]
DIAGNOSE = ("diagnose", "latest", "--criterion", "right", "--intervention")


@pytest.fixture
def ran(workdir):
    assert staged(workdir, SUITE).cli("run").code == 1
    calls(workdir)
    return workdir


def test_planted_faults_are_found_in_exactly_their_numbers(ran):
    parent = ran.store.run("latest").run.id
    done = ran.cli(*DIAGNOSE, "gold-context", "--json")
    found = done.json
    assert done.code == 0
    assert found["counts"] == {label: len(rows) for label, rows in PLANTED.items()} | {
        "UNRESOLVED": 0
    }
    totals = ("selected", "recovered", "control_passed", "confirmed", "missing")
    assert [found[key] for key in totals] == [17, 15, 0, 0, 0]
    for one in found["recommendations"]:
        assert one["scenario_ids"] == [case["id"] for case in PLANTED[one["label"]]]
    assert [
        (
            one["factor"],
            one["cases"],
            one["of"],
            {e["kind"]: e["value"] for e in one["experiments"]},
        )
        for one in found["recommendations"]
    ] == [
        ("ranking depth", 7, 15, {"reranker": None, "top_k": 5}),
        ("retrieval coverage", 5, 15, {"depth": None, "index_configuration": None}),
        ("context budget", 3, 15, {"token_budget": 15, "smaller_chunks": None}),
        ("generation with correct context", 2, 17, {"prompt_or_model": None}),
    ]
    # The gold context needs no retrieval, and the control reuses nothing.
    assert calls(ran) == (17, 34)
    control = ran.store.run(found["child_runs"][1]["run_id"])
    assert query_run(control, "SELECT count(*), count(reused_from) FROM judgments") == [(17, 0)]

    assert ran.cli("inspect", found["id"][7:15], "--json").json == found
    shown = ran.cli("inspect", found["id"]).out
    assert re.search(r"low0 +RANKED_OUT +relevant_ranked_below_top_k +\w+ +5", shown)
    assert "--intervention top-k --top-k 5" in shown
    assert not re.search(r"caus|due to|led to", shown)
    assert ran.cli("inspect", found["id"], "--case", "low0").out.count("low0") >= 3

    assert ran.cli("export", parent, "--output", "out").code == 0
    [exported] = ran.path.glob("out/**/diagnoses.jsonl")
    assert json.loads(exported.read_text()).items() >= found.items()
    ran.cli("report", "latest", "--html", "report.html")
    report = (ran.path / "report.html").read_text()
    assert all(words in report for words in (parent, "context budget", "a rule failed"))


def test_replays_confirm_the_cases_that_they_recover(ran):
    wider = ran.cli(*DIAGNOSE, "top-k", "--top-k", 4, "--json").json
    assert wider["intervention"] == {"kind": "top_k", "params": {"top_k": 4}}
    assert (wider["recovered"], wider["confirmed"], wider["counts"]["RANKED_OUT"]) == (6, 6, 7)
    assert calls(ran) == (17, 51)

    reranked = ran.cli(
        *DIAGNOSE, "reranker", "--reranker", "app:backwards", "--no-control", "--json"
    )
    confirmed = [c["scenario_id"] for c in reranked.json["cases"] if "confirmed" in c["strength"]]
    assert confirmed == [f"low{n}" for n in range(7)]
    assert reranked.json["parent_run_id"] == wider["parent_run_id"]
    assert "generation_deterministic" in reranked.json["assumptions"]
    # The retrievals and the run with the gold context are already there.
    assert calls(ran) == (0, 17)


def test_what_the_evidence_does_not_settle_is_unresolved(workdir, monkeypatch):
    cases = [
        row("flaky", quirk="flaky"),
        row("gold_errors", "d9", quirk="gold_errors"),
        row("control_errors", "d9", quirk="control_errors"),
        row("unlabelled", "d9", relevant=None),
        row("chunked", "d4", relevant=[{"doc_id": "d4", "chunk_id": "1"}]),
        row("picky", quirk="picky"),
        row("no_gold", "d9", gold_context=[]),
        row("errored", quirk="errors"),
    ]
    staged(workdir, cases, evaluators=[RIGHT | {"on_execution_error": "fail"}]).cli("run")
    monkeypatch.setenv("AGAIN", "control_errors")
    found = workdir.cli(*DIAGNOSE, "gold-context", "--json").json
    assert {case["scenario_id"]: case["reason"] for case in found["cases"]} == {
        "flaky": "unstable_under_control",
        "gold_errors": "intervention_evidence_missing",
        "control_errors": "intervention_evidence_missing",
        "unlabelled": "no_relevance_labels",
        "chunked": "relevance_unit_mismatch",
        "picky": "recovered_with_relevant_in_context",
    }
    assert found["selection"]["excluded"] == [{"reason": "no_gold_context", "count": 1}]
    assert (found["counts"]["UNRESOLVED"], found["recommendations"]) == (6, [])
    assert (found["recovered"], found["control_passed"], found["missing"]) == (3, 1, 2)
    assert "Missing a verdict in a rerun: 2" in workdir.cli("inspect", found["id"]).out


def test_child_runs_are_no_evidence_and_are_never_reused(ran):
    ran.cli(*DIAGNOSE, "gold-context", "--no-control")
    ran.policy({"id": "low", "metric": "right", "min": 0.5}, name="low.yaml")
    for command in (
        ("gate", "latest"),
        ("gate", "latest", "--policy", "low.yaml"),
        ("gate", "latest~1", "--baseline", ran.store.run("latest").run.id),
        ("compare", "latest", "latest~1"),
        ("compare", "latest~1", "latest"),
    ):
        done = ran.cli(*command)
        assert (done.code, "cannot be used as evidence for a release" in done.err) == (2, True), (
            command
        )
    assert ran.cli("gate", "latest~1", "--baseline", "latest").code == 2
    assert ran.cli("inspect", "latest", "--json").json["verdict"] is None
    assert "`diagnose` made this run" in ran.cli("inspect", "latest").out
    ran.cli("run")
    assert ran.cli("inspect", "latest", "--json").json["metrics"][0]["observed_failures"] == 17


def test_a_run_without_its_content_is_refused(ran):
    run_id = ran.store.run("latest").run.id
    bundle = ran.cli("push", run_id, "--to", "pushed").out.strip()
    shutil.rmtree(ran.path / ".oloproof")
    ran.cli("gate", "--baseline", bundle)
    done = ran.cli("diagnose", run_id, "--criterion", "right")
    assert (done.code, "stored without its content" in done.err) == (2, True)
    assert ran.store.documents("diagnosis") == []


def test_a_changed_system_or_evaluator_is_refused_before_any_call(ran):
    def refusal():
        done = ran.cli(*DIAGNOSE, "gold-context")
        assert (done.code, calls(ran), len(ran.store.runs(9))) == (2, (0, 0), 1)
        return done.err

    configure(ran, {"top_k": 4})
    assert "the system's settings have changed" in refusal()
    configure(ran, evaluators=[RIGHT | {"casefold": True}])
    assert "the evaluator of 'right' has changed" in refusal()
    configure(ran)
    ran.write("app.py", APP.replace("briefly", "fully"))
    assert "app.py has changed" in refusal()


def test_wrong_requests_are_refused(workdir):
    app = APP + "\ndef inventing(case, passages):\n    return [Passage(doc_id='d9')]\n"
    staged(workdir, SUITE[4:6], app=app, evaluators=[RIGHT, {"type": "hit_rate"}]).cli("run")
    for arguments, message in (
        (["gold"], "unknown intervention 'gold'"),
        (["top-k"], "give --top-k and --intervention top-k together"),
        (["gold-context", "--top-k", 2], "give --top-k and"),
        (["top-k", "--top-k", 0], "1 or more"),
        (["top-k", "--top-k", 6], "a depth of 5"),
        (["reranker", "--reranker", "app.py"], "module:name"),
        (["reranker", "--reranker", "app:log"], "must take (input, passages)"),
        (["reranker", "--reranker", "app:inventing"], "a passage that it was not given"),
        (["gold-context", "--criterion", "rihgt"], "Did you mean 'right'?"),
        (["gold-context", "--criterion", "hit_rate_at_5"], "measures the retrieval"),
    ):
        done = workdir.cli(*DIAGNOSE, *arguments)
        assert (done.code, message in done.err) == (2, True), done.err
    assert workdir.store.documents("diagnosis") == []


def test_a_child_run_that_is_cut_short_gives_no_diagnosis(ran):
    configure(ran, budget={"model_calls": 3})
    done = ran.cli(*DIAGNOSE, "gold-context")
    assert (done.code, "no diagnosis was made" in done.err) == (5, True)
    assert ran.store.documents("diagnosis") == []


def test_a_system_without_stages_runs_nothing(workdir):
    workdir.project([row("a"), row("b")], app="def answer(case):\n    return {'answer': 'no'}\n")
    workdir.cli("run")
    done = workdir.cli(*DIAGNOSE, "gold-context", "--json")
    assert [case["reason"] for case in done.json["cases"]] == ["intervention_unsupported"] * 2
    assert (done.code, done.json["child_runs"], len(workdir.store.runs(9))) == (0, [], 1)


@pytest.mark.parametrize("build", [lambda cls: cls, lambda cls: cls()], ids=["class", "instance"])
def test_the_sdk_diagnoses_an_async_system_with_replicates(workdir, monkeypatch, build):
    @rag_system(name="shelf", depth=3, top_k=1)
    class Shelf:
        async def retrieve(self, case, depth):
            return Retrieval(depth, [Passage(f"d{n}") for n in range(depth)])

        async def generate(self, case, context):
            return {"answer": "yes" if context[0].doc_id == case["wants"] else "no"}

    async def backwards(case, passages):
        return passages[::-1]

    monkeypatch.chdir(workdir.path)
    given = {"system": build(Shelf), "evaluators": [ExactMatch(criterion="right", field="answer")]}
    run = evaluate(dataset=[row("a"), row("b", "d2"), row("c", "d7")], replicates=2, **given).run
    found = diagnose(
        run.id, criterion="right", intervention="reranker", reranker=backwards, **given
    )
    assert [(case.scenario_id, case.label, case.strength) for case in found.cases] == [
        ("b", "RANKED_OUT", "replay_confirmed"),
        ("c", "RETRIEVAL_MISS", "intervention_recovery"),
    ]
    with pytest.raises(ConfigError, match="a reranker is a function"):
        diagnose(run.id, criterion="right", intervention="reranker", reranker="app:f", **given)
