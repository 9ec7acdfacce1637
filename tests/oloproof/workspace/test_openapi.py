"""schemathesis holds the workspace to its own OpenAPI document. Its jobs may call no URL."""

import os
import subprocess
from pathlib import Path

import pytest

from support.workdir import rows
from support.workspace import ADMIN_TOKEN, serving_workspace

pytestmark = pytest.mark.component


def test_the_workspace(workdir, tmp_path):
    with serving_workspace(tmp_path / "data") as workspace:
        workspace.log_in()
        workdir.project(rows(5)).cli("run")
        variables = {
            "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing_hooks.py")),
            "FUZZED_PROJECT": "demo",
            "FUZZED_RUN": workdir.cli("push", "latest", "--json").json["run_id"],
        }
        command = ["schemathesis", "run", f"{workspace.url}/openapi.json", "--seed", "1"]
        command += ["--header", f"Authorization: Bearer {ADMIN_TOKEN}"]
        # A body can fit the schema and still contradict itself, and then 422 is right.
        command += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
        command += ["--phases", "coverage", "--suppress-health-check", "all", "--no-shrink"]
        options = {"cwd": tmp_path, "env": os.environ | variables, "timeout": 900}
        done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
