"""The requests behind the `credentials` commands, with their arguments checked first."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.job_wire import CREDENTIAL_NAME, Credential, Credentials, NewCredential
from oloproof.workspace.jobs.restrictions import PROVIDERS, destinations
from oloproof.workspace.wire import Done
from oloproof_runner.config.project import load_config
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings


def set_credential(
    name: str,
    read_value: Callable[[], str],
    origins: list[str],
    projects: list[str] | None,
    config: Path,
    settings: Settings,
) -> Credential:
    """Store a credential. `read_value` may prompt, so it is called after the other checks."""
    path = _path_of(name)
    client = WorkspaceClient.saved(settings)
    if not origins and name not in PROVIDERS:
        origins = _origins_in_config(name, config, settings)
    try:
        request = NewCredential(value=read_value(), origins=origins, projects=projects)
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]}".removesuffix("s")
        raise ConfigError(Problem(first["msg"].removeprefix("Value error, "), key=option)) from None
    return client.request("PUT", path, Credential, request)


def list_credentials(settings: Settings) -> Credentials:
    return WorkspaceClient.saved(settings).get("/v1/credentials", Credentials)


def remove_credential(name: str, settings: Settings) -> None:
    WorkspaceClient.saved(settings).request("DELETE", _path_of(name), Done)


def _path_of(name: str) -> str:
    # An invalid name may be the secret itself, so it is neither sent nor quoted.
    if not re.fullmatch(CREDENTIAL_NAME, name):
        raise ConfigError("a credential is named like a variable, such as JUDGE_KEY")
    return f"/v1/credentials/{name}"


def _origins_in_config(name: str, config: Path, settings: Settings) -> list[str]:
    if not os.path.lexists(config):
        return []
    places = destinations(load_config(config, settings))
    return [one.origin for one in places if one.origin and name in (*one.needs, *one.takes)]
