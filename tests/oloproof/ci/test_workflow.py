import subprocess

import pytest
import yaml

from oloproof.ci.inputs import Inputs
from oloproof.ci.workflow import PLACEHOLDER
from support.github import git
from support.paths import ROOT
from support.workdir import rows

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ".github/workflows/oloproof.yml"
PINNED = f"acme/oloproof-gate@{'a1' * 20}"


def last_step(path):
    return yaml.safe_load(path.read_text())["jobs"]["gate"]["steps"][-1]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_project_gets_a_workflow_and_is_told_of_the_placeholder(workdir):
    done = workdir.cli("init", "--ci", "github")
    assert (done.code, last_step(workdir.path / WORKFLOW)["uses"]) == (0, PLACEHOLDER)
    assert f"replace {PLACEHOLDER}" in done.out
    assert (workdir.path / "oloproof.yaml").exists()


def test_an_existing_project_gets_only_the_workflow_and_only_once(workdir):
    before = files_in(workdir.project(rows(3)).path)
    assert workdir.cli("init", "--ci", "github", "--action", PINNED).code == 0
    after = files_in(workdir.path)
    assert dict(after.items() - before.items()).keys() == {workdir.path / WORKFLOW}
    assert last_step(workdir.path / WORKFLOW) == {
        "uses": PINNED,
        "with": {"working-directory": "."},
    }
    again = workdir.cli("init", "--ci", "github")
    assert (again.code, files_in(workdir.path)) == (2, after)
    assert "oloproof.yml: already exists with different contents" in again.err


def test_a_project_in_a_subfolder_gets_its_workflow_at_the_top(workdir):
    git(workdir.path, "init")
    assert workdir.cli("init", "evals/q: ä #1", "--ci", "github").code == 0
    written = workdir.path / ".github/workflows/oloproof-evals-q-ä-1.yml"
    assert last_step(written)["with"] == {"working-directory": "evals/q: ä #1"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--ci", "jenkins"],
        ["--action", PINNED],
        ["--ci", "github", "--action", "acme/app"],
        ["--ci", "github", "--action", f"{PINNED}\nrun: x"],
        ["${{ x }}", "--ci", "github"],
    ],
)
def test_a_wrong_option_writes_nothing(workdir, arguments):
    git(workdir.path, "init")
    assert workdir.cli("init", *arguments).code == 2
    assert [path.name for path in workdir.path.iterdir()] == [".git"]


def test_every_input_reaches_the_gate_and_the_token_only_the_comment():
    steps = ACTION["runs"]["steps"]
    (gate,) = (step for step in steps if step.get("id") == "gate")
    for name in ACTION["inputs"].keys() - {"github-token"}:
        field = name.replace("-", "_")
        assert field in Inputs.model_fields
        assert gate["env"][f"OLOPROOF_ACTION_{field.upper()}"] == f"${{{{ inputs.{name} }}}}"
    assert [step["name"] for step in steps if "token" in str(step)] == [steps[-1]["name"]]
    assert not any("${{" in step["run"] for step in steps)


def test_the_docs_list_every_input_and_output():
    page = (ROOT / "docs/github-action.md").read_text()
    assert [name for name in ACTION["inputs"] | ACTION["outputs"] if f"`{name}`" not in page] == []


@pytest.mark.component
def test_the_linters_pass_the_action_and_the_workflow(workdir):
    workdir.cli("init", "--ci", "github", "--action", PINNED)
    workflow = workdir.path / WORKFLOW
    inline = [workdir.write(f"{n}.sh", s["run"]) for n, s in enumerate(ACTION["runs"]["steps"])]
    for command in (
        ["actionlint", workflow],
        ["zizmor", "--offline", "--persona=pedantic", workflow, ROOT / "action.yml"],
        ["shellcheck", "--shell=bash", *ROOT.glob("action/*.sh"), *inline],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
