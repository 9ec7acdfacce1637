"""What the `credentials` commands do."""

import os
import re
import sys
from getpass import getpass
from pathlib import Path

from pydantic import ValidationError

from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.job_wire import CREDENTIAL_NAME, Credential, Credentials, NewCredential
from oloproof.workspace.jobs.restrictions import PROVIDERS, destinations
from oloproof.workspace.wire import Done
from oloproof_runner.config.project import load_config
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings, read_settings

_MOST_READ = 20_000


def store(
    name: str, from_stdin: bool, origins: list[str], projects: list[str] | None, config: Path
) -> None:
    settings, path = read_settings(), _path_of(name)
    client = WorkspaceClient.saved(settings)
    if not origins and name not in PROVIDERS:
        origins = _origins_that_read(name, config, settings)
    try:
        asked = NewCredential(
            value=_read_value(name, from_stdin), origins=origins, projects=projects
        )
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]}".removesuffix("s")
        raise ConfigError(Problem(first["msg"].removeprefix("Value error, "), key=option)) from None
    stored = client.request("PUT", path, Credential, asked)
    if stored.origins:
        Screen().line(f"{name} is stored, and is sent only to {', '.join(stored.origins)}.")
    else:
        Screen().line(f"{name} is stored, and is sent nowhere until it is set with --origin URL.")


def show(as_json: bool) -> None:
    found = WorkspaceClient.saved(read_settings()).get("/v1/credentials", Credentials)
    if as_json:
        print_json(found.model_dump(mode="json"))
    elif not found.credentials:
        Screen().line("No credentials. `oloproof credentials set NAME --stdin` stores one.")
    else:
        rows = [
            [
                one.name,
                ", ".join(one.origins) or "nowhere",
                ", ".join(one.projects or ["all"]),
                f"{one.set_at:%Y-%m-%d} by {one.set_by}",
            ]
            for one in found.credentials
        ]
        Screen().table(["name", "sent to", "projects", "set"], rows, indent=0)


def remove(name: str) -> None:
    WorkspaceClient.saved(read_settings()).request("DELETE", _path_of(name), Done)
    Screen().line(f"{name} is removed.")


def _path_of(name: str) -> str:
    # It may be the key itself, given by mistake, so it is neither sent nor repeated.
    if not re.fullmatch(CREDENTIAL_NAME, name):
        raise ConfigError("a credential is named like a variable, such as JUDGE_KEY")
    return f"/v1/credentials/{name}"


def _origins_that_read(name: str, config: Path, settings: Settings) -> list[str]:
    if not os.path.lexists(config):
        return []
    places = destinations(load_config(config, settings))
    return [one.origin for one in places if one.origin and name in one.needs]


def _read_value(name: str, from_stdin: bool) -> str:
    if not from_stdin and os.environ.get(name):
        return os.environ[name]
    try:
        return getpass(f"{name}: ") if sys.stdin.isatty() else sys.stdin.read(_MOST_READ)
    except (ValueError, EOFError):
        raise ConfigError("standard input must hold the value, as one line of ASCII") from None
