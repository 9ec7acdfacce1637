"""The `oloproof` command. Each command imports what it needs only when it runs."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

_REFUSED, _INCOMPLETE = 2, 5


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # At its default, the collector walks every imported module again and again.
    gc.set_threshold(250_000, 10, 10)
    try:
        code = execute(sys.argv[1:])
        # The verdict is out. A late signal must not replace its code.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except BaseException:
        # Not even the error could be reported, as on a full disk or at a second Ctrl-C.
        os._exit(_INCOMPLETE)
    # Spares the interpreter a last walk through them.
    gc.freeze()
    sys.exit(code)


def execute(arguments: list[str]) -> int:
    """Run one command. Whatever goes wrong, the code is never 1: that means that a rule failed."""
    try:
        return _dispatch(arguments)
    except BaseException as error:
        from oloproof.cli.failing import report_error

        return report_error(error, as_json="--json" in arguments)


def _dispatch(arguments: list[str]) -> int:
    import typer

    from oloproof.cli.app import app_for
    from oloproof.cli.unsupported import unsupported_command

    # Python makes a closed standard input None, and commands may read it as an empty one.
    sys.stdin = sys.stdin or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    if name := unsupported_command(arguments):
        from oloproof_runner.errors import ConfigError

        raise ConfigError(
            f"`{name}` is a command of the published oloproof, and is not supported here.\n"
            "    `oloproof --help` lists the commands of oloproof-gate."
        )
    # Typer's own entry point exits 1 on a closed pipe and on Ctrl-C. Its parser empties its list.
    command = typer.main.get_command(app_for(arguments))
    try:
        with command.make_context("oloproof", [*arguments] or ["--help"]) as context:
            code = command.invoke(context)
    except typer.Exit as done:
        code = done.exit_code
    return int(code or 0) if arguments else _REFUSED
