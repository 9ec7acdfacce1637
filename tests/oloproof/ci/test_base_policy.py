import json
from contextlib import nullcontext

import pytest

from oloproof.ci.base_policy import read_base_policy, require_checkout
from oloproof.ci.github_job import GitHubJob
from oloproof_runner.errors import ConfigError
from support.github import commit, git, write_event


@pytest.fixture
def pull(workdir, tmp_path):
    """An origin whose main moved on after the event, and the merge commit that GitHub makes."""
    origin = workdir.path
    workdir.write("common.yaml", "stale\n")
    (origin / "my evals").mkdir()
    (origin / "my evals/release.yaml").symlink_to("../common.yaml")
    first = commit(origin)
    git(origin, "switch", "--create", "topic")
    (origin / "my evals/release.yaml").unlink()
    workdir.write("my evals/release.yaml", "relaxed\n")
    head = commit(origin)
    git(origin, "switch", "main")
    workdir.write("common.yaml", "base\n")
    commit(origin)
    git(origin, "switch", "--create", "merge")
    git(origin, "merge", "--no-edit", "topic")

    def read(branch="merge", depth=1, *, online=True, name="release.yaml", base_sha=first):
        clone = tmp_path / "clone"
        git(tmp_path, "clone", f"--depth={depth}", f"--branch={branch}", origin.as_uri(), clone)
        if not online:
            git(clone, "remote", "remove", "origin")
        event = GitHubJob(event_path=write_event(tmp_path / "event.json", base_sha, head)).event
        return read_base_policy(clone / "my evals", clone / "my evals" / name, event)

    return read


def test_a_checkout_of_depth_one_fetches_the_commit_it_was_merged_into(pull):
    assert pull() == b"base\n"


def test_depth_two_needs_no_credentials(pull):
    assert pull(depth=2, online=False) == b"base\n"


def test_a_checkout_of_the_head_uses_the_events_base(pull):
    assert pull("topic") == b"stale\n"


def test_an_event_with_only_a_branch_name(pull):
    assert pull("topic", base_sha="") == b"base\n"


def test_a_policy_that_the_base_lacks(pull):
    assert pull(name="new.yaml") is None


def test_a_base_out_of_reach_says_how_to_bring_it(pull):
    with pytest.raises(ConfigError, match="fetch-depth: 2"):
        pull(online=False)


def test_a_policy_outside_the_repository(pull):
    with pytest.raises(ConfigError, match="outside repository"):
        pull(name="../../release.yaml")


@pytest.mark.parametrize("saved", [b"", b"a: 1", b"\xef\xbb\xbfa\r\n\n\n", "é\n".encode("utf-16")])
def test_the_file_arrives_byte_for_byte(workdir, tmp_path, saved):
    (workdir.path / "release.yaml").write_bytes(saved)
    event = GitHubJob(event_path=write_event(tmp_path / "event.json", commit(workdir.path))).event
    assert read_base_policy(workdir.path, workdir.path / "release.yaml", event) == saved


def test_a_link_on_the_way_to_the_checkout(workdir, tmp_path):
    workdir.write("evals/release.yaml", "base\n")
    event = GitHubJob(event_path=write_event(tmp_path / "event.json", commit(workdir.path))).event
    (tmp_path / "link").symlink_to(workdir.path)
    project = tmp_path / "link/evals"
    assert read_base_policy(project, project / "release.yaml", event) == b"base\n"


@pytest.mark.parametrize(
    ("branch", "depth", "lacks"),
    [("merge", 1, False), ("topic", 1, False), ("later", 9, False), ("main", 1, True)],
)
def test_whether_a_checkout_holds_the_pull_request(pull, workdir, tmp_path, branch, depth, lacks):
    git(workdir.path, "switch", "--create", "later")
    commit(workdir.path)
    pull(branch, depth)
    event = write_event(tmp_path / "event.json", "", git(workdir.path, "rev-parse", "topic"))
    with refused_if(lacks):
        require_checkout(tmp_path / "clone", GitHubJob(event_path=event))


def refused_if(lacks):
    return pytest.raises(ConfigError, match="does not contain") if lacks else nullcontext()


@pytest.mark.parametrize("merged", [True, False])
def test_a_squashed_change_is_in_its_merge_commit(workdir, tmp_path, merged):
    workdir.write("app.py", "")
    event = json.loads(write_event(tmp_path / "event.json").read_text())
    event["pull_request"] |= {"merged": merged, "merge_commit_sha": commit(workdir.path)}
    (tmp_path / "event.json").write_text(json.dumps(event))
    with refused_if(not merged):
        require_checkout(workdir.path, GitHubJob(event_path=tmp_path / "event.json"))


@pytest.mark.parametrize("name", ["pull_request", "pull_request_target"])
def test_without_git_the_event_tells_what_was_checked_out(workdir, tmp_path, name):
    job = GitHubJob(event_path=write_event(tmp_path / "event.json"), event_name=name)
    with refused_if(name == "pull_request_target"):
        require_checkout(workdir.path, job)


@pytest.mark.parametrize("app", [".", "app"])
@pytest.mark.parametrize("lacks", [False, True])
def test_a_suite_from_another_repository_gates_the_apps_checkout(workdir, tmp_path, app, lacks):
    for folder, name in ((app, "shop"), ("evals", "shop-evals")):
        workdir.write(f"{folder}/{name}.txt", "")
        commit(workdir.path / folder)
        git(workdir.path / folder, "remote", "add", "origin", f"https://github.invalid/o/{name}")
    head = "0" * 40 if lacks else git(workdir.path / app, "rev-parse", "HEAD")
    event = write_event(tmp_path / "event.json", "", head)
    with refused_if(lacks):
        job = GitHubJob(event_path=event, workspace=workdir.path, repository="o/shop")
        require_checkout(workdir.path / "evals", job)


def test_a_second_checkout_of_the_base_is_not_the_pull_request(pull, workdir, tmp_path):
    pull("merge")
    clone, base = tmp_path / "clone", tmp_path / "clone/base"
    git(clone, "clone", "--branch=main", workdir.path.as_uri(), base)
    event = write_event(tmp_path / "event.json", "", git(workdir.path, "rev-parse", "topic"))
    job = GitHubJob(event_path=event, workspace=clone, repository=f"o/{workdir.path.name}")
    require_checkout(clone, job)
    with refused_if(True):
        require_checkout(base, job)
