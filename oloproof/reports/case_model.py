"""The part of the report model that names cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from oloproof_gatekeeper.text import plural

GroupKind = Literal["confirmed", "broken", "failed", "unresolved", "flaky"]


@dataclass(frozen=True)
class CaseLine:
    scenario_id: str
    metric: str
    """One or more, joined by commas."""
    expected: str | None = None
    output: str | None = None
    baseline_output: str | None = None
    reason: str | None = None
    """Why the case failed."""
    evidence: str | None = None
    """For a suspect, how its calls went on each side."""
    input: str | None = None
    """Set where the id is a digest, and so does not say which case it is."""

    @property
    def texts(self) -> list[tuple[str, str]]:
        """Return the name and text of each piece of content that was not withheld."""
        own = "output" if self.baseline_output is None else "candidate"
        named = {
            "input": self.input,
            "reason": self.reason,
            "expected": self.expected,
            "baseline": self.baseline_output,
            own: self.output,
        }
        return [(name, text) for name, text in named.items() if text is not None]


@dataclass(frozen=True)
class CaseGroup:
    """Cases that have the same standing under their rules. Backticks in `note` mark names.

    `broken` cases are the suspects behind a failed sign test, and `failed` ones are in the scope of
    a failed rule on one run.
    """

    kind: GroupKind
    rule_ids: Sequence[str]
    title: str
    note: str | None
    cases: list[CaseLine]
    n_more: int
    """How many of its cases are not in `cases`."""

    @property
    def leads(self) -> bool:
        """Whether it comes before the rules."""
        return self.kind in ("confirmed", "broken", "failed")


@dataclass(frozen=True)
class Changes:
    """How the cases changed against the baseline on one metric."""

    metric: str
    n_improved: int
    n_regressed: int
    regressed: list[CaseLine]
    """The first few that no earlier part of the report holds."""
    n_above: int = 0
    """The part of `n_regressed` that an earlier part holds."""
    n_suspects: int = 0
    """Further cases that got worse, and are listed as the suspects of a rule on another metric."""

    @property
    def n_more(self) -> int:
        return self.n_regressed - self.n_above - len(self.regressed)

    @property
    def summary(self) -> str:
        n_above = "all" if self.n_above == self.n_regressed > 1 else f"{self.n_above:,}"
        above = f" ({n_above} listed above)" if self.n_above else ""
        regressed = plural(self.n_regressed, "other case" if self.n_suspects else "case")
        text = f"{regressed} regressed{above}, {self.n_improved:,} improved"
        if self.n_suspects:
            text += f". The first call of {self.n_suspects:,} of the cases above was worse here too"
        return text
