"""Measures a judge against people's labels, and says whether it may decide a release."""

from collections.abc import Collection, Iterable

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.intervals import clopper_pearson
from oloproof_gatekeeper.intervals.ppi import Verdicts
from oloproof_gatekeeper.judges.labelled_sample import VerdictPair, count_pairs
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.results import Interval
from oloproof_gatekeeper.sample_size import fewest
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Trust

__all__ = ["Validation", "ValidationMetric", "VerdictPair", "current_trust", "validate"]

# Always 95%, so that lowering a policy's confidence_level does not lower the bar for its judges.
_ALPHA = 0.025
_FLOOR_AGREEMENT, _FLOOR_BIAS = 0.70, 0.35
_MOST_LABELS = 100_000


class ValidationMetric(Model):
    estimate: float | None
    interval: Interval
    bar: float | None
    """The least agreement, or the most bias either way. None where the policy sets none."""
    met: bool


class Validation(Model):
    status: Trust
    """VALIDATED or UNVALIDATED."""
    n_labels: int
    n_skipped: int
    """Cases drawn and left without a label. They are bounded, as missing cases are."""
    false_passes: int
    false_failures: int
    agreement: ValidationMetric
    bias: ValidationMetric
    """The judge's pass rate minus people's."""
    more_labels: int | None = None
    """An estimate of the further labels that would validate it, skipped cases included."""
    line: str


def validate(pairs: Iterable[VerdictPair], policy: PolicyOptions | None = None) -> Validation:
    """Validate a judge on the (judge, human) verdicts of randomly drawn cases.

    Give every such case of the evaluator's version, once: with only the latest sample, a judge
    could be drawn for again and again until it passed.
    """
    seen, policy = count_pairs(pairs), policy or PolicyOptions()
    agreement, bias = _measures(seen, policy)
    validated = _validates(seen, policy)
    more = None if validated else _more_labels(seen, policy)
    return Validation(
        status=Trust.VALIDATED if validated else Trust.UNVALIDATED,
        n_labels=round(seen.n_labels),
        n_skipped=round(seen.n_skipped),
        false_passes=round(seen.judge_only),
        false_failures=round(seen.human_only),
        agreement=agreement,
        bias=bias,
        more_labels=more,
        line=f"Validated on {plural(round(seen.n_labels), 'label')}."
        if validated
        else _refusal(seen, agreement, bias, more),
    )


def current_trust(
    validation: Validation | None,
    validated_models: Collection[str] = (),
    served_models: Collection[str] = (),
    retired: bool = False,
) -> Trust:
    """Return a judge's status for a run whose verdicts came from `served_models`."""
    if retired:
        return Trust.RETIRED
    if validation is None or validation.status != Trust.VALIDATED:
        return Trust.UNVALIDATED
    same_models = set(served_models) <= set(validated_models)
    return Trust.VALIDATED if same_models else Trust.RECALIBRATION_REQUIRED


def _measures(seen: Verdicts, policy: PolicyOptions) -> tuple[ValidationMetric, ValidationMetric]:
    least, most = policy.minimum_evaluator_agreement, policy.maximum_evaluator_bias
    if policy.judge_floor != "none":
        least = _FLOOR_AGREEMENT if least is None else least
        most = _FLOOR_BIAS if most is None else most
    agreed, differed = seen.both_pass + seen.both_fail, seen.judge_only + seen.human_only
    lower, upper = clopper_pearson.interval(agreed, differed, seen.n_skipped, _ALPHA)
    below, above = seen.bias(_ALPHA)
    return (
        ValidationMetric(
            estimate=agreed / seen.n_labels if seen.n_labels else None,
            interval=Interval(lower=lower, upper=upper),
            bar=least,
            met=least is None or lower >= least,
        ),
        ValidationMetric(
            estimate=(seen.judge_only - seen.human_only) / seen.n_labels if seen.n_labels else None,
            interval=Interval(lower=below, upper=above),
            bar=most,
            met=most is None or -most <= below <= above <= most,
        ),
    )


def _validates(seen: Verdicts, policy: PolicyOptions) -> bool:
    return seen.n_labels > 0 and all(measure.met for measure in _measures(seen, policy))


def _more_labels(seen: Verdicts, policy: PolicyOptions) -> int | None:
    like = seen._replace(skipped_passes=0, skipped_failures=0)
    if not like.n_labels:
        like = Verdicts(both_pass=1)
    least = round(max(seen.n_drawn, seen.n_labels + 1))
    enough = fewest(
        lambda n: _validates(like.times(n / like.n_labels, 0), policy), least, _MOST_LABELS
    )
    return None if enough is None else enough - round(seen.n_labels)


def _refusal(
    seen: Verdicts, agreement: ValidationMetric, bias: ValidationMetric, more: int | None
) -> str:
    unmet = [] if agreement.met else [f"agreement of at least {agreement.bar:g}"]
    unmet += [] if bias.met else [f"bias within {bias.bar:g} either way"]
    if seen.n_labels:
        found = f"Not shown by {plural(round(seen.n_labels), 'label')}: {' and '.join(unmet)}."
    else:
        found = "No randomly drawn case has both a label and a verdict."
    if more is None:
        return f"{found} More labels are unlikely to show it: improve the rubric or the model."
    if not seen.n_labels:
        return f"{found} It takes at least {plural(more, 'label')}."
    skipped = f", starting with the {round(seen.n_skipped):,} skipped" if seen.n_skipped else ""
    return f"{found} About {plural(more, 'more label')} would decide it{skipped}."
