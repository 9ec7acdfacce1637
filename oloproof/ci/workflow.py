"""The workflow that `init --ci github` writes."""

import json
import os
import re
from pathlib import Path

from oloproof_runner.errors import ConfigError, Problem

# No GitHub account can have this name, so a forgotten placeholder runs nobody's code.
PLACEHOLDER = "YOUR_ORG/oloproof-gate@YOUR_COMMIT_SHA"
_ACTION = re.compile(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", re.ASCII)
_WORKFLOW = """\
name: {name}

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{{{ github.workflow }}}}-${{{{ github.ref }}}}
  cancel-in-progress: true

jobs:
  gate:
    name: {name}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 2 # brings the base branch's policy
          persist-credentials: false # keeps the token from the app
      # Install the app's dependencies here, and start it if it is a server.
      - uses: {action}
        with:
          working-directory: {directory}
"""


def workflow_file(project: Path, action: str) -> dict[str, str]:
    """Return the workflow, keyed by its path from the project to the repository's `.github`."""
    if not _ACTION.fullmatch(action):
        raise ConfigError(Problem("write it as OWNER/REPOSITORY@REF, or ./FOLDER", key="--action"))
    project = project.resolve()
    repo_root = next((up for up in (project, *project.parents) if (up / ".git").exists()), project)
    directory = project.relative_to(repo_root).as_posix()
    if "${{" in directory or not directory.isprintable():
        raise ConfigError(Problem("a workflow cannot name this folder; rename it", str(project)))
    name = "-".join(["oloproof", *re.findall(r"\w+", directory)])
    text = _WORKFLOW.format(
        name=name, action=action, directory=json.dumps(directory, ensure_ascii=False)
    )
    return {os.path.relpath(repo_root / ".github" / "workflows" / f"{name}.yml", project): text}
