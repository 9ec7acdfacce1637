import pytest

from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    IntervalThresholdRule,
    ObservedCountRule,
    RegressionsRule,
)
from oloproof_runner.config.policy import RuleEntry, load_policy
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, Detail
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings
from support.config_files import places

FLOOR = "rules: [{id: r, metric: right, min: 0.5}]\n"
SLICED = """\
families: [{id: f, rules: [r]}]
rules:
- {id: r, metric: right, kind: superiority, scope: slice/metadata.lang=pt, min_support: 5}
"""


def test_each_form_becomes_its_rule(tmp_path):
    text = """
    require_approval: no
    rules:
    - {id: a, metric: m, min: 0, max_missing_fraction: 0, scope: global}
    - {id: b, metric: m, kind: interval_threshold, max: 1e-3, requires_manual_review: yes}
    - {id: c, metric: m, max_failures: 0}
    - {id: d, metric: m, kind: non_inferiority, margin: .05, direction: max}
    - {id: e, metric: m, kind: superiority}
    """
    (tmp_path / "release.yaml").write_text(text)
    assert load_policy(tmp_path / "release.yaml", Settings()).rules == [
        IntervalThresholdRule(
            id="a", metric="m", direction="min", threshold=0, max_missing_fraction=0
        ),
        IntervalThresholdRule(
            id="b", metric="m", direction="max", threshold=0.001, requires_manual_review=True
        ),
        ObservedCountRule(id="c", metric="m", max_failures=0),
        ComparisonRule(id="d", metric="m", kind="non_inferiority", margin=0.05, direction="max"),
        ComparisonRule(id="e", metric="m", kind="superiority"),
    ]


def test_the_file_can_set_every_field_of_every_rule():
    fields = {*IntervalThresholdRule.model_fields, *ObservedCountRule.model_fields}
    fields |= {*ComparisonRule.model_fields, *RegressionsRule.model_fields}
    assert fields - {"threshold"} == RuleEntry.model_fields.keys() - {"min", "max"}


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ("", "", "sets no limit"),
        ("min: 0.1, max: 0.9", "", "has min and max"),
        ("margin: 0.1", "", "add kind: non_inferiority"),
        ("min: 80", ".min", "between 0 and 1"),
        ("min: 80%", ".min", "must be a number"),
        ("min: yes", ".min", "must be a number"),
        ("min: .nan", ".min", "finite"),
        ("min: 0,8", ".8", "unknown key"),
        ("mim: 0.8", ".mim", "Did you mean 'min'?"),
        ("min: 0.8, direction: max", ".direction", "does not apply"),
        ("min: 0.8, min_support: 5", ".min_support", "does not apply"),
        ("kind: observed_count, min: 0.8", ".min", "does not apply"),
        ("max_failures: 1, max_missing_fraction: 0.1", ".max_missing_fraction", "does not apply"),
        ("kind: superiority, min: 0.8", ".min", "does not apply"),
        ("kind: superiority, margin: 0.1", "", "takes no margin"),
        ("kind: equivalence", "", "needs a margin"),
        ("max_regressions: 0", "", "add kind: regressions"),
        ("kind: regressions, max_regressions: -1", ".max_regressions", "at least 0"),
        ("kind: regressions, max_failures: 0", ".max_failures", "does not apply"),
        ("min: 0.8, confirm: false", ".confirm", "does not apply"),
        ("kind: non-inferiority, margin: 0.1", ".kind", "Did you mean 'non_inferiority'?"),
        ("kind: non_inferiority, margin: 5", ".margin", "0.05 for 5%"),
    ],
)
def test_a_bad_rule_gives_one_problem(files, keys, key, words):
    problem = files.problem(policy=f"rules:\n- {{id: r, metric: right, {keys}}}\n")
    assert places([problem]) == [("release.yaml", 2, "rules[0]" + key)]
    assert words in str(problem)


@pytest.mark.parametrize(
    ("line", "key", "words"),
    [
        ("require_approval: maybe", "require_approval", "true or false"),
        ("signoff: {states: [PASS]}", "signoff.states", "PASS needs no approval"),
        ("signoff: {min_approvals: 0}", "signoff.min_approvals", "at least 1"),
        ("signoff: {approver: [a]}", "signoff.approver", "Did you mean 'approvers'?"),
        ("signoff: {approvers: [acme/ml]}", "signoff.approvers[0]", "List its members"),
        ("signoff: {approvers: [a, A], min_approvals: 2}", "signoff.min_approvals", "only 1"),
        ("signoff: {approvers: []}\nrequire_approval: true", "signoff.approvers", "at least one"),
        ("proofs: []", "proofs", "not supported"),
        ("confidence_level: 95", "confidence_level", "write 0.95"),
        ("block_on: [fail]\nwarn_on: [MANUAL_REVIEW]", "block_on[0]", "Did you mean 'FAIL'?"),
        ("warn_on: [FAIL]", "warn_on", "in block_on too"),
        ("families: [{id: f, rules: [r]}]", "families[0].rules[0]", "comparison rule"),
    ],
)
def test_a_bad_option_gives_one_problem(files, line, key, words):
    problem = files.problem(policy=f"{FLOOR}{line}\n")
    assert places([problem]) == [("release.yaml", 2, key)]
    assert words in str(problem)


def test_a_broken_rule_does_not_move_the_problems_of_later_ones(files):
    rules = "rules:\n- {id: a}\n" + "- {id: b, metric: right, min: 0.5}\n" * 2
    assert places(files.problems(policy=rules)) == [
        ("release.yaml", 2, "rules[0].metric"),
        ("release.yaml", 4, "rules[2].id"),
    ]


def test_an_unknown_metric_gets_a_suggestion(files):
    problem = files.problem(policy=FLOOR.replace("right", "rihgt"))
    assert (problem.key, problem.suggestion) == ("rules[0].metric", "Did you mean 'right'?")


def test_a_broken_evaluator_is_not_also_an_unknown_metric(files):
    problem = files.problem(policy=FLOOR, evaluators="[{type: regex, criterion: right}]")
    assert problem.key == "evaluators[0].pattern"


def test_failures_are_counted_only_on_pass_rates(files):
    problem = files.problem(
        policy="rules: [{id: r, metric: cost, max_failures: 0}]", metrics="[{id: cost, type: cost}]"
    )
    assert "not a pass rate" in problem.message


def test_a_scope_needs_its_slice(files):
    assert files.problem(policy=SLICED).key == "rules[0].scope"
    assert files.load(policy=SLICED, slices="[metadata.lang]").policy.rules[0].min_support == 5


def test_a_group_must_fit_the_declared_size(files):
    rows = '{"input": 1, "group_id": "g"}\n{"input": 2, "group_id": "g"}\n'
    assert files.load(policy=f"{FLOOR}max_cluster_size: 2", rows=rows).cases
    problem = files.problem(policy=f"{FLOOR}max_cluster_size: 1", rows=rows)
    assert problem.message == "is 1, but the largest group holds 2 cases"
    assert problem.detail == Detail(Egress.RAW_INPUTS, "is 1, but the group 'g' holds 2 cases")


def test_a_policy_alone_is_checked_against_what_is_given(files):
    def stored(metrics, slices):
        return Run.model_construct(metrics=metrics, slices=slices, evaluators=[])

    path = files.write("other.yaml", SLICED)
    right = MetricSpec(id="right", kind=MetricKind.RATE, series=["right"])
    assert load_policy(path, Settings()) == load_policy(path, Settings(), stored([right], []))
    path = files.write("other.yaml", SLICED.replace("metadata.lang", "route"))
    assert load_policy(path, Settings(), stored([right], ["route"]))
    with pytest.raises(ConfigError) as refusal:
        load_policy(path, Settings(), stored([], []))
    assert [p.key for p in refusal.value.problems] == ["rules[0].metric", "rules[0].scope"]
