"""What the `workspace` commands do, once their options are read."""

import re
import sys
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from oloproof.cli.context import CommandContext
from oloproof.cli.workspace_showing import print_decision, terms_of
from oloproof.screen import Screen
from oloproof.stdout import print_json, print_text
from oloproof.workspace import wire
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.wire import WorkspaceProject, project_path
from oloproof_runner.config.project import load_config, load_policy
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import read_settings
from oloproof_runner.values import jsontext

M = TypeVar("M", bound=BaseModel)
_NONE = "none"


def _checked(kind: type[M], **values: Any) -> M:
    """The messages repeat no value, in case a secret was given in the wrong place."""
    try:
        return kind(**values)
    except ValidationError as error:
        problems = (
            Problem(one["msg"].removeprefix("Value error, "), key=str(one["loc"][0]))
            for one in error.errors()
        )
        raise ConfigError(*problems) from None


def _name(what: str, name: str) -> str:
    try:
        return wire.check_name(name)
    except ValueError as error:
        raise ConfigError(Problem(str(error), key=what)) from error


def issue_token(
    name: str, role: str, projects: list[str] | None, all_projects: bool, as_json: bool
) -> None:
    if bool(projects) == all_projects:
        raise ConfigError("give either --project NAME or --all-projects")
    if projects and role == wire.Role.WORKER:
        raise ConfigError("a worker takes every project's batches, so give --all-projects")
    asked = _checked(wire.TokenRequest, name=name, role=role, projects=projects or None)
    issued = WorkspaceClient.saved(read_settings()).request(
        "POST", "/v1/tokens", wire.IssuedToken, asked
    )
    if as_json:
        print_json(issued.model_dump(mode="json"))
    else:
        Screen(sys.stderr).line(f"Issued {issued.id}. The token is shown only this once.")
        print_text(issued.token)


def print_tokens(as_json: bool) -> None:
    tokens = WorkspaceClient.saved(read_settings()).get("/v1/tokens", wire.Tokens).tokens
    if as_json:
        print_json([token.model_dump(mode="json") for token in tokens])
        return
    rows = (
        [
            token.id,
            token.name,
            token.role,
            ", ".join(token.projects or ["(all)"]),
            f"{token.created_at:%Y-%m-%d}",
            f"{token.revoked_at:%Y-%m-%d}" if token.revoked_at else "",
        ]
        for token in tokens
    )
    Screen().table(["id", "name", "role", "projects", "issued", "revoked"], rows, indent=0)


def revoke_token(token_id: str) -> None:
    # The secret itself must not reach a URL, which proxies log.
    if not re.fullmatch(r"tok_[0-9a-f]+", token_id):
        raise ConfigError("give the token's id, which `oloproof workspace token list` shows")
    token = WorkspaceClient.saved(read_settings()).request(
        "DELETE", f"/v1/tokens/{token_id}", wire.Token
    )
    Screen().line(f"Revoked {token.id} ({token.name}).")


def print_projects(as_json: bool) -> None:
    projects = WorkspaceClient.saved(read_settings()).get("/v1/projects", wire.Projects).projects
    if as_json:
        print_json([project.model_dump(mode="json") for project in projects])
    elif projects:
        terms = [terms_of(project) for project in projects]
        Screen().table(list(terms[0]), (list(one.values()) for one in terms), indent=0)
    else:
        Screen().line("No projects yet. A push makes one.")


class ProjectDesk:
    """Commands on one project."""

    def __init__(self, project: str | None, config: Path, as_json: bool) -> None:
        self._context, self._as_json = CommandContext(config), as_json
        self._client = WorkspaceClient.saved(self._context.settings)
        if project is None and not config.exists():
            raise ConfigError(f"there is no {config} here; name the project with --project")
        if project is None:
            project = load_config(config, self._context.settings).project
        self._project = _name("project", project)

    def send(self, method: str, *path: str, body: Any = None) -> None:
        project = self._client.request(
            method,
            project_path(self._project, *(_name("name", part) for part in path)),
            WorkspaceProject,
            content=None if body is None else jsontext.dumps(body),
        )
        if self._as_json:
            print_json(project.model_dump(mode="json"))
        else:
            Screen().table(["", ""], terms_of(project).items(), indent=0)

    def run_id(self, reference: str) -> str:
        """A whole id needs no local store, so an admin can name a run that CI pushed."""
        if re.fullmatch(r"run_[0-9A-Z]{26}", reference):
            return reference
        return self._context.store.run(reference).run.id

    def set_policy(self, file: Path) -> None:
        policy = load_policy(file, self._context.settings)
        self.send("PUT", "policy", body=policy.model_dump(mode="json"))

    def set_terms(
        self, require_runners: bool | None, forbid_reuse: bool | None, baseline: str | None
    ) -> None:
        flags = {"require_runners": require_runners, "forbid_reuse": forbid_reuse}
        given: dict[str, Any] = {name: flag for name, flag in flags.items() if flag is not None}
        if baseline is not None:
            given["baseline_run_id"] = None if baseline == _NONE else self.run_id(baseline)
        self._change(given)

    def set_quota(self, **limits: str | None) -> None:
        given = {
            n: None if text == _NONE else text for n, text in limits.items() if text is not None
        }
        quota = _checked(wire.Quota, **given).model_dump(exclude_unset=True)
        self._change({"quota": quota} if quota else {})

    def add_runner(self, name: str, public_key: str) -> None:
        key = _checked(wire.RunnerKey, public_key=public_key.strip())
        self.send("PUT", "runners", name, body=key.model_dump())

    def decision(self, reference: str) -> int:
        path = project_path(self._project, "runs", self.run_id(reference))
        summary = self._client.get(path, wire.RunSummary)
        print_decision(summary, self._client.url, self._as_json)
        return summary.verdict.exit_code

    def _change(self, given: dict[str, Any]) -> None:
        if not given:
            raise ConfigError("there is nothing to change; --help lists the settings")
        self.send("PATCH", body=given)
