import asyncio
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from support import judges, review
from support.jobs import MAY_LEAVE, bytes_under, decisions_of, echo, submit, wait_for_cases
from support.server import Server, reply
from support.workdir import FLOOR, NO_WORSE, RIGHT, finish, rows
from support.workspace import serving_workspace


def follow(workdir, *options):
    return workdir.cli("job", submit(workdir, *options), "--follow", "--json")


def held_from(first):
    """Answers the cases before that one, and never the others."""

    async def answer(call):
        await asyncio.sleep(0 if call.json["q"] < first else 600)
        return echo(call)

    return answer


@pytest.mark.parametrize(("wrong", "code"), [(0, 0), (30, 1), (8, 3)])
def test_a_job_decides_as_a_local_run_does(site, wrong, code):
    site.app.answer = lambda call: reply(404) if call.json["q"] == 39 else echo(call)
    workdir = site.project(rows(40, wrong), replicates=2)
    job = follow(workdir)
    assert Counter(call.json["q"] for call in site.app.calls) == dict.fromkeys(range(40), 2)
    local = workdir.cli("gate", "--json")
    assert (job.code, decisions_of(job.json)) == (code, decisions_of(local.json))
    assert local.code == code
    assert (job.json["state"], job.json["decided_by"]) == ("FINISHED", "submitted_policy")


def test_the_workspaces_policy_outranks_the_jobs_and_nothing_is_reused(site):
    workdir = site.project(rows(40, wrong=20))
    site.workspace.set_policy(site.name, workdir.path / "release.yaml")
    site.workspace.change(site.name, require_runners=True)
    workdir.policy(FLOOR | {"min": 0.1})
    first = follow(workdir)
    assert (first.code, first.json["decided_by"]) == (1, "workspace_policy")
    assert site.workspace.summary(site.name, first.json["run_id"])["signed_by"] == "workspace"
    told = workdir.cli("run", "--cloud")
    second = workdir.cli("job", told.out.split()[1].rstrip(":"), "--follow")
    assert (told.code, second.code, len(site.app.calls)) == (0, 1, 80)
    assert "FAIL" in second.out
    assert "upper_bound_below_minimum" in second.out


@pytest.mark.parametrize(("rules", "early"), [([FLOOR], True), ([FLOOR, NO_WORSE], False)])
def test_early_stopping_runs_the_cases_that_a_local_run_does(site, rules, early):
    workdir = site.project(rows(120, wrong=6))
    workdir.policy(*rules, early_stopping=True, early_stopping_batch_size=30)
    job = follow(workdir)
    asked, site.app.calls = sorted(call.json["q"] for call in site.app.calls), []
    verdict = next(e["verdict"] for e in workdir.cli("run", "--json").events if "verdict" in e)
    assert asked == sorted(call.json["q"] for call in site.app.calls)
    assert (len(asked) < 120, job.code) == (early, 0 if early else 3)
    left = [
        (rule, "INSUFFICIENT_EVIDENCE", ["interval_unavailable"], None)
        for rule in verdict["rules_left"]
    ]
    assert decisions_of(job.json) == decisions_of(verdict) + left


@pytest.mark.parametrize("held", [False, True])
def test_a_job_skips_no_comparison_rule_and_takes_the_projects_baseline(site, held):
    workdir = site.project()
    workdir.policy(NO_WORSE | {"margin": 0.2})
    if held:
        site.workspace.set_policy(site.name, workdir.path / "release.yaml")
    first = follow(workdir)
    [decision] = first.json["decisions"]
    assert (first.code, decision["reasons"]) == (3, ["interval_unavailable"])
    assert "project set --baseline" in decision["advice"]["line"]
    site.workspace.change(site.name, baseline_run_id=first.json["run_id"])
    assert follow(workdir).code == 0
    site.app.answer = lambda call: {"answer": -5}
    assert follow(workdir).code == 1


def test_a_pin_holds_under_the_jobs_own_policy(site):
    honest = follow(site.project(rows(40, wrong=20)))
    assert site.workdir.cli("workspace", "project", "pin", honest.json["run_id"]).code == 0
    trimmed = follow(site.project(rows(40, wrong=20)[20:]))
    assert (honest.code, trimmed.code, trimmed.json["reasons"]) == (
        1,
        3,
        ["workspace_cannot_decide"],
    )


def test_a_job_with_no_policy_gives_its_metrics_and_no_action(site):
    (site.project().path / "release.yaml").unlink()
    done = follow(site.workdir)
    assert (done.code, done.json["release_action"], done.json["decisions"]) == (0, None, [])
    assert done.json["metrics"][0]["estimate"] == 1


def test_a_job_is_not_sampled_and_takes_its_judges_trust_from_a_pushed_run(site):
    site.judge.answer = review.judge
    team = review.Team(site.workdir, site.workspace, site.judge, site.name)
    team.suite(review.cases(70, bad=14), url=site.app.url, egress=MAY_LEAVE)
    team.hold_policy()
    job = follow(site.workdir)
    refused = team.ask_to_draw(job.json["run_id"], 20)
    assert (job.code, refused.status_code, "no collector has its cases" in refused.text) == (
        3,
        409,
        True,
    )
    # A judge's misses are measured only on labelled failures.
    visitor, sample = team.visitor(), team.draw(team.push(), 70)
    with closing(sqlite3.connect(site.data / "workspace.sqlite")) as db:
        ids = dict(
            db.execute("SELECT slot, scenario_id FROM sampled_cases WHERE sample = ?", [sample])
        )
    bad = {case["id"] for case in review.cases(14)}
    with closing(visitor.client):
        visitor.label(sample, lambda slot: "fail" if ids[slot] in bad else "pass")
    assert site.workdir.cli("job", job.json["job_id"]).code == 0
    added = site.workdir.cli("workspace", "runner", "add", "workspace", "ed25519:" + "0" * 64)
    assert (added.code, "reserved for managed jobs" in added.err) == (2, True)


def test_concurrency_holds_across_lanes(site):
    def slowly(answer):
        async def later(call):
            await asyncio.sleep(0.03)
            return answer(call)

        return later

    site.app.answer, site.judge.answer = slowly(echo), slowly(judges.Provider())
    evaluators = [RIGHT, judges.rubric_judge(site.judge.url)]
    follow(site.project(evaluators=evaluators, concurrency={"system": 10, "judge": 5}))
    assert len(site.judge.calls) == 40
    assert 4 < site.app.most_in_flight <= 10
    assert 2 < site.judge.most_in_flight <= 5


def test_a_budget_holds_across_batches(site):
    # A batch has 25 cases at this concurrency.
    done = follow(site.project(rows(90), budget={"model_calls": 60}, concurrency={"system": 1}))
    assert (done.code, done.json["state"], done.json["stop_reason"]) == (5, "CANCELLED", "budget")
    assert (len(site.app.calls), done.json["n_done"], done.json["decisions"]) == (60, 60, [])


def test_errors_in_a_row_are_counted_across_batches(site):
    site.app.answer = lambda call: reply(404)
    system = site.system(abort_after_errors=30)
    done = follow(site.project(rows(90), system=system, concurrency={"system": 1}))
    assert (done.code, done.json["stop_reason"], len(site.app.calls)) == (5, "too_many_errors", 30)


def test_a_quota_on_spend_ends_a_job_and_refuses_the_next(site):
    site.app.answer = lambda call: echo(call) | {"usd": 0.25}
    site.workspace.change(site.name, quota={"max_spend_usd": 7.5})
    system = site.system(usage={"cost_usd": "usd"})
    done = follow(site.project(system=system, concurrency={"system": 1}))
    assert (done.code, done.json["spent"]["usd"], len(site.app.calls)) == (5, 7.5, 30)
    assert "quota_spend" in done.json["stop_detail"]
    refused = site.workdir.cli("run", "--cloud")
    assert (refused.code, "quota_spend" in refused.err) == (2, True)


def test_a_broken_contract_exits_2(site):
    done = follow(site.project(system=site.system(artifacts={"citations/v1": "absent"})))
    assert (done.code, done.json["stop_reason"]) == (2, "contract_broken")
    assert done.json["stop_detail"] is None
    assert "list error_detail" in site.workdir.cli("job", done.json["job_id"]).out


def test_an_endless_max_runtime_sets_no_limit(site):
    assert follow(site.project(), "--max-runtime", "inf").code == 0


def test_cancelling_keeps_the_finished_cases_and_frees_the_quota(site):
    site.app.answer = held_from(5)
    site.workspace.change(site.name, quota={"max_concurrent_jobs": 1})
    workdir = site.project()
    job_id = submit(workdir)
    wait_for_cases(site.workspace, job_id, 5)
    assert workdir.cli("job", job_id).code == 5
    refused = workdir.cli("run", "--cloud")
    assert (refused.code, "quota_concurrent_jobs" in refused.err) == (2, True)

    assert workdir.cli("job", job_id, "--cancel").code == 0
    ended = workdir.cli("job", job_id, "--json")
    assert (ended.code, ended.json["state"], ended.json["n_done"]) == (5, "CANCELLED", 5)
    run = site.workspace.summary(site.name, ended.json["run_id"])
    assert (run["completeness"], run["metrics"][0]["n_missing"]) == ("PARTIAL", 35)
    late = follow(workdir, "--max-runtime", "0.3")
    assert (late.code, late.json["stop_reason"]) == (5, "max_runtime")


@pytest.mark.parametrize("listed", [[], ["raw_outputs", "error_detail"]])
def test_what_is_kept_follows_egress(site, listed):
    said, broke = f"said-{site.name}-end", f"broke-{site.name}-end"
    site.app.answer = lambda call: (
        reply(400, broke) if call.json["q"] == 0 else echo(call) | {"more": said, "odd": "\ud800"}
    )
    cases = [row | {"metadata": {"odd": "\ud800"}} for row in rows(30)]
    assert follow(site.project(cases, egress=MAY_LEAVE + listed)).code == 0
    kept = bytes_under(site.data)
    assert [said.encode() in kept, broke.encode() in kept] == [bool(listed)] * 2


def test_a_rubric_file_a_schema_file_and_csv_cells_travel_with_the_job(site):
    site.judge.answer = judges.Provider()
    site.workdir.write("rubric.md", "Pass round numbers.")
    site.workdir.write("shape.json", '{"required": ["answer"]}')
    site.workdir.write("cases.csv", "id,question,expected.answer\na,1,1\n")
    site.workdir.write("more.yaml", "- {id: b, question: 2, expected: {answer: 2}}")
    files = {"dataset": ["more.yaml", "cases.csv"], "columns": {"input": {"q": "question"}}}
    site.app.answer = lambda call: {"answer": int(call.json["q"])}
    judge = judges.rubric_judge(site.judge.url, rubric_text=None, rubric_file="rubric.md")
    shape = {"type": "json_schema", "criterion": "shape", "schema": "shape.json"}
    done = follow(site.project(**files, evaluators=[RIGHT, judge, shape]))
    assert [metric["estimate"] for metric in done.json["metrics"]] == [1, 1, 1]
    assert "Pass round numbers." in judges.prompt_of(site.judge.calls[0])
    assert "Authorization" not in site.judge.calls[0].headers


def test_a_job_and_its_follower_survive_a_killed_workspace_and_no_case_is_repeated(
    workdir, tmp_path
):
    with Server(held_from(15)) as app:
        allowed = {"OLOPROOF_WORKSPACE_ALLOWED_URLS": app.url}
        workdir.project(rows(60), url=app.url, egress=MAY_LEAVE)
        with serving_workspace(tmp_path / "data", **allowed) as workspace:
            workspace.log_in()
            job_id = submit(workdir)
            wait_for_cases(workspace, job_id, 15)
        app.answer = echo
        assert workdir.cli("job", job_id).code == 5
        following = workdir.spawn("job", job_id, "--follow", "--json")
        assert following.stderr.readline().startswith("Waiting up to 300 s: cannot reach")
        port = workspace.url.rpartition(":")[2]
        with serving_workspace(tmp_path / "data", "--port", port, **allowed):
            done = finish(following)
    assert (done.code, done.json["n_done"], done.json["metrics"][0]["n_observed"]) == (0, 60, 60)
    assert sorted(q for call in app.calls if (q := call.json["q"]) < 15) == list(range(15))
