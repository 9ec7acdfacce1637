"""From verdict pairs to a judge's status. Nothing here reads a file or a store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oloproof.trust.records import Draw, Evidence, Label, Pair
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.records import THEN

if TYPE_CHECKING:
    from oloproof_gatekeeper.validation import Validation


def lineup(served_model: str, in_the_run: Iterable[str]) -> str:
    """A cascade is one judge: what its first stage decided alone counts with the rest."""
    longer = [name for name in in_the_run if name.startswith(served_model + THEN)]
    return longer[0] if len(longer) == 1 else served_model


def first_verdicts(labels: Iterable[Label]) -> dict[str, bool]:
    """The first label on each output stands, or a judge could be relabelled into agreement."""
    verdicts: dict[str, bool] = {}
    for label in labels:
        if label.measures:
            verdicts.setdefault(label.output, label.passed)
    return verdicts


def pairs_of(draws: Iterable[Draw], labels: Iterable[Label]) -> list[Pair]:
    human = first_verdicts(labels)
    drawn = (pair for draw in draws for pair in draw.slots.values())
    return [pair.model_copy(update={"human": human.get(pair.output)}) for pair in drawn]


def pooled(pairs: Sequence[Pair]) -> list[Pair]:
    """Count each case once for each served model, by its least flattering pair.

    Labelling the same few cases in run after run is no more evidence than labelling them once.
    """
    human = {pair.output: pair.human for pair in reversed(pairs) if pair.human is not None}
    worst: dict[tuple[str, str], Pair] = {}
    for pair in pairs:
        if pair.human is None and pair.output in human:
            pair = pair.model_copy(update={"human": human[pair.output]})
        place = pair.served_model, pair.case
        worst[place] = max(worst.get(place, pair), pair, key=_harm)
    return [worst[place] for place in sorted(worst)]


def _harm(pair: Pair) -> int:
    return 1 if pair.human is None else 0 if pair.human == pair.judge else 2


def weigh(pairs: Sequence[Pair], policy: PolicyOptions | None) -> "dict[str, Validation]":
    """Measure each served model on its own pairs: one model's record says nothing of another."""
    from oloproof_gatekeeper.validation import validate

    by_model = defaultdict(list)
    for pair in pooled(pairs):
        by_model[pair.served_model].append((pair.judge, pair.human))
    return {model: validate(verdicts, policy) for model, verdicts in by_model.items()}


@dataclass(frozen=True)
class Standing:
    """One evaluator version under one policy."""

    measured: "dict[str, Validation]"
    """By served model."""
    retired: bool = False

    @classmethod
    def of(
        cls, submitted: Sequence[Evidence], since: Iterable[Pair], policy: PolicyOptions | None
    ) -> "Standing":
        """Labels given `since` can withdraw trust at once, but earn it only once submitted."""
        pairs = [pair for evidence in submitted for pair in evidence.pairs]
        measured = weigh(pairs, policy) if pairs else {}
        known = set(pairs)
        if later := [pair for pair in since if pair.human is not None and pair not in known]:
            for model, now in weigh([*pairs, *later], policy).items() if pairs else ():
                if model in measured and measured[model].status == Trust.VALIDATED:
                    measured[model] = now
        return cls(measured, any(evidence.retired for evidence in submitted))

    @property
    def validated_models(self) -> list[str]:
        return [model for model, one in self.measured.items() if one.status == Trust.VALIDATED]

    def trust(self, served_models: Collection[str] = ()) -> Trust:
        """Return the status for a run whose verdicts came from those models."""
        if not self.measured:
            return Trust.RETIRED if self.retired else Trust.UNVALIDATED
        from oloproof_gatekeeper.validation import current_trust

        validated = self.validated_models
        first_stages = {model.partition(THEN)[0] for model in validated} - self.measured.keys()
        return current_trust(
            self.measured[validated[0]] if validated else None,
            {*validated, *first_stages},
            {lineup(model, served_models) for model in served_models},
            self.retired,
        )


def model_names(models: Iterable[str]) -> str:
    return ", ".join(model or "an unnamed model" for model in sorted(models))
