"""Delivers a gate's result as requested: pushes it, writes its reports and prints it."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from oloproof.decisions.result import GateResult
from oloproof.decisions.reviews import Reviews
from oloproof.decisions.run_history import RunHistory
from oloproof.decisions.workspace_decision import WorkspaceDecision
from oloproof.gate.context import ProjectContext
from oloproof.reports.builder import build_report, ci_report, slice_aliases
from oloproof.reports.destinations import for_destination
from oloproof.reports.json_output import as_delivered
from oloproof.reports.logs import printable
from oloproof.reports.model import Report
from oloproof.reports.report_files import ReportFiles, discard
from oloproof.reports.terminal import print_report
from oloproof.screen import Screen
from oloproof.stdout import print_json, print_text
from oloproof_runner.errors import ConfigError, OloproofError, Problem
from oloproof_runner.privacy.slice_names import renamed
from oloproof_runner.run_record import Run

JsonRenderer = Callable[[GateResult], dict[str, Any]]
# A run that used all of --max-runtime still gets this long to push what it has.
_MIN_PUSH_S = 5


class WorkspaceTarget(Protocol):
    def check(self) -> None:
        """Raise ConfigError if the workspace would refuse the push."""

    def history(self, run: Run, deadline: float | None) -> RunHistory:
        """Return the workspace's runs of this run's code."""

    def has_approvals(self, run: Run) -> bool:
        """Whether anyone has approved the run there. Raise HarnessError if there is no answer."""

    def push(self, result: GateResult, deadline: float | None) -> WorkspaceDecision | None: ...


@dataclass(frozen=True)
class Delivery:
    """The outputs that a command was asked for."""

    context: ProjectContext
    json: bool = False
    text_to_stderr: bool = False
    """Set when standard output carries JSON events."""
    markdown: bool = False
    summary_file: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    html_content: bool = False
    push: str | None = None
    continued_from: str | None = None
    """The address of `--resume` or `--merge`. Earlier failures are looked for there too."""
    workspace: WorkspaceTarget | None = None
    reviews: Reviews | None = None
    """A pull request's approvals, which every output then includes."""

    @property
    def files(self) -> dict[str, Path]:
        named = {"--html": self.html, "--junit": self.junit, "--summary-file": self.summary_file}
        return {option: path for option, path in named.items() if path is not None}

    @property
    def _reports(self) -> ReportFiles:
        return ReportFiles(self.context.store.home / "reports")

    def prepare(self, files: Iterable[Path | None] = (), config: Path | None = None) -> None:
        """Check the outputs before any call is paid for, and remove our earlier reports.

        If the command ends without a verdict, an earlier report would be mistaken for its own.
        `files` and `config` are further inputs of the command, which no report may overwrite.
        """
        for path in self.files.values():
            self._reports.remove_earlier(path)
        if problems := list(self._problems(files, config)):
            raise ConfigError(*problems)
        if self.push is not None:
            from oloproof.bundles.push import check_target

            check_target(self.push)
        if self.workspace:
            self.workspace.check()

    def _problems(self, files: Iterable[Path | None], config: Path | None) -> Iterator[Problem]:
        if self.json and self.markdown:
            hint = "Give one, or write the Markdown with --summary-file FILE."
            yield Problem("--json and --summary both print to stdout", suggestion=hint)
        guard = self.context.output_guard(files, config)
        taken: dict[str, str] = {}
        for option, path in self.files.items():
            try:
                guard.check(path, option)
            except ConfigError as error:
                yield from error.problems
                continue
            if (other := taken.setdefault(os.path.realpath(path), option)) != option:
                yield Problem(f"{other} names the same file", str(path), key=option)

    def deliver(
        self, result: GateResult, to_json: JsonRenderer | None = None, deadline: float | None = None
    ) -> GateResult:
        """Push, write the files, then print. Return the result with any failed steps added.

        In this order, each output can report the failures before it.
        `to_json` builds what `--json` prints.
        """
        result = result.with_reviews(self.reviews) if self.reviews else result
        result, address = self.push_bundle(self._ask_workspace(result, deadline), deadline)
        result = self.write(result)
        stream = sys.stderr if self.text_to_stderr else sys.stdout
        in_log = for_destination(result, "ci")
        allowed = printable(stream, in_log.candidate.run.egress, self.context.include_content)
        if self.json and to_json:
            names = slice_aliases(in_log, allowed)
            shown = {"differences": renamed(result.assessment.differences, names)}
            named = replace(result, assessment=result.assessment.model_copy(update=shown))
            print_json(as_delivered(to_json(named), result, address))
        elif self.markdown:
            print_text(_markdown(ci_report(result)).rstrip("\n"))
        else:
            print_report(build_report(in_log, allowed), Screen(stream))
        if address:
            Screen(sys.stderr).line(f"Pushed to {address}")
        return result

    def _ask_workspace(self, result: GateResult, deadline: float | None) -> GateResult:
        if self.workspace is None:
            return result
        until = deadline and max(deadline, time.monotonic() + _MIN_PUSH_S)
        try:
            return result.with_workspace(self.workspace.push(result, until))
        except (Exception, KeyboardInterrupt) as error:
            return _undelivered(
                result, "The workspace gave no decision; the evidence is kept", error
            )

    def push_bundle(
        self, result: GateResult, deadline: float | None
    ) -> tuple[GateResult, str | None]:
        if self.push is None:
            return result, None
        from oloproof.bundles.push import push

        until = deadline and max(deadline, time.monotonic() + _MIN_PUSH_S)
        try:
            return result, str(push(result, self.push, deadline=until))
        except (Exception, KeyboardInterrupt) as error:
            return _undelivered(result, "The push failed; the evidence is kept", error), None

    def write(self, result: GateResult) -> GateResult:
        """Write the files. When one fails, the others are rewritten to mention it."""
        pending = self.files
        # Checked again, because only a finished run knows all the files that the system reads.
        guard = replace(self.context.output_guard(), runs=[result.candidate])
        for option, path in self.files.items():
            try:
                guard.check(path, option)
            except ConfigError as error:
                del pending[option]
                result = _undelivered(result, f"The {option} report could not be written", error)
        while failure := self._write_each(pending, result):
            option, cause = failure
            # A partial report, or an earlier run's, must not be mistaken for this one.
            with suppress(OSError):
                if (path := pending.pop(option)).is_file():
                    discard(path)
            result = _undelivered(result, f"The {option} report could not be written", cause)
        return result

    def _write_each(
        self, files: dict[str, Path], result: GateResult
    ) -> tuple[str, BaseException] | None:
        report = cache(lambda: ci_report(result))
        for option, path in files.items():
            try:
                if option == "--html":
                    text = _html(result, self.html_content)
                else:
                    text = _junit(report()) if option == "--junit" else _markdown(report())
                self._reports.write(path, text.encode())
            except (Exception, KeyboardInterrupt) as error:
                return option, error
        return None


def _undelivered(result: GateResult, what: str, error: BaseException) -> GateResult:
    """Log a failed step, and add it to the result without the error, which may quote anything."""
    known = isinstance(error, OloproofError | OSError)
    Screen(sys.stderr).lines(f"{what}: {error if known else repr(error)}")
    return replace(result, undelivered=(*result.undelivered, f"{what}. The log says why."))


def _markdown(report: Report) -> str:
    from oloproof.reports.markdown import SUMMARY_LIMIT, render_markdown

    return render_markdown(report, limit=SUMMARY_LIMIT)


def _junit(report: Report) -> str:
    from oloproof.reports.junit import render_junit

    return render_junit(report)


def _html(result: GateResult, content: bool) -> str:
    from oloproof.reports.html import render_html

    return render_html(result, include_content=content)
