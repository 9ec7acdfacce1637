"""The two workflows that `init --ci github` writes: the gate, and its rerun after a review."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from oloproof.bundles.locations import parse_location
from oloproof.ci.project_setup import ProjectSetup
from oloproof.remote.connection import parse_url
from oloproof_runner.errors import ConfigError, Problem

# No GitHub account can have this name, so a forgotten placeholder runs nobody's code.
PLACEHOLDER = "YOUR_ORG/oloproof-gate@YOUR_COMMIT_SHA"
ENVIRONMENT = "oloproof-main"
_ACTION = re.compile(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", re.ASCII)
_CHECKOUT = "actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0"
_CACHE = "0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0"
_CACHED = "${{ runner.temp }}/oloproof-evidence"
_KEY_ON_PUSH = "${{ github.event_name == 'push' && secrets.OLOPROOF_RUNNER_KEY || '' }}"
_AWS_SECRETS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


class _Text(Template):
    """Leaves `$` to GitHub and the shell."""

    delimiter = "%"


_GATE = _Text("""\
name: %name

# A check belongs to a commit, so one that passed against another branch would count here too.
on:
  pull_request:
    branches: [%branch]
  merge_group:
  push:
    branches: [%branch]

permissions:
  contents: read

# A new commit cancels its pull request's gate. Nothing cancels one that publishes a baseline.
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  gate:
    # Require this check. Give the job no `if:`, since a skipped check counts as a pass.
    name: %name
    runs-on: ubuntu-latest
    # Holds the secrets that a pull request must not get.
    environment: ${{ github.event_name == 'push' && '%environment' || '' }}
    permissions:
      contents: read
      pull-requests: write # for the comment and the reviews
    steps:
      - uses: %checkout
        with:
          fetch-depth: 0 # the baseline is found among the ancestors
          persist-credentials: false # keeps the token from the app
%steps""")
_NO_INSTALL = "# Install the app's dependencies here, and start it if it is a server.\n"
_INSTALL = _Text("""\
# If the app is a server, start it after this step.
- name: Install the app's dependencies
  working-directory: %folder
  run: |
    python3 -m venv "$RUNNER_TEMP/app"
    "$RUNNER_TEMP/app/bin/pip" install --requirement requirements.txt
""")
_RESTORE = _Text("""\
# Evidence is kept by the files' tree, so that an empty commit cannot leave a failure behind.
- name: Identify the code
  id: code
  run: echo "id=$(git rev-parse "$OBJECT")" >> "$GITHUB_OUTPUT"
  env:
    OBJECT: ${{ github.event_name == 'push' && 'HEAD' || 'HEAD^{tree}' }}
- name: Restore this code's evidence, or else the default branch's
  uses: actions/cache/restore@%cache
  with:
    path: %folder
    key: %key
    restore-keys: |
      %name/${{ github.event_name }}/${{ steps.code.outputs.id }}/
      %name/push/
""")
_SAVE = _Text("""\
- name: Drop all but the newest baselines
  if: always() && github.event_name == 'push'
  run: |
    find "$RUNNER_TEMP/oloproof-evidence/main" -mindepth 1 -maxdepth 1 -name 'run_*' |
      sort -r | tail -n +21 | xargs -r -d '\\n' rm -r
- name: Save the evidence
  if: always()
  uses: actions/cache/save@%cache
  with:
    path: %folder
    key: %key
""")
_REVIEW = _Text("""\
# A check that a review starts does not replace the pull request's own, so this runs that one again.
name: %name-review

on:
  pull_request_review:

permissions: {}

jobs:
  rerun:
    name: %name-review
    if: github.event.review.state != 'commented'
    runs-on: ubuntu-latest
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.review.id }}
    permissions:
      actions: write # to run the gate again
%{contents}\
      pull-requests: read # for the reviews
    steps:
%{checkout}\
      - uses: %action
        with:
          workflow: %name.yml
""")
_REVIEW_CHECKOUT = f"""\
      - uses: {_CHECKOUT}
        with:
          persist-credentials: false
"""


@dataclass(frozen=True)
class Workflows:
    project: ProjectSetup
    action: str = PLACEHOLDER
    bucket: str | None = None
    workspace: str | None = None
    paths: Sequence[str] = ()
    extra_secrets: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not _ACTION.fullmatch(self.action):
            message = "write it as OWNER/REPOSITORY@REF, or ./FOLDER"
            raise ConfigError(Problem(message, key="--action"))
        if self.bucket is not None:
            if not self.bucket.startswith("s3://"):
                raise ConfigError(Problem("write it as s3://bucket/prefix", key="--bucket"))
            parse_location(self.bucket)
        if self.workspace is not None and not (
            (url := parse_url(self.workspace)) and not url.userinfo
        ):
            raise ConfigError(Problem("write it as https://HOST", key="--workspace"))
        for text in (self.bucket or "", self.workspace or "", *self.paths):
            if "${{" in text or not text.isprintable():
                raise ConfigError(f"a workflow cannot hold {text!r}")
        for name in self.extra_secrets:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                message = "give the variable's name, such as OPENAI_API_KEY, and not its value"
                raise ConfigError(Problem(message, key="--secret"))

    def files(self) -> dict[Path, str]:
        """Return the workflows by their absolute paths."""
        folder, name = self.project.repo_root / ".github/workflows", self.project.name
        return {folder / f"{name}.yml": self._gate(), folder / f"{name}-review.yml": self._review()}

    def all_secrets(self) -> list[str]:
        return [*self._secrets(), *(["OLOPROOF_WORKSPACE_TOKEN"] if self.workspace else [])]

    def _secrets(self) -> list[str]:
        # GitHub sets its own, as for `version: ${GITHUB_SHA}`, and no secret can have such a name.
        names = [name for name in self.project.variables() if not name.startswith("GITHUB_")]
        names += self.extra_secrets
        return list(dict.fromkeys([*names, *(_AWS_SECRETS if self.bucket else [])]))

    def _gate(self) -> str:
        name = self.project.name
        key = "/".join(
            [
                name,
                "${{ github.event_name }}",
                "${{ steps.code.outputs.id }}",
                "${{ github.run_id }}-${{ github.run_attempt }}",
            ]
        )
        cache = {"name": name, "cache": _CACHE, "folder": _CACHED, "key": key}
        steps = [self._gate_step()]
        if self.bucket is None:
            steps = [_RESTORE.substitute(cache), *steps, _SAVE.substitute(cache)]
        install = _NO_INSTALL
        if requirements := self.project.requirements():
            install = _INSTALL.substitute(folder=_quoted(requirements.rpartition("/")[0] or "."))
        return _GATE.substitute(
            name=name,
            branch=_quoted(self.project.default_branch()),
            environment=ENVIRONMENT,
            checkout=_CHECKOUT,
            steps=textwrap.indent("".join([install, *steps]), " " * 6),
        )

    def _gate_step(self) -> str:
        own = f"/{self.project.name}" if self.bucket else ""
        address = (self.bucket or _CACHED).rstrip("/")
        side = "${{ github.event_name == 'push' && 'main' || 'pull-requests' }}"
        inputs = {
            "working-directory": _quoted(self.project.directory),
            "baseline": "workspace" if self.workspace else _quoted(f"{address}/main{own}"),
            "baseline-ref": "auto",
            "push": _quoted(f"{address}/{side}{own}"),
            "signing-key": _KEY_ON_PUSH,
        }
        if self.workspace:
            inputs["workspace-url"] = _quoted(self.workspace)
            inputs["workspace-token"] = "${{ secrets.OLOPROOF_WORKSPACE_TOKEN }}"
        if self.project.requirements():
            inputs["python"] = "${{ runner.temp }}/app/bin/python"
        if self.paths:
            inputs["paths"] = "|" + "".join(f"\n  {glob.strip()}" for glob in self.paths)
        variables = {name: f"${{{{ secrets.{name} }}}}" for name in self._secrets()}
        if self.bucket:
            variables["AWS_DEFAULT_REGION"] = "${{ vars.AWS_REGION || 'us-east-1' }}"
            variables["AWS_ENDPOINT_URL"] = "${{ vars.AWS_ENDPOINT_URL }}"
        return f"- uses: {self.action}\n{_block('with', inputs)}{_block('env', variables)}"

    def _review(self) -> str:
        repository, at, ref = self.action.partition("@")
        is_local = not at
        return _REVIEW.substitute(
            name=self.project.name,
            action=f"{repository.rstrip('/')}/action/review{at}{ref}",
            contents="      contents: read # for the Action\n" if is_local else "",
            checkout=_REVIEW_CHECKOUT if is_local else "",
        )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _block(key: str, values: dict[str, str]) -> str:
    lines = "".join(f"{name}: {value}\n" for name, value in values.items())
    return f"  {key}:\n{textwrap.indent(lines, ' ' * 4)}" if values else ""
