"""Runs a job from the command line: with progress, a time limit, and signals that cancel it."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack

from oloproof.decisions.result import GateResult
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.reports.progress import ProgressBar, ProgressCounter, ProgressDisplay, ProgressLog
from oloproof.screen import Screen
from oloproof_runner.errors import HarnessError
from oloproof_runner.telemetry.otlp import export_spans

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def progress_displays(stack: ExitStack) -> Callable[[str], ProgressCounter]:
    """Return a maker of listeners, which takes the words that announce a run."""
    screen = Screen(sys.stderr)
    if not screen.console.is_interactive:
        return lambda role: ProgressLog(screen, role)
    bars = ProgressDisplay(screen)
    stack.callback(bars.display.stop)
    return lambda _: ProgressBar(bars)


def launch(pipeline: Pipeline, max_runtime: float | None) -> None:
    """Return once the runs have ended, whole or not."""
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    # Under nohup a hang-up is ignored, and stays so.
    heard = [n for n in _SIGNALS if n != signal.SIGHUP or handlers[n] != signal.SIG_IGN]

    async def cancellable() -> None:
        loop, job = asyncio.get_running_loop(), asyncio.create_task(pipeline.run())
        for number in heard:
            loop.add_signal_handler(number, job.cancel)
        if max_runtime is not None:
            loop.call_later(max_runtime, job.cancel, "max_runtime")
        await asyncio.wait([job])
        if not job.cancelled():
            job.result()
        elif not pipeline.has_begun:
            raise HarnessError("cancelled before the first case")

    try:
        asyncio.run(cancellable())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def send_spans(pipeline: Pipeline, outcome: GateResult) -> None:
    """A collector that is down is worth a warning, and never changes the verdict."""
    ran_baseline = outcome.baseline if isinstance(pipeline.baseline, PlannedRun) else None
    try:
        for stored in filter(None, (ran_baseline, outcome.candidate)):
            export_spans(stored)
    except HarnessError as error:
        Screen(sys.stderr).line(f"Warning: {error}")
