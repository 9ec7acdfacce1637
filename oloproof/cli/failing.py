"""Tells the user why a command ended without a result."""

import os
import sys
import traceback

import typer

from oloproof.cli.log import is_log
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.errors import ConfigError, HarnessError, OloproofError


def as_our_error(error: BaseException) -> OloproofError:
    if isinstance(error, OloproofError):
        return error
    if isinstance(error, typer.TyperException) and hasattr(error, "format_message"):
        path = getattr(getattr(error, "ctx", None), "command_path", "oloproof")
        return ConfigError(f"{error.format_message()}\n    `{path} --help` lists what it takes.")
    if isinstance(error, KeyboardInterrupt | typer.Abort):
        return HarnessError("interrupted")
    if isinstance(error, OSError):
        return HarnessError(str(error))
    said = f": {error}"
    if is_log(sys.stderr):
        # Its message may quote a case.
        last = traceback.extract_tb(error.__traceback__)[-1:]
        said = "".join(f" in {frame.name}, line {frame.lineno}" for frame in last)
    return HarnessError(
        f"unexpected {type(error).__name__}{said}\n"
        "    This is a fault in oloproof. OLOPROOF_DEBUG=1 shows the traceback."
    )


def report_error(cause: BaseException, *, as_json: bool) -> int:
    if os.environ.get("OLOPROOF_DEBUG"):
        traceback.print_exception(cause)
    error = as_our_error(cause)
    if as_json:
        document = {"type": "error", "kind": error.kind, "message": str(error)}
        print_json(document | {"exit_code": error.exit_code})
    screen = Screen(sys.stderr)
    refused = error.exit_code == ExitCode.REFUSED
    title = "Refused (exit 2)" if refused else "Could not finish (exit 5)"
    screen.line((title, "bold red"), ". Nothing was decided.")
    screen.lines(str(error), indent=2)
    return error.exit_code
