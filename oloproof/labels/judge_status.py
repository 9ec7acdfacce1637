"""Computes a judge's status from verdict pairs. Nothing here reads a file or a store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oloproof.labels.coverage import SuiteCases
from oloproof.labels.records import Draw, Label, ValidationEvidence, VerdictPair
from oloproof_gatekeeper.observations import JudgeCounts
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.records import THEN

if TYPE_CHECKING:
    from oloproof_gatekeeper.judges.validation import Validation

_ALPHA = 0.025


def full_model_name(served_model: str, in_the_run: Iterable[str]) -> str:
    """Return the served model that a verdict counts under.

    A cascade is one judge, so a verdict of its first stage alone counts under both stages' name.
    """
    longer = [name for name in in_the_run if name.startswith(served_model + THEN)]
    return longer[0] if len(longer) == 1 else served_model


def first_verdicts(labels: Iterable[Label]) -> dict[str, bool]:
    """Return the first blind label on each output, so that relabelling cannot force agreement."""
    verdicts: dict[str, bool] = {}
    for label in labels:
        if label.measures:
            verdicts.setdefault(label.output, label.passed)
    return verdicts


def pairs_of(draws: Iterable[Draw], labels: Iterable[Label]) -> list[VerdictPair]:
    human = first_verdicts(labels)
    drawn = (pair for draw in draws for pair in draw.slots.values())
    return [pair.model_copy(update={"human": human.get(pair.output)}) for pair in drawn]


def distinct(pairs: Sequence[VerdictPair]) -> list[VerdictPair]:
    """Return each pair once. A skipped pair takes the label that its output got elsewhere."""
    human = {pair.output: pair.human for pair in reversed(pairs) if pair.human is not None}
    filled = (
        pair.model_copy(update={"human": human.get(pair.output)}) if pair.human is None else pair
        for pair in pairs
    )
    return list(dict.fromkeys(filled))


def one_per_case(pairs: Sequence[VerdictPair]) -> list[VerdictPair]:
    """Keep one pair for each case and served model: the one that is worst for the judge.

    Labelling the same few cases in run after run is no more evidence than labelling them once.
    """
    names = {pair.case: name for pair in pairs if (name := pair.alias or pair.pair_key)}
    worst: dict[tuple[str, str], VerdictPair] = {}
    for pair in distinct(pairs):
        place = pair.served_model, pair.alias or names.get(pair.case, pair.case)
        worst[place] = max(worst.get(place, pair), pair, key=_disagreement)
    return [worst[place] for place in sorted(worst)]


def _disagreement(pair: VerdictPair) -> int:
    return 1 if pair.human is None else 0 if pair.human == pair.judge else 2


def validate_by_model(
    pairs: Sequence[VerdictPair], policy: PolicyOptions | None
) -> "dict[str, Validation]":
    """Validate each served model on its own pairs, which say nothing about any other model."""
    from oloproof_gatekeeper.judges.validation import validate

    by_model = defaultdict(list)
    for pair in one_per_case(pairs):
        by_model[pair.served_model].append((pair.judge, pair.human))
    return {model: validate(verdicts, policy) for model, verdicts in by_model.items()}


def _count_correct(pairs: Sequence[VerdictPair], model: str, *, good: bool) -> tuple[int, int]:
    """Count the good or the bad outputs that a model judged correctly, and their total.

    A skipped output counts as misjudged, or skipping would hide misses. A case may count among
    both the good and the bad, as when a weaker system fails it: each has its own bound.
    """
    alike = [
        pair
        for pair in distinct(pairs)
        if pair.served_model == model
        and (not pair.judge if pair.human is None else pair.human) == good
    ]
    counted = one_per_case(alike)
    return sum(pair.judge == good for pair in counted), len(counted)


def _weakest(counts: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """Return the (correct, total) count with the lowest confidence bound."""
    from oloproof_gatekeeper.intervals.judge_misses import least_share

    return min(counts, key=lambda one: least_share(one[0], one[1], _ALPHA), default=(0, 0))


@dataclass(frozen=True)
class JudgeStatus:
    """What the labels show about one evaluator version, under one policy."""

    measured: "dict[str, Validation]"
    """The validation of each served model."""
    retired: bool
    pairs: Sequence[VerdictPair]
    later: Sequence[VerdictPair]
    """Labelled since `pairs` were submitted. They can withdraw trust at once, but not earn it."""
    policy: PolicyOptions | None

    @classmethod
    def of(
        cls,
        submitted: Sequence[ValidationEvidence],
        recent: Iterable[VerdictPair],
        policy: PolicyOptions | None,
    ) -> "JudgeStatus":
        pairs = [pair for evidence in submitted for pair in evidence.pairs]
        retired = any(evidence.retired for evidence in submitted)
        return cls.from_pairs(pairs, recent, policy, retired)

    @classmethod
    def from_pairs(
        cls,
        pairs: Sequence[VerdictPair],
        recent: Iterable[VerdictPair],
        policy: PolicyOptions | None,
        retired: bool = False,
    ) -> "JudgeStatus":
        pairs = distinct(pairs)
        measured = validate_by_model(pairs, policy) if pairs else {}
        known = set(pairs)
        later = [pair for pair in recent if pair.human is not None and pair not in known]
        with_later = validate_by_model([*pairs, *later], policy) if pairs and later else {}
        for model, now in with_later.items():
            if model in measured and measured[model].status == Trust.VALIDATED:
                measured[model] = now
        return cls(measured, retired, pairs, later, policy)

    def on(self, cases: SuiteCases) -> "JudgeStatus":
        """Return the status from only the labels that count for a suite."""
        suites = cases.covered_by([*self.pairs, *self.later])
        if all(pair.suite in suites for pair in (*self.pairs, *self.later)):
            return self
        pairs = [pair for pair in self.pairs if pair.suite in suites]
        later = [pair for pair in self.later if pair.suite in suites]
        return self.from_pairs(pairs, later, self.policy, self.retired)

    def counts(self, served_models: Collection[str] = ()) -> JudgeCounts:
        """Return the counts of the least proven model among those that served a run."""
        served = {full_model_name(model, served_models) for model in served_models}
        # A cascade that never escalated in this run is known by its first stage alone.
        alone = served - self.measured.keys()
        models = [
            model
            for model in self.measured
            if not served or model in served or model.partition(THEN)[0] in alone
        ]
        if not models:
            return JudgeCounts()
        subsets = self.pairs, [*self.pairs, *self.later]
        (n_passed, n_good), (n_caught, n_bad) = (
            _weakest(
                _count_correct(pairs, model, good=good) for model in models for pairs in subsets
            )
            for good in (True, False)
        )
        return JudgeCounts(
            n_good=n_good, n_good_passed=n_passed, n_bad=n_bad, n_bad_caught=n_caught
        )

    @property
    def validated_models(self) -> list[str]:
        return [model for model, one in self.measured.items() if one.status == Trust.VALIDATED]

    def trust(self, served_models: Collection[str] = ()) -> Trust:
        """Return the status for a run whose verdicts came from those models."""
        if not self.measured:
            return Trust.RETIRED if self.retired else Trust.UNVALIDATED
        from oloproof_gatekeeper.judges.validation import current_trust

        validated = self.validated_models
        first_stages = {model.partition(THEN)[0] for model in validated} - self.measured.keys()
        return current_trust(
            self.measured[validated[0]] if validated else None,
            {*validated, *first_stages},
            {full_model_name(model, served_models) for model in served_models},
            self.retired,
        )


def model_names(models: Iterable[str]) -> str:
    return ", ".join(model or "an unnamed model" for model in sorted(models))
