"""What a run called, reused and used, and what more calls would take."""

from dataclasses import dataclass, field

from oloproof.reports.figures import plural
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.store import StoredRun


@dataclass(frozen=True)
class UsageTotals:
    """Of one table's results. Usage counts only the results that were not reused."""

    made: int
    reused: int
    tokens: int | None
    usd: float | None


@dataclass(frozen=True)
class RunUsage:
    calls: UsageTotals
    judgments: UsageTotals
    calls_saved: int
    """By early stopping."""
    retrievals_reused: int = 0
    """By calls that were made anew, and only generated."""
    retries: dict[str, int] = field(default_factory=dict)
    """How many attempts this run repeated, by cause, the commonest first."""
    redrawn_after: str | None = None

    @classmethod
    def of(cls, stored: StoredRun) -> "RunUsage":
        columns = """count(*) FILTER (reused_from IS NULL), count(reused_from),
            sum(coalesce(input_tokens + output_tokens, input_tokens, output_tokens))
                FILTER (reused_from IS NULL),
            sum(cost_usd) FILTER (reused_from IS NULL)"""
        rows = stored.rows(
            f"SELECT 0, {columns} FROM executions "
            f"UNION ALL SELECT 1, {columns} FROM judgments ORDER BY 1"
        )
        run, stopping = stored.run, stored.run.stopping
        spared = run.n_cases - stopping.planned[stopping.look] if stopping else 0
        query = "SELECT count(retrieval_reused_from) FROM executions WHERE reused_from IS NULL"
        retrievals = stored.rows(query)[0][0] if run.system.retriever else 0
        retries = stored.rows(
            """SELECT cause, count(*) FROM (
                SELECT unnest(retry_causes) AS cause FROM executions WHERE reused_from IS NULL
            ) GROUP BY 1 ORDER BY 2 DESC, 1"""
        )
        calls, judgments = (UsageTotals(*row[1:]) for row in rows)
        saved = spared * run.replicates
        return cls(calls, judgments, saved, retrievals, dict(retries), run.redrawn_after)

    def line(self) -> str:
        parts = [_tally(self.calls, "call"), _tally(self.judgments, "judgment")]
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


def _tally(tally: UsageTotals, noun: str) -> str:
    used = [plural(tally.tokens, "token")] if tally.tokens else []
    used += [_dollars(tally.usd)] if tally.usd else []
    usage = f" ({', '.join(used)})" if used else ""
    return f"{plural(tally.made, noun)} made{usage}, {tally.reused:,} reused"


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
    """What one call of a run took on average, with its judgments."""

    run_id: str
    seconds: float
    tokens: float
    usd: float

    @classmethod
    def of(cls, stored: StoredRun) -> "UnitCost | None":
        usage = "coalesce(input_tokens, 0) + coalesce(output_tokens, 0) AS tokens, cost_usd"
        [(calls, milliseconds, tokens, usd)] = stored.rows(
            f"""SELECT sum(call), sum(latency_ms), sum(tokens), sum(cost_usd) FROM (
                SELECT 1 AS call, latency_ms, {usage} FROM executions WHERE status = 'OK'
                UNION ALL SELECT 0, NULL, {usage} FROM judgments)"""
        )
        if not calls:
            return None
        return cls(
            stored.run.id, (milliseconds or 0) / 1000 / calls, tokens / calls, (usd or 0) / calls
        )

    def times(self, n_calls: int, at_once: int = 1) -> CostEstimate:
        return CostEstimate(
            seconds=self.seconds * n_calls / at_once,
            tokens=round(self.tokens * n_calls) if self.tokens else None,
            usd=self.usd * n_calls if self.usd else None,
        )


def _dollars(usd: float) -> str:
    return f"{usd:,.4g} USD" if usd < 100 else f"{usd:,.2f} USD"
