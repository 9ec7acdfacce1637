"""The Action's inputs, which action.yml passes as `OLOPROOF_ACTION_*` variables."""

import os
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from oloproof.ci.github_job import GitHubJob
from oloproof_runner.config.project import POLICY_NAME
from oloproof_runner.errors import ConfigError, Problem

_CONFIG = Path("oloproof.yaml")


class ActionInstance(BaseSettings):
    """The inputs that identify one use of the Action. They cannot be invalid in any step."""

    model_config = SettingsConfigDict(env_prefix="OLOPROOF_ACTION_", env_ignore_empty=True)

    folder: Path
    """New for each use, so it holds no file of an earlier gate."""
    working_directory: Path = Path()
    config: Path = _CONFIG
    policy: Path | None = None
    comment_key: str = ""
    matrix: str = "null"
    image: str = ""

    @property
    def comment_file(self) -> Path:
        return self.folder / "comment.md"

    @property
    def policy_file(self) -> Path:
        return self.policy or self.config.parent / POLICY_NAME

    def key(self, job: GitHubJob) -> str:
        if self.comment_key:
            return self.comment_key

        parts = [job.workflow, job.job]
        if self.matrix not in ("null", "{}"):
            parts.append(" ".join(self.matrix.split()))
        if (config := self.working_directory / self.config) != _CONFIG:
            parts.append(os.path.normpath(config))
        if self.policy:
            parts.append(os.path.normpath(self.policy))
        return " / ".join(parts)


class Inputs(ActionInstance):
    baseline: str | None = None
    baseline_ref: str | None = None
    baseline_config: str | None = None
    enforce_base_policy: bool = False
    include_content: bool = False
    max_runtime: PositiveFloat | None = None
    push: str | None = None
    python: str | None = None
    image_env: str = ""
    comment: Literal["true", "false"] = "true"
    """Only action.yml acts on it. It is here so that a misspelt value is refused."""

    def gate_options(self) -> list[str]:
        named = "config policy baseline baseline_ref baseline_config max_runtime push"
        # Joined by `=`, a value can never be read as another option.
        options = [
            f"--{name.replace('_', '-')}={value}"
            for name in named.split()
            if (value := getattr(self, name)) is not None
        ]
        return [*options, "--html-content"] if self.include_content else options


def read_inputs() -> Inputs:
    try:
        return Inputs()
    except ValidationError as error:
        problems = [
            Problem(detail["msg"], key=f"the input {detail['loc'][0]}".replace("_", "-"))
            for detail in error.errors()
        ]
        raise ConfigError(*problems) from error
