"""A run's progress: a bar on a terminal, plain lines in a log, or events for a program."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from oloproof.screen import Screen, plain
from oloproof_gatekeeper.observations import MetricKind
from oloproof_gatekeeper.text import plural
from oloproof_runner.engine.interface import Listener
from oloproof_runner.records import Execution, Judgment, JudgmentStatus
from oloproof_runner.run_record import Run

_Z = 1.959963984540054
_LOG_EVERY_S = 10
_REFRESH_S = 0.1
# A call that waits says so every second.
_WAIT_SHOWN_S = 1.5


@dataclass(slots=True)
class _RunningRate:
    passed: int = 0
    observed: int = 0
    missing: int = 0
    excluded: int = 0

    def wilson(self) -> tuple[float | None, float | None, float | None]:
        """Return the rate and its Wilson interval, for display only: no rule reads them."""
        if not self.observed:
            return None, None, None
        rate, spread = self.passed / self.observed, _Z**2 / self.observed
        centre = (rate + spread / 2) / (1 + spread)
        half_width = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
        return rate, max(0.0, centre - half_width), min(1.0, centre + half_width)


class ProgressCounter(Listener):
    """Keeps the running pass rates, and calls `show` at intervals."""

    every_s: float = _REFRESH_S

    def started(self, run: Run) -> None:
        self.n_cases = (run.shard.n_cases or 0) if run.shard else run.n_cases
        self.run, self.total, self.done, self.errors = run, self.n_cases * run.replicates, 0, 0
        self.rates = {
            spec.id: _RunningRate() for spec in run.metrics if spec.kind == MetricKind.RATE
        }
        self._next_show = time.monotonic() + self.every_s
        self._wait = "", -math.inf
        self.n_suspects = self.n_repeats = 0

    def waiting(self, reason: str) -> None:
        self._wait = reason, time.monotonic() + _WAIT_SHOWN_S
        self._show_if_due()

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        self.done, self.n_suspects = self.done + 1, 0
        self.errors += execution.error_kind is not None
        for rate in self.rates.values():
            rate.missing += 1
        for judgment in judgments:
            if judgment.status != JudgmentStatus.ERROR and judgment.criterion in self.rates:
                rate = self.rates[judgment.criterion]
                rate.missing -= 1
                rate.excluded += judgment.passed is None
                rate.observed += judgment.passed is not None
                rate.passed += bool(judgment.passed)
        self._show_if_due()

    def repeating(self, n_suspects: int) -> None:
        self.n_suspects = n_suspects
        self._show_if_due()

    def repeated(self) -> None:
        self.n_repeats += 1
        self._show_if_due()

    def _show_if_due(self) -> None:
        if (now := time.monotonic()) >= self._next_show:
            self._next_show = now + self.every_s
            self.show()

    def show(self) -> None: ...

    @property
    def waiting_for(self) -> str | None:
        reason, until = self._wait
        return reason if time.monotonic() < until else None

    def summary(self) -> str:
        rates = list(self.rates.items())[:3]
        parts = [f"{name} {r.passed / r.observed:.1%}" for name, r in rates if r.observed]
        if self.errors:
            parts.append(f"{self.errors:,} errored")
        if self.n_suspects:
            parts.append(f"repeating {plural(self.n_suspects, 'suspect')}")
        if self.n_repeats:
            parts.append(plural(self.n_repeats, "repeat"))
        if reason := self.waiting_for:
            parts.append(f"waiting for {reason}")
        return ", ".join(parts)


class ProgressLog(ProgressCounter):
    every_s = _LOG_EVERY_S

    def __init__(self, screen: Screen, role: str) -> None:
        self._screen, self._role = screen, role

    def started(self, run: Run) -> None:
        super().started(run)
        cases = plural(self.n_cases, "case")
        self._screen.line(f"{self._role} {run.system.name} on {cases} as {run.id}")

    def repeating(self, n_suspects: int) -> None:
        if not self.n_suspects:
            self._screen.line(f"Repeating {plural(n_suspects, 'suspect')}")
        super().repeating(n_suspects)

    def show(self) -> None:
        self._screen.line(
            f"  {self.run.system.name}: {self.done:,}/{self.total:,}  {self.summary()}"
        )


class ProgressDisplay:
    """One live display, with a bar for each run."""

    def __init__(self, screen: Screen) -> None:
        from rich import progress

        self.display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[summary]}", markup=False),
            console=screen.console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )


class ProgressBar(ProgressCounter):
    def __init__(self, bars: ProgressDisplay) -> None:
        self._display = bars.display

    def started(self, run: Run) -> None:
        super().started(run)
        self._display.start()
        self._task = self._display.add_task(plain(run.system.name), total=self.total, summary="")

    def show(self) -> None:
        self._display.update(self._task, completed=self.done, summary=plain(self.summary()))


class ProgressEvents(ProgressCounter):
    every_s = 1

    def __init__(self, write: Callable[[dict[str, Any]], None]) -> None:
        self._write = write

    def emit(self, kind: str, **keys: Any) -> None:
        now = datetime.now(UTC).isoformat()
        self._write({"type": kind, "run_id": self.run.id, "timestamp": now, **keys})

    def started(self, run: Run) -> None:
        super().started(run)
        self.emit("run_phase_changed", status="RUNNING")
        self.emit("run_started", suite_digest=run.suite_digest, cases=self.n_cases)

    def executed(self, execution: Execution) -> None:
        self.emit(
            "case_executed",
            scenario_id=execution.scenario_id,
            replicate=execution.replicate,
            status=execution.status,
            from_cache=execution.reused_from is not None,
            latency_ms=execution.latency_ms,
        )

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        for judgment in judgments:
            self.emit(
                "case_judged",
                scenario_id=execution.scenario_id,
                replicate=execution.replicate,
                criterion=judgment.criterion,
                status=judgment.status,
                passed=judgment.passed,
                score=judgment.score,
                from_cache=judgment.reused_from is not None,
            )
        super().judged(execution, judgments)

    def show(self) -> None:
        if reason := self.waiting_for:
            self.emit("run_waiting", waiting_for=reason)
        metrics = [
            {
                "metric": name,
                "n_observed": r.observed,
                "n_missing": r.missing,
                "n_excluded": r.excluded,
            }
            | dict(zip(("estimate", "wilson_lower", "wilson_upper"), r.wilson(), strict=True))
            for name, r in self.rates.items()
        ]
        self.emit(
            "provisional_metrics",
            provisional=True,
            method="wilson_provisional@1",
            cases_done=self.done // self.run.replicates,
            cases_total=self.n_cases,
            metrics=metrics,
        )
