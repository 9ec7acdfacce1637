import itertools
from contextlib import closing
from typing import get_args

import pytest

from oloproof.gate import policy_diff as module
from oloproof.gate.policy_diff import relaxations
from oloproof.gate.terms_diff import project_changes
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.judges import validation
from oloproof_gatekeeper.observations import RepeatedCall
from oloproof_gatekeeper.policy import (
    Family,
    PolicyOptions,
    RegressionsRule,
    ReleasePolicy,
    Rule,
    SignoffPolicy,
)
from oloproof_gatekeeper.results import AssessmentRequest
from oloproof_runner.config.project import build_project
from oloproof_runner.settings import Settings
from support.gatekeeper import at_least, at_most, comparing, failures_within, observe, tally
from support.workdir import FLOOR, RIGHT, rows

SLICE = "slice/metadata.critical=true"
ONLY_FAIL = {"block_on": ["FAIL"]}
HIDES = ", which can turn a FAIL into {}, and that is allowed"
UNDECIDED, REVIEW = HIDES.format("INSUFFICIENT_EVIDENCE"), HIDES.format("MANUAL_REVIEW")


def policy(*rules, **options):
    return ReleasePolicy(rules=list(rules) or [at_least(0.8)], **options)


def nothing_broke(**fields):
    return RegressionsRule(id="r", metric="m", **fields)


def no_worse(margin=0.05, kind="non_inferiority", **fields):
    return comparing(kind, margin, id="r", **fields)


@pytest.mark.parametrize(
    ("key", "strict", "lax", "words"),
    [
        ("confidence_level", 0.95, 0.8, "0.95 to 0.8"),
        ("block_on_partial_run", True, False, "true to false"),
        ("allow_approximate_methods", False, True, "false to true"),
        ("min_clusters", 20, 10, "20 to 10"),
        ("max_cluster_size", 9, 4, "9 to 4"),
        ("max_cluster_size", None, 4, "unset to 4"),
        ("require_validated_evaluators", True, False, "true to false"),
        ("minimum_evaluator_agreement", None, 0.6, "0.7 to 0.6"),
        ("minimum_evaluator_agreement", 0.9, None, "0.9 to 0.7"),
        ("maximum_evaluator_bias", None, 0.5, "0.35 to 0.5"),
    ],
)
def test_an_option_is_named_in_one_direction(key, strict, lax, words):
    strict, lax = policy(**{key: strict}), policy(**{key: lax})
    assert relaxations(lax, strict) == [f"{key} went from {words}"]
    assert relaxations(strict, lax) == []


@pytest.mark.parametrize(
    ("strict", "lax", "words"),
    [
        (at_least(0.8, "r"), at_least(0.5, "r"), "min went from 0.8 to 0.5"),
        (at_most(2000, "r"), at_most(2500, "r"), "max went from 2000 to 2500"),
        (failures_within(0, "r"), failures_within(3, "r"), "max_failures went from 0 to 3"),
        (nothing_broke(), nothing_broke(max_regressions=2), "max_regressions went from 0 to 2"),
        (nothing_broke(confirm=False), nothing_broke(), "confirm went from false to true"),
        (at_least(0.8, "r"), at_least(0.8, "r", warn_on=["FAIL"]), "FAIL no longer blocks"),
        (
            failures_within(0, "r"),
            failures_within(0, "r", scope=SLICE),
            f"scope went from global to {SLICE}",
        ),
        (no_worse(0.02), no_worse(0.1), "margin went from 0.02 to 0.1"),
        (
            no_worse(None, "superiority"),
            no_worse(),
            "kind went from superiority to non_inferiority",
        ),
        (no_worse(kind="equivalence"), no_worse(), "kind went from equivalence to non_inferiority"),
        (no_worse(min_support=30), no_worse(), "min_support went from 30 to unset"),
        (no_worse(judge_bias_bar=0.1), no_worse(), "judge_bias_bar went from 0.1 to unset"),
        (
            no_worse(max_missing_fraction=0),
            no_worse(),
            "max_missing_fraction went from 0 to unset",
        ),
        (
            no_worse(requires_manual_review=True),
            no_worse(),
            "requires_manual_review went from true to false",
        ),
    ],
)
def test_a_rule_is_named_in_one_direction(strict, lax, words):
    assert relaxations(policy(lax), policy(strict)) == [f"rule r: {words}"]
    assert relaxations(policy(strict), policy(lax)) == []


def test_states_that_stop_blocking_or_warning():
    base = policy(block_on=["FAIL", "INSUFFICIENT_EVIDENCE"], warn_on=["MANUAL_REVIEW"])
    lax = policy(block_on=["FAIL"], warn_on=["INSUFFICIENT_EVIDENCE"])
    assert relaxations(lax, base) == [
        "INSUFFICIENT_EVIDENCE no longer blocks",
        "MANUAL_REVIEW no longer warns",
    ]
    assert relaxations(policy(), base) == []


def test_a_rule_that_is_removed_or_asks_another_question():
    base = policy(at_least(0.8), at_most(0.9), no_worse())
    moved = at_least(0.8).model_copy(update={"metric": "easy"})
    assert relaxations(policy(moved, no_worse(direction="max")), base) == [
        "rule floor: metric went from m to easy",
        "rule cap: removed",
        "rule r: direction went from min to max",
    ]


def test_renaming_reordering_and_adding_rules_relax_nothing():
    base = policy(at_least(0.8), no_worse())
    assert relaxations(policy(no_worse(), at_least(0.85, "new"), at_most(1)), base) == []
    assert relaxations(policy(no_worse(), at_least(0.7, "new")), base) == ["rule floor: removed"]


def test_dropping_the_judge_floor():
    assert relaxations(policy(judge_floor="none"), policy()) == [
        "minimum_evaluator_agreement went from 0.7 to unset",
        "maximum_evaluator_bias went from 0.35 to unset",
    ]
    floor = validation._FLOOR_AGREEMENT, validation._FLOOR_BIAS
    assert tuple(module._JUDGE_FLOOR.values()) == floor


def test_seeming_stricter_hides_a_failure_where_undecided_rules_do_not_block():
    base = policy(no_worse(), comparing("superiority"), **ONLY_FAIL)
    family = [{"id": "f", "rules": ["r", "superiority"]}]
    rules = no_worse(requires_manual_review=True), comparing("superiority", min_support=10**6)
    assert relaxations(policy(*rules, confidence_level=0.999, **ONLY_FAIL), base) == [
        f"confidence_level went from 0.95 to 0.999{UNDECIDED}",
        f"rule r: requires_manual_review went from false to true{REVIEW}",
        f"rule superiority: min_support went from unset to 1000000{UNDECIDED}",
    ]
    assert relaxations(policy(*base.rules, families=family, **ONLY_FAIL), base) == [
        f"rule r: now shares a family with superiority{UNDECIDED}",
        f"rule superiority: now shares a family with r{UNDECIDED}",
    ]
    assert relaxations(policy(*base.rules, families=family), policy(*base.rules)) == []


def test_an_exact_interval_that_becomes_approximate():
    loose = {"allow_approximate_methods": True}
    assert relaxations(policy(**loose), policy(max_cluster_size=5, **loose)) == [
        "max_cluster_size went from 5 to unset, so an approximate interval decides"
    ]


def test_another_draw_of_the_cases():
    seeded = policy(early_stopping=True, early_stopping_seed=1)
    assert relaxations(policy(early_stopping=True), seeded) == [
        "early_stopping_seed went from 1 to unset, which changes the cases that decide"
    ]
    assert "early_stopping went from false to true" in relaxations(seeded, policy())[0]
    assert relaxations(policy(early_stopping_seed=2), policy()) == []


def test_a_looser_sign_off_is_named():
    signoff = {"approvers": ["lead", "owner"], "min_approvals": 2, "states": ["MANUAL_REVIEW"]}
    strict = policy(require_approval=True, signoff=signoff)
    assert relaxations(policy(), strict) == [
        "require_approval went from true to false",
        "signoff.approvers was removed, so anyone may approve",
        "signoff.min_approvals went from 2 to 1",
        "signoff.states gained FAIL, INSUFFICIENT_EVIDENCE",
    ]
    wider = policy(require_approval=True, signoff=signoff | {"approvers": ["Lead", "author"]})
    assert relaxations(wider, strict) == ["signoff.approvers gained author"]
    assert relaxations(strict, policy()) == []
    assert relaxations(policy(signoff={"approvers": []}), policy(signoff=signoff)) == []


def test_the_lists_that_hold_for_each_rule_are_compared():
    own = at_least(0.8, **ONLY_FAIL)
    assert relaxations(policy(own, block_on=[]), policy(**ONLY_FAIL)) == []
    assert relaxations(policy(block_on=[]), policy(own, block_on=[])) == [
        "rule floor: FAIL no longer blocks"
    ]
    assert relaxations(policy(own, confidence_level=0.99), policy(own)) == [
        f"confidence_level went from 0.95 to 0.99{UNDECIDED}"
    ]


def test_a_regressions_rule_replaces_no_other_kind():
    assert relaxations(policy(nothing_broke()), policy(no_worse())) == [
        "rule r: kind went from non_inferiority to regressions"
    ]


def test_reading_only_first_calls_is_named(tmp_path):
    def project(**keys):
        speed = {"id": "p95", "type": "quantile", "source": "latency_ms", "quantile": 0.95}
        system = {"name": "app", "callable": "app:answer"}
        values = {"project": "demo", "system": system, "evaluators": [RIGHT]}
        return build_project(
            tmp_path, values | {"metrics": [speed | keys]}, rows(1), None, Settings()
        )

    every, first = project(), project(replicates="first")
    with closing(every.suite), closing(first.suite):
        named = project_changes(first, every).relaxations
        assert named == ["metric p95: replicates went from unset to first"]
        assert project_changes(every, first).relaxations == []


def test_every_key_of_a_policy_is_accounted_for():
    models = PolicyOptions, SignoffPolicy, Family, *get_args(Rule)
    keys = {key for model in models for key in model.model_fields}
    by_hand = "signoff block_on warn_on judge_floor families kind metric scope direction threshold"
    stopping = "early_stopping early_stopping_seed early_stopping_batch_size"
    nested = "approvers min_approvals states rules"
    without_effect = "version id difference_method correction"
    expected = f"{by_hand} {stopping} {nested} {without_effect}".split()
    assert keys - module._POLICY_SETTINGS.keys() - module._RULE_SETTINGS.keys() == set(expected)


def test_whatever_lets_a_blocked_run_through_is_named():
    """The gatekeeper is the oracle: each pair of these policies meets each of these runs."""
    rules = [
        *(at_least(bar, "r") for bar in (0.7, 0.85)),
        at_least(0.85, "r", max_missing_fraction=0.01),
        at_least(0.85, "r", requires_manual_review=True),
        at_most(0.85, "r"),
        at_least(0.85, "r", warn_on=["INSUFFICIENT_EVIDENCE"]),
        at_least(0.85, "r", block_on=["INSUFFICIENT_EVIDENCE"]),
        failures_within(3, "r", scope=SLICE),
        *(nothing_broke(max_regressions=n, confirm=c) for n in (0, 3) for c in (True, False)),
        *(failures_within(limit, "r") for limit in (3, 12)),
        *(no_worse(m, kind) for m in (0.05, 0.2) for kind in ("non_inferiority", "equivalence")),
        no_worse(None, "superiority"),
        no_worse(0.05, min_support=500),
        no_worse(0.05, direction="max"),
    ]
    policies = [
        policy(rule, confidence_level=level, **blocking)
        for rule, level, blocking in itertools.product(rules, (0.8, 0.99), ({}, ONLY_FAIL))
    ]
    cleared = [RepeatedCall(position=at, values={"s": 1}) for at in (46, 47)]
    known = {"slices": {SLICE: list(range(50))}, "repeats": cleared}
    counts = [(60, 0), (55, 5), (48, 12), (46, 14), (38, 20, 2), (56, 2, 2), (20, 40)]
    runs, baseline = [observe(tally(*one), **known) for one in counts], observe(tally(48, 12))

    def blocks(one, run):
        question = AssessmentRequest(
            candidate=run, baseline=baseline, policy=one, rules="all", advise=False
        )
        return assess(question).verdict.exit_code != 0

    blocked = [(one, {n for n, run in enumerate(runs) if blocks(one, run)}) for one in policies]
    eased = [(new, old) for (new, a), (old, b) in itertools.permutations(blocked, 2) if b - a]
    assert len(eased) > 1000
    assert [pair for pair in eased if not relaxations(*pair)] == []


def test_letting_a_ranking_drop_missing_cases(workdir):
    scorer = {"type": "predictive_ranking", "criterion": "rank"}
    auc = {"id": "auc", "type": "ranking", "criterion": "rank", "statistic": "roc_auc"}
    cases = [{**row, "expected": {"label": n % 2 == 0}} for n, row in enumerate(rows(8))]
    app = "def answer(case):\n    return {'score': 1 - case['q'] % 2}\n"
    workdir.project(cases, app=app, evaluators=[scorer], metrics=[auc], predictive={})
    rule = {**FLOOR, "metric": "auc"}
    workdir.policy(rule, name="base.yaml")
    workdir.policy({**rule, "max_missing_fraction": 0.5})
    done = workdir.cli("gate", "--base-policy", "base.yaml", "--json")
    assert done.json["relaxations"] == ["rule floor: max_missing_fraction went from unset to 0.5"]
