"""Which commit's run is chosen, in real repositories with a history held in memory."""

import json
import shutil

import pytest

from oloproof.decisions.run_history import Blocks, HistoryEntry, RunSummary
from oloproof.gate.ancestry import git_position
from oloproof.gate.baseline_choice import BaselineChooser, NoBaselineError
from oloproof.gate.branches import is_on_main
from oloproof.gate.provenance import read_provenance
from oloproof_runner.run_record import Provenance, Shard
from support.git import Repository


class History:
    address = "evals"

    def __init__(self, template):
        self.template, self.runs, self.read = template, {}, set()

    def add(self, commit, blocks=None, emptied=(), origin=None, **fields):
        run_id = f"run_{len(self.runs):04}"
        provenance = Provenance(oloproof_version="1", commit=commit, **origin or {})
        run = self.template.model_copy(update={"id": run_id, "provenance": provenance, **fields})
        self.runs[run_id] = RunSummary(
            run=run, address=run_id, blocks=Blocks(**blocks or {}), emptied=list(emptied)
        )
        return run_id

    def entries(self):
        newest_first = reversed(self.runs.items())
        return [HistoryEntry(run_id=k, commit=v.run.provenance.commit) for k, v in newest_first]

    def summary(self, run_id):
        self.read.add(run_id)
        return self.runs[run_id]


@pytest.fixture(scope="module")
def template(_gated):
    return _gated.store.run("latest").run


@pytest.fixture
def history(template):
    return History(template)


@pytest.fixture
def repo(tmp_path):
    return Repository.init(tmp_path / "origin")


def commits(repo, count):
    return [repo.commit(f"on {repo.git('branch', '--show-current')}") for _ in range(count)]


def choose(history, repo, base=None):
    provenance = read_provenance(repo.path)
    chooser = BaselineChooser(history, "demo", ["right"], provenance=provenance)
    return chooser.choose(git_position(repo.path, provenance, base)).summary.run.id


def refusal(history, repo):
    with pytest.raises(NoBaselineError) as caught:
        choose(history, repo)
    return caught.value


@pytest.mark.parametrize(
    ("facts", "is_usable"),
    [
        ({"completeness": "PARTIAL"}, False),
        ({"origin": {"dirty": True}}, False),
        ({"origin": {"role": "baseline"}}, False),
        ({"shard": Shard(index=1, count=2)}, False),
        ({"rescores": "run_9"}, False),
        ({"project": "other"}, False),
        ({"emptied": ["right"]}, False),
        ({"blocks": {"failed": ["a"]}}, False),
        ({"blocks": {"withheld": ["a"]}}, False),
        ({"blocks": {"failed": ["a", "b"], "signed_off": ["a"]}}, False),
        ({"blocks": {"failed": ["a"], "withheld": ["b"], "signed_off": ["a", "b"]}}, True),
        ({"blocks": {"undecided": ["a"]}}, True),
        ({"emptied": ["a metric that no rule compares"]}, True),
    ],
    ids=str,
)
def test_the_nearest_usable_run_is_chosen_and_never_the_own_commits(
    repo, history, facts, is_usable
):
    oldest, parent, own = commits(repo, 3)
    nearer, farther = history.add(parent, **facts), history.add(oldest)
    history.add(own)

    assert choose(history, repo) == (nearer if is_usable else farther)


def test_only_the_chosen_run_is_read(repo, history):
    chain = commits(repo, 4)
    runs = [history.add(commit) for commit in chain[:3]]

    assert (choose(history, repo), history.read) == (runs[2], {runs[2]})


def test_a_merge_is_compared_with_main_and_not_with_the_change_it_merged(repo, history):
    on_main = history.add(commits(repo, 3)[0])
    repo.branch("change")
    history.add(repo.commit())
    repo.switch("main")
    repo.merge("change")

    assert choose(history, repo) == on_main


def test_a_clone_of_depth_1_is_deepened_until_it_reaches_a_run(repo, history, tmp_path):
    chain = [repo.commit()]
    tree = repo.git("rev-parse", "HEAD^{tree}")
    for _ in range(60):
        chain.append(repo.git("commit-tree", tree, "-p", chain[-1], "-m", "later"))
    repo.git("reset", "--quiet", chain[-1])
    oldest = history.add(chain[0])

    assert choose(history, repo.shallow_clone(tmp_path / "clone")) == oldest


def test_a_clone_that_cannot_fetch_finds_the_parents_run_or_says_what_to_set(
    repo, history, tmp_path
):
    oldest, parent, _ = commits(repo, 3)
    clone = repo.shallow_clone(tmp_path / "clone")
    shutil.rmtree(repo.path)
    history.add("f" * 40, origin={"pull_request": 3})
    assert refusal(history, clone).is_first

    history.add(oldest)
    error = refusal(history, clone)
    assert (error.is_first, "set fetch-depth: 0" in str(error)) == (False, True)

    at_parent = history.add(parent)
    assert choose(history, clone) == at_parent


def test_the_first_commit_stays_the_first_after_others_have_published(repo, history):
    first, second = commits(repo, 2)
    history.add(first)
    history.add(second)
    repo.switch(first)

    assert refusal(history, repo).is_first


def test_a_run_that_names_no_commit_serves_until_an_ancestor_has_one(repo, history):
    parent, _ = commits(repo, 2)
    without_commit = history.add(None)
    assert choose(history, repo) == without_commit

    at_parent = history.add(parent)
    history.add(None)
    assert choose(history, repo) == at_parent


@pytest.mark.parametrize("service", ["gitlab", "buildkite", "circleci", "merge queue"])
def test_a_pull_request_never_meets_its_own_earlier_commit(
    repo, history, monkeypatch, tmp_path, service
):
    at_base = history.add(base := repo.commit())
    repo.branch("change")
    history.add(commits(repo, 2)[0])
    repo.switch("main")
    history.add(repo.commit("main went on"))
    repo.switch("change")
    (event := tmp_path / "event.json").write_text(json.dumps({"merge_group": {"base_sha": base}}))
    variables = {
        "gitlab": f"GITLAB_CI=1 CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_DIFF_BASE_SHA={base}",
        "buildkite": "BUILDKITE=1 BUILDKITE_PULL_REQUEST=7 BUILDKITE_PULL_REQUEST_BASE_BRANCH=main",
        "circleci": "CIRCLECI=1 CIRCLE_PULL_REQUEST=https://example.invalid/pull/7",
        "merge queue": f"GITHUB_ACTIONS=1 GITHUB_REF=refs/heads/gh-readonly-queue/main/pr-7-{base}",
    }
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event) if service == "merge queue" else "")
    for pair in variables[service].split():
        monkeypatch.setenv(*pair.split("="))
    if service != "circleci":
        assert choose(history, repo.shallow_clone(tmp_path / "clone")) == at_base
        return
    # It names no base, so the default branch is taken, and a clone without one is refused.
    assert choose(history, repo) == at_base
    assert "--base-ref" in str(refusal(history, repo.shallow_clone(tmp_path / "clone")))


def test_which_branch_is_main(repo, monkeypatch):
    def on_main():
        return is_on_main(repo.path, read_provenance(repo.path))

    repo.commit()
    assert on_main()
    repo.branch("trunk")
    repo.commit("ahead")
    assert not on_main()
    repo.git("branch", "--delete", "main")
    assert on_main()
    monkeypatch.setenv("CI_DEFAULT_BRANCH", "develop")
    assert not on_main()
    monkeypatch.setenv("CI_DEFAULT_BRANCH", "trunk")
    assert on_main()
