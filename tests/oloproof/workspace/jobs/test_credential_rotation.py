"""A credential that is replaced or removed while a job runs."""

import asyncio
import time
from collections import Counter

import pytest

from support import judges
from support.jobs import (
    MAY_LEAVE,
    PaidApp,
    bytes_under,
    echo,
    paid_project,
    set_credential,
    status,
    submit,
)
from support.server import reply
from support.workdir import RIGHT, rows, wait_until

OLD, NEW = "canary-old-key-1", "canary-new-key-2"
HEADERS = {"X-Key": "${APP_KEY}"}


def held_job(site, metered):
    site.app.answer = PaidApp(held_from=40, key=OLD)
    workdir = paid_project(
        site.workdir, site.workspace, site.app, site.name, metered=metered, headers=HEADERS
    )
    assert set_credential(workdir, "APP_KEY", OLD).code == 0
    job_id = submit(workdir)
    wait_until(lambda: len(site.app.calls) == 48)
    return job_id


def keys_sent(site):
    return Counter(call.headers["X-Key"] for call in site.app.calls)


@pytest.mark.parametrize("metered", [False, True])
def test_a_new_value_applies_from_the_next_report_and_loses_no_case(site, metered):
    job_id = held_job(site, metered)
    assert set_credential(site.workdir, "APP_KEY", NEW).code == 0
    site.app.answer.key, site.app.answer.held_from = NEW, None
    job = site.workdir.cli("job", job_id, "--follow", "--json")
    assert (job.code, job.json["metrics"][0]["n_observed"]) == (0, 300)
    assert keys_sent(site) == {OLD: 48, NEW: 260}
    assert job.json["spent"]["model_calls"] == 308


@pytest.mark.parametrize("is_revoked", [False, True])
def test_a_removed_credential_is_not_sent_again_and_finished_cases_stay(site, is_revoked):
    job_id = held_job(site, metered=False)
    assert site.workdir.cli("credentials", "remove", "APP_KEY").code == 0
    wait_until(lambda: status(site.workspace, job_id)["stop_reason"], 20)
    # The other lane hears of it at its own next report.
    time.sleep(1.5)
    site.app.answer.key, site.app.answer.held_from = NEW if is_revoked else OLD, None
    job = site.workdir.cli("job", job_id, "--follow", "--json")
    assert (job.code, "credential_not_set" in job.json["stop_detail"]) == (2, True)
    assert (keys_sent(site), job.json["n_done"]) == ({OLD: 48}, 40 if is_revoked else 48)


def test_a_judges_new_key_judges_the_answers_that_were_paid_for(site):
    provider, revoked = judges.Provider(), []

    async def judge(call):
        while not revoked:
            await asyncio.sleep(0.02)
        return provider(call) if call.headers["Authorization"] == f"Bearer {NEW}" else reply(401)

    site.judge.answer, site.app.answer = judge, echo
    evaluators = [RIGHT, judges.rubric_judge(site.judge.url, api_key_env="JUDGE_KEY")]
    workdir = site.project(rows(30), evaluators=evaluators)
    set_credential(workdir, "JUDGE_KEY", OLD)
    job_id = submit(workdir)
    wait_until(lambda: site.judge.in_flight)
    set_credential(workdir, "JUDGE_KEY", NEW)
    revoked.append(OLD)
    job = workdir.cli("job", job_id, "--follow", "--json")
    assert [metric["n_observed"] for metric in job.json["metrics"]] == [30, 30]
    assert len(site.app.calls) == 30


def test_a_new_value_is_masked_and_no_other_error_is_drawn_again(site):
    held = [True]

    async def repeat(call):
        while held:
            await asyncio.sleep(0.02)
        heard = call.headers["X-Key"]
        return reply(400, heard) if call.json["q"] % 2 else echo(call) | {"heard": heard}

    site.app.answer = repeat
    listed = [*MAY_LEAVE, "raw_outputs", "error_detail"]
    system, budget = site.system(headers=HEADERS), {"model_calls": 1000}
    workdir = site.project(system=system, egress=listed, budget=budget)
    set_credential(workdir, "APP_KEY", OLD)
    job_id = submit(workdir)
    wait_until(lambda: site.app.in_flight == 8)
    set_credential(workdir, "APP_KEY", NEW)
    held.clear()
    job = workdir.cli("job", job_id, "--follow", "--json")
    assert (job.json["metrics"][0]["n_missing"], keys_sent(site)) == (20, {OLD: 8, NEW: 32})
    kept = bytes_under(site.data)
    assert OLD.encode() not in kept and NEW.encode() not in kept


def test_a_key_that_is_simply_wrong_is_tried_once_for_each_case(site):
    site.app.answer = PaidApp(key=NEW)
    workdir = site.project(rows(12), system=site.system(headers=HEADERS))
    set_credential(workdir, "APP_KEY", OLD)
    job = workdir.cli("job", submit(workdir), "--follow", "--json")
    assert (job.json["metrics"][0]["n_missing"], keys_sent(site)) == (12, {OLD: 12})
