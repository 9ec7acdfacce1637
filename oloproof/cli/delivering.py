"""Hands an outcome to the user in each form that was asked for."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from oloproof.cli.output import print_json, print_text
from oloproof.endings import Ending
from oloproof.gate.result import GateResult
from oloproof.reports.building import EVERYTHING, build_report
from oloproof.reports.documents import as_delivered
from oloproof.reports.model import Report
from oloproof.reports.screen import Screen
from oloproof.reports.terminal import print_report
from oloproof_runner.errors import ConfigError, OloproofError, Problem

# How our Markdown, JUnit and HTML begin. Each goes on to give an exit code and the id of a run.
_A_REPORT = re.compile(rb"(?s)(## |<\?xml |<!doctype html>)(?=.*?\(exit \d\)).*?run_[0-9A-Z]{26}")


@dataclass(frozen=True)
class Delivery:
    """Making one refuses what could not be delivered, so that no call is spent first.

    It also removes the earlier reports at its paths, which a command that ends without a verdict
    would leave standing for its own.
    """

    json: bool = False
    text_to_stderr: bool = False
    """Standard output holds events, so the text report goes beside it."""
    markdown: bool = False
    summary_file: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    include_content: bool = False
    push: str | None = None

    def __post_init__(self) -> None:
        for path in self.files.values():
            with suppress(OSError, ValueError):
                if path.is_file() and _A_REPORT.match(path.read_bytes()):
                    _discard(path)
        if problems := list(self._problems()):
            raise ConfigError(*problems)
        if self.push is not None:
            from oloproof.bundles.pushing import check_target

            check_target(self.push)

    @property
    def files(self) -> dict[str, Path]:
        named = {"--html": self.html, "--junit": self.junit, "--summary-file": self.summary_file}
        return {option: path for option, path in named.items() if path is not None}

    def _problems(self) -> Iterator[Problem]:
        if self.json and self.markdown:
            hint = "Give one, or write the Markdown with --summary-file FILE."
            yield Problem("--json and --summary both take standard output", suggestion=hint)
        if self.include_content and self.html is None:
            hint = "Markdown and JUnit hold the content that `egress:` lists."
            yield Problem("--include-content needs --html FILE", suggestion=hint)
        taken: dict[str, str] = {}
        for option, path in self.files.items():
            if (other := taken.setdefault(os.path.realpath(path), option)) != option:
                yield Problem(f"{other} names the same file", str(path), key=option)
            elif obstacle := _obstacle(path):
                yield Problem(f"cannot be written: {obstacle}", str(path), key=option)

    def deliver(
        self,
        outcome: GateResult,
        document: Callable[[], dict[str, Any]],
        notes: Sequence[str] = (),
        relaxations: Sequence[str] = (),
    ) -> int:
        """Return the command's exit code. `document` gives what `--json` prints."""
        return self.hand_over(outcome, document, notes, relaxations).exit_code

    def hand_over(
        self,
        outcome: GateResult,
        document: Callable[[], dict[str, Any]],
        notes: Sequence[str] = (),
        relaxations: Sequence[str] = (),
    ) -> GateResult:
        """Push, write, then print: each tells of what failed before it. So does the result."""
        outcome, address = self._pushed(outcome)
        outcome = self.write(outcome, notes, relaxations)
        if self.json:
            print_json(as_delivered(document(), outcome, address))
        elif self.markdown:
            print_text(_markdown(_shareable(outcome, notes, relaxations)).rstrip("\n"))
        else:
            report = build_report(outcome, EVERYTHING, notes=notes, relaxations=relaxations)
            print_report(report, Screen(sys.stderr if self.text_to_stderr else sys.stdout))
        if address:
            Screen(sys.stderr).line(f"Pushed to {address}")
        return outcome

    def _pushed(self, outcome: GateResult) -> tuple[GateResult, str | None]:
        if self.push is None:
            return outcome, None
        from oloproof.bundles.pushing import push

        try:
            return outcome, str(push(outcome, self.push))
        except (Exception, KeyboardInterrupt) as error:
            return _undelivered(outcome, "The push failed; the evidence is kept", error), None

    def write(
        self, outcome: GateResult, notes: Sequence[str] = (), relaxations: Sequence[str] = ()
    ) -> GateResult:
        """Write the files. When one fails, the others are written again, to say so."""
        pending = self.files
        while True:
            failure = self._write_each(pending, outcome, notes, relaxations)
            if failure is None:
                return outcome
            option, error = failure
            # Neither half a report nor an earlier run's may pass for this one.
            with suppress(OSError):
                if (path := pending.pop(option)).is_file():
                    _discard(path)
            outcome = _undelivered(outcome, f"The {option} report could not be written", error)

    def _write_each(
        self,
        files: dict[str, Path],
        outcome: GateResult,
        notes: Sequence[str],
        relaxations: Sequence[str],
    ) -> tuple[str, BaseException] | None:
        report = cache(lambda: _shareable(outcome, notes, relaxations))
        for option, path in files.items():
            try:
                if option == "--html":
                    text = _html(outcome, self.include_content, notes, relaxations)
                else:
                    text = _junit(report()) if option == "--junit" else _markdown(report())
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode())
            except (Exception, KeyboardInterrupt) as error:
                return option, error
        return None


def _discard(path: Path) -> None:
    """Emptied first, since a link stays and a mounted file cannot be removed."""
    os.truncate(path, 0)
    if not path.is_symlink():
        path.unlink()


def _obstacle(path: Path) -> str | None:
    """Say why a file could not be made or replaced there. Missing folders will be made."""
    try:
        nearest = next(one for one in (path, *path.absolute().parents) if one.exists())
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    if nearest == path and path.is_dir():
        return "it is a folder"
    if nearest != path and not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK) else f"{nearest} is read-only"


def _undelivered(outcome: GateResult, what: str, error: BaseException) -> GateResult:
    """The reports get our words alone: another program's error may quote anything."""
    known = isinstance(error, OloproofError | OSError)
    Screen(sys.stderr).lines(f"{what}: {error if known else repr(error)}")
    return replace(outcome, undelivered=(*outcome.undelivered, f"{what}. The log says why."))


def _shareable(outcome: GateResult, notes: Sequence[str], relaxations: Sequence[str]) -> Report:
    return Ending(outcome, notes, relaxations).report()


def _markdown(report: Report) -> str:
    from oloproof.reports.markdown import SUMMARY_LIMIT, render_markdown

    return render_markdown(report, limit=SUMMARY_LIMIT)


def _junit(report: Report) -> str:
    from oloproof.reports.junit import render_junit

    return render_junit(report)


def _html(
    outcome: GateResult, content: bool, notes: Sequence[str], relaxations: Sequence[str]
) -> str:
    from oloproof.reports.html import render_html

    return render_html(outcome, include_content=content, notes=notes, relaxations=relaxations)
