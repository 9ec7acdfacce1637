"""A quantile that reads each case's first call."""

import pytest

from oloproof import ReleasePolicy, evaluate
from oloproof.evaluators import ExactMatch
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_runner.config.metrics import Quantile
from support.gatekeeper import at_most, codes, decide, difference_of, ends, metric_of, observe

MEDIAN = {"id": "m", "type": "quantile", "source": "latency_ms", "quantile": 0.5}


def median(first, later=(), **options):
    values = [value for one in first for value in (one, *later)]
    return observe(values, "quantile", quantile=0.5, replicates=1 + len(later), **options)


def test_it_gives_the_interval_of_a_run_without_replicates():
    first = [None, *range(39)]
    repeated = median(first, (1000, None), first_call_only=True)
    once = median(first, first_call_only=True)
    assert ends(metric_of(repeated)) == ends(metric_of(median(first)))
    assert metric_of(repeated).n_missing == 1
    assert ends(difference_of(repeated, once)) == ends(difference_of(once, once))


def test_without_it_the_advice_names_it():
    decision = decide(median(range(40), (0,)), at_most(100))
    assert codes(decision) == ("MANUAL_REVIEW", "unsupported_method")
    assert "replicates: first" in decision.advice.line


def test_a_pass_rate_cannot_leave_out_its_replicates():
    with pytest.raises(UnanswerableError, match="is not a quantile"):
        metric_of(observe([1, 0], replicates=2, first_call_only=True))


def test_a_metric_that_does_not_use_it_is_stored_as_before():
    assert Quantile(**MEDIAN).model_dump() == MEDIAN
    assert "first_call_only" not in Quantile(**MEDIAN).spec().model_dump()


def test_the_sdk_gates_latency_on_a_run_with_replicates(workdir):
    result = evaluate(
        system=lambda text: text,
        dataset=[{"input": str(n), "expected": str(n)} for n in range(8)],
        evaluators=[ExactMatch(criterion="right")],
        metrics=[MEDIAN | {"replicates": "first"}],
        replicates=2,
        policy=ReleasePolicy(rules=[at_most(60_000)]),
    )
    assert result.gate.exit_code == 0
