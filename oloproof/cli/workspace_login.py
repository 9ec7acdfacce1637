"""What `login` does, and what `doctor` says of it."""

import sys
from getpass import getpass

from oloproof.screen import Screen
from oloproof.workspace.client import Login, WorkspaceClient, save_login, saved_login
from oloproof.workspace.wire import Principal, clean_token
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.net.urls import is_loopback_url
from oloproof_runner.settings import read_settings

_MOST_READ = 8192


def log_in(url: str, from_stdin: bool) -> None:
    """A login that fails leaves the saved one as it was."""
    token = _read_token(from_stdin)
    client = WorkspaceClient(Login(url=url.strip(), token=token), read_settings(), option="--url")
    if client.url.startswith("http:") and not is_loopback_url(client.url):
        Screen(sys.stderr).line("Warning: over http:// the token travels unencrypted.")
    client.greet()
    caller = client.get("/v1/me", Principal)
    path = save_login(Login(url=client.url, token=token))
    where = "every project" if caller.projects is None else ", ".join(caller.projects)
    Screen().line(f"Logged in to {client.url} as {caller.name} ({caller.role} of {where}).")
    Screen().line((f"The token is in {path}.", "dim"))


def _read_token(from_stdin: bool) -> str:
    advice = "Pipe it in: oloproof login --url URL --token-stdin < token.txt"
    if not (from_stdin or sys.stdin.isatty()):
        raise ConfigError(Problem("there is no terminal to ask for the token", suggestion=advice))
    try:
        return clean_token(getpass("Token: ") if sys.stdin.isatty() else sys.stdin.read(_MOST_READ))
    except (ValueError, EOFError):
        message = "standard input must hold the token alone, as one line of ASCII"
        raise ConfigError(Problem(message, suggestion=advice)) from None


def login_state() -> str:
    login = saved_login()
    return f"logged in to {login.url}" if login else "not logged in"
