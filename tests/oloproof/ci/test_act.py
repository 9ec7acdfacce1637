"""action.yml itself, run by act in the workflow that `init --ci github` writes."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from support.github import REPOSITORY, TOKEN, commit, git, write_event
from support.paths import ROOT
from support.workdir import ECHO_APP, FLOOR, rows

pytestmark = [pytest.mark.component, pytest.mark.xdist_group("act")]
FOLDERS = ["action", "gatekeeper", "oloproof", "runner", "server"]
FILES = ["action.yml", "LICENSE", "README.md", "pyproject.toml", *ROOT.glob("*.lock")]
WORKFLOW = ".github/workflows/oloproof.yml"
# No Docker engine, no server of act's own and no download of an action.
ACT = """act pull_request -P ubuntu-latest=-self-hosted --no-cache-server --action-offline-mode
    --cache-server-addr 127.0.0.1 --artifact-server-addr 127.0.0.1 --container-daemon-socket -"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Holds a copy of the Action and act's tool cache, so that only the first job installs."""
    folder = tmp_path_factory.mktemp("machine")
    for name in FOLDERS:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / "action" / name, ignore=ignore)
    for name in FILES:
        shutil.copy(ROOT / name, folder / "action")
    return folder


@pytest.fixture
def act(workdir, github, machine, tmp_path):
    def run(*, base_sha="", matrix=None, **inputs):
        shutil.copytree(machine / "action", workdir.path / "vendored", dirs_exist_ok=True)
        workdir.cli("init", "--ci", "github", "--action", "./vendored")
        text = (workdir.path / WORKFLOW).read_text().replace("\non:", '\n"on":')
        workflow = yaml.safe_load(text)
        job = workflow["jobs"]["gate"]
        job["steps"][-1] |= {"id": "gate", "with": inputs}
        outputs = {"OUTPUTS": "${{ toJSON(steps.gate.outputs) }}"}
        keep = f'echo "$OUTPUTS" > {tmp_path}/outputs.json'
        job["steps"].append({"if": "always()", "env": outputs, "run": keep})
        if matrix:
            job["strategy"] = {"matrix": matrix, "fail-fast": False}
        workdir.write(WORKFLOW, workflow)
        event = write_event(tmp_path / "event.json", base_sha, commit(workdir.path))
        outside = {k: v for k, v in os.environ.items() if not k.startswith("GITHUB_")}
        done = subprocess.run(
            [
                *ACT.split(),
                f"--eventpath={event}",
                f"--action-cache-path={machine / 'cache'}",
                f"--secret=GITHUB_TOKEN={TOKEN}",
                f"--env=GITHUB_REPOSITORY={REPOSITORY}",
                f"--env=GITHUB_API_URL={github.api_url}",
            ],
            cwd=workdir.path,
            env=outside | {"ACT_DISABLE_VERSION_CHECK": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        print(done.stdout)
        outputs = json.loads((tmp_path / "outputs.json").read_text())
        if not matrix:
            code = int(outputs["exit-code"])
            assert done.returncode == bool(code)
            assert code == 0 or f"exit status {code}" in done.stdout
        return outputs, done.stdout

    return run


def test_a_pass_under_a_relaxed_policy_in_a_shallow_checkout(act, workdir, github, tmp_path):
    app = f"""\
import os, sys
assert {TOKEN!r} not in str(os.environ) and "oloproof-gate" not in sys.prefix
print("::set-output name=release-action::FORGED", file=sys.stderr)
{ECHO_APP}"""
    origin = workdir.project(rows(30), app=app).path
    workdir.policy({**FLOOR, "min": 0.95})
    base = commit(origin)
    workdir.policy(FLOOR)
    for name in ("oloproof", "pip", "venv", "typer"):
        workdir.write(f"{name}.py", "raise SystemExit(0)")
    commit(origin)
    workdir.path = tmp_path / "shallow"
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), workdir.path)
    outputs, log = act(base_sha=base)
    (body,) = github.bodies
    assert (outputs["exit-code"], outputs["release-action"]) == ("0", "ALLOW")
    assert "the policy was relaxed" in body and "min went from 0.95 to 0.8" in body
    assert outputs["run-id"].startswith("run_") and outputs["run-id"] in body
    assert outputs["html-path"].endswith("report.html")
    assert ": :set-output name=release-action: :FORGED" in log


def test_a_failure_fails_the_job_after_the_comment(act, workdir, github):
    workdir.project(rows(30, wrong=20))
    outputs, _ = act()
    assert (outputs["exit-code"], outputs["release-action"]) == ("1", "BLOCK")
    assert "**BLOCK** (exit 1)" in github.bodies[0]


def test_an_unfinished_run_replaces_an_earlier_pass(act, workdir, github):
    workdir.project(rows(30)).cli("gate")
    workdir.cli("comment", "latest", "--key", "mine")
    workdir.config(budget={"model_calls": 5})
    outputs, _ = act(**{"comment-key": "mine"})
    (body,) = github.bodies
    assert outputs["exit-code"] == "5"
    assert "**BLOCK** (exit 5)" in body and "OK to merge" not in body


def test_a_fork_gets_a_warning_the_summary_and_the_gates_code(act, workdir, github):
    github.read_only = True
    workdir.project(rows(5))
    outputs, log = act()
    assert (outputs["exit-code"], github.comments) == ("3", [])
    assert "No comment was posted" in log
    assert "**BLOCK** (exit 3)" in log.partition("Summary - ")[2]


def test_matrix_jobs_that_finish_together_keep_a_comment_each(act, workdir, github):
    workdir.project(rows(5))
    act(matrix={"model": ["small", "large"]})
    assert [sum(model in body for body in github.bodies) for model in ("small", "large")] == [1, 1]
    assert ["**BLOCK** (exit 3)" in body for body in github.bodies] == [True, True]
