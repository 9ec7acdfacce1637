"""What a report says of the models that served the candidate and the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oloproof.decisions.result import GateResult
from oloproof_gatekeeper.text import plural
from oloproof_runner.records import AND
from oloproof_runner.store.queries.calls import count_served_models

_MAX_LISTED = 5


@dataclass(frozen=True)
class ServedModels:
    """The number of answers by served model, the most common first."""

    candidate: dict[str, int]
    baseline: dict[str, int] | None

    @classmethod
    def of(cls, result: GateResult) -> "ServedModels":
        theirs = count_served_models(result.baseline) if result.baseline else None
        return cls(count_served_models(result.candidate), theirs)

    @property
    def differ(self) -> bool:
        """Whether both runs name their models, and not the same ones."""
        ours, theirs = (
            {name for names in counts for name in names.split(AND)}
            for counts in (self.candidate, self.baseline or {})
        )
        return bool(ours and theirs) and ours != theirs

    def notes(self) -> Iterator[str]:
        if self.baseline and self.differ:
            yield (
                f"The served model differs from the baseline's: {_listed(self.candidate)} "
                f"here, and {_listed(self.baseline)} in the baseline."
            )
        for role, counts in (("run", self.candidate), ("baseline", self.baseline or {})):
            if len(counts) > 1:
                yield f"The served model varies within the {role}: {_listed(counts)}."

    def as_json(self) -> dict[str, Any]:
        return {
            "candidate": self.candidate,
            "baseline": self.baseline,
            "differ": self.differ,
            "varies": len(self.candidate) > 1,
        }


def _listed(counts: dict[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    shown = [f"{name} ({plural(n, 'answer')})" for name, n in list(counts.items())[:_MAX_LISTED]]
    if len(counts) > _MAX_LISTED:
        shown.append(f"{len(counts) - _MAX_LISTED:,} more")
    return ", ".join(shown)
