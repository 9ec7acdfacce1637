import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from oloproof.bundles.fetch import fetch_run
from oloproof.bundles.push import push
from oloproof.decisions.decide import embedded_gatekeeper
from oloproof.decisions.local_decider import LocalDecider
from oloproof_gatekeeper.intervals import judge_misses
from oloproof_gatekeeper.intervals.cases import read_cases
from oloproof_gatekeeper.metrics import pairs
from oloproof_gatekeeper.observations import JudgeCounts
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason, Trust
from support.bundles import all_text, editing, elsewhere, pushed
from support.gatekeeper import validated
from support.workdir import FLOOR, NO_WORSE, RIGHT, Workdir, rows

APP = """
    def answer(case):
        if case["q"] % {errors} == 3:
            raise ValueError("down")
        return {{"answer": case["q"] if case["q"] % {wrong} else -5, "score": case["q"] / 200}}

    def closeness(case):
        return case.output["score"]

    def judge(case):
        return case.output["answer"] >= 0
"""
SCOPE = "slice/metadata.lang=pt"
ON_SLICE = {**NO_WORSE, "id": "on-slice", "scope": SCOPE, "min_support": 10}
FAMILY = [{"id": "slices", "rules": ["no-worse", "on-slice"]}]
CLOSENESS = {
    "type": "python",
    "function": "scoring:closeness",
    "score_range": [0, 1],
    "deterministic": True,
}


def in_two_languages(positions):
    cases = rows(200)
    return [cases[n] | {"metadata": {"lang": "pt" if n % 3 else "en"}} for n in positions]


def compared(workdir, *rules, policy=None, **config):
    """Gate a candidate against a baseline whose suite, failures and errors all differ."""
    config.setdefault("slices", ["metadata.lang"])
    workdir.write("scoring.py", APP.format(wrong=1, errors=1))
    workdir.project(in_two_languages(range(110)), app=APP.format(wrong=11, errors=50), **config)
    workdir.cli("run")
    workdir.write("cases.jsonl", in_two_languages(range(120, 5, -1)))
    workdir.write("app.py", APP.format(wrong=4, errors=37))
    workdir.policy(*rules, **policy or {})
    done = workdir.cli("gate", "--baseline", "latest", "--json")
    assert done.code in (0, 1, 3), done.err
    return done


@pytest.fixture(scope="module")
def _on_a_slice(tmp_path_factory):
    workdir = Workdir(tmp_path_factory.mktemp("sliced"))
    return workdir, compared(workdir, NO_WORSE, ON_SLICE, policy={"families": FAMILY}).json


@pytest.fixture
def on_a_slice(workdir, _on_a_slice):
    """Fills the project, and gives what its gate printed."""
    workdir.copy(_on_a_slice[0])
    return _on_a_slice[1]


def verified(workdir, bundle):
    return workdir.cli("verify", bundle, "--json").json


def verified_as_format_4(workdir, bundle, monkeypatch):
    with editing(bundle, "manifest.json") as manifest:
        manifest["version"] = 4
    monkeypatch.setattr("oloproof.bundles.rows._NEW_IN_FORMAT_5", set())
    return verified(workdir, bundle)


@pytest.mark.parametrize(
    ("config", "policy"),
    [
        ({}, {}),
        ({"replicates": 2}, {}),
        ({"evaluators": [RIGHT | {"on_execution_error": "fail"}]}, {"confidence_level": 0.9}),
        ({}, {"early_stopping": True, "early_stopping_seed": 1}),
    ],
)
def test_a_rule_on_a_slice_is_verified_though_its_cases_are_not_named(workdir, config, policy):
    policy = {"families": FAMILY, **policy}
    gate = compared(workdir, FLOOR, NO_WORSE, ON_SLICE, policy=policy, **config)
    bundle = pushed(workdir)

    found = verified(elsewhere(workdir), bundle)

    assert (found["exit_code"], found["gate"]["exit_code"]) == (0, gate.code), found
    assert found["confirmed"] == ["floor", "no-worse", "on-slice"]
    assert found["from_tallies"] == ["on-slice"]
    for name in ("cases.jsonl", "baseline-cases.jsonl"):
        assert "lang" not in (bundle / name).read_text()


def test_slice_counts_must_give_the_decision_and_fit_the_records(workdir, on_a_slice):
    bundle = pushed(workdir).rename(workdir.path / "edited")
    for change, said in ((-1, "do not match those recomputed"), (501, "are not in the records")):
        with editing(bundle, "run.json") as document:
            counts = document["withheld_slices"][SCOPE]
            [broken] = [key for key in counts if '\\"fail\\",\\"pass\\"' in key]
            counts[broken] += change
        done = workdir.cli("verify", bundle)
        assert (done.code, said in done.out + done.err) == (2, True)


def test_scores_on_a_slice_would_name_its_cases_so_they_are_not_verified(workdir):
    on_scores = ON_SLICE | {"metric": "closeness"}
    evaluators = [RIGHT, CLOSENESS]
    compared(
        workdir, FLOOR, NO_WORSE, on_scores, policy={"families": FAMILY}, evaluators=evaluators
    )
    bundle = pushed(workdir)

    found = verified(workdir, bundle)

    assert (found["exit_code"], found["verified"]) == (3, False)
    assert (found["confirmed"], found["unverifiable"]) == (["floor"], ["no-worse", "on-slice"])
    assert json.loads((bundle / "run.json").read_text())["withheld_slices"][SCOPE] is None
    assert "Partly verified" in workdir.cli("verify", bundle).out
    assert workdir.cli("verify", workdir.cli("export").out.strip()).code == 0


def test_a_redacted_baseline_serves_a_rule_on_a_slice_of_the_suite(workdir, on_a_slice):
    other = elsewhere(workdir)
    for name in ("cases.jsonl", "app.py", "oloproof.yaml", "release.yaml"):
        other.write(name, (workdir.path / name).read_text())

    remote = other.cli("gate", "--baseline", pushed(workdir, "latest~1"), "--json").json

    assert remote["decisions"][1]["interval"] == on_a_slice["decisions"][1]["interval"]
    assert remote["decisions"][1]["cases"]["observed"] > 60
    assert verified(other, pushed(other))["confirmed"] == ["no-worse", "on-slice"]


@pytest.mark.parametrize("egress", [["artifacts"], ["raw_outputs", "artifacts"]])
def test_a_slice_of_the_baselines_calls_needs_its_content(workdir, egress):
    rule = ON_SLICE | {"scope": "slice/confidence:0.5=lt_0.5"}
    config = {"slices": ["confidence:0.5"], "egress": egress}
    compared(workdir, NO_WORSE, rule, policy={"families": FAMILY}, **config)
    assert verified(workdir, pushed(workdir))["confirmed"] == ["no-worse", "on-slice"]
    bundle = pushed(workdir, "latest~1")
    shutil.rmtree(workdir.path / ".oloproof")

    done = workdir.cli("gate", "--baseline", bundle)

    decision = workdir.cli("inspect", "--json").json["verdict"]["decisions"][1]
    is_whole = "raw_outputs" in egress
    assert ("The baseline is redacted" in done.out) is not is_whole
    assert (decision["cases"]["observed"] > 0) is is_whole
    assert decision["state"] != "PASS"


def test_a_judges_trust_and_labels_travel_with_the_bundle(workdir):
    judge = {"type": "python", "function": "app:judge", "criterion": "right"}
    app = APP.format(wrong=9, errors=1000)
    workdir.project(rows(150), app=app, evaluators=[judge]).cli("gate")
    result = LocalDecider(workdir.store).recall(workdir.store.run("latest"))
    observed = result.request.candidate
    labels = {slot: bool(slot % 9) for slot in range(10, 70)} | {71: None}
    series = observed.series["right"].model_copy(
        update={"trust": Trust.VALIDATED, "labels": labels}
    )
    request = result.request.model_copy(
        update={"candidate": observed.model_copy(update={"series": {"right": series}})}
    )
    labelled = replace(result, request=request, assessment=embedded_gatekeeper(request))
    assert labelled.assessment.metrics[0].ppi.n_labels == 60

    address = push(labelled, str(workdir.path / "published"))

    bundle = (workdir.path / address).rename(workdir.path / "edited")
    assert '"n_labels": 60' in all_text(bundle)
    assert verified(workdir, bundle)["confirmed"] == ["floor"]
    store = elsewhere(workdir).store
    fetched = LocalDecider(store).recall(fetch_run(str(bundle), store)).request.candidate
    assert (fetched.series["right"].labels, fetched.series["right"].trust) == (
        labels,
        Trust.UNVALIDATED,
    )
    with editing(bundle, "run.json") as document:
        document["standings"]["right"]["labels"]["10"] = False
    assert verified(workdir, bundle)["exit_code"] == 2
    with editing(bundle, "run.json") as document:
        document["standings"]["right"] = {"trust": "DETERMINISTIC"}
    assert "may call a model" in workdir.cli("verify", bundle).err


def test_a_bundle_verifies_however_its_release_worded_the_sentences(workdir):
    workdir.project(rows(5)).cli("gate")
    result = LocalDecider(workdir.store).recall(workdir.store.run("latest"))
    stale = Finding(reason=Reason.EVIDENCE_STALE, remedy="Rerun.")
    address = push(decided_again(result, findings=[stale]), str(workdir.path / "published"))
    bundle = Path(address).rename(workdir.path / "edited")

    with editing(bundle, "run.json") as document:
        [decision] = document["gate"]["verdict"]["decisions"]
        decision["advice"]["line"] = "Other advice."
        document["gate"]["findings"][0]["remedy"] = "Another remedy."
        for estimate in (decision["evidence"], *document["metrics"]):
            estimate["assumptions"] = ["Another assumption."]
    assert verified(workdir, bundle)["confirmed"] == ["floor"]

    with editing(bundle, "run.json") as document:
        document["gate"]["verdict"]["decisions"][0]["reasons"] = ["baseline_not_distinct"]
    assert verified(workdir, bundle)["exit_code"] == 2


def decided_again(result, **changes):
    request = result.request.model_copy(update=changes)
    return replace(result, request=request, assessment=embedded_gatekeeper(request))


def test_a_judges_counts_travel_with_the_bundle_and_decide_it(workdir):
    judge = {"type": "python", "function": "app:judge", "criterion": "right"}
    workdir.project(rows(150), app=APP.format(wrong=999, errors=999), evaluators=[judge]).cli(
        "gate"
    )
    result = LocalDecider(workdir.store).recall(workdir.store.run("latest"))
    observed = result.request.candidate
    counts = JudgeCounts(n_good=40, n_good_passed=40, n_bad=30, n_bad_caught=30)
    trusted = {"trust": Trust.VALIDATED, "judge_counts": counts}
    series = {"right": observed.series["right"].model_copy(update=trusted)}
    widened = decided_again(result, candidate=observed.model_copy(update={"series": series}))

    bundle = Path(push(widened, str(workdir.path / "published"))).rename(workdir.path / "edited")

    found = verified(workdir, bundle)
    assert (found["confirmed"], found["gate"]["exit_code"]) == (["floor"], 0)
    for caught in (3, 31):
        with editing(bundle, "run.json") as document:
            document["standings"]["right"]["judge_counts"]["n_bad_caught"] = caught
        assert workdir.cli("verify", bundle).code == 2


def test_only_an_earlier_format_may_have_widened_every_criterion_as_a_rate(workdir, monkeypatch):
    judge = {"type": "python", "function": "app:judge", "criterion": "kind"}
    both = {"id": "both", "type": "every_criterion", "criteria": ["right", "kind"]}
    app = APP.format(wrong=2, errors=1)
    workdir.project(rows(200), app=app, evaluators=[RIGHT, judge], metrics=[both])
    workdir.policy({"id": "cap", "metric": "both", "max": 0.7})
    workdir.cli("gate")
    result = LocalDecider(workdir.store).recall(workdir.store.run("latest"))
    observed = result.request.candidate
    kind = observed.series["kind"].model_copy(update=validated((20, 20), (30, 30)))
    candidate = observed.model_copy(update={"series": observed.series | {"kind": kind}})
    with monkeypatch.context() as patch:
        patch.setattr(
            judge_misses,
            "_rate_of_criteria",
            lambda bounds, judge: judge_misses.rate(bounds, judge._replace(criteria=())),
        )
        earlier = decided_again(result, candidate=candidate)
    bundle = Path(push(earlier, str(workdir.path / "out"))).rename(workdir.path / "bundle")
    assert verified(workdir, bundle)["mismatches"]
    found = verified_as_format_4(workdir, bundle, monkeypatch)
    assert (found["exit_code"], [one["rule_id"] for one in found["outdated"]]) == (3, ["cap"])


def test_findings_travel_with_the_bundle_and_decide_it(gated):
    result = LocalDecider(gated.store).recall(gated.store.run("latest"))
    stale = decided_again(result, findings=[Finding(reason=Reason.EVIDENCE_STALE, remedy="Rerun.")])

    bundle = Path(push(stale, str(gated.path / "published")))

    found = verified(gated, bundle)
    assert (found["exit_code"], found["gate"]["exit_code"]) == (0, 3)
    assert gated.cli("gate", "--baseline", bundle.parent).code == 2
    bundle = bundle.rename(gated.path / "edited")
    with editing(bundle, "run.json") as document:
        document["gate"]["findings"] = []
    assert verified(gated, bundle)["exit_code"] == 2


def test_only_an_earlier_format_may_have_compared_unequal_replicates_whole(workdir, monkeypatch):
    steady = {"id": "steady", "type": "every_replicate", "criterion": "right"}
    for n_trials in (3, 2):
        answers = [
            (case, case["input"]["q"] if n < 2 else -1)
            for n in range(n_trials)
            for case in rows(30)
        ]
        log = [
            {"case_id": c["id"], "input": c["input"], "output": {"answer": a}} for c, a in answers
        ]
        workdir.write("cases.jsonl", rows(30))
        workdir.write("log.jsonl", log)
        workdir.config(system={"name": "agent", "recorded": "log.jsonl"}, metrics=[steady])
        workdir.cli("run")
    workdir.policy({"id": "better", "metric": "steady", "kind": "superiority"})
    with monkeypatch.context() as patch:
        patch.setattr(pairs, "read_cases", lambda run, spec, n_calls: read_cases(run, spec))
        options = "latest", "--baseline", "latest~1", "--push", "out"
        assert workdir.cli("gate", *options).code == 0
    [path] = (workdir.path / "out").rglob("manifest.json")
    bundle = path.parent.rename(workdir.path / "bundle")
    assert verified(workdir, bundle)["mismatches"]
    found = verified_as_format_4(workdir, bundle, monkeypatch)
    assert (found["exit_code"], [one["rule_id"] for one in found["outdated"]]) == (3, ["better"])
