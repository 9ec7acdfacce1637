"""The workspace's side of a batch, with the test in the worker's place."""

from contextlib import closing
from dataclasses import replace

import pytest

from oloproof.workspace.db.jobs import JobTable
from oloproof.workspace.errors import InvalidRequestError
from oloproof.workspace.job_wire import Batch, CaseResults, LeaseUpdate, Spend, Submission
from oloproof.workspace.jobs.admission import Admission
from oloproof.workspace.jobs.leases import Leases
from oloproof.workspace.jobs.settings import JobSettings, read_job_settings
from oloproof.workspace.jobs.vault import Vault
from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.state import Workspace
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import CallStatus, Execution, Judgment
from oloproof_runner.run_status import StopReason
from oloproof_runner.settings import Settings
from support.jobs import MAY_LEAVE
from support.workdir import RIGHT, rows

URL = "http://127.0.0.1:9"
CONFIG = {
    "project": "demo",
    "dataset": "x",
    "system": {"name": "app", "version": "1", "http": {"url": URL}},
    "evaluators": [RIGHT],
    "egress": MAY_LEAVE,
}


@pytest.fixture
def leases(tmp_path):
    settings = WorkspaceSettings(admin_token="admin")
    with closing(Workspace(tmp_path / "data", settings, Settings())) as workspace:
        jobs, allowed = JobTable(workspace.db), JobSettings(workspace_allowed_urls=URL)
        admission = Admission(workspace, jobs, Vault(workspace), allowed)
        yield Leases(jobs, admission, workspace.projects)


@pytest.fixture
def batch(leases):
    job_id = leases.admission.admit("demo", Submission(config=CONFIG, cases=rows(6)), "tester")
    return Batch(job_id=job_id, start=0, end=3, lane=0)


def result(position, passed=True):
    call = {"position": position, "replicate": 0, "scenario_id": f"c{position}", "key": None}
    return CaseResults(
        position=position,
        executions=[Execution(**call, status=CallStatus.OK, output_json='"content"')],
        judgments=[Judgment(position=position, criterion="right", passed=passed)],
    )


def report(lease, *results):
    spent = Spend(model_calls=len(results))
    return LeaseUpdate(
        lease=lease.lease, results=results, spent=spent, errors_in_a_row=0, last=False
    )


def test_a_repeated_batch_counts_once_and_its_first_holder_is_stopped(leases, batch):
    job_id, first = batch.job_id, leases.claim(batch)
    for _ in range(2):
        assert leases.report(job_id, report(first, result(0))).go_on
    second = leases.claim(batch)
    assert (list(first.cases), list(second.cases), second.took_over) == ([0, 1, 2], [1, 2], True)
    assert not leases.report(job_id, report(first, result(0), result(1))).go_on
    late = report(second, result(1, passed=False), result(2), result(4))
    assert leases.report(job_id, late).go_on
    assert not leases.claim(batch).cases

    job, records = leases.jobs.row(job_id).as_job(), list(leases.jobs.records(job_id, 6))
    assert (job.n_done, job.spent.model_calls) == (3, 5)
    assert [one.passed for one in records if isinstance(one, Judgment)] == [True] * 3
    assert [one.output_json for one in records if isinstance(one, Execution)] == [None] * 3


def test_a_report_with_one_wrong_result_changes_nothing(leases, batch):
    lease, twice = leases.claim(batch), result(1)
    twice.judgments.append(twice.judgments[0])
    with pytest.raises(InvalidRequestError, match="do not fit"):
        leases.report(batch.job_id, report(lease, result(0), twice))
    assert leases.jobs.pending_ranks(batch.job_id, 3) == [0, 1, 2]


def test_a_batch_that_never_comes_back_ends_the_job(leases, batch):
    assert [bool(leases.claim(batch).cases) for _ in range(11)] == [True] * 10 + [False]
    assert leases.jobs.row(batch.job_id).stop_reason == StopReason.HARNESS_ERROR


def test_an_origin_that_is_no_longer_allowed_ends_the_job(leases, batch):
    narrowed = replace(leases, admission=replace(leases.admission, settings=JobSettings()))
    assert not narrowed.claim(batch).cases
    assert "url_not_allowed" in leases.jobs.row(batch.job_id).stop_detail


@pytest.mark.parametrize(
    ("provider", "origin"),
    [("openai", "https://api.openai.com"), ("anthropic", "https://api.anthropic.com")],
)
def test_a_judges_default_address_must_be_allowed_too(leases, provider, origin):
    judge = {"type": "rubric_judge", "criterion": "good", "rubric_text": "Pass.", "model": "m"}
    config = CONFIG | {"evaluators": [judge | {"provider": provider}]}
    with pytest.raises(ConfigError, match=f"may not call {origin} "):
        leases.admission.admit("demo", Submission(config=config, cases=rows(1)), "tester")


def test_the_key_is_never_kept_in_the_data_folder(leases, monkeypatch):
    workspace = leases.admission.workspace
    monkeypatch.setenv("OLOPROOF_WORKSPACE_KEY_FILE", str(workspace.data / "key"))
    with pytest.raises(ConfigError, match="in the data folder"):
        Vault(workspace)._cipher(create=True)


def test_a_wrong_list_of_origins_is_named(monkeypatch):
    monkeypatch.setenv("OLOPROOF_WORKSPACE_ALLOWED_URLS", f"{URL},{URL}/v1")
    with pytest.raises(ConfigError, match="OLOPROOF_WORKSPACE_ALLOWED_URLS: not an origin"):
        read_job_settings()


def test_the_earlier_lease_stands_even_if_the_later_one_answers_sooner(leases, batch):
    slow, quick = leases.claim(batch), leases.claim(batch)
    leases.report(batch.job_id, report(quick, result(0), result(1)))
    leases.report(batch.job_id, report(slow, result(0, passed=False)))
    leases.report(batch.job_id, report(quick, result(0), result(1)))
    records = leases.jobs.records(batch.job_id, 6)
    assert [one.passed for one in records if isinstance(one, Judgment)] == [False, True]
    assert leases.jobs.row(batch.job_id).n_done == 2


def test_a_lost_call_costs_the_mean_until_its_worker_says_what_it_cost(leases, batch):
    def spent_after(number, usd, **open_calls):
        changes = {"number": number, "spent": Spend(model_calls=3, usd=usd), **open_calls}
        leases.report(batch.job_id, report(first).model_copy(update=changes))
        return leases.jobs.row(batch.job_id).spent

    first = leases.claim(batch)
    assert spent_after(1, 2, n_in_flight=2, n_announced=1) == Spend(model_calls=3, usd=2)
    assert leases.claim(batch).spent == Spend(model_calls=4, usd=8)
    assert spent_after(3, 2.5) == Spend(model_calls=3, usd=2.5)
    # One that had timed out, and arrives after its successor.
    assert spent_after(2, 2, n_in_flight=2) == Spend(model_calls=3, usd=2.5)


def test_a_case_that_was_marked_as_lost_takes_its_own_workers_result(leases):
    config = CONFIG | {"evaluators": [RIGHT | {"on_execution_error": "fail"}]}
    job_id = leases.admission.admit("demo", Submission(config=config, cases=rows(6)), "tester")
    first = leases.claim(Batch(job_id=job_id, start=0, end=3, lane=0))
    leases.report(job_id, report(first).model_copy(update={"begun": [0, 1]}))
    assert list(leases.claim(Batch(job_id=job_id, start=0, end=4, lane=1)).cases) == [2, 3]
    leases.report(job_id, report(first, result(1)))
    calls = [one for one in leases.jobs.records(job_id, 6) if isinstance(one, Execution)]
    assert [one.error_kind for one in calls] == ["worker_lost", None]
