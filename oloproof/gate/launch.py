"""Runs a pipeline for a command, with progress, a time limit and cancellation by signal."""

import asyncio
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from oloproof.decisions.result import GateResult
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.reports.progress import ProgressBar, ProgressCounter, ProgressDisplay, ProgressLog
from oloproof.screen import Screen
from oloproof_runner.errors import HarnessError
from oloproof_runner.store import StoredRun
from oloproof_runner.telemetry.otlp import export_spans

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def progress_displays(stack: ExitStack) -> Callable[[str], ProgressCounter]:
    """Return a function that makes the progress display for a title, such as "Running"."""
    screen = Screen(sys.stderr)
    if not screen.console.is_interactive:
        return lambda title: ProgressLog(screen, title)
    bars = ProgressDisplay(screen)
    stack.callback(bars.display.stop)
    return lambda _: ProgressBar(bars)


def launch(pipeline: Pipeline, max_runtime: float | None) -> None:
    """Run the pipeline until its runs end, whether they complete or are cancelled."""
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    # Under nohup SIGHUP is ignored, and must stay ignored.
    handled = [n for n in _SIGNALS if n != signal.SIGHUP or handlers[n] != signal.SIG_IGN]

    async def cancellable() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(pipeline.run())
        for number in handled:
            loop.add_signal_handler(number, task.cancel)
        if max_runtime is not None:
            loop.call_later(max_runtime, task.cancel, "max_runtime")
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        elif not pipeline.has_begun:
            raise HarnessError("cancelled before the first case")

    try:
        asyncio.run(cancellable())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def send_spans(pipeline: Pipeline, result: GateResult) -> None:
    """Export the spans of the runs that the pipeline made."""
    ran_baseline = result.baseline if isinstance(pipeline.baseline, PlannedRun) else None
    send_spans_of(filter(None, (ran_baseline, result.candidate)))


def send_spans_of(runs: Iterable[StoredRun]) -> None:
    """Export the runs' spans. A failed export prints a warning and never changes the verdict."""
    try:
        for stored in runs:
            export_spans(stored)
    except HarnessError as error:
        Screen(sys.stderr).line(f"Warning: {error}")
