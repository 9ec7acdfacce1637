"""The requests behind the `workspace` commands, with their arguments checked first."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from oloproof.workspace import wire
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.wire import WorkspaceProject, project_path
from oloproof_runner.config.policy import load_policy
from oloproof_runner.config.project import load_config
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import RUN_ID
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext

M = TypeVar("M", bound=BaseModel)
_NONE = "none"


def issue_token(
    name: str, role: str, projects: list[str] | None, settings: Settings
) -> wire.IssuedToken:
    """Issue a token for the projects, or for all of them if `projects` is None."""
    request = _validated(wire.TokenRequest, name=name, role=role, projects=projects)
    return WorkspaceClient.saved(settings).request("POST", "/v1/tokens", wire.IssuedToken, request)


def revoke_token(token_id: str, settings: Settings) -> wire.Token:
    # A secret given by mistake must not reach a URL, which proxies log.
    if not re.fullmatch(r"tok_[0-9a-f]+", token_id):
        raise ConfigError("give the token's id, which `oloproof workspace token list` shows")
    return WorkspaceClient.saved(settings).request("DELETE", f"/v1/tokens/{token_id}", wire.Token)


class ProjectClient:
    """Reads and changes one project of the workspace. Each change returns the updated project."""

    def __init__(self, name: str | None, config: Path, store: Store, settings: Settings) -> None:
        """Without a `name`, the project is the one in `config`."""
        self._store, self._settings = store, settings
        self._client = WorkspaceClient.saved(settings)
        self.url = self._client.url
        if name is None and not config.exists():
            raise ConfigError(f"there is no {config} here; name the project with --project")
        if name is None:
            name = load_config(config, settings).project
        self._name = _valid_name("project", name)

    def get(self) -> WorkspaceProject:
        return self._send("GET")

    def update(
        self, require_runners: bool | None, forbid_reuse: bool | None, baseline: str | None
    ) -> WorkspaceProject:
        """Change the settings that are not None. The baseline "none" removes the baseline."""
        flags = {"require_runners": require_runners, "forbid_reuse": forbid_reuse}
        changes: dict[str, Any] = {name: flag for name, flag in flags.items() if flag is not None}
        if baseline is not None:
            changes["baseline_run_id"] = None if baseline == _NONE else self._run_id(baseline)
        return self._patch(changes)

    def set_quota(self, **limits: str | None) -> WorkspaceProject:
        """Change the limits that are not None. The text "none" removes a limit."""
        given = {
            n: None if text == _NONE else text for n, text in limits.items() if text is not None
        }
        quota = _validated(wire.Quota, **given).model_dump(exclude_unset=True)
        return self._patch({"quota": quota} if quota else {})

    def set_policy(self, file: Path) -> WorkspaceProject:
        policy = load_policy(file, self._settings)
        return self._send("PUT", "policy", body=policy.model_dump(mode="json"))

    def pin(self, run: str, any_suite: bool) -> WorkspaceProject:
        return self._send("PUT", "pin", body={"run_id": self._run_id(run), "any_suite": any_suite})

    def unpin(self) -> WorkspaceProject:
        return self._send("DELETE", "pin")

    def add_runner(self, name: str, public_key: str) -> WorkspaceProject:
        key = _validated(wire.RunnerKey, public_key=public_key.strip())
        return self._send("PUT", "runners", name, body=key.model_dump())

    def remove_runner(self, name: str) -> WorkspaceProject:
        return self._send("DELETE", "runners", name)

    def run_summary(self, run: str) -> wire.RunSummary:
        path = project_path(self._name, "runs", self._run_id(run))
        return self._client.get(path, wire.RunSummary)

    def _run_id(self, reference: str) -> str:
        # A full id needs no local store, so an admin can name a run that CI pushed.
        if RUN_ID.fullmatch(reference):
            return reference
        return self._store.run(reference).run.id

    def _patch(self, changes: dict[str, Any]) -> WorkspaceProject:
        if not changes:
            raise ConfigError("there is nothing to change; --help lists the settings")
        return self._send("PATCH", body=changes)

    def _send(self, method: str, *path: str, body: Any = None) -> WorkspaceProject:
        return self._client.request(
            method,
            project_path(self._name, *(_valid_name("name", part) for part in path)),
            WorkspaceProject,
            content=None if body is None else jsontext.dumps(body),
        )


def _validated(model: type[M], **values: Any) -> M:
    """Build the model or raise ConfigError, quoting no value, since one could be a secret."""
    try:
        return model(**values)
    except ValidationError as error:
        problems = (
            Problem(one["msg"].removeprefix("Value error, "), key=str(one["loc"][0]))
            for one in error.errors()
        )
        raise ConfigError(*problems) from None


def _valid_name(key: str, name: str) -> str:
    try:
        return wire.check_name(name)
    except ValueError as error:
        raise ConfigError(Problem(str(error), key=key)) from error
