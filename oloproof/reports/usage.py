"""A run's usage (calls, tokens and cost), and cost estimates for further calls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from operator import add

from oloproof.decisions.store_history import original_run
from oloproof.reports.provenance import commit_label
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.text import plural
from oloproof_runner.records import Judgment, Repeat
from oloproof_runner.repeats import judgments_of
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.calls import (
    UsageTotals,
    answered_totals,
    count_retries,
    count_reused_retrievals,
    count_unknown_costs,
    usage_totals,
)


@dataclass(frozen=True)
class RunUsage:
    calls: UsageTotals
    judgments: UsageTotals
    calls_saved: int
    """Calls that early stopping made unnecessary."""
    retrievals_reused: int = 0
    """New calls that reused a retrieval and only ran the generation step."""
    retries: dict[str, int] = field(default_factory=dict)
    """The number of retries by cause, the most common first."""
    redrawn_after: str | None = None
    is_imported: bool = False

    @classmethod
    def of(cls, stored: StoredRun, repeats: Iterable[Repeat] | None = None) -> "RunUsage":
        """The totals include `repeats`, which default to the run's repeats of its own system."""
        own = repeats_of(None, stored.repeats()) if repeats is None else repeats
        calls, judgments = map(add, usage_totals(stored), repeat_totals(own))
        run, stopping = stored.run, stored.run.stopping
        n_skipped = run.n_cases - stopping.planned[stopping.look] if stopping else 0
        retrievals = count_reused_retrievals(stored) if run.system.retriever else 0
        saved = n_skipped * run.replicates
        retries, is_imported = count_retries(stored), run.imported is not None
        return cls(calls, judgments, saved, retrievals, retries, run.redrawn_after, is_imported)

    def line(self) -> str:
        if self.is_imported:
            return f"{plural(self.calls.made, 'result')} imported{spent_text(self.calls)}"
        parts = [_totals_text(self.calls, "call"), _totals_text(self.judgments, "judgment")]
        if total := sum(self.retries.values()):
            causes = ", ".join(f"{count:,} {cause}" for cause, count in self.retries.items())
            parts.insert(1, f"{total:,} {'retry' if total == 1 else 'retries'} ({causes})")
        if self.retrievals_reused:
            parts.append(f"{plural(self.retrievals_reused, 'retrieval')} reused")
        if self.calls_saved:
            parts.append(f"early stopping saved {plural(self.calls_saved, 'call')}")
        if self.redrawn_after:
            parts.append(
                f"no call was reused after {self.redrawn_after}, since repeating only errored or "
                "abandoned calls would bias the result"
            )
        return "; ".join(parts)


def repeats_of(baseline: StoredRun | None, repeats: Iterable[Repeat]) -> Iterator[Repeat]:
    """Yield the repeats that called this baseline's system, or with None the candidate's."""
    return (one for one in repeats if one.baseline == (baseline.run.id if baseline else None))


def repeat_totals(repeats: Iterable[Repeat]) -> tuple[UsageTotals, UsageTotals]:
    """Return the totals of the repeats' calls, and those of their judgments."""

    def usage(record: Repeat | Judgment) -> UsageTotals:
        if record.reused_from:
            return UsageTotals(0, 1, None, None)
        counts = [n for n in (record.input_tokens, record.output_tokens) if n is not None]
        return UsageTotals(1, 0, sum(counts) if counts else None, record.cost_usd)

    calls = judgments = UsageTotals(0, 0, None, None)
    for repeat in repeats:
        calls += usage(repeat)
        judgments = sum(map(usage, judgments_of(repeat).values()), judgments)
    return calls, judgments


def cost_notes(candidate: StoredRun, baseline: StoredRun | None) -> Iterator[str]:
    """Explain why a cost metric lacks cases that had no error."""
    for role, stored in (("run", candidate), ("baseline", baseline)):
        reads_cost = stored and any(spec.source == "cost_usd" for spec in stored.run.metrics)
        if stored and reads_cost and (count := count_unknown_costs(stored)):
            yield (
                f"The {role} has {plural(count, 'answer')} of unknown cost. A reply needs dollars, "
                "or its tokens and a model that `pricing` lists. Cached tokens need "
                "cache_read_per_mtok and cache_write_per_mtok there too."
            )


def baseline_line(candidate: StoredRun, baseline: StoredRun, repeats: Iterable[Repeat]) -> str:
    """Return what a baseline cost this gate. For a stored one, that includes its commit and age."""
    store, ours = Store.of_run(baseline), candidate.run
    theirs = original_run(store, baseline.run)
    commit = f"commit {label}" if (label := commit_label(theirs.provenance)) else None
    is_from_a_file = theirs.imported and not commit
    if is_from_a_file or (not baseline.run.rescores and ran_together(ours, theirs)):
        return "; ".join(filter(None, [RunUsage.of(baseline, repeats).line(), commit]))
    age = ours.created_at - theirs.created_at
    older = "older" if age >= timedelta() else "newer"
    when = f"{duration_words(abs(age))} {older} than the candidate"
    cost = "it cost nothing"
    if baseline.run.rescores:
        cost = f"scored again with no call: {_totals_text(usage_totals(baseline)[1], 'judgment')}"
    calls, judgments = repeat_totals(repeats)
    if calls.count:
        used = f"{_totals_text(calls, 'call')}; {_totals_text(judgments, 'judgment')}"
        cost += f", but for repeats: {used}"
    return f"a stored run of {commit or 'an unknown commit'}, {when}; {cost}"


def ran_together(candidate: Run, baseline: Run) -> bool:
    """Whether one gate ran both. A baseline starts first, and stays open while the other runs."""
    if (
        baseline.finished_at
        and not baseline.created_at <= candidate.created_at < baseline.finished_at
    ):
        return False
    # Another job's run may overlap with this one in time.
    return not baseline.provenance or baseline.provenance.role == "baseline"


def duration_words(duration: timedelta) -> str:
    """Return a duration in the largest unit that it holds twice, such as "3 days" or "36 hours"."""
    seconds = int(duration.total_seconds())
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return plural(seconds // length, unit)
    return plural(seconds, "second")


def spent_text(totals: UsageTotals) -> str:
    """Return the tokens and dollars that are known, in brackets, to follow a count."""
    used = [plural(totals.tokens, "token")] if totals.tokens else []
    used += [_dollars(totals.usd)] if totals.usd else []
    return f" ({', '.join(used)})" if used else ""


def _totals_text(totals: UsageTotals, noun: str) -> str:
    return f"{plural(totals.made, noun)} made{spent_text(totals)}, {totals.reused:,} reused"


class CostEstimate(Model):
    seconds: float
    tokens: int | None
    usd: float | None

    def words(self) -> str:
        parts = [
            f"{self.seconds:,.0f} s" if self.seconds < 600 else f"{self.seconds / 60:,.0f} min"
        ]
        parts += [plural(self.tokens, "token")] if self.tokens else []
        return ", ".join([*parts, _dollars(self.usd)] if self.usd else parts)


@dataclass(frozen=True)
class UnitCost:
    """The average time, tokens and cost of one call of a run, including its judgments."""

    run_id: str
    seconds: float
    tokens: float
    usd: float

    @classmethod
    def of(cls, stored: StoredRun) -> "UnitCost | None":
        calls, milliseconds, tokens, usd = answered_totals(stored)
        if not calls:
            return None
        return cls(stored.run.id, milliseconds / 1000 / calls, tokens / calls, usd / calls)

    def times(self, n_calls: int, at_once: int = 1) -> CostEstimate:
        return CostEstimate(
            seconds=self.seconds * n_calls / at_once,
            tokens=round(self.tokens * n_calls) if self.tokens else None,
            usd=self.usd * n_calls if self.usd else None,
        )


def _dollars(usd: float) -> str:
    return f"{usd:,.4g} USD" if usd < 100 else f"{usd:,.2f} USD"
