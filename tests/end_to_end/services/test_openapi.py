"""schemathesis holds each service to its own OpenAPI document."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.services import TOKEN, serving
from support.workdir import RIGHT, rows

pytestmark = pytest.mark.component


def fuzz(served, folder, *options, **variables):
    command = ["schemathesis", "run", f"{served.url}/openapi.json", *options]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--max-examples", "25", "--seed", "1"]
    # A body can fit the schema and still contradict itself, and then 422 is right.
    command += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    command += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all", "--no-shrink"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gatekeeper(gatekeeper, tmp_path):
    fuzz(gatekeeper, tmp_path)


def test_the_runner(echo, tmp_path):
    system = {"name": "app", "version": "1", "http": {"url": echo.url}}
    config = {"project": "demo", "system": system, "evaluators": [RIGHT]}
    with serving("runner", "--data", tmp_path / "data", OLOPROOF_MAX_SERVICE_RUNS="500") as served:
        run = served.client.post("/v1/runs", json={"config": config, "cases": rows(5)}).json()
        hooks = Path(__file__).with_name("fuzzing_hooks.py")
        fuzz(
            served,
            tmp_path,
            SCHEMATHESIS_HOOKS=str(hooks),
            FUZZED_CONFIG=json.dumps(config),
            FUZZED_RUN=run["id"],
        )
