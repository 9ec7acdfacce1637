"""Prints the error that ended a command without a result."""

import os
import sys
import traceback

from oloproof.reports.logs import is_log, printable
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.errors import HarnessError, OloproofError
from oloproof_runner.memory import out_of_memory_error


def _as_oloproof_error(error: BaseException) -> OloproofError:
    if isinstance(error, OloproofError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return HarnessError("interrupted")
    if no_memory := out_of_memory_error(error):
        return no_memory
    if isinstance(error, OSError):
        return HarnessError(str(error))
    detail = f": {error}"
    if is_log(sys.stderr):
        # The exception's message may quote a case, so a log gets only its location.
        last = traceback.extract_tb(error.__traceback__)[-1:]
        detail = "".join(f" in {frame.name}, line {frame.lineno}" for frame in last)
    return HarnessError(
        f"unexpected {type(error).__name__}{detail}\n"
        "    This is a bug in oloproof. OLOPROOF_DEBUG=1 shows the traceback."
    )


def report_error(cause: BaseException, *, as_json: bool) -> int:
    """Print the error and return its exit code."""
    if os.environ.get("OLOPROOF_DEBUG"):
        traceback.print_exception(cause)
    error = _as_oloproof_error(cause)
    if as_json:
        document = {"type": "error", "kind": error.kind, "message": str(error)}
        print_json(document | {"exit_code": error.exit_code})
    screen = Screen(sys.stderr)
    refused = error.exit_code == ExitCode.REFUSED
    title = "Refused (exit 2)" if refused else "Could not finish (exit 5)"
    screen.line((title, "bold red"), ". Nothing was decided.")
    screen.lines(error.text(printable(sys.stderr, (), include_content=False)), indent=2)
    return error.exit_code
