"""The repeats of a regressions rule in a report: what they cost, and their errors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from oloproof.decisions.result import GateResult
from oloproof.reports.cases import Allowed, allowed_of_baseline
from oloproof.reports.model import ErrorGroup
from oloproof.reports.regressions import may_show_repeats
from oloproof.reports.usage import ran_together, repeat_totals, spent_text
from oloproof_gatekeeper.text import plural
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import JudgmentStatus, Repeat
from oloproof_runner.repeats import judgments_of
from oloproof_runner.store.queries.calls import UsageTotals, usage_totals
from oloproof_runner.values.excerpts import truncate

_MAX_ERROR_GROUPS = 6


@dataclass(frozen=True)
class RepeatCost:
    n_candidate: int
    n_baseline: int
    n_run_calls: int
    """The calls of the candidate's run, and of the baseline's if this gate ran it."""
    totals: UsageTotals
    """Its tokens and dollars include the judgments of the repeats."""

    @classmethod
    def of(cls, result: GateResult, repeats: list[Repeat]) -> "RepeatCost | None":
        if not repeats:
            return None
        candidate, baseline = result.candidate, result.baseline
        runs = [candidate]
        runs += [baseline] if baseline and ran_together(candidate.run, baseline.run) else []
        n_run_calls = sum(usage_totals(stored)[0].count for stored in runs)
        n_baseline = sum(repeat.baseline is not None for repeat in repeats)
        calls, judgments = repeat_totals(repeats)
        return cls(calls.count - n_baseline, n_baseline, n_run_calls, calls + judgments)

    @property
    def share(self) -> float:
        return (self.n_candidate + self.n_baseline) / max(self.n_run_calls, 1)

    def line(self) -> str:
        return (
            f"Repeats, counted above: {plural(self.n_candidate, 'call')} of the candidate and "
            f"{self.n_baseline:,} of the baseline{spent_text(self.totals)}, which adds "
            f"{self.share:.0%} to the {plural(self.n_run_calls, 'call')} of the suite"
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "candidate": self.n_candidate,
            "baseline": self.n_baseline,
            "share": self.share,
            "tokens": self.totals.tokens,
            "usd": self.totals.usd,
        }


def read_repeats(result: GateResult) -> list[Repeat]:
    """Return the candidate run's repeats, with no content but their error messages."""
    if not result.request.candidate.repeats:
        return []
    return [redact(repeat, [Egress.ERROR_DETAIL]) for repeat in result.candidate.repeats()]


def shown_repeats(
    result: GateResult, repeats: Iterable[Repeat], allowed: Allowed
) -> Iterator[Repeat]:
    """Yield the repeats of the two runs that are compared, with only the allowed content."""
    if not may_show_repeats(result, allowed):
        return
    of_baseline = allowed_of_baseline(result, allowed)
    for repeat in repeats:
        if repeat.baseline is None:
            yield redact(repeat, allowed)
        elif result.baseline and repeat.baseline == result.baseline.run.id:
            yield redact(repeat, of_baseline)


def repeat_errors(result: GateResult, repeats: list[Repeat], allowed: Allowed) -> list[ErrorGroup]:
    """Group the errors of the repeats by source and cause, the most common first."""
    found: dict[tuple[str, str], list[tuple[str, str | None]]] = defaultdict(list)
    for repeat in shown_repeats(result, repeats, allowed):
        source = f"repeats of the {'baseline' if repeat.baseline else 'system'}"
        if repeat.error_kind:
            message = repeat.error_message and truncate(repeat.error_message)
            found[source, repeat.error_kind].append((repeat.scenario_id, message))
        for criterion, judgment in judgments_of(repeat).items():
            if judgment.status == JudgmentStatus.ERROR:
                key = f"evaluator {criterion}, on {source}", judgment.reason or "error"
                message = judgment.error_message and truncate(judgment.error_message)
                found[key].append((repeat.scenario_id, message))
    groups = [ErrorGroup(*key, len(errors), *errors[0]) for key, errors in found.items()]
    return sorted(groups, key=lambda group: -group.count)[:_MAX_ERROR_GROUPS]
