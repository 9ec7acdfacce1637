import keyword
import subprocess

import pytest
import yaml

from oloproof.ci.inputs import Inputs
from oloproof.ci.workflow import PLACEHOLDER
from support.github import commit, git
from support.paths import ROOT
from support.workdir import Workdir, rows

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ".github/workflows/oloproof.yml"
REVIEW = ".github/workflows/oloproof-review.yml"
PINNED = f"acme/oloproof-gate@{'a1' * 20}"


def gate_step(path):
    steps = yaml.safe_load(path.read_text())["jobs"]["gate"]["steps"]
    return next(step for step in steps if "baseline" in step.get("with", {}))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_project_gets_a_workflow_and_is_told_of_the_placeholder(workdir):
    done = workdir.cli("init", "--ci", "github")
    assert (done.code, gate_step(workdir.path / WORKFLOW)["uses"]) == (0, PLACEHOLDER)
    assert "replace YOUR_ORG and YOUR_COMMIT_SHA" in done.out
    assert (workdir.path / "oloproof.yaml").exists()


def test_an_existing_project_gets_only_the_workflow_and_only_once(workdir):
    before = files_in(workdir.project(rows(3)).path)
    assert workdir.cli("init", "--ci", "github", "--action", PINNED).code == 0
    after = files_in(workdir.path)
    written = dict(after.items() - before.items())
    assert written.keys() == {workdir.path / WORKFLOW, workdir.path / REVIEW}
    step = gate_step(workdir.path / WORKFLOW)
    assert (step["uses"], step["with"]["working-directory"]) == (PINNED, ".")
    assert "paths" not in step["with"]
    assert yaml.safe_load(written[workdir.path / REVIEW])["jobs"]["rerun"]["steps"] == [
        {
            "uses": PINNED.replace("@", "/action/review@"),
            "with": {"workflow": "oloproof.yml"},
        }
    ]
    again = workdir.cli("init", "--ci", "github")
    assert (again.code, files_in(workdir.path)) == (2, after)
    assert "oloproof.yml: already exists with different contents" in again.err


def test_a_project_in_a_subfolder_gets_its_workflow_at_the_top(workdir):
    git(workdir.path, "init")
    assert workdir.cli("init", "evals/q: ä #1", "--ci", "github").code == 0
    written = workdir.path / ".github/workflows/oloproof-evals-q-ä-1.yml"
    assert gate_step(written)["with"]["working-directory"] == "evals/q: ä #1"


@pytest.fixture
def services(workdir):
    for folder in ("services/a", "services/b", "vendored/example", "fixture"):
        Workdir(workdir.path / folder).project(rows(1))
    (workdir.path / "fixture/release.yaml").unlink()
    commit(workdir.path)
    return workdir


def workflow_names(workdir):
    return sorted(path.stem for path in workdir.path.glob(".github/workflows/*"))


def test_every_project_of_a_repository_gets_a_check_that_cannot_be_skipped(services):
    git(services.path, "branch", "--move", "trunk")
    done = services.cli("init", "--ci", "github", "--action", "./vendored")
    checks = ["oloproof-services-a", "oloproof-services-b"]
    assert workflow_names(services) == [f"{c}{end}" for c in checks for end in ("", "-review")]
    assert ", ".join(checks) in " ".join(done.out.split())
    assert not (services.path / "oloproof.yaml").exists()
    for check in checks:
        path = services.path / f".github/workflows/{check}.yml"
        workflow = yaml.safe_load(path.read_text())
        (job,) = workflow["jobs"].values()
        assert (job["name"], job.keys() & {"if", "needs"}) == (check, set())
        # One service may import the other, so nothing is skipped unless the user says so.
        assert gate_step(path).keys() == {"uses", "with"} and "paths" not in gate_step(path)["with"]
        # YAML reads the key `on` as true.
        trunk = {"branches": ["trunk"]}
        assert workflow[True] == {"pull_request": trunk, "merge_group": None, "push": trunk}


def test_projects_can_be_added_one_at_a_time(services):
    options = ["--ci", "github", "--action", "./vendored"]
    done = services.cli("init", "services/b", *options, "--paths", "lib/**", "--paths", "*.lock")
    assert "No workflow gates services/a." in done.out
    done = services.cli("init", *options)
    assert "services/b were left as they are" in done.out and len(workflow_names(services)) == 4
    step = gate_step(services.path / ".github/workflows/oloproof-services-b.yml")
    assert step["with"]["paths"] == "lib/**\n*.lock\n"


@pytest.mark.parametrize("folder", ["services-a", "services/a/review"])
def test_two_projects_never_share_a_workflow(services, folder):
    Workdir(services.path / folder).project(rows(1))
    done = services.cli("init", "--ci", "github")
    assert (done.code, workflow_names(services)) == (2, [])
    assert "rename one folder" in done.err


def test_the_job_gets_the_apps_dependencies_and_secrets(workdir):
    judge = {"type": "rubric_judge", "criterion": "kind", "provider": "openai", "model": "m"}
    http = {"url": "http://127.0.0.1:1/", "headers": {"Authorization": "${APP_TOKEN}"}}
    http["headers"]["X-Commit"], judge["headers"] = "${GITHUB_SHA}", {"X-Org": "${ORG}"}
    system = {"name": "app", "version": "1", "http": http}
    workdir.project(rows(1), system=system, evaluators=[judge | {"rubric_text": "Kind?"}])
    workdir.write("requirements.txt", "")
    done = workdir.cli("init", "--ci", "github", "--secret", "SEARCH_KEY", "--bucket", "s3://evals")
    names = ["APP_TOKEN", "OPENAI_API_KEY", "ORG", "SEARCH_KEY", "AWS_ACCESS_KEY_ID"]
    assert ", ".join(names) in " ".join(done.out.split())
    step = gate_step(workdir.path / WORKFLOW)
    assert [step["env"][name] for name in names] == [f"${{{{ secrets.{n} }}}}" for n in names]
    assert "GITHUB_SHA" not in step["env"]
    assert step["with"]["python"] == "${{ runner.temp }}/app/bin/python"
    assert "--requirement requirements.txt" in (workdir.path / WORKFLOW).read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["--ci", "jenkins"],
        ["--action", PINNED],
        ["--ci", "github", "--action", "acme/app"],
        ["--ci", "github", "--action", f"{PINNED}\nrun: x"],
        ["${{ x }}", "--ci", "github"],
        ["--bucket", "s3://evals"],
        ["--ci", "github", "--bucket", "evals"],
        ["--ci", "github", "--bucket", "s3://evals/${{ x }}"],
        ["--ci", "github", "--workspace", "https://user:secret@example.invalid"],
        ["--ci", "github", "--paths", "a\nrun: x"],
        ["--ci", "github", "--secret", "KEY=value"],
    ],
)
def test_a_wrong_option_writes_nothing(workdir, arguments):
    git(workdir.path, "init")
    assert workdir.cli("init", *arguments).code == 2
    assert [path.name for path in workdir.path.iterdir()] == [".git"]


def test_every_input_reaches_the_gate_and_the_token_never_does():
    steps = ACTION["runs"]["steps"]
    (gate,) = (step for step in steps if step.get("id") == "gate")
    for name in ACTION["inputs"].keys() - {"github-token"}:
        field = name.replace("-", "_")
        assert (f"{field}_" if keyword.iskeyword(field) else field) in Inputs.model_fields
        assert gate["env"][f"OLOPROOF_ACTION_{field.upper()}"] == f"${{{{ inputs.{name} }}}}"
    with_token = [step["name"] for step in steps if "github-token" in str(step)]
    assert with_token == ["Read the pull request and its reviews", "Comment on the pull request"]
    assert not any("${{" in step["run"] for step in steps)


def test_the_docs_list_every_input_and_output():
    page = (ROOT / "docs/github-action.md").read_text()
    assert [name for name in ACTION["inputs"] | ACTION["outputs"] if f"`{name}`" not in page] == []


@pytest.mark.component
def test_the_linters_pass_the_action_and_the_workflow(workdir):
    git(workdir.path, "init")
    workdir.write("bucket/requirements.txt", "")
    forms = {
        "cache": ["--action", PINNED],
        "bucket": ["--action", PINNED, "--bucket", "s3://evals/x", "--paths", "lib/**"],
        "workspace": ["--action", PINNED, "--workspace", "https://example.invalid"],
        "local": ["--action", "./vendored", "--workspace", "https://example.invalid"],
    }
    for folder, options in forms.items():
        assert workdir.cli("init", folder, "--ci", "github", *options).code == 0
    # With the Action at hand, actionlint checks the names of its inputs.
    (workdir.path / "vendored").symlink_to(ROOT)
    workflows = sorted(workdir.path.glob(".github/workflows/*.yml"))
    # For a local Action zizmor prefers `$/`, which act does not know.
    pinned = [path for path in workflows if "local" not in path.name]
    actions = [ROOT / "action.yml", *ROOT.glob("action/*/action.yml")]
    steps = [s for path in actions for s in yaml.safe_load(path.read_text())["runs"]["steps"]]
    inline = [workdir.write(f"{n}.sh", step["run"]) for n, step in enumerate(steps)]
    for command in (
        ["actionlint", *workflows],
        ["zizmor", "--offline", "--persona=pedantic", *pinned, *actions],
        ["shellcheck", "--shell=bash", *ROOT.glob("action/*.sh"), *inline],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
