"""Signed bundles, and `verify` with a commit, a policy and a key."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from oloproof.bundles.expectations import Expectations
from oloproof.bundles.format import RunDocument
from oloproof.bundles.signatures import generate_key
from oloproof_runner.run_record import Shard
from support.bundles import editing, elsewhere, pushed
from support.git import Repository
from support.server import Server, reply
from support.workdir import FLOOR, NO_WORSE, Workdir, rows

APP = """
    import os
    def answer(case):
        return {"answer": -2 if os.environ.get("BROKEN") else case["q"]}
"""


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    """A repository whose one commit passed, and pushed a signed bundle to `bucket`."""
    top = tmp_path_factory.mktemp("signed")
    workdir, key_file = Workdir(top / "project").project(rows(30), app=APP), top / "key.pem"
    commit, key = Repository.init(workdir.path).commit(), generate_key(key_file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OLOPROOF_RUNNER_KEY", str(key_file))
        done = workdir.cli("gate", "--push", "bucket", "--json")
    assert done.code == 0, done.err
    bundle = Path(done.json["pushed_to"])
    return SimpleNamespace(
        workdir=workdir, commit=commit, key=key, key_file=key_file, bundle=bundle
    )


@pytest.fixture
def project(workdir, signed, monkeypatch):
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", str(signed.key_file))
    return workdir.copy(signed.workdir)


def signature(bundle):
    return json.loads((bundle / "manifest.json").read_text()).get("signature")


def test_a_commit_is_proved_from_the_bucket_alone(project, signed):
    auditor = elsewhere(project)
    shutil.copytree(project.path / "bucket", auditor.path / "bucket")
    auditor.write(
        "policy.yaml", "# In other words.\nrules: [{min: 0.80, id: floor, metric: right}]"
    )
    auditor.write("key.pub", f"{signed.key}\n")
    options = ["--commit", signed.commit, "--policy", "policy.yaml", "--key", "key.pub"]
    done = auditor.cli("verify", "bucket", *options)
    assert done.code == 0, done.out
    for line in ("ALLOW (exit 0).", f"Commit {signed.commit[:12]} on main", f"by {signed.key}."):
        assert line in done.out
    found = auditor.cli("verify", "bucket", "--commit", signed.commit[:7].upper(), "--json").json
    assert (found["signed_by"], found["provenance"]["commit"]) == (signed.key, signed.commit)


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--commit", "f" * 40, "Its run is of another commit"),
        ("--policy", "strict.yaml", "Another policy decided it."),
        ("--key", f"ed25519:{'0' * 64}", "It is signed by another key"),
        ("--project", "other", "It is of the project 'demo', not 'other'."),
        ("--commit", "", "--commit: must be a commit's id"),
        ("--commit", "HEAD", "--commit: must be a commit's id"),
        ("--key", "", "--key: must be a public key"),
        ("--policy", "absent.yaml", "cannot be read"),
    ],
)
def test_each_option_alone_refuses_another_bundle(project, signed, option, value, cause):
    project.policy({**FLOOR, "min": 0.81}, name="strict.yaml")
    done = project.cli("verify", signed.bundle, option, value)
    assert (done.code, cause in done.out + done.err) == (2, True)


def test_a_private_key_is_refused_and_not_printed(project, signed):
    pem = signed.key_file.read_text()
    for given in (pem, signed.key_file):
        done = project.cli("verify", signed.bundle, f"--key={given}")
        assert (done.code, pem.split()[3] in done.err) == (2, False)


@pytest.mark.parametrize(
    ("of_run", "of_provenance", "cause"),
    [
        ({}, {"dirty": True}, "is dirty"),
        ({}, {"dirty": None}, "without git"),
        ({}, {"role": "baseline"}, "not a commit's own"),
        ({"rescores": "run_1"}, {}, "not a commit's own"),
        ({"diagnoses": "run_1"}, {}, "not a commit's own"),
        ({"provenance": None}, {}, "records no commit"),
        ({"completeness": "PARTIAL"}, {}, "is partial"),
        ({"shard": Shard(index=1, count=4)}, {}, "only shard 1/4"),
        ({}, {"commit": "b" * 40, "head_commit": "a" * 40}, "a pull request's merge"),
    ],
)
def test_only_a_commits_own_whole_clean_run_is_its_proof(signed, of_run, of_provenance, cause):
    text = (signed.workdir.path / signed.bundle / "run.json").read_text()
    document = RunDocument.model_validate_json(text)
    provenance = document.run.provenance.model_copy(update={"commit": "a" * 40, **of_provenance})
    run = document.run.model_copy(update={"provenance": provenance, **of_run})
    (unmet,) = Expectations("a" * 40).unmet(document.model_copy(update={"run": run}), None)
    assert cause in unmet


def test_a_policy_that_is_kept_outside_the_repository_is_proved(project, signed, tmp_path):
    policy = project.write(tmp_path / "central.yaml", {"rules": [FLOOR | {"min": 0.7}]})
    assert project.cli("gate", "--policy", policy, "--push", "central").code == 0
    assert project.cli("verify", "central", "--commit", signed.commit, "--policy", policy).code == 0


def test_a_gate_that_could_not_finish_its_checks_is_not_proved_to_have_passed(
    project, signed, monkeypatch
):
    def verdict():
        return project.cli("verify", "own", "--commit", signed.commit, "--json").json["gate"]

    with Server(lambda call: reply(503)) as workspace, monkeypatch.context() as patch:
        patch.setenv("OLOPROOF_WORKSPACE_URL", workspace.url)
        patch.setenv("OLOPROOF_WORKSPACE_TOKEN", "token")
        assert project.cli("gate", "latest", "--push=workspace", "--push=own").code == 5
    assert (verdict()["exit_code"], verdict()["release_action"]) == (5, "BLOCK")
    assert project.cli("gate", "latest", "--push=own").code == 0
    assert verdict()["exit_code"] == 0


def test_a_sign_off_of_one_system_does_not_hide_the_failure_of_another(
    project, signed, monkeypatch
):
    monkeypatch.setenv("BROKEN", "1")
    project.config("b.yaml", system={"name": "app", "version": "b", "callable": "app:answer"})
    commit = Repository(project.path).commit()
    assert project.cli("gate", "--push", "matrix").code == 1
    assert project.cli("gate", "--config=b.yaml").code == 1
    for who in (["--by=one", "--reason=This model is not released."], ["--by=two", "--approve"]):
        project.cli("signoff", "latest", "--config=b.yaml", *who)
    assert project.cli("gate", "latest", "--config=b.yaml", "--push", "matrix").code == 0
    found = project.cli("verify", "matrix", "--commit", commit, "--json").json
    assert (found["verified"], found["gate"]["exit_code"]) == (True, 1)


def test_a_policy_whose_comparison_was_left_out_is_not_proved(project):
    project.policy(FLOOR, NO_WORSE)
    assert project.cli("gate", "latest", "--without-comparisons", "--push", "left").code == 0
    done = project.cli("verify", "left", "--policy", "release.yaml")
    assert (done.code, "undecided: no-worse" in done.out) == (2, True)


def test_an_export_is_signed_and_no_edit_keeps_its_signature(project, signed):
    assert project.cli("export", "--output", "bundle").code == 0
    bundle = project.path / "bundle"
    assert project.cli("verify", bundle, "--key", signed.key).code == 0
    with editing(bundle, "run.json") as document:
        document["run"]["provenance"]["commit"] = "f" * 40
    done = project.cli("verify", bundle, "--commit", "f" * 40)
    assert (done.code, "changed after it was signed" in done.err) == (2, True)
    with editing(bundle, "manifest.json") as manifest:
        del manifest["signature"]
    done = project.cli("verify", bundle, "--key", signed.key)
    assert (done.code, "It is not signed." in done.out) == (2, True)


def test_the_key_vouches_only_for_the_runs_that_it_made(project, signed, monkeypatch, tmp_path):
    other = elsewhere(project).project(rows(30))
    done = other.cli("gate", "--baseline", project.path / signed.bundle, "--push", "own", "--json")
    own = other.path / done.json["pushed_to"]
    assert signature(own)["run_ids"] == [done.json["run_id"]]
    assert "Its baseline came from elsewhere" in other.cli("verify", own).out
    fetched = other.cli("push", done.json["baseline_run_id"], "--to", "again")
    assert "the bundle is not signed" in fetched.err
    assert signature(other.path / fetched.out.strip()) is None
    generate_key(tmp_path / "other.pem")
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", str(tmp_path / "other.pem"))
    assert signature(pushed(project)) is None
    monkeypatch.delenv("OLOPROOF_RUNNER_KEY")
    assert project.cli("run").code == 0
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", str(signed.key_file))
    assert signature(pushed(project)) is None
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", "absent.pem")
    assert project.cli("gate", "latest", "--push", "bucket").code == 2


def test_a_pass_never_hides_a_failure_of_the_same_commit(project, signed, monkeypatch):
    monkeypatch.setenv("BROKEN", "1")
    assert project.cli("gate", "--push", "bucket").code == 1
    monkeypatch.delenv("BROKEN")
    shutil.rmtree(project.path / ".oloproof")
    assert project.cli("gate").code == 0
    pushed(project, to="bucket")
    index = project.path / "bucket/.index"
    failed = sorted(index.iterdir())[1].name

    def add_wrong_entries():
        for digit in "0123456789abcdef":
            (index / failed.replace(signed.commit, digit * 40)).touch()

    for change in (add_wrong_entries, lambda: shutil.rmtree(index)):
        change()
        found = project.cli("verify", "bucket", "--commit", signed.commit, "--json").json
        assert found["gate"]["exit_code"] == 1
        assert [one["exit_code"] for one in found["other_bundles"]] == [0, 0]


def test_a_pass_on_its_own_terms_never_hides_a_block_on_the_bases(project, signed):
    project.write("cases.jsonl", rows(20))
    project.write("app.py", "def answer(case): return {'answer': min(case['q'], 19)}")
    commit = Repository(project.path).commit()
    assert project.cli("gate", "--base-ref", signed.commit, "--push", "evals/pulls/a").code == 4
    assert project.cli("gate", "--push", "evals/main/a").code == 0
    found = project.cli("verify", "evals", "--commit", commit, "--key", signed.key, "--json").json
    assert (found["verified"], found["gate"]["exit_code"]) == (True, 4)
    assert [one["bundle"][:12] for one in found["other_bundles"]] == ["evals/main/a"]


def test_a_block_that_was_never_pushed_and_a_run_that_was_cut_short_are_shown(
    project, signed, monkeypatch
):
    monkeypatch.setenv("BROKEN", "1")
    project.policy({"id": "cap", "metric": "right", "max": 0.5}, name="easy.yaml")
    assert project.cli("gate").code == 1
    assert project.cli("gate", "latest", "--policy", "easy.yaml", "--push", "again").code == 0
    found = project.cli("verify", "again", "--commit", signed.commit, "--json").json
    assert (found["gate"]["exit_code"], found["blocked_before"]) == (0, True)
    project.config("capped.yaml", budget={"model_calls": 3})
    assert project.cli("gate", "--config", "capped.yaml", "--push", "again").code == 5
    assert "(exit 5): again/" in project.cli("verify", "again", "--commit", signed.commit).out


def test_a_failure_that_an_option_rules_out_is_still_listed(project, signed, monkeypatch):
    monkeypatch.setenv("BROKEN", "1")
    monkeypatch.delenv("OLOPROOF_RUNNER_KEY")
    address = project.cli("gate", "--push", "bucket", "--json").json["pushed_to"]
    done = project.cli("verify", "bucket", "--commit", signed.commit, "--key", signed.key)
    assert (done.code, "The verdict is ALLOW" in done.out) == (0, True)
    assert f"BLOCK (exit 1): {address} It is not signed." in done.out


def test_two_projects_under_one_prefix_are_told_apart(project, signed):
    project.config("second.yaml", project="second")
    repo = Repository(project.path)
    repo.git("add", "second.yaml")
    repo.git("commit", "--message", "second")
    for config in ("oloproof.yaml", "second.yaml"):
        assert project.cli("gate", "--config", config, "--push", "bucket").code == 0
    done = project.cli("verify", "bucket", "--commit", repo.head)
    assert (done.code, "projects at that commit: 'demo', 'second'" in done.err) == (2, True)
    for options in (["--commit", repo.head], []):
        found = project.cli("verify", "bucket", *options, "--project", "demo", "--json").json
        assert (found["project"], found["provenance"]["commit"]) == ("demo", repo.head)
    done = project.cli("verify", "bucket", "--commit", signed.commit, "--project", "second")
    assert (done.code, "has no bundle of the project 'second'" in done.err) == (2, True)


def test_the_key_signs_no_merge_or_resume_of_results_that_it_did_not_make(project, signed):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OLOPROOF_RUNNER_KEY")
        assert project.cli("run", "--shard", "1/2", "--push", "shards").code == 0
        assert project.cli("gate", "--push", "unsigned").code == 0
    assert project.cli("run", "--shard", "2/2", "--push", "shards").code == 0
    shutil.rmtree(project.path / ".oloproof")
    assert project.cli("gate", "--merge", "shards", "--push", "merged").code in (2, 5)
    options = ["--commit", signed.commit, "--key", signed.key]
    assert project.cli("verify", "merged", *options).code == 2
    shutil.rmtree(project.path / ".oloproof", ignore_errors=True)
    done = project.cli("gate", "--resume", "unsigned", "--push", "resumed")
    assert "is not signed" in done.out and "30 calls made" in done.out
    assert project.cli("verify", "resumed", *options).code == 0
