"""`gate --cloud`: the usual gate, with its runs made by managed jobs."""

import gzip
import shutil
import signal
from collections import Counter

import pytest

from oloproof.gate.rescoring import CannotRescoreError
from oloproof.workspace.jobs.cloud_gate import CloudContext
from oloproof.workspace.jobs.job_runner import JobRunner
from oloproof.workspace.wire import project_path
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.store import Store
from support.git import Repository
from support.jobs import (
    MAY_LEAVE,
    PaidApp,
    decisions_of,
    echo,
    jobs_of,
    set_credential,
    status,
)
from support.judges import rubric_judge
from support.server import reply
from support.workdir import FLOOR, NO_WORSE, NOTHING_BROKE, RIGHT, finish, rows, wait_until
from support.workspace import approve

WITH_OUTPUTS = [*MAY_LEAVE, "raw_outputs"]
CHANGED_TERMS = "passes_only_on_changed_terms"


def wrong_below(count):
    return lambda call: echo(call) if call.json["q"] >= count else {"answer": "canary-output"}


@pytest.fixture
def repository(site):
    return Repository.init(site.workdir.path)


def gate(site, *options):
    """Like a CI job, it starts with no store."""
    shutil.rmtree(site.workdir.path / ".oloproof", ignore_errors=True)
    site.app.calls = []
    return site.workdir.cli("gate", "--cloud", "--json", *options)


def roles(done):
    return {one["role"]: one["attached"] for one in done.json["jobs"]}


def listed_runs(site):
    found = site.workspace.client.get(project_path(site.name, "runs")).json()["runs"]
    return [one["run_id"] for one in found]


def test_it_decides_and_reports_as_a_local_gate_and_the_run_names_its_commit(site, repository):
    workdir = site.project(rows(40, wrong=20))
    commit = repository.commit()
    files = ("--summary-file", "s.md", "--junit", "j.xml", "--html", "r.html")
    done = gate(site, *files)
    assert (done.code, len(site.app.calls)) == (1, 40)
    [job] = done.json["jobs"]
    assert job["job_id"] in done.err
    for name in files[1::2]:
        assert "floor" in (workdir.path / name).read_text()
    run_id = done.json["run_id"]
    assert site.workspace.summary(site.name, run_id)["provenance"]["commit"] == commit
    assert workdir.cli("inspect", "latest", "--json").json["run_id"] == run_id == job["run_id"]
    assert workdir.cli("prune", "--keep", "1", "--json").json["removed"] == []
    local = workdir.cli("gate", "--json")
    assert decisions_of(done.json) == decisions_of(local.json)
    assert done.json["provenance"] == local.json["provenance"]


def test_a_rerun_attaches_only_at_the_same_commit_with_the_same_files(site, repository):
    cases = [row | {"metadata": {"x": [1e100, 0.10, 2**70, "é\u2028"]}} for row in rows(30)]
    workdir = site.project(cases)
    repository.commit()
    first = gate(site)
    site.workspace.change(site.name, quota={"max_cases": 1})
    again = gate(site)
    assert (again.code, roles(again), site.app.calls) == (0, {"candidate": True}, [])
    assert again.json["run_id"] == first.json["run_id"]
    assert "paid for none" in workdir.cli("gate", "--cloud", "--summary", "markdown").out

    # From here on, the quota shows that a new job was asked for.
    assert "quota_cases" in gate(site, "--no-cache").err
    workdir.write("untracked.yaml", {"rules": [FLOOR | {"min": 0.1}]})
    assert "quota_cases" in gate(site, "--policy", "untracked.yaml").err
    workdir.write("app.py", "# The server may be built from this file.")
    assert "quota_cases" in gate(site).err
    repository.commit()
    assert "quota_cases" in gate(site).err
    assert len(jobs_of(site.workspace, site.name)) == 1


def test_a_rerun_after_an_outage_calls_again_and_one_after_a_failure_cannot_pass(site, repository):
    site.project(rows(30))
    repository.commit()
    site.app.answer = lambda _: reply(401, "no")
    assert gate(site).json["whose_move"] == "the infrastructure"
    site.app.answer = wrong_below(20)
    assert (gate(site).code, len(site.app.calls)) == (1, 30)
    site.app.answer = echo
    assert (gate(site).code, site.app.calls) == (1, [])
    retried = gate(site, "--no-cache")
    assert retried.code == 4
    assert "failed_before" in retried.json["decisions"][0]["reasons"]


def test_a_scheduled_gate_attaches_only_to_the_job_of_its_own_ci_run(site, repository, monkeypatch):
    site.project(rows(20))
    job = {"SHA": repository.commit(), "REPOSITORY": "o/app", "EVENT_NAME": "schedule"}
    job |= {"WORKFLOW": "nightly", "JOB": "gate"}
    for name, value in job.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    for ci_run, code, calls in [("1/1", 0, 20), ("1/2", 0, 0), ("2/1", 1, 20)]:
        monkeypatch.setenv("GITHUB_RUN_ID", ci_run[0])
        monkeypatch.setenv("GITHUB_RUN_ATTEMPT", ci_run[-1])
        assert (gate(site).code, len(site.app.calls)) == (code, calls)
        site.app.answer = wrong_below(20)
    assert Store(site.workdir.path / ".oloproof").runs(1)[0].run.job.name


def test_a_run_that_errors_blocked_is_kept_once_it_is_approved(site, repository):
    workdir = site.project(rows(30))
    site.workspace.set_policy(site.name, workdir.path / "release.yaml")
    repository.commit()
    site.app.answer = lambda call: echo(call) if call.json["q"] >= 5 else reply(400, "no")
    blocked = gate(site)
    assert (blocked.code, blocked.json["whose_move"]) == (3, "the infrastructure")
    approve(site, blocked.json["run_id"]).raise_for_status()
    done = gate(site)
    assert (done.code, done.json["signed_off"], site.app.calls) == (0, True, [])


def test_a_cancelled_gate_leaves_its_job_to_the_rerun(site, repository):
    workdir = site.project(rows(30))
    repository.commit()
    site.app.answer = app = PaidApp(held_from=10)
    process = workdir.spawn("gate", "--cloud")
    wait_until(lambda: len(site.app.calls) > 10)
    process.send_signal(signal.SIGTERM)
    cancelled = finish(process)
    [job] = jobs_of(site.workspace, site.name)
    assert (cancelled.code, job["state"]) == (5, "RUNNING")
    assert f"oloproof job {job['job_id']} --cancel" in cancelled.err
    app.held_from = None
    done = workdir.cli("gate", "--cloud", "--json")
    assert (done.code, roles(done), len(site.app.calls)) == (0, {"candidate": True}, 30)


def test_max_runtime_stops_the_job_and_reports_what_it_has(site):
    site.project(rows(30))
    site.app.answer = app = PaidApp(held_from=0)
    done = gate(site, "--max-runtime", "8")
    app.held_from = None
    assert (done.code, done.json["completeness"], done.json["decisions"]) == (5, "PARTIAL", [])
    assert status(site.workspace, done.json["jobs"][0]["job_id"])["stop_reason"] == "max_runtime"


@pytest.mark.parametrize(
    ("change", "egress", "called"),
    [
        ({"cases": rows(60)[30:]}, MAY_LEAVE, 1),
        (
            {
                "evaluators": [
                    {"type": "regex", "criterion": "right", "field": "answer", "pattern": "."}
                ]
            },
            WITH_OUTPUTS,
            1,
        ),
        # With no outputs to score again, the base's evaluator needs calls of its own.
        (
            {
                "evaluators": [
                    {"type": "regex", "criterion": "right", "field": "answer", "pattern": "."}
                ]
            },
            MAY_LEAVE,
            2,
        ),
    ],
)
def test_a_change_is_decided_on_the_bases_terms_too(site, repository, change, egress, called):
    site.project(rows(60), egress=egress)
    repository.commit()
    repository.branch("change")
    site.project(**{"cases": rows(60)} | change, egress=egress)
    repository.commit()
    site.app.answer = lambda call: {"answer": call.json["q"] if call.json["q"] >= 30 else "no"}
    done = gate(site, "--base-ref", "main")
    assert done.code == 4
    assert CHANGED_TERMS in done.json["decisions"][0]["reasons"]
    assert Counter(call.json["q"] for call in site.app.calls) == dict.fromkeys(range(60), called)
    assert listed_runs(site) == [done.json["run_id"]]
    assert site.workdir.cli("job", done.json["jobs"][0]["job_id"]).code == 4


def test_an_unchanged_suite_an_honest_edit_and_a_lowered_floor(site, repository):
    workdir = site.project(rows(40))
    repository.commit()
    repository.branch("change")
    repository.commit()
    done = gate(site, "--base-ref", "main")
    assert (done.code, roles(done)) == (0, {"candidate": False})
    workdir.write("cases.jsonl", rows(50)[5:])
    repository.commit()
    assert (gate(site, "--base-ref", "main").code, len(site.app.calls)) == (0, 50)
    again = gate(site, "--base-ref", "main")
    assert (again.code, site.app.calls) == (0, [])
    assert roles(again) == {"candidate": True, "base_terms": True}
    site.project(rows(40)).policy(FLOOR | {"min": 0.1})
    site.app.answer = wrong_below(20)
    assert (gate(site, "--base-ref", "main").code, len(site.app.calls)) == (4, 40)


def test_the_bases_cases_stay_here_unless_the_base_lets_them_leave(site, repository):
    site.project(rows(60), egress=[])
    repository.commit()
    site.project(rows(60)[30:])
    done = gate(site, "--base-ref", "main")
    assert (done.code, len(site.app.calls)) == (4, 30)
    assert "egress_not_permitted" in done.err


def test_both_jobs_share_one_budget_and_an_unfinished_second_one_never_passes(site, repository):
    site.project(rows(60), budget={"model_calls": 40})
    repository.commit()
    site.project(rows(60)[30:], budget={"model_calls": 40})
    assert (gate(site, "--base-ref", "main").code, len(site.app.calls)) == (5, 40)


def test_a_baseline_config_runs_as_a_job_first_and_a_rerun_attaches_to_both(site, repository):
    workdir = site.project(rows(40))
    workdir.policy(NO_WORSE)
    workdir.config("refused.yaml", url=site.stranger.url)
    workdir.config("old.yaml", url=site.judge.url)
    repository.commit()
    refused = gate(site, "--baseline-config", "refused.yaml")
    assert (refused.code, site.n_calls) == (2, 0)
    site.app.answer = wrong_below(20)
    site.judge.answer = lambda _: reply(401, "no")
    assert gate(site, "--baseline-config", "old.yaml").code == 3
    site.judge.answer = echo
    done = gate(site, "--baseline-config", "old.yaml", "--summary-file", "s.md")
    assert (done.code, roles(done)) == (1, {"baseline": False, "candidate": False})
    assert "Baseline: 40 calls made" in (workdir.path / "s.md").read_text()
    assert done.json["baseline_run_id"] not in listed_runs(site)
    site.judge.calls = []
    assert (gate(site, "--baseline-config", "old.yaml").code, site.n_calls) == (1, 0)


def test_main_publishes_its_baseline_in_the_workspace_and_a_regression_fails(site, repository):
    workdir = site.project(rows(40), egress=WITH_OUTPUTS)
    workdir.policy(NO_WORSE)
    site.workspace.set_policy(site.name, workdir.path / "release.yaml")
    repository.commit()
    first = gate(site, "--baseline", "workspace", "--job-key", "ci")
    assert first.code == 0
    repository.branch("change")
    # The baseline is scored again by this evaluator, with no call.
    site.project(rows(40), egress=WITH_OUTPUTS, evaluators=[RIGHT | {"casefold": True}])
    workdir.policy(NO_WORSE)
    repository.commit()
    site.app.answer = wrong_below(20)
    done = gate(site, "--baseline", "workspace", "--base-ref", "main", "--job-key", "ci")
    assert (done.code, done.json["workspace"]["exit_code"], len(site.app.calls)) == (1, 1, 40)


def test_a_blocking_rule_that_needs_repeats_is_refused_and_another_says_why_it_is_open(site):
    workdir = site.project(rows(10))
    workdir.policy(NOTHING_BROKE)
    workdir.config("old.yaml", url=site.judge.url)
    site.app.answer, site.judge.answer = wrong_below(1), echo
    refused = gate(site, "--baseline-config", "old.yaml")
    assert (refused.code, site.n_calls) == (2, 0) and "`confirm: false`" in refused.err
    workdir.policy(NOTHING_BROKE | {"block_on": ["INSUFFICIENT_EVIDENCE"]})
    done = gate(site, "--baseline-config", "old.yaml", "--summary-file", "s.md")
    [decision] = done.json["decisions"]
    assert (done.code, decision["reasons"], site.n_calls) == (3, ["suspects_unresolved"], 20)
    assert "A managed job makes no repeats" in (workdir.path / "s.md").read_text()


def test_a_judge_that_scores_a_baseline_here_takes_its_key_from_the_env_file(site):
    judge = rubric_judge(site.judge.url, api_key_env="JUDGE_KEY")
    workdir = site.project(rows(1), evaluators=[RIGHT, judge], env_file=".env")
    context = CloudContext(workdir.path / "oloproof.yaml", None, False, None)
    runner = JobRunner(context, None, None)
    with context.project(None) as project, pytest.raises(CannotRescoreError, match="JUDGE_KEY"):
        runner._scorer(project)
    workdir.write(".env", "JUDGE_KEY=k\n")
    with context.project(None) as project:
        assert isinstance(runner._scorer(project), EmbeddedRunner)


def test_a_run_that_is_to_be_a_baseline_takes_every_case(site, repository):
    site.project(rows(200, wrong=200)).policy(FLOOR, NO_WORSE, early_stopping=True)
    repository.commit()
    done = gate(site, "--baseline", "./main", "--push", "./main")
    assert (done.code, len(site.app.calls)) == (1, 200)


def test_the_workspaces_policy_blocks_too_and_cannot_stop_the_job_early(site):
    workdir = site.project(rows(400, wrong=40))
    assert gate(site, "--push", "workspace").code == 3
    workdir.policy(FLOOR | {"min": 0.999}, name="strict.yaml", early_stopping=True)
    site.workspace.set_policy(site.name, workdir.path / "strict.yaml")
    done = gate(site)
    assert (done.code, done.json["decisions"][0]["state"], len(site.app.calls)) == (1, "PASS", 400)
    assert gate(site, "--policy", "strict.yaml").json["status"] == "DECIDED_EARLY"


def test_each_way_out_has_only_its_own_content_and_the_keys_stay_in_the_workspace(site):
    cases = [row | {"expected": {"answer": "canary-expected"}} for row in rows(30)]
    egress = {"workspace": [*WITH_OUTPUTS, "error_detail"], "ci": ["error_detail", "artifacts"]}
    system = site.system(headers={"X-Key": "${APP_KEY}"})
    workdir = site.project(cases, system=system, egress=egress | {"push": ["raw_outputs"]})
    set_credential(workdir, "APP_KEY", "canary-key", "--origin", site.app.url)
    site.app.answer = lambda call: (
        {"answer": "canary-output"} if call.json["q"] else reply(400, "canary-error")
    )
    files = ("--summary-file", "s.md", "--junit", "j.xml", "--html", "r.html")
    done = workdir.cli("gate", "--cloud", "--push", "./bucket", *files)
    assert done.code == 1
    assert {call.headers["X-Key"] for call in site.app.calls} == {"canary-key"}
    [job] = jobs_of(site.workspace, site.name)
    shown = workdir.cli("job", job["job_id"])
    texts = [(workdir.path / name).read_text() for name in files[1::2]]
    assert all("canary-error" in text for text in (done.out, shown.out, texts[0]))
    for text in (done.out, done.err, shown.out, *texts):
        assert "canary" not in text.replace("canary-error", "")
    pushed = "".join(map(text_of, (workdir.path / "bucket").rglob("cases.jsonl*")))
    assert "canary-output" in pushed
    assert "canary" not in pushed.replace("canary-output", "")
    assert "canary-expected" in workdir.cli("job", job["job_id"], "--include-content").out


def text_of(path):
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode()


@pytest.mark.parametrize(("ci", "is_shown"), [([], False), (["error_detail"], True)])
def test_a_broken_contract_exits_2_and_a_log_has_its_text_only_if_listed(site, ci, is_shown):
    egress = {"workspace": [*MAY_LEAVE, "error_detail"], "ci": ci}
    site.project(rows(3), system=site.system(artifacts={"note/v1": "canary"}), egress=egress)
    done = gate(site)
    [job] = jobs_of(site.workspace, site.name)
    shown = [site.workdir.cli("job", job["job_id"], *how) for how in ([], ["--json"])]
    for one in (done, *shown):
        assert (one.code, "canary" in one.out + one.err) == (2, is_shown)
        assert "contract_broken" in one.out + one.err


@pytest.mark.parametrize(
    "options",
    [
        ["latest"],
        ["--resume"],
        ["--merge", "./shards"],
        ["--reuse"],
        ["--python", "python3"],
        ["--runner-url", "http://x"],
    ],
)
def test_an_option_for_a_local_run_is_refused(site, options):
    site.project()
    done = gate(site, *options)
    assert (done.code, "--cloud cannot be used with" in done.err) == (2, True)


def test_a_rule_on_content_that_the_job_would_not_keep_is_refused(site):
    workdir = site.project(slices=["confidence:0.5"])
    rule = NO_WORSE | {"scope": "slice/confidence:0.5=lt_0.5", "min_support": 10}
    workdir.policy(rule, families=[{"id": "slices", "rules": ["no-worse"]}])
    done = gate(site)
    assert (done.code, "egress_not_permitted" in done.err, site.n_calls) == (2, True, 0)
