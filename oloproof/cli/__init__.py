"""The entry point of the `oloproof` command."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

_REFUSED, _INCOMPLETE = 2, 5


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # At its default threshold, the garbage collector rescans the imported modules many times.
    gc.set_threshold(250_000, 10, 10)
    try:
        code = execute(sys.argv[1:])
        # The verdict is printed, so a late signal must not change the exit code.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except BaseException as error:
        # Reporting the error failed too, as on a full disk or at a second Ctrl-C.
        with suppress(BaseException):
            if isinstance(error, MemoryError) or "failed to map segment" in str(error):
                os.write(2, b"Could not finish (exit 5): out of memory.\n")
        os._exit(_INCOMPLETE)
    # Skips a last garbage collection at exit.
    gc.freeze()
    sys.exit(code)


def execute(arguments: list[str]) -> int:
    """Run one command and return its exit code. No error gives 1, which means a failed rule."""
    try:
        return _dispatch(arguments)
    except BaseException as error:
        from oloproof.reports.errors import report_error

        return report_error(error, as_json="--json" in arguments)


def _dispatch(arguments: list[str]) -> int:
    from oloproof.cli.app import invoke
    from oloproof_runner.store_lock import reusing_connections

    # Python sets a closed standard input to None. Commands read it as an empty one.
    sys.stdin = sys.stdin or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    if not arguments:
        invoke(["--help"], execute)
        return _REFUSED
    with reusing_connections():
        return invoke(arguments, execute)
