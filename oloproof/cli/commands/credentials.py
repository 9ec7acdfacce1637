"""`oloproof credentials`: manages the API keys that the workspace gives to managed jobs."""

import os
import sys
from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

from oloproof.cli import options

credentials = Typer(help="Manage the API keys that managed jobs use.", rich_markup_mode=None)
Name = Annotated[str, Argument(metavar="NAME", help="The variable's name in the config.")]
_MAX_STDIN_CHARS = 20_000


@credentials.command("set")
def set_(
    name: Name,
    stdin: Annotated[
        bool, Option("--stdin", help="Read the value from standard input, not the variable NAME.")
    ] = False,
    origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="An origin that may receive the key. Repeat it for more. Default: the key's "
            "provider, or else the origins that use it in the config.",
        ),
    ] = None,
    project: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A project whose jobs may use it. Default: every project."),
    ] = None,
    config: options.Config = options.CONFIG,
) -> None:
    """Store a key in the workspace, encrypted. It is never shown again."""
    from oloproof.screen import Screen
    from oloproof.workspace.jobs.credentials_client import set_credential
    from oloproof_runner.settings import read_settings

    read_value = partial(_read_value, name, stdin)
    stored = set_credential(
        name, read_value, origin or [], project or None, config, read_settings()
    )
    if stored.origins:
        Screen().line(f"{name} is stored, and is sent only to {', '.join(stored.origins)}.")
    else:
        Screen().line(f"{name} is stored, and is sent nowhere until it is set with --origin URL.")


@credentials.command("list")
def list_(json: options.Json = False) -> None:
    """List the stored keys and where each may be sent. Values are never shown."""
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof.workspace.jobs.credentials_client import list_credentials
    from oloproof_runner.settings import read_settings

    listed = list_credentials(read_settings())
    if json:
        print_json(listed.model_dump(mode="json"))
    elif not listed.credentials:
        Screen().line("No credentials. To add one: oloproof credentials set NAME --stdin")
    else:
        rows = [
            [
                one.name,
                ", ".join(one.origins) or "nowhere",
                ", ".join(one.projects or ["all"]),
                f"{one.set_at:%Y-%m-%d} by {one.set_by}",
            ]
            for one in listed.credentials
        ]
        Screen().table(["name", "sent to", "projects", "set"], rows, indent=0)


@credentials.command()
def remove(name: Name) -> None:
    """Remove a key from the workspace."""
    from oloproof.screen import Screen
    from oloproof.workspace.jobs.credentials_client import remove_credential
    from oloproof_runner.settings import read_settings

    remove_credential(name, read_settings())
    Screen().line(f"{name} is removed.")


def _read_value(name: str, from_stdin: bool) -> str:
    from getpass import getpass

    from oloproof_runner.errors import ConfigError

    if not from_stdin and os.environ.get(name):
        return os.environ[name]
    try:
        return getpass(f"{name}: ") if sys.stdin.isatty() else sys.stdin.read(_MAX_STDIN_CHARS)
    except (ValueError, EOFError):
        raise ConfigError("standard input must hold the value, as one line of ASCII") from None
