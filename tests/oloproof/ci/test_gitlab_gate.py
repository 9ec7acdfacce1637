"""`oloproof gitlab`: when it does not gate, and what it gives the gate."""

import io
import sys
import zipfile

import pytest

from oloproof.ci import gitlab_gate
from oloproof.ci.gitlab_artifacts import download_bundles, drop_old_bundles
from oloproof.ci.gitlab_job import GitLabJob
from support.git import Repository
from support.gitlab import GitLab, refusal
from support.gitlab_runner import GitLabRunner
from support.workdir import Workdir, rows

# Stands for the gate: it prints its options, writes a passing summary and exits as it is told.
GATE = """
import sys
print(*sys.argv[1:], sep="\\n")
given = dict(one.split("=", 1) for one in sys.argv if one.startswith("--") and "=" in one)
open(given["--summary-file"], "w").write("OK to merge\\n\\n**ALLOW** (exit 0). ")
sys.exit(int(given.get("--exit", 0)))
"""


@pytest.fixture
def runner(workdir, tmp_path, monkeypatch):
    monkeypatch.setattr(gitlab_gate, "OLOPROOF", [sys.executable, "-IS", "-c", GATE])
    Workdir(workdir.path / "a").project(rows(1))
    workdir.write("lib/shared.py", "")
    origin = Repository.init(workdir.path)
    origin.commit()
    origin.branch("topic")
    origin.commit()
    with GitLab() as gitlab:
        yield GitLabRunner(gitlab, origin, tmp_path)


@pytest.fixture
def job(runner, monkeypatch):
    def run(*arguments, pipeline=None, before=lambda: None, **variables):
        pipeline = pipeline or runner.merge_request("topic")
        with monkeypatch.context() as patch:
            for name, value in (runner.check_out("gate a", pipeline) | variables).items():
                patch.setenv(name, value)
            before()
            return Workdir(runner.checkout / "a").cli("gitlab", *arguments)

    return run


def options(done):
    return [line for line in done.out.splitlines() if line.startswith("--")]


def test_the_base_and_the_addresses_follow_the_pipeline(job, runner, tmp_path):
    base, bucket = runner.origin.git("rev-parse", "main"), tmp_path / "bucket"
    assert {
        f"--base-ref={base}",
        f"--baseline-ref={base}",
        f"--baseline={bucket}/main/gate-a",
        f"--push={bucket}/merge-requests/gate-a",
    } < set(options(job("--bucket", bucket)))
    given = options(job("--workspace", runner.gitlab.url, "--", "--baseline-config", "old.yaml"))
    assert {"--baseline=workspace", "--push=workspace"} < set(given)
    assert f"--baseline-ref={base}" not in given
    runner.origin.git("branch", "--force", "main", "topic")
    given = options(job("--bucket", bucket, pipeline=runner.push()))
    assert {f"--push={bucket}/main/gate-a", f"--baseline-ref={base}"} < set(given)
    assert f"--base-ref={base}" not in given


@pytest.mark.parametrize(("exit_code", "expected"), [(1, 5), (137, 5), (5, 5), (2, 2)])
def test_a_gate_that_dies_leaves_no_pass(job, runner, exit_code, expected):
    assert job("--", f"--exit={exit_code}").code == expected
    (note,) = runner.gitlab.bodies
    assert f"**BLOCK** (exit {expected})" in note
    assert not (runner.checkout / ".oloproof-ci/reports").exists()


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        ([], {"CI_MERGE_REQUEST_DIFF_BASE_SHA": ""}, "base is unknown"),
        ([], {"CI_COMMIT_SHA": "a" * 40}, "not in a checkout of CI_COMMIT_SHA"),
        ([], {"CI_MERGE_REQUEST_IID": "", "CI_COMMIT_BRANCH": "topic"}, "neither a merge request"),
        (["--", "--base-ref=HEAD"], {}, "sets --base-ref itself"),
        (["--workspace", ""], {}, "--workspace: write it as"),
        (["--bucket", "s3://"], {}, "not a valid bundle address"),
    ],
)
def test_a_job_that_cannot_gate_its_commit_exits_2(job, arguments, variables, words):
    done = job(*arguments, **variables)
    assert (done.code, words in done.err, options(done)) == (2, True, [])


def test_a_merge_request_cannot_bring_its_own_baseline(job, runner, workdir):
    def restore_cache():
        Workdir(runner.checkout).write(".oloproof-ci/main/planted", "")

    seen = []
    runner.gitlab.interfere = lambda call: seen.extend(runner.checkout.rglob("planted"))
    assert (job(before=restore_cache).code, seen) == (0, [])
    workdir.write(".oloproof-ci/main/planted", "")
    runner.origin.commit()
    done = job()
    assert (done.code, "must not be committed" in done.err) == (2, True)


def test_content_for_a_push_alone_never_becomes_an_artifact(job, runner, workdir, tmp_path):
    Workdir(workdir.path / "a").config(egress={"push": ["raw_outputs"]})
    runner.origin.commit()
    done = job()
    assert (done.code, "raw_outputs for `push` and not for `ci`" in done.err) == (2, True)
    assert job("--bucket", tmp_path / "bucket").code == 0


@pytest.mark.parametrize(
    ("changed", "is_gated"),
    [("b/app.py", False), ("lib/shared.py", True), ("a/app.py", True), (".gitlab/x.yml", True)],
)
def test_paths_spare_only_a_change_that_leaves_the_project_alone(
    job, runner, workdir, changed, is_gated
):
    workdir.write(changed, "# changed")
    runner.origin.commit()
    done = job("--paths", "lib/**")
    assert (done.code, bool(options(done)), len(runner.gitlab.notes)) == (0, is_gated, is_gated)


def test_unchanged_replaces_an_earlier_note_and_a_wrong_glob_gates(job, runner):
    assert "matches no file" in job("--paths", "lbi/**").err
    assert "OK to merge" in runner.gitlab.bodies[0]
    job("--paths", "lib/**")
    assert "## Unchanged" in runner.gitlab.bodies[0]


def test_without_a_token_the_gate_still_decides(job):
    done = job(GITLAB_TOKEN="")
    assert (done.code, "no note was posted" in done.err, bool(options(done))) == (0, True, True)


def test_artifacts_that_fail_to_come_are_not_taken_for_a_first_run(job, runner):
    runner.gitlab.interfere = lambda call: refusal(503, "") if "artifacts" in call.path else None
    done = job(pipeline=runner.push())
    assert (done.code, options(done)) == (5, [])


@pytest.mark.parametrize("by_job_token", [True, False])
def test_only_the_newest_bundles_are_taken_from_the_artifacts_and_kept(
    runner, tmp_path, monkeypatch, by_job_token
):
    names, content = [f"run_{n:026d}-{'a' * 12}" for n in range(22)], io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("reports/summary.md", "")
        for name in names:
            archive.writestr(f"main/{name}/run.json", "")
            archive.writestr(f"main/.index/x.{name}", "")
    runner.gitlab.artifacts["gate"] = content.getvalue()
    runner.gitlab.job_token_downloads = by_job_token
    for name, value in runner.gitlab.variables(CI_JOB_NAME="gate").items():
        monkeypatch.setenv(name, value)
    download_bundles(GitLabJob(), tmp_path / "out", "main")
    drop_old_bundles(tmp_path / "out/main")
    assert sorted(one.name for one in (tmp_path / "out").glob("*/*")) == [".index", *names[2:]]
    assert len(list((tmp_path / "out/main/.index").iterdir())) == 20


def test_result_files_need_no_config_and_must_be_of_this_pipeline(job, runner):
    def write():
        Workdir(runner.checkout / "a").write("new.xml", "")

    arguments = "--config", "none.yaml", "--", "--from", "new.xml"
    given = {one.partition("=")[0] for one in options(job(*arguments, before=write))}
    assert given & {"--from", "--baseline", "--baseline-ref"} == {"--from", "--baseline"}
    given = options(job(*arguments, "--baseline-from=old.xml", before=write))
    assert not any(one.startswith("--baseline=") for one in given)
    done = job("--", "--from=cases.jsonl")
    assert (done.code, "is in git" in done.err) == (2, True)
