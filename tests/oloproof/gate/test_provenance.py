import json
import os
import runpy
import subprocess
from contextlib import chdir
from importlib.metadata import version
from xml.etree import ElementTree

import pytest

from oloproof.gate.provenance import project_provenance, read_provenance, same_code
from oloproof.gate.repository_names import repository_name
from oloproof_runner.config.project import load_project
from oloproof_runner.run_record import Provenance
from oloproof_runner.settings import read_settings
from support import services
from support.git import Repository
from support.workdir import ECHO_APP, RIGHT, rows

A, B = "a" * 40, "b" * 40
GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "acme/app", "GITHUB_RUN_ID": "91"}
GITLAB = {
    "GITLAB_CI": "true",
    "CI_COMMIT_SHA": A,
    "CI_PROJECT_URL": "https://gitlab.example/acme/ai/app",
    "CI_PIPELINE_URL": "https://gitlab.example/acme/ai/app/-/pipelines/5",
}


@pytest.fixture
def repo(workdir):
    workdir.project(rows(3))
    repository = Repository.init(workdir.path)
    repository.commit()
    return repository


@pytest.fixture
def ci(monkeypatch, tmp_path):
    def set_variables(variables, event=None):
        if event is not None:
            (tmp_path / "event.json").write_text(json.dumps(event))
            monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


def known(provenance):
    return provenance.model_dump(exclude_none=True, exclude={"oloproof_version"})


def pull(head):
    return {"pull_request": {"number": 7, "head": {"ref": "topic", "sha": head}}}


def recorded(workdir, *command):
    done = workdir.cli(*command or ["run"])
    assert done.code in (0, 3), done.err
    return workdir.store.run("latest").run.provenance


def test_a_run_records_its_commit_and_litter_does_not_make_it_dirty(workdir, repo):
    app = """
        import pathlib, sys
        sys.path.append("env/src")
        import installed
        def answer(case):
            pathlib.Path(".env").read_text(), pathlib.Path("index.bin").read_text()
            with open("calls.txt", "a+") as log:
                log.write("called")
            return {"answer": case["q"]}
    """
    workdir.write("app.py", app)
    workdir.write(".gitignore", "index.bin\n")
    commit = repo.commit()
    repo.git("remote", "add", "origin", "https://ci:hunter2@GitHub.com/acme/app.git")
    litter = (
        ".env index.bin report.md other.py __pycache__/a.pyc env/pyvenv.cfg env/src/installed.py"
    )
    for name in litter.split():
        workdir.write(name, "")
    assert recorded(workdir) == Provenance(
        oloproof_version=version("oloproof-gate"),
        repository="github.com/acme/app",
        commit=commit,
        tree=repo.git("rev-parse", "HEAD^{tree}"),
        branch="main",
        dirty=False,
    )


@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("oloproof.yaml", "config"),
        ("schema.json", "config"),
        ("cases.jsonl", "dataset"),
        ("tools/query.sql", "source"),
    ],
)
def test_a_named_file_outside_the_commit_makes_a_run_dirty(workdir, repo, name, kind, ignored):
    def state():
        project = load_project(workdir.path / "oloproof.yaml", None, read_settings())
        project.suite.close()
        found = project_provenance(project)
        return found.dirty, found.untracked

    workdir.write("schema.json", "{}")
    workdir.write("tools/query.sql", "")
    workdir.config(
        system={"name": "app", "callable": "app:answer", "code_paths": ["tools"]},
        evaluators=[RIGHT, {"type": "json_schema", "criterion": "valid", "schema": "schema.json"}],
    )
    workdir.write(".gitignore", name * ignored)
    repo.git("add", "--force", ".")
    repo.commit()
    assert state() == (False, None)
    repo.git("rm", "--cached", name)
    repo.git("commit", "--message", "untrack")
    assert state() == (True, kind)


@pytest.mark.parametrize(
    ("use", "name", "ignored"),
    [
        ("import helper", "helper.py", True),
        ("open('prompt.txt').close()", "prompt.txt", True),
        ("open('examples.json').close()", "examples.json", False),
    ],
)
def test_a_used_file_outside_the_commit_makes_a_run_dirty(workdir, repo, use, name, ignored):
    workdir.write("app.py", ECHO_APP.replace("    return", f"    {use}\n    return"))
    workdir.write(".gitignore", name * ignored)
    repo.commit()
    workdir.write(name, "")
    assert recorded(workdir).dirty is True


def test_a_run_on_a_service_records_the_clients_checkout(workdir, repo, tmp_path, monkeypatch):
    workdir.write("app.py", f"import helper\n{ECHO_APP}")
    commit = repo.commit()
    workdir.write("helper.py", "")
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", services.TOKEN)
    options = ["--allow-project", workdir.path, "--data", tmp_path / "data"]
    with services.serving("runner", *options) as served:
        found = recorded(workdir, "run", "--runner-url", served.url)
    assert (found.commit, found.dirty, found.untracked) == (commit, True, "source")


def test_the_sdk_records_the_commit_and_counts_the_calling_program(workdir, repo):
    program = """
        from oloproof import evaluate
        from oloproof.evaluators import ExactMatch
        def answer(case):
            return {"answer": 1}
        cases = [{"id": "a", "input": {}, "expected": {"answer": 1}}]
        evaluate(system=answer, dataset=cases, evaluators=[ExactMatch(criterion="right")])
    """

    def provenance():
        with chdir(workdir.path):
            runpy.run_path(str(workdir.path / "check.py"))
        found = workdir.store.run("latest").run.provenance
        return found.commit, found.untracked

    workdir.write("check.py", program)
    assert provenance() == (repo.head, "source")
    assert (repo.commit(), None) == provenance()


def test_every_report_shows_it_as_text_and_no_credential_or_path_leaves(workdir, repo, ci):
    branch = "@team/<b>x</b>|`y"
    repo.branch(branch)
    repo.git("remote", "add", "origin", "https://ci:hunter2@github.com/acme/app.git")
    ci({**GITHUB, "GITHUB_SHA": repo.head}, pull(repo.head))
    workdir.write("app.py", f"{ECHO_APP}# edited\n")
    files = ["--summary-file=out/r.md", "--html=out/r.html", "--junit=out/r.xml", "--push=out"]
    (workdir.path / "out").mkdir()
    done = workdir.cli("gate", *files)
    short = repo.head[:12]
    assert (
        f"Commit {short} of github.com/acme/app on {branch} (dirty: tracked files had uncommitted "
        "changes), pull request 7, CI run https://github.com/acme/app/actions/runs/91, oloproof "
    ) in " ".join(done.out.split())
    left = {one.name: one.read_text() for one in (workdir.path / "out").rglob("*") if one.is_file()}
    assert "on `` @\u200bteam/<b>x</b>|`y ``" in left["r.md"]
    assert f"Commit {short} of github.com/acme/app on @team/&lt;b&gt;x" in left["r.html"]
    facts = ElementTree.fromstring(left["r.xml"]).iter("property")
    properties = {one.get("name"): one.get("value") for one in facts}
    assert (properties["commit"], properties["dirty"]) == (repo.head, "true")
    assert not [name for name in left if "hunter2" in left[name] or str(repo.path) in left[name]]
    pushed = json.loads(left["run.json"])["run"]["provenance"]
    assert (pushed["commit"], pushed["branch"]) == (repo.head, branch)
    assert workdir.cli("runs", "--json").json[0]["provenance"] == pushed
    assert workdir.cli("gate", "latest", "--json").json["provenance"] == pushed
    assert f"{short} (dirty)" in workdir.cli("runs").out


def test_a_file_that_is_edited_during_the_run_makes_it_dirty(workdir, repo):
    app = """
        import subprocess
        def answer(case):
            subprocess.run("echo edited > prompt.txt", shell=True)
            return {"answer": open("prompt.txt").read()}
    """
    workdir.write("app.py", app)
    workdir.write("prompt.txt", "")
    repo.commit()
    assert workdir.cli("run").code == 1
    assert workdir.store.run("latest").run.provenance.dirty is True


def test_a_change_that_git_was_told_to_overlook_makes_a_run_dirty(workdir, repo):
    repo.git("update-index", "--assume-unchanged", "app.py")
    workdir.write("app.py", f"{ECHO_APP}# edited\n")
    assert recorded(workdir).dirty is True


def test_a_tracked_file_that_differs_is_dirty_and_not_the_same_code(workdir, repo):
    first = read_provenance(workdir.path)
    repo.commit("empty")
    second = read_provenance(workdir.path)
    assert first.commit != second.commit
    assert same_code(first, second)
    workdir.write("app.py", "")
    edited = read_provenance(workdir.path)
    assert (edited.dirty, same_code(edited, edited)) == (True, False)
    repo.commit()
    assert not same_code(first, read_provenance(workdir.path))


def test_outside_a_repository_only_the_version_is_known_and_git_never_starts(tmp_path, monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    found = read_provenance(tmp_path)
    assert (known(found), same_code(found, found)) == ({}, False)


def test_a_baseline_never_has_the_candidates_commit(workdir, repo, ci):
    base = repo.head
    workdir.write("app.py", f"{ECHO_APP}other = answer\n")
    workdir.config("other.yaml", system={"name": "app", "callable": "app:other"})
    ci({**GITLAB, "CI_COMMIT_SHA": repo.commit(), "CI_MERGE_REQUEST_IID": "7"})
    job = {"repository": "gitlab.example/acme/ai/app", "ci_run": GITLAB["CI_PIPELINE_URL"]}
    ref = {"commit": base, "tree": repo.git("rev-parse", "HEAD~^{tree}"), "dirty": False}
    for option, expected in [("--baseline-ref=HEAD~", ref), ("--baseline-config=other.yaml", {})]:
        candidate = recorded(workdir, "gate", option)
        assert (candidate.commit, candidate.dirty, candidate.role) == (repo.head, False, None)
        baseline = workdir.store.run("latest~1").run.provenance
        assert known(baseline) == {**job, **expected, "role": "baseline"}


@pytest.mark.parametrize("event_name", ["pull_request", "pull_request_review"])
def test_a_pull_requests_merge_names_its_head(repo, ci, tmp_path, event_name):
    repo.branch("topic")
    head = repo.commit("topic")
    repo.switch("main")
    merge = repo.merge("topic", detach=True)
    clone = repo.shallow_clone(tmp_path / "clone")
    ci({**GITHUB, "GITHUB_EVENT_NAME": event_name, "GITHUB_SHA": merge}, pull(head))
    assert known(read_provenance(clone.path)) == {
        "repository": "github.com/acme/app",
        "commit": merge,
        "tree": repo.git("rev-parse", "HEAD^{tree}"),
        "head_commit": head,
        "branch": "topic",
        "dirty": False,
        "pull_request": 7,
        "ci_run": "https://github.com/acme/app/actions/runs/91",
    }


def test_git_outranks_the_variables(repo, ci):
    repo.git("remote", "add", "origin", "git@example.com:acme/suite.git")
    repo.git("checkout", "--detach")
    ci({**GITHUB, "GITHUB_SHA": A, "GITHUB_HEAD_REF": "topic"}, pull(B))
    found = read_provenance(repo.path)
    assert (found.repository, found.commit) == ("example.com/acme/suite", repo.head)
    assert (found.head_commit, found.branch) == (None, None)


QUEUE = f"gh-readonly-queue/main/pr-12-{B}"
MERGE_REQUEST = {"CI_MERGE_REQUEST_IID": "4", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "topic"}


@pytest.mark.parametrize(
    ("variables", "event", "expected"),
    [
        ({**GITHUB, "GITHUB_SHA": A, "GITHUB_REF": "refs/heads/a/b"}, {}, (A, None, "a/b", None)),
        ({**GITHUB, "GITHUB_SHA": A, "GITHUB_REF": "refs/tags/v1"}, [], (A, None, None, None)),
        (
            {**GITHUB, "GITHUB_SHA": A, "GITHUB_REF": f"refs/heads/{QUEUE}"},
            {"merge_group": {"head_sha": A, "base_sha": B}},
            (A, None, QUEUE, 12),
        ),
        ({**GITHUB, "GITHUB_SHA": A}, pull(B), (A, B, "topic", 7)),
        (
            {**GITHUB, "GITHUB_SHA": A, "GITHUB_EVENT_NAME": "pull_request_target"},
            pull(B),
            (None, None, None, 7),
        ),
        ({**GITHUB, "GITHUB_SHA": "main"}, {"pull_request": 3}, (None, None, None, None)),
        ({**GITLAB, "CI_COMMIT_BRANCH": "main"}, None, (A, None, "main", None)),
        ({**GITLAB, **MERGE_REQUEST}, None, (A, A, "topic", 4)),
        (
            {**GITLAB, **MERGE_REQUEST, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": B},
            None,
            (A, B, "topic", 4),
        ),
        (
            {"CIRCLECI": "true", "CIRCLE_SHA1": A, "CIRCLE_PULL_REQUEST": "https://h/a/b/pull/3"},
            None,
            (A, None, None, 3),
        ),
        (
            {"BUILDKITE": "true", "BUILDKITE_COMMIT": A, "BUILDKITE_PULL_REQUEST": "false"},
            None,
            (A, None, None, None),
        ),
    ],
)
def test_without_git_the_variables_give_the_commit(workdir, ci, variables, event, expected):
    (workdir.path / ".git").mkdir()
    ci({**variables, "PATH": os.devnull}, event)
    found = read_provenance(workdir.path)
    assert (found.commit, found.head_commit, found.branch, found.pull_request) == expected
    assert found.dirty is None


def test_the_address_of_a_ci_run_loses_its_credentials(tmp_path, ci):
    ci({"JENKINS_URL": "x", "BUILD_URL": "https://ci:hunter2@jenkins.example/job/app/3/"})
    assert known(read_provenance(tmp_path)) == {"ci_run": "https://jenkins.example/job/app/3/"}


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/acme/app",
        "https://hunter2@example.com/acme/app.git/",
        "HTTPS://ci:hun@ter2@example.com:8443/acme/app.git",
        "https://example.com/acme/app.git?private_token=hunter2#hunter2",
        "ssh://ci:hunter2@example.com:22/acme/app.git",
        "git@example.com:acme/app.git",
        "ci:hunter2@example.com:acme/app",
    ],
)
def test_every_form_of_a_remote_gives_one_name(url):
    assert repository_name(url) == "example.com/acme/app"


@pytest.mark.parametrize(
    "url",
    [
        "/home/author/app",
        "../app",
        "file:///home/author/app",
        "file://localhost/home/author/app",
        "ssh://localhost/home/author/app",
        "build.example:/home/author/app",
        "C:/Users/author/app",
        "https://ci:hun/ter2@example.com/acme/app",
        "https://ci:12/34?ter2@example.com/acme/app",
        "https://ci%3Ahunter2%40example.com/acme/app",
        "https://example.com/acme/app;token=hunter2",
        "ext::ssh -i hunter2 example.com %S app",
        "",
    ],
)
def test_a_local_or_ambiguous_remote_gives_no_name(url):
    assert repository_name(url) is None
