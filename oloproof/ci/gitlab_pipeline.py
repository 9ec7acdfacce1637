"""`init --ci gitlab`: writes a job for each project, and the pipeline that includes the jobs."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oloproof.bundles.locations import parse_location
from oloproof.ci.gitlab_gate import OF_MAIN, OF_REQUESTS, REPORTS
from oloproof.ci.gitlab_job import TOKEN_VARIABLE
from oloproof.ci.project_setup import ProjectSetup, server_advice
from oloproof.remote.connection import parse_url
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import WORKSPACE_TOKEN_VARIABLE

_PIPELINE_FILE, _JOBS = ".gitlab-ci.yml", ".gitlab/oloproof"
_ENVIRONMENT = "oloproof"
_PIPELINE = f"""\
# One pipeline for each merge request, and one for each branch or tag that has none.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS
      when: never
    - when: always

include:
  - local: {_JOBS}/*.yml
"""
_JOB = """\
{name}:
  image:
    name: $OLOPROOF_IMAGE
    entrypoint: [""]
  # Add no `changes:` or `allow_failure:`, since a job that is left out counts as a pass.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" # merged results and merge trains too
      interruptible: true
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH # publishes the baseline
      interruptible: false
  # Variables with this scope reach no other job.
  environment:
    name: {environment}
    action: verify
{before_script}\
  script:
    - {change_folder}
    - {command}
  artifacts:
    when: always
    paths: [{artifacts}]
    reports:
      junit: {reports}/junit.xml
{cache}"""
_NO_INSTALL = """\
  # Install the app's dependencies here, and start it if it is a server.
  before_script: []
"""
_INSTALL = """\
  # If the app is a server, start it here too.
  before_script:
    - app=$(mktemp -d)
    - python3 -m venv "$app"
    - {install}
    - export OLOPROOF_PYTHON="$app/bin/python"
"""
_CACHE = f"""\
  # Lets a retry see what its first try found.
  cache:
    key: $CI_JOB_NAME_SLUG-$CI_COMMIT_REF_SLUG
    paths: [{OF_MAIN}, {OF_REQUESTS}]
    when: always
"""


@dataclass(frozen=True)
class GitLabPipeline:
    top: ProjectSetup
    """The folder that was named."""
    is_project: bool
    """Whether that folder has a config, or is about to get one."""
    bucket: str | None = None
    workspace: str | None = None
    paths: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.bucket is not None:
            if not self.bucket.startswith("s3://"):
                raise ConfigError(Problem("write it as s3://bucket/prefix", key="--bucket"))
            parse_location(self.bucket)
        url = parse_url(self.workspace or "")
        if self.workspace is not None and (url is None or url.userinfo):
            raise ConfigError(Problem("write it as https://HOST", key="--workspace"))
        for text in (self.bucket or "", self.workspace or "", *self.paths):
            if not text.isprintable():
                raise ConfigError(f"a pipeline cannot hold {text!r}")

    @property
    def found_projects(self) -> bool:
        """Whether the folder holds projects, and so needs no new one."""
        return any(one != self.top for one in self._projects)

    @cached_property
    def _known(self) -> list[ProjectSetup]:
        return self.top.projects()

    @cached_property
    def _projects(self) -> list[ProjectSetup]:
        top = self.top
        inside = [one for one in self._known if top.folder in one.folder.parents]
        return [top, *inside] if self.is_project or not inside else inside

    @cached_property
    def _new(self) -> list[ProjectSetup]:
        """The projects to write a job for. One under the folder keeps the job that it has."""
        return [one for one in self._projects if one == self.top or not _has_job(one)]

    def files(self) -> dict[str, str]:
        """Return the files, by their paths from the folder that was named."""
        taken: dict[Path, ProjectSetup] = {}
        for one in dict.fromkeys([*self._known, *self._projects]):
            if (other := taken.setdefault(_job_file(one), one)) != one:
                message = f"would be the job of both {other.directory} and {one.directory}"
                raise ConfigError(Problem(f"{message}; rename one folder", str(_job_file(one))))
        files = {_job_file(one): self._job(one) for one in self._new}
        if not os.path.lexists(pipeline := self.top.repo_root / _PIPELINE_FILE):
            files[pipeline] = _PIPELINE
        return {os.path.relpath(path, self.top.folder): text for path, text in files.items()}

    def next_steps(self) -> Iterator[str]:
        """Yield what is left to do. Call it before the files are written."""
        pipeline = self.top.repo_root / _PIPELINE_FILE
        if pipeline.is_file() and f"{_JOBS}/".encode() not in pipeline.read_bytes():
            yield (
                f"{_PIPELINE_FILE} was left as it is, and nothing is gated until you add "
                f"`- local: {_JOBS}/*.yml` under its `include:`. It must allow merge request "
                "pipelines, and have the stage `test`."
            )
        for one in self._projects:
            if one not in self._new:
                yield f"The job of {one.directory} was left as it is."
        others = [one for one in self._known if one not in self._projects and not _has_job(one)]
        if others:
            folders = ", ".join(one.directory for one in others)
            yield f"No job gates {folders}. Run this at the repository's top."
        names = [
            "OLOPROOF_IMAGE (the image in your registry)",
            f"{TOKEN_VARIABLE} (a project access token: Reporter, `api` scope)",
            *(name for one in self._new for name in one.variables()),
            *(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] if self.bucket else []),
            *([WORKSPACE_TOKEN_VARIABLE] if self.workspace else []),
        ]
        yield f"Add these CI/CD variables, unprotected: {', '.join(dict.fromkeys(names))}."
        yield from server_advice(self._new, "`oloproof gitlab -- --baseline-config`")
        yield 'Commit the files, then turn on "Pipelines must succeed" for merge requests.'

    def _job(self, project: ProjectSetup) -> str:
        options = [("bucket", self.bucket), ("workspace", self.workspace)]
        options += [("paths", glob) for glob in self.paths]
        command = ["oloproof", "gitlab", *(f"--{k}={v}" for k, v in options if v is not None)]
        uses_artifacts = self.bucket is None and self.workspace is None
        before_script = _NO_INSTALL
        if requirements := project.requirements():
            # A relative path in the file starts from the folder in which pip runs.
            folder = _cd(requirements.rpartition("/")[0] or ".")
            install = f'({folder} && "$app/bin/pip" install --requirement requirements.txt)'
            before_script = _INSTALL.format(install=_yaml(install))
        return _JOB.format(
            name=project.name,
            environment=_ENVIRONMENT,
            before_script=before_script,
            change_folder=_yaml(_cd(project.directory)),
            command=_yaml(shlex.join(command)),
            artifacts=f"{REPORTS}, {OF_MAIN}" if uses_artifacts else REPORTS,
            reports=REPORTS,
            cache="" if self.bucket else _CACHE,
        )


def _job_file(project: ProjectSetup) -> Path:
    return project.repo_root / _JOBS / f"{project.name}.yml"


def _has_job(project: ProjectSetup) -> bool:
    return os.path.lexists(_job_file(project))


def _cd(directory: str) -> str:
    return shlex.join(["cd", directory if directory == "." else f"./{directory}"])


def _yaml(line: str) -> str:
    """Return a line of a script as a YAML string, with quotes only if it needs them."""
    is_plain = ": " not in line and " #" not in line and not line.endswith(":")
    return line if is_plain else json.dumps(line, ensure_ascii=False)
