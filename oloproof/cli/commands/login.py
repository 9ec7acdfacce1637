"""`oloproof login`: saves a workspace's address and a token for it."""

import sys
from typing import Annotated

from typer import Option

_MAX_STDIN_CHARS = 8192


def login(
    url: Annotated[str, Option("--url", help="The workspace's address.")],
    token_stdin: Annotated[
        bool, Option("--token-stdin", help="Read the token from standard input, with no prompt.")
    ] = False,
    # Accepted so that existing workflows keep running. No browser is ever opened.
    no_browser: Annotated[bool, Option("--no-browser", hidden=True)] = False,
) -> None:
    """Log in to a workspace, and save its address and the token for later commands."""

    from oloproof.screen import Screen
    from oloproof.workspace.client import Login, WorkspaceClient, save_login
    from oloproof.workspace.wire import Principal
    from oloproof_runner.net.urls import is_loopback_url
    from oloproof_runner.settings import read_settings

    token = _read_token(token_stdin)
    client = WorkspaceClient(Login(url=url.strip(), token=token), read_settings(), option="--url")
    if client.url.startswith("http:") and not is_loopback_url(client.url):
        Screen(sys.stderr).line("Warning: over http:// the token is sent unencrypted.")
    client.handshake()
    caller = client.get("/v1/me", Principal)
    # Saved last, so that a failed login leaves the earlier one in place.
    path = save_login(Login(url=client.url, token=token))
    where = "every project" if caller.projects is None else ", ".join(caller.projects)
    Screen().line(f"Logged in to {client.url} as {caller.name} ({caller.role} of {where}).")
    Screen().line((f"The token is in {path}.", "dim"))


def _read_token(from_stdin: bool) -> str:
    from getpass import getpass

    from oloproof.workspace.wire import clean_token
    from oloproof_runner.errors import ConfigError, Problem

    hint = "Pipe it in: oloproof login --url URL --token-stdin < token.txt"
    if not (from_stdin or sys.stdin.isatty()):
        raise ConfigError(Problem("there is no terminal to ask for the token", suggestion=hint))
    try:
        return clean_token(
            getpass("Token: ") if sys.stdin.isatty() else sys.stdin.read(_MAX_STDIN_CHARS)
        )
    except (ValueError, EOFError):
        message = "standard input must hold the token alone, as one line of ASCII"
        raise ConfigError(Problem(message, suggestion=hint)) from None
