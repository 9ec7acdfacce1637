"""The figures and words that labels give. All labels here are synthetic."""

import pytest

from oloproof_gatekeeper.intervals import ppi
from oloproof_gatekeeper.judges.validation import validate
from oloproof_gatekeeper.policy import PolicyOptions
from support.gatekeeper import (
    comparing,
    decide,
    difference_of,
    ends,
    metric_of,
    observe,
    tally,
    validated,
)

BOTH_PASS, BOTH_FAIL = [(True, True)], [(False, False)]
LENIENT, HARSH = [(True, False)], [(False, True)]
SKIPPED_PASS, SKIPPED_FAILURE = [(True, None)], [(False, None)]
MIXED = BOTH_PASS * 6 + BOTH_FAIL * 5 + LENIENT * 4 + HARSH + SKIPPED_PASS * 3 + SKIPPED_FAILURE


def labelled(pairs, others=(), **options):
    values = [judge for judge, _ in pairs] + list(others)
    labels = dict(enumerate(human for _, human in pairs))
    return observe(values, labels=labels, **validated(), **options)


@pytest.mark.parametrize(
    ("pairs", "line"),
    [
        (BOTH_PASS * 11, "Validated on 11 labels."),
        ([], "No randomly drawn case has both a label and a verdict. It takes at least 11 labels."),
        (
            BOTH_PASS * 10,
            "Not shown by 10 labels: agreement of at least 0.7. "
            "About 1 more label would decide it.",
        ),
        (
            BOTH_PASS * 11 + SKIPPED_FAILURE * 9,
            "Not shown by 11 labels: agreement of at least 0.7 and bias within 0.35 either way. "
            "About 9 more labels would decide it, starting with the 9 skipped.",
        ),
        (
            LENIENT,
            "Not shown by 1 label: agreement of at least 0.7 and bias within 0.35 either way. "
            "More labels are unlikely to show it: improve the rubric or the model.",
        ),
    ],
)
def test_a_validation_in_words(pairs, line):
    assert validate(pairs).line == line


def test_a_validation_bounds_the_skipped_cases():
    result = validate(MIXED)
    assert (result.n_labels, result.n_skipped) == (16, 4)
    assert (result.agreement.estimate, result.bias.estimate) == (11 / 16, 3 / 16)
    assert (result.agreement.bar, result.bias.bar) == (0.7, 0.35)
    assert ends(result.agreement) == pytest.approx(ends(metric_of(observe(tally(11, 5, 4)))))

    def bias(lenient, harsh):
        errors = [1] * lenient + [-1] * harsh + [0] * (20 - lenient - harsh)
        return ends(metric_of(observe(errors, "mean", range=(-1, 1))))

    assert ends(result.bias) == pytest.approx((bias(4, 2)[0], bias(7, 1)[1]))
    assert (validate([]).agreement.estimate, validate([]).bias.estimate) == (None, None)


@pytest.mark.parametrize("errors", [LENIENT, HARSH])
def test_a_judge_exactly_at_the_bars_is_validated(errors):
    pairs = BOTH_PASS * 9 + errors
    found = validate(pairs)
    bars = PolicyOptions(
        minimum_evaluator_agreement=found.agreement.interval.lower,
        maximum_evaluator_bias=max(map(abs, ends(found.bias))),
    )
    assert validate(pairs, bars).status == "VALIDATED"


@pytest.mark.parametrize(("n_others", "estimate"), [(10, 7 / 16), (100, 0.6 - 3 / 16)])
def test_the_parts_of_a_corrected_rate(n_others, estimate):
    passes = n_others * 6 // 10
    result = metric_of(labelled(MIXED, tally(passes, n_others - passes)))
    assert result.estimate == pytest.approx(estimate)
    assert result.ppi.model_dump() == {
        "judge_rate": (13 + passes) / (20 + n_others),
        "correction": -3 / 16,
        "n_labels": 16,
        "n_skipped": 4,
        "n_unlabelled": n_others,
        "labels_alone": n_others == 10,
    }


def test_a_correction_cannot_take_a_rate_out_of_its_range():
    assert metric_of(labelled(HARSH, tally(9))).estimate == 1
    assert metric_of(labelled(LENIENT, tally(0, 9))).estimate == 0


def test_labels_alone_are_a_plain_rate():
    found = ppi.interval(ppi.Verdicts(6, 5, 4, 1, 3, 1), 0, 0, 0.025)
    assert found == pytest.approx(ends(metric_of(observe(tally(7, 9, 4)))))


@pytest.mark.parametrize(
    "options",
    [
        {"replicates": 2},
        {"clusters": [0, 1]},
        {"time_ordered": True},
        {"kind": "mean", "range": (0, 1)},
    ],
)
def test_labels_correct_only_a_plain_rate(options):
    assert metric_of(labelled(BOTH_PASS * 2, **options), max_cluster_size=1).ppi is None


def test_a_label_on_an_errored_call_says_nothing_of_the_judge():
    run = labelled([*BOTH_PASS, (None, True)], errored_calls=[1], on_execution_error="fail")
    result = metric_of(run)
    assert (result.ppi.n_labels, result.estimate) == (1, 0.5)


def test_the_gap_in_bias_is_the_candidates_minus_the_baselines():
    ours, theirs = labelled(BOTH_PASS * 5 + LENIENT * 5), labelled(BOTH_PASS * 10)
    (low, high), (below, above) = (
        seen.bias(0.0125) for seen in (ppi.Verdicts(5, judge_only=5), ppi.Verdicts(10))
    )
    gap = difference_of(ours, theirs).judge_bias_gap
    assert (gap.lower, gap.upper) == pytest.approx((low - above, high - below))
    for runs in ((ours, theirs), (theirs, ours)):
        for bar, state in ((gap.upper + 1e-9, "PASS"), (gap.upper - 1e-3, "MANUAL_REVIEW")):
            rule = comparing("non_inferiority", 0.9, judge_bias_bar=bar)
            assert decide(runs[0], rule, baseline=runs[1]).state == state
