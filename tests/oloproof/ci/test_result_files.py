"""The Action's `from`: another tool's result files as a required check, with no config."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from oloproof.ci import action
from oloproof.ci.gate_command import gate_arguments
from oloproof.ci.github_job import GitHubJob
from oloproof.ci.inputs import ActionInstance, read_inputs
from oloproof.gate.result_files import (
    differ_from_commit,
    is_written_for_commit,
    require_results_of_commit,
)
from oloproof_runner.errors import ConfigError
from support.action_steps import start_job
from support.git import Repository
from support.workdir import FLOOR, NO_WORSE

INPUTS = {"from": "out/new.csv", "deterministic": "right"}


def scores(workdir, wrong=(), cases=range(60), name="out/new.csv"):
    took = time.monotonic()
    lines = (f"c{n},{'fail' if n in wrong else 'pass'},{took}\n" for n in cases)
    workdir.write(name, "case_id,right,latency_ms\n" + "".join(lines))


@pytest.fixture
def repository(workdir):
    workdir.policy(FLOOR)
    workdir.write(".gitignore", "out\n.oloproof\n")
    workdir.write("lib/app.py", "")
    made = Repository.init(workdir.path)
    made.commit()
    return made


@pytest.fixture
def event(repository, workdir, github, tmp_path, monkeypatch):
    """Commits the files, and starts that event's job on a new machine."""

    def in_this_process(arguments, inputs, job):
        done = workdir.cli(*arguments)
        print(done.err)
        return done.code, done.out

    monkeypatch.setattr(action, "_execute", in_this_process)

    def send(name, base=None):
        base, head = base or repository.head, repository.commit()
        start_job(github, monkeypatch, tmp_path / "event.json", name, base, head)
        shutil.rmtree(workdir.path / ".oloproof", ignore_errors=True)
        return base

    return send


def printed(steps):
    return json.loads(Path(steps.outputs["json-path"]).read_text())


def test_a_lowered_floor_needs_the_bases_approver_in_the_queue(steps, github, event):
    steps.workdir.policy(FLOOR, signoff={"approvers": ["owner"]})
    event("push")
    steps.workdir.policy(FLOOR | {"min": 0.1})
    event("merge_group")
    scores(steps.workdir, wrong=range(30))
    github.review("reviewer", "/oloproof approve floor It is the new target")
    assert (steps.run(**INPUTS).code, steps.outputs["signed-off"]) == (4, "false")
    github.permissions["owner"] = "write"
    github.review("owner", "/oloproof approve floor It is the new target")
    assert (steps.run().code, steps.outputs["signed-off"]) == (0, "true")


def test_a_merged_failure_is_lifted_only_by_the_bases_approver(steps, github, event):
    steps.workdir.policy(FLOOR, signoff={"approvers": ["owner"]})
    event("push")
    event("push")
    scores(steps.workdir, wrong=range(30))
    github.review("reviewer", "/oloproof approve floor We accept this for now")
    assert steps.run(**INPUTS).code == 1


def test_mains_run_is_the_baseline_and_shows_the_cases_that_a_change_drops(
    steps, github, event, tmp_path
):
    workdir, main = steps.workdir, tmp_path / "main"
    workdir.policy(FLOOR, NO_WORSE)
    event("push")
    scores(workdir)
    assert steps.run(**INPUTS, baseline=main, push=main).code == 0
    published = steps.outputs["run-id"]
    base = event("pull_request")
    scores(workdir, cases=range(70))
    assert (steps.run(push="").code, printed(steps)["baseline_run_id"]) == (0, published)
    assert all(Path(steps.outputs[f"{kind}-path"]).stat().st_size for kind in ("junit", "html"))
    workdir.policy(FLOOR)
    event("pull_request", base)
    scores(workdir, cases=range(2, 70))
    assert (steps.run().code, "2 cases removed" in github.bodies[0]) == (4, True)


def test_a_second_try_does_not_undo_a_failure_but_a_review_does(
    steps, github, event, tmp_path, monkeypatch
):
    event("pull_request")
    scores(steps.workdir, wrong=range(30))
    assert steps.run(**INPUTS, push=tmp_path / "pulls").code == 1
    shutil.rmtree(steps.workdir.path / ".oloproof")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    scores(steps.workdir)
    assert (steps.run().code, printed(steps)["decisions"][0]["reasons"][0]) == (4, "failed_before")
    github.review("reviewer", "/oloproof approve floor The provider was down")
    scores(steps.workdir)
    assert (steps.run().code, steps.outputs["signed-off"]) == (0, "true")


def test_a_change_that_edits_a_committed_baseline_needs_an_approval(steps, event):
    steps.workdir.policy(NO_WORSE)
    scores(steps.workdir, name="golden.csv")
    event("push")
    scores(steps.workdir, wrong=range(30), name="golden.csv")
    event("pull_request")
    scores(steps.workdir, wrong=range(20))
    assert steps.run(**INPUTS, baseline_from="golden.csv").code == 4
    assert printed(steps)["base_terms"]["changes"]["baseline"]


def test_a_change_that_redefines_a_gated_metric_needs_an_approval(steps, event):
    def slowest(quantile):
        metric = {"id": "slow", "type": "quantile", "source": "latency_ms", "quantile": quantile}
        steps.workdir.write("oloproof.yaml", {"metrics": [metric]})

    steps.workdir.policy({"id": "fast", "metric": "slow", "max": 1e12})
    slowest(0.9)
    event("push")
    slowest(0.5)
    event("pull_request")
    scores(steps.workdir)
    assert steps.run(**INPUTS).code == 4
    assert printed(steps)["base_terms"]["changes"]["settings"] == ["metrics"]


def test_a_file_that_is_older_than_the_code_is_refused(steps, github, event):
    scores(steps.workdir, name="new.csv")
    event("push")
    assert steps.run(**INPUTS | {"from": "new.csv"}).code == 0
    steps.workdir.write("lib/app.py", "changed = True")
    event("push")
    assert "is in git" in steps.run(**INPUTS | {"from": "new.csv"}).err
    event("pull_request")
    scores(steps.workdir)
    os.utime(steps.workdir.path / "out/new.csv", (time.time() - 3600,) * 2)
    done = steps.run(**INPUTS)
    assert (done.code, "left from before this commit" in done.err) == (2, True)
    assert "the gate was refused" in github.bodies[0]


def test_a_committed_file_counts_only_with_the_last_change(repository, workdir, tmp_path):
    def is_accepted(root=workdir.path):
        try:
            require_results_of_commit([root / "new.csv"], root / "lib")
        except ConfigError:
            return False
        return True

    main = repository.git("branch", "--show-current").strip()
    repository.branch("change")
    repository.switch("change")
    workdir.write("lib/app.py", "changed = True")
    scores(workdir, name="new.csv")
    repository.commit()
    assert is_accepted()
    repository.shallow_clone(tmp_path / "shallow")
    assert not is_accepted(tmp_path / "shallow")
    repository.switch(main)
    workdir.write("other.txt", "")
    repository.commit()
    repository.merge("change", detach=True)
    assert is_accepted()
    workdir.write("lib/app.py", "changed = 2")
    assert not is_accepted()
    repository.commit()
    assert not is_accepted()
    scores(workdir, name="new.csv")
    assert is_accepted()


def test_links_and_globs_hide_no_committed_file(repository, workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)
    scores(workdir, name="kept/a.csv")
    Path("golden").symlink_to("kept")
    base = repository.commit()
    scores(workdir, name="out/a.csv")
    Path("out/link.csv").symlink_to("../kept/a.csv")
    refused = {
        name: not is_written_for_commit([Path(name)], workdir.path)
        for name in ("out/a.csv", "out/*.csv", "golden/a.csv")
    }
    assert refused == {"out/a.csv": False, "out/*.csv": True, "golden/a.csv": True}
    assert not differ_from_commit([Path("golden/*.csv")], workdir.path, base)
    Path("golden").unlink()
    Path("golden").symlink_to("out")
    assert differ_from_commit([Path("golden/a.csv")], workdir.path, base)
    Path("kept/a.csv").unlink()
    assert differ_from_commit([Path("kept/*.csv")], workdir.path, base)


def test_paths_needs_no_config_and_no_result_file(steps, event):
    steps.workdir.write("README.md", "")
    event("pull_request")
    assert (steps.run(**INPUTS, paths="lib/**").code, steps.outputs["unchanged"]) == (0, "true")
    steps.workdir.policy(FLOOR | {"min": 0.1})
    event("pull_request")
    assert steps.run().code == 2


def test_a_forks_block_is_no_verdict_if_the_tool_lacked_a_key(steps, event, monkeypatch):
    event("pull_request")
    monkeypatch.setenv("GITHUB_ACTOR", "dependabot[bot]")
    monkeypatch.setenv("OPENAI_API_KEY", "")
    scores(steps.workdir, wrong=range(30))
    done = steps.run(**INPUTS)
    assert (done.code, "Empty in this job: OPENAI_API_KEY" in done.out) == (2, True)


def test_inputs_stay_text_and_start_no_runner(steps):
    lists = {"from": "a b.xml\r\n\n--push=$(id)", "deterministic": "exact_match,strict\nf1"}
    steps.prepare(**lists, select="--cloud", image="acme/evals:1", enforce_base_policy=False)
    inputs, job = read_inputs(), GitHubJob()
    assert gate_arguments(inputs, job, steps.workdir.path)[-5:] == [
        *("--from=a b.xml", "--from=--push=$(id)"),
        *("--deterministic=exact_match,strict", "--deterministic=f1", "--select=--cloud"),
    ]
    assert not inputs.uses_runner_service(job)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"from": "", "baseline_from": "old.xml"}, "baseline-from: needs the input from"),
        ({"from": " \n"}, "from: names no file"),
        ({"baseline_ref": "auto"}, "cannot be used with the input baseline-ref"),
        ({"signing_key": "key"}, "cannot be used with the input signing-key"),
        ({"shard": "1/2", "push": "x"}, "cannot be used with the input shard"),
        ({"resume": "true", "push": "x"}, "resume: cannot be used with the input from"),
        ({"baseline": "x", "baseline_from": "y"}, "cannot be used with the input baseline-from"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(steps, inputs, words):
    steps.prepare(**INPUTS | inputs)
    with pytest.raises(ConfigError, match=words):
        read_inputs()


def test_each_file_and_system_has_a_key_that_lasts_from_run_to_run(steps, monkeypatch):
    def key(file, select="", run="71", attempt="1"):
        monkeypatch.setenv("RUNNER_TEMP", f"/runner-{run}")
        steps.prepare(**{"from": file, "select": select})
        return ActionInstance().key(GitHubJob(run_id=run, run_attempt=attempt))

    assert len({key("a.json"), key("b.json"), key("a.json", "gpt-4"), key("a.json", "gpt-5")}) == 4
    first = key(f"/runner-71/{'a' * 40}-71-1.json")
    assert first == key(f"/runner-72/{'b' * 40}-72-2.json", run="72", attempt="2")


def test_an_edited_suite_needs_an_approval_and_then_keeps_main_green(
    steps, github, event, tmp_path
):
    def report(version=1, first="a"):
        cases = [
            {
                "name": f"c{n}",
                "inputs": n,
                "expected_output": "a" if n else first,
                "output": "SECRET",
                "task_duration": time.monotonic(),
                "assertions": {
                    "right": {
                        "name": "right",
                        "value": n != 7,
                        "reason": "SECRET",
                        "source": {"name": "Mine", "arguments": [version]},
                    }
                },
                **{key: {} for key in ("scores", "labels", "metrics", "attributes")},
            }
            for n in range(90)
        ]
        steps.workdir.write("out/new.json", json.dumps({"name": "task", "cases": cases}))

    main = tmp_path / "main"
    steps.workdir.policy(FLOOR, NO_WORSE)
    event("push")
    report()
    assert steps.run(**INPUTS | {"from": "out/new.json"}, baseline=main, push=main).code == 0
    base = event("pull_request")
    report(first="b")
    done = steps.run(push="")
    assert (done.code, "1 case edited: `c0`" in github.bodies[0]) == (4, True)
    assert "SECRET" not in done.out + done.err + github.bodies[0]
    event("pull_request", base)
    report(version=2)
    assert (steps.run().code, "Nothing was compared" in github.bodies[0]) == (3, True)
    event("push", base)
    github.review("reviewer", "/oloproof approve no-worse The scorer is new")
    report(version=2)
    assert steps.run(push=main).code == 0
    merged = steps.outputs["run-id"]
    event("pull_request")
    report(version=2)
    assert (steps.run(push="").code, printed(steps)["baseline_run_id"]) == (0, merged)


def test_a_committed_file_proves_no_commit_and_passes_no_later_change(
    repository, workdir, tmp_path
):
    scores(workdir, name="new.csv")
    head, gate = repository.commit(), ("gate", "--from", "new.csv", "--deterministic", "right")
    done = workdir.cli(*gate, "--push", tmp_path / "main", "--json")
    assert (done.code, done.json["provenance"]["untracked"]) == (0, "results")
    assert workdir.cli("verify", tmp_path / "main", "--commit", head).code == 2
    workdir.write("lib/app.py", "changed = True")
    repository.commit()
    assert "is in git" in workdir.cli(*gate, "--base-ref", head).err
