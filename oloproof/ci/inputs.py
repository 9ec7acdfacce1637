"""The Action's inputs, which action.yml passes as `OLOPROOF_ACTION_*` variables."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from oloproof.ci.github_job import GitHubJob
from oloproof_runner.config.env_file import env_file_of
from oloproof_runner.config.project import POLICY_NAME, load_system
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import read_settings

KEY_VARIABLE = "OLOPROOF_RUNNER_KEY"
_CONFIG = Path("oloproof.yaml")
# The inputs that go with `from`. Each line of a list is one use of the gate's option.
IMPORT_LISTS = ("baseline_from", "deterministic", "score_range", "pass_at")
IMPORT_VALUES = ("format", "select", "baseline_select", "system_version")
_NEEDS = [
    ("workspace_token", "workspace_url"),
    ("shard", "push"),
    *((name, "from_") for name in (*IMPORT_LISTS, *IMPORT_VALUES)),
]
_EXCLUDES = {
    "shard": ["merge", "cloud"],
    "image": ["cloud", "signing_key", "shard", "merge"],
    # A key vouches for calls that the gate itself made.
    "from_": ["baseline_ref", "baseline_config", "shard", "merge", "cloud", "signing_key"],
    "baseline": ["baseline_from", "baseline_select"],
}


def lines_of(text: str) -> list[str]:
    """Return the items of an input that has one on each line. They may hold spaces and commas."""
    return list(filter(None, map(str.strip, text.split("\n"))))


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
    from_: str = Field(default="", validation_alias="OLOPROOF_ACTION_FROM")
    baseline_from: str = ""
    select: str = ""
    baseline_select: str = ""

    @property
    def result_files(self) -> list[Path]:
        return list(map(Path, lines_of(self.from_)))

    @property
    def baseline_files(self) -> list[Path]:
        return list(map(Path, lines_of(self.baseline_from)))

    @property
    def comment_file(self) -> Path:
        return self.folder / "comment.md"

    @property
    def unchanged_file(self) -> Path:
        """Exists if the change left the project alone, and so nothing was gated."""
        return self.folder / "unchanged"

    @property
    def event_file(self) -> Path:
        """Exists if the job's own event did not describe its pull request."""
        return self.folder / "event.json"

    @property
    def reviews_file(self) -> Path:
        return self.folder / "reviews.json"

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
        for files, name in (
            (self.result_files, self.select),
            (self.baseline_files, self.baseline_select),
        ):
            words = [*(_lasting_name(one, job) for one in files), *lines_of(name)]
            parts += [" ".join(words)] if words else []
        return " / ".join(parts)


def _lasting_name(file: Path, job: GitHubJob) -> str:
    """Return a path without the parts that differ from one runner, commit or try to the next."""
    for folder in filter(None, (os.environ.get("RUNNER_TEMP"), str(job.workspace))):
        file = file.relative_to(folder) if file.is_relative_to(folder) else file
    name = re.sub(r"[0-9a-f]{40}", "*", os.path.normpath(file))
    if job.run_id:
        run, attempt = re.escape(job.run_id), re.escape(job.run_attempt)
        name = re.sub(rf"(?<!\d){run}([-_./]{attempt})?(?!\d)", "*", name)
    return name


class Inputs(ActionInstance):
    baseline: str | None = None
    baseline_ref: str | None = None
    baseline_config: str | None = None
    baseline_max_age: str | None = None
    format: str = ""
    deterministic: str = ""
    score_range: str = ""
    pass_at: str = ""
    system_version: str = ""
    enforce_base_policy: bool = True
    paths: str | None = None
    include_content: bool = False
    max_runtime: PositiveFloat | None = None
    push: str | None = None
    shard: str | None = None
    merge: str | None = None
    resume: str = "auto"
    cloud: bool = False
    workspace_url: str | None = None
    workspace_token: SecretStr | None = None
    signing_key: SecretStr | None = None
    python: str | None = None
    image_env: str = ""
    comment: Literal["true", "false"] = "true"
    """Only action.yml acts on it. It is here so that a misspelt value is refused."""

    def resume_address(self, job: GitHubJob) -> str | None:
        """Return the address to resume from, if the gate is to resume."""
        match self.resume.lower():
            case "true":
                return None if self.shard else self.push
            case "false":
                return None
            case "auto":
                # Each of these takes up an earlier attempt by itself.
                is_useful = not (self.shard or self.merge or self.cloud or self.from_)
                return self.push if is_useful and job.repeats_a_gate else None
        return self.resume

    def uses_runner_service(self, job: GitHubJob) -> bool:
        """Whether a service makes the run. It cannot sign one, or continue another's."""
        if self.from_:
            return False
        signs = self.signing_key or os.environ.get(KEY_VARIABLE)
        continues = self.shard or self.merge or self.resume_address(job)
        return bool(self.image) or not (signs or continues or self.cloud or self._needs_the_job())

    def _needs_the_job(self) -> bool:
        """Whether a config has a command or an `env_file`, neither of which a service takes."""
        settings = read_settings()
        for path in {self.config, Path(self.baseline_config or self.config)}:
            # The gate reports a config that cannot be read.
            with suppress(ConfigError):
                if env_file_of(path, settings) or load_system(path, settings).kind.command_key:
                    return True
        return False

    @property
    def lacks_workspace_token(self) -> bool:
        return bool(self.workspace_url and not self.workspace_token)

    def problems(self) -> Iterator[Problem]:
        """Yield the mistakes that only a pair of inputs shows, and that the gate cannot see."""
        # Where secrets are withheld that is no mistake, and `paths` may yet spare the change.
        if self.lacks_workspace_token and not GitHubJob().lacks_secrets:
            hint = "Add the secret. A pull request from a fork or from Dependabot gets none."
            yield Problem("is empty", key="the input workspace-token", suggestion=hint)
        for name, needed in _NEEDS:
            if getattr(self, name) and not getattr(self, needed):
                yield Problem(f"needs the input {_dashed(needed)}", key=_key(name))
        for name, others in _EXCLUDES.items():
            for other in others:
                if getattr(self, name) and getattr(self, other):
                    yield Problem(f"cannot be used with the input {_dashed(other)}", key=_key(name))
        if self.from_ and not self.result_files:
            yield Problem("names no file", key=_key("from_"))
        if self.from_ and self.resume.lower() not in ("auto", "false"):
            yield Problem("cannot be used with the input from", key=_key("resume"))
        elif self.resume.lower() == "true" and not self.push:
            yield Problem("needs the input push, or give it an address", key=_key("resume"))
        if self.shard and self.resume.lower() not in ("auto", "true"):
            yield Problem("a shard always resumes, from the input push", key=_key("resume"))
        if self.image.startswith("-"):
            yield Problem("is not the name of an image", key=_key("image"))


def read_inputs() -> Inputs:
    try:
        inputs = Inputs()
    except ValidationError as error:
        problems = [Problem(one["msg"], key=_key(str(one["loc"][0]))) for one in error.errors()]
        raise ConfigError(*problems) from error
    if problems := list(inputs.problems()):
        raise ConfigError(*problems)
    return inputs


def _key(field: str) -> str:
    return f"the input {_dashed(field)}"


def _dashed(field: str) -> str:
    return field.rstrip("_").replace("_", "-")
