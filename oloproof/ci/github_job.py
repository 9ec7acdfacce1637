"""A GitHub job's environment and event, and its outputs, summary and annotations."""

import secrets
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from oloproof.screen import plain
from oloproof.stdout import print_text
from oloproof_runner.errors import ConfigError, Problem

M = TypeVar("M", bound=BaseModel)


class Event(BaseModel):
    """The parts of the event that concern a pull request or a merge group."""

    pull_number: int | None = Field(
        default=None, validation_alias=AliasChoices(AliasPath("pull_request", "number"), "number")
    )
    issue_number: int | None = Field(default=None, validation_alias=AliasPath("issue", "number"))
    issue_pull: object = Field(default=None, validation_alias=AliasPath("issue", "pull_request"))
    head_sha: str = Field(default="", validation_alias=AliasPath("pull_request", "head", "sha"))
    merged: bool | None = Field(default=None, validation_alias=AliasPath("pull_request", "merged"))
    merge_commit_sha: str | None = Field(
        default=None, validation_alias=AliasPath("pull_request", "merge_commit_sha")
    )
    """Once it is merged, a squashed or rebased change is only in this commit."""
    base_sha: str = Field(default="", validation_alias=AliasPath("pull_request", "base", "sha"))
    base_ref: str = Field(default="", validation_alias=AliasPath("pull_request", "base", "ref"))
    head_repository: str = Field(
        default="", validation_alias=AliasPath("pull_request", "head", "repo", "full_name")
    )
    queue_base: str = Field(default="", validation_alias=AliasPath("merge_group", "base_sha"))
    before: str = ""
    """On a push, the branch's previous commit."""

    @property
    def is_a_change(self) -> bool:
        """Whether it proposes a change to a base branch, as opposed to a push or a schedule."""
        return bool(self.number or self.base_sha or self.base_ref or self.queue_base)

    @property
    def number(self) -> int | None:
        """A comment on a pull request arrives as an event about an issue."""
        return self.pull_number or (None if self.issue_pull is None else self.issue_number)


class GitHubJob(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GITHUB_", env_ignore_empty=True)

    api_url: str = "https://api.github.com"
    server_url: str = "https://github.com"
    repository: str = ""
    token: SecretStr = SecretStr("")
    event_path: Path | None = None
    event_name: str = ""
    actor: str = ""
    sha: str = ""
    workflow: str = ""
    job: str = ""
    run_id: str = ""
    run_attempt: str = "1"
    workspace: Path = Path()
    output: Path | None = None
    step_summary: Path | None = None

    @cached_property
    def event(self) -> Event:
        return self.read_event(Event)

    def read_event(self, shape: type[M]) -> M:
        if self.event_path is None:
            return shape()
        try:
            return shape.model_validate_json(self.event_path.read_bytes().decode("utf-8-sig"))
        except OSError as error:
            message = f"cannot read it: {error.strerror}"
        except (ValidationError, UnicodeError):
            message = "is not a GitHub event in JSON"
        raise ConfigError(Problem(message, str(self.event_path), key="GITHUB_EVENT_PATH"))

    @property
    def repeats_a_gate(self) -> bool:
        """Whether the commit was probably gated before: the job is run again, or for a review."""
        return self.run_attempt != "1" or self.event_name.startswith("pull_request_review")

    @property
    def runs_on_the_base(self) -> bool:
        """Whether the event gives the job the base's commit and the repository's secrets."""
        return self.event_name in ("pull_request_target", "issue_comment")

    @property
    def is_dependabot(self) -> bool:
        return self.actor == "dependabot[bot]"

    @property
    def lacks_secrets(self) -> bool:
        """Whether GitHub withholds the repository's Actions secrets from the job."""
        is_from_a_fork = self.event.head_repository not in ("", self.repository)
        return self.is_dependabot or (is_from_a_fork and not self.runs_on_the_base)

    @property
    def log_url(self) -> str | None:
        known = self.repository and self.run_id
        return f"{self.server_url}/{self.repository}/actions/runs/{self.run_id}" if known else None

    def set_outputs(self, values: dict[str, object]) -> None:
        end = secrets.token_hex(16)
        _append(self.output, "".join(f"{k}<<{end}\n{v}\n{end}\n" for k, v in values.items()))

    def add_summary(self, markdown: str) -> None:
        _append(self.step_summary, f"{markdown}\n")


def annotate(level: str, message: str) -> None:
    """Put a line in the log, and on the page of the workflow run."""
    print_text(f"::{level} title=oloproof::{plain(message).replace('%', '%25')}")


def _append(path: Path | None, text: str) -> None:
    if path is not None:
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
