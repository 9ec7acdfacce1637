"""Every reason code, as a user meets it. Each rule is named for the code that it should get.

The codes of findings are tested with the commands and the workspace that raise them.
"""

import pytest

from oloproof import current_case, evaluate, evaluate_comparison
from oloproof_gatekeeper.vocabulary import FINDING_REASONS, REVIEW_REASONS, Reason
from support.judges import Provider, read_sheet, rubric_judge, write_sheet
from support.server import Server
from support.workdir import RIGHT, rows

PASS, FAIL, OPEN, REVIEW = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"

# For each code: the rule, then the state and any codes that come before that one.
ONE_RUN = {
    "lower_bound_meets_minimum": ({"min": 0.5}, PASS),
    "upper_bound_meets_maximum": ({"max": 0.95}, PASS),
    "observed_failures_within_limit": ({"max_failures": 10}, PASS),
    "upper_bound_below_minimum": ({"min": 0.95}, FAIL),
    "lower_bound_above_maximum": ({"max": 0.5}, FAIL),
    "observed_failures_exceed_limit": ({"max_failures": 7}, FAIL),
    "interval_overlaps_threshold": ({"min": 0.8}, OPEN),
    "missing_could_change_outcome": ({"max_failures": 9}, OPEN),
    "missingness_exceeds_policy": ({"min": 0.5, "max_missing_fraction": 0.04}, OPEN),
    "missingness_unbounded": ({"metric": "auc", "min": 0.5}, OPEN),
    "no_observations": ({"metric": "absent", "min": 0.5}, OPEN),
    "interval_unbounded": ({"metric": "slowest", "max": 60_000}, OPEN),
    "cost_ceiling_exceeded": ({"metric": "capped", "max": 1}, OPEN, "interval_unbounded"),
    "policy_requires_review": ({"min": 0.5, "requires_manual_review": True}, REVIEW),
    "unsupported_method": ({"metric": "cost", "max": 1}, REVIEW),
}
SAME = {"metric": "unchanged"}
TWO_RUNS = {
    "difference_above_zero": ({"kind": "superiority", "direction": "max"}, PASS),
    "lower_bound_above_margin": ({"kind": "non_inferiority", "margin": 0.2, **SAME}, PASS),
    "interval_within_margins": ({"kind": "equivalence", "margin": 0.2, **SAME}, PASS),
    "difference_below_zero": ({"kind": "superiority"}, FAIL),
    "upper_bound_below_margin": ({"kind": "non_inferiority", "margin": 0.1}, FAIL),
    "interval_outside_margins": ({"kind": "equivalence", "margin": 0.1}, FAIL),
    "interval_overlaps_zero": ({"kind": "superiority", **SAME}, OPEN),
    "interval_overlaps_margin": ({"kind": "non_inferiority", "margin": 0.24}, OPEN),
    "interval_overlaps_margins": ({"kind": "equivalence", "margin": 0.01, **SAME}, OPEN),
    # Alone, this and the rule with the same margin would each just fail.
    "family_correction_withheld": ({"kind": "non_inferiority", "margin": 0.24}, OPEN),
    "insufficient_support": (
        {"kind": "superiority", "scope": "slice/metadata.lang=pt", "min_support": 41},
        OPEN,
    ),
    "judge_arm_bias_not_shown": (
        {"metric": "good", "kind": "superiority", "judge_bias_bar": 0.1},
        REVIEW,
    ),
}
BROKE = {"kind": "regressions"}
REGRESSIONS = {
    "regressions_within_limit": (BROKE | SAME, PASS),
    "regressions_exceed_limit": (BROKE | {"metric": "one"}, FAIL),
    "more_broke_than_improved": (BROKE, FAIL),
    "repeats_errored": (BROKE | {"metric": "lost"}, OPEN),
}
NOT_REPEATED = "suspects_unresolved"
AT_AN_EARLY_LOOK = "cases_not_run"
# For each code: the policy's options, the rule, and the state. The threshold None is the bound.
APPROXIMATE = {"allow_approximate_methods": True}
CLUSTERED = {
    "approximate_method_not_permitted": ({}, {"min": 0.1}, REVIEW),
    "unsupported_dependence_structure": ({}, {"metric": "slowest", "max": 9}, REVIEW),
    "insufficient_clusters": (APPROXIMATE | {"min_clusters": 21}, {"min": 0.1}, OPEN),
    "interval_monte_carlo_uncertain": (APPROXIMATE, {"min": None}, OPEN),
}
# In the order of a judge's life.
JUDGED = {
    "evaluator_not_validated": (3, OPEN),
    "judge_misses_not_measured": (3, OPEN),
    "judge_not_validated_on_suite": (3, OPEN),
    "evaluator_recalibration_required": (3, OPEN),
    "evaluator_retired": (4, REVIEW),
}
WITHOUT_BASELINE = "interval_unavailable"
BY_ERRORS = "errors_could_change_outcome"
UNPAIRED = "unpaired_could_change_outcome"
SLOWEST = {"id": "slowest", "type": "quantile", "source": "latency_ms", "quantile": 0.99}


@pytest.fixture(autouse=True)
def in_the_project(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)


def rule(code, fields):
    return {"id": code, "metric": "right", **fields}


def write_policy(workdir, table, **options):
    workdir.policy(*(rule(code, fields) for code, (fields, *_) in table.items()), **options)
    return "release.yaml"


def assert_codes(result, table):
    found = {one.rule_id: (one.state, *one.reasons) for one in result.gate.decisions}
    assert found == {code: (*outcome, code) for code, (_, *outcome) in table.items()}


def gate(workdir, *arguments):
    done = workdir.cli("gate", *arguments, "--json")
    (decision,) = done.json["decisions"]
    return done.code, decision["state"], *decision["reasons"]


def test_every_code_has_a_scenario():
    here = {*ONE_RUN, *TWO_RUNS, *CLUSTERED, *JUDGED, WITHOUT_BASELINE, BY_ERRORS, UNPAIRED}
    here |= {*REGRESSIONS, NOT_REPEATED, AT_AN_EARLY_LOOK}
    assert here | {*FINDING_REASONS, *REVIEW_REASONS, Reason.APPROVAL_REQUIRED} == set(Reason)


def test_the_code_of_a_release_that_needs_approval(workdir, gated):
    workdir.policy(require_approval=True)
    done = workdir.cli("gate", "latest", "--json")
    assert (done.code, done.json["reasons"]) == (4, [Reason.APPROVAL_REQUIRED])


def test_the_codes_of_one_run(workdir):
    def app(case):
        """Of 40 cases, 8 are wrong and 2 end in an error."""
        current_case().usage(cost_usd=0.02)
        if case["q"] >= 38:
            raise RuntimeError("down")
        return {"answer": case["q"], "score": case["q"] % 2}

    cases = rows(40, wrong=8)
    for n, case in enumerate(cases):
        case["expected"] |= {"label": n % 2 == 1, "unsaid": "x"}
    result = evaluate(
        system=app,
        dataset=cases,
        evaluators=[
            RIGHT,
            RIGHT | {"criterion": "absent", "field": "unsaid"},
            {"type": "predictive_ranking", "criterion": "ranked"},
        ],
        metrics=[
            SLOWEST,
            {"id": "auc", "type": "ranking", "criterion": "ranked", "statistic": "roc_auc"},
            {"id": "cost", "type": "cost"},
            {"id": "capped", "type": "cost", "cost_ceiling_usd": 0.01, "cost_ceiling_source": "x"},
        ],
        policy=write_policy(workdir, ONE_RUN),
    )
    assert_codes(result, ONE_RUN)


def test_the_codes_of_a_comparison(workdir):
    def before(case):
        return {"answer": case["q"], "kind": "sum"}

    def after(case):
        return {"answer": case["q"] if case["q"] < 22 else None, "kind": "sum"}

    cases = [case | {"metadata": {"lang": "pt"}} for case in rows(40)]
    for case in cases:
        case["expected"]["kind"] = "sum"
    family = ["interval_overlaps_margin", "family_correction_withheld", "insufficient_support"]
    with Server(Provider()) as server:
        result = evaluate_comparison(
            candidate_system=after,
            baseline_system=before,
            dataset=cases,
            evaluators=[
                RIGHT,
                RIGHT | {"criterion": "unchanged", "field": "kind"},
                rubric_judge(server.url),
            ],
            slices=["metadata.lang"],
            policy=write_policy(workdir, TWO_RUNS, families=[{"id": "all", "rules": family}]),
        )
    assert_codes(result, TWO_RUNS)


def test_the_codes_of_a_regressions_rule(workdir):
    called = set()

    def before(case):
        return {"answer": case["q"], "kind": "sum", "one": "sum", "lost": "sum"}

    def after(case):
        """Ten cases break on `answer`, and one on `one`. Another then errors when repeated."""
        if (number := case["q"]) == 1 and number in called:
            raise RuntimeError("down")
        called.add(number)
        broken = {0: {"one": "?"}, 1: {"lost": "?"}}.get(number, {})
        return before(case) | broken | ({"answer": -1} if number >= 10 else {})

    cases = rows(20)
    for case in cases:
        case["expected"] |= dict.fromkeys(("kind", "one", "lost"), "sum")
    fields = {"right": "answer", "unchanged": "kind", "one": "one", "lost": "lost"}
    result = evaluate_comparison(
        candidate_system=after,
        baseline_system=before,
        dataset=cases,
        evaluators=[RIGHT | {"criterion": name, "field": field} for name, field in fields.items()],
        policy=write_policy(workdir, REGRESSIONS),
    )
    assert_codes(result, REGRESSIONS)


def test_the_codes_of_a_regressions_rule_that_lacks_calls(workdir, gated):
    baseline = workdir.store.run("latest").run.id
    workdir.write("app.py", "def answer(case):\n    return {'answer': case['q'] or -1}\n")
    workdir.policy(rule("broke", BROKE))
    assert gate(workdir, "--baseline", baseline) == (3, OPEN, NOT_REPEATED)

    workdir.write("app.py", "def answer(case):\n    return {'answer': +case['q']}\n")
    ceiling = rule("ceiling", {"max": 0.1})
    workdir.policy(rule("broke", BROKE), ceiling, early_stopping=True)
    done = workdir.cli("gate", "--baseline", baseline, "--json")
    assert done.json["decisions"][0]["reasons"] == [AT_AN_EARLY_LOOK]


def test_the_codes_of_a_clustered_suite(workdir):
    cases = [case | {"group_id": f"g{n // 2}"} for n, case in enumerate(rows(40, wrong=9))]
    workdir.project(cases, metrics=[SLOWEST])
    workdir.cli("run")
    bound = workdir.cli("inspect", "latest", "--json").json["metrics"][0]["interval"]["lower"]
    for code, (options, fields, state) in CLUSTERED.items():
        filled = {key: bound if value is None else value for key, value in fields.items()}
        workdir.policy(rule(code, filled), **options)
        assert gate(workdir, "latest") == (4 if state == REVIEW else 3, state, code)


def test_the_code_of_a_comparison_with_no_baseline(workdir):
    workdir.project(rows(3)).policy(rule(WITHOUT_BASELINE, {"kind": "superiority"}))
    assert gate(workdir) == (3, OPEN, WITHOUT_BASELINE)


def test_the_codes_of_a_judge(workdir):
    def do(*arguments):
        done = workdir.cli(*arguments)
        assert done.code == 0, done.err

    provider, by, sheet = Provider(), ("--by", "synthetic"), workdir.path / "labels.csv"
    with Server(provider) as server:
        workdir.project(rows(12), evaluators=[rubric_judge(server.url)])
        workdir.policy({"id": "floor", "metric": "good", "min": 0.5})
        found = [gate(workdir)]
        do("labels", "export", "latest", "--criterion", "good", "--sample", 12, "--out", sheet)
        write_sheet(sheet, [row | {"passed": "pass"} for row in read_sheet(sheet)])
        do("labels", "import", sheet, *by)
        do("evaluators", "validate", "good", *by)
        workdir.write("app.py", "def answer(case):\n    return {'answer': 'nonsense'}\n")
        found.append(gate(workdir))
        workdir.write("cases.jsonl", rows(24)[12:])
        found.append(gate(workdir))
        workdir.write("cases.jsonl", rows(12))
        provider.model = "m-2"
        found.append(gate(workdir, "--no-cache"))
        do("evaluators", "retire", "good", *by)
        found.append(gate(workdir, "latest"))
    assert found == [(*outcome, code) for code, outcome in JUDGED.items()]


def test_the_code_of_errors_that_would_help(workdir):
    toxic = {
        "type": "regex",
        "criterion": "toxic",
        "pattern": "idiot",
        "on_execution_error": "fail",
    }
    workdir.project(rows(20), app="def answer(case):\n    raise OSError\n", evaluators=[toxic])
    workdir.policy({"id": "rare", "metric": "toxic", "max": 0.5})
    assert gate(workdir) == (3, OPEN, BY_ERRORS)


def test_the_code_of_cases_that_were_edited_since_the_baseline(workdir):
    workdir.project(rows(80))
    baseline = workdir.cli("gate", "--json").json["run_id"]
    workdir.write("cases.jsonl", rows(80, wrong=40))
    workdir.config(system={"name": "app", "version": "2", "callable": "app:answer"})
    workdir.policy(rule(UNPAIRED, {"kind": "non_inferiority", "margin": 0.1}))
    assert gate(workdir, "--baseline", baseline) == (3, OPEN, UNPAIRED)
