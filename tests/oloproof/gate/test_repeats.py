"""The calls that a gate makes for a regressions rule, and how they can end."""

from collections import Counter
from contextlib import contextmanager
from functools import partial

import pytest
import yaml

from oloproof_runner.store.queries.spending import budget_spent
from support.git import Repository
from support.judges import completion, endpoint
from support.server import Server, reply
from support.services import TOKEN, serving
from support.workdir import NOTHING_BROKE, RIGHT, Workdir, rows

BASELINE = ("--baseline-config", "old.yaml")
# The failures in a row that confirm a suspect among 30 cases.
M = 14


class App:
    """Echoes each case, unless `faults` has a function of how often the case was called."""

    def __init__(self, faults=None):
        self.faults, self.calls = faults or {}, Counter()

    def __call__(self, call):
        q = call.json["q"]
        self.calls[q] += 1
        fault = self.faults.get(q, lambda _: None)(self.calls[q])
        return {"answer": q} if fault is None else fault

    @property
    def repeats(self):
        return {q: n - 1 for q, n in self.calls.items() if n > 1}


def wrong(times=None):
    return lambda n: {"answer": "no"} if times is None or n <= times else None


@contextmanager
def two_systems(workdir, new, old, n_cases=30, **config):
    with Server(new) as ours, Server(old) as theirs:
        workdir.project(rows(n_cases), url=ours.url, **config)
        workdir.config("old.yaml", url=theirs.url, **config)
        workdir.policy(NOTHING_BROKE)
        yield


def sides(stored):
    return Counter((one.scenario_id, one.baseline is not None) for one in stored.repeats())


def test_a_flaky_case_is_cleared_and_enters_no_metric(workdir):
    new, old = App({3: wrong(2)}), App()
    with two_systems(workdir, new, old):
        done = workdir.cli("gate", *BASELINE)
        assert (done.code, new.repeats, old.repeats) == (0, {3: 2}, {})
        assert "Repeating 1 suspect" in done.err
        assert "-3.3 pts" in done.out
        # The run that reuses its calls gets the first answer, and not the one that passed.
        workdir.cli("run")
    assert f"A suspect's {M + 6} calls would take about" in workdir.cli("plan", "--json").out
    assert [one.failed for one in workdir.store.run("latest").results([3])] == [True]
    assert new.repeats == {3: 2}


def test_a_confirmed_case_ends_a_run_early_and_is_decided_again_with_no_call(workdir):
    new, old = App({n: wrong() for n in range(0, 60, 10)}), App()
    with two_systems(workdir, new, old, 60, evaluators=[RIGHT, RIGHT | {"criterion": "also"}]):
        looks = {"early_stopping_batch_size": 15, "early_stopping_seed": 1}
        warning = NOTHING_BROKE | {"id": "warning", "metric": "also", "block_on": []}
        workdir.policy(NOTHING_BROKE, warning, early_stopping=True, **looks)
        assert workdir.cli("gate", *BASELINE).code == 1
    assert (list(new.repeats.values()), list(old.repeats.values())) == ([15], [4])
    assert len(new.calls) < 60
    assert workdir.store.run("latest").run.status == "DECIDED_EARLY"
    again = workdir.cli("gate", "latest", "--json")
    assert (again.code, [one["state"] for one in again.json["decisions"]]) == (1, ["FAIL"] * 2)


def test_a_stored_baseline_leaves_a_broken_case_unresolved(workdir):
    new, old = App({3: wrong(), 4: wrong(1)}), App()
    with two_systems(workdir, new, old):
        workdir.cli("run", "--config", "old.yaml")
        baseline = workdir.store.run("latest")
        assert workdir.cli("gate", "--baseline", baseline.run.id).code == 3
    assert (new.repeats[3], old.repeats, sides(baseline)) == (M - 1, {}, {})


def test_a_spent_budget_cuts_the_run_short_and_keeps_its_repeats(workdir):
    new, old = App({3: wrong()}), App()
    with two_systems(workdir, new, old, budget={"model_calls": 35}):
        assert workdir.cli("gate", *BASELINE).code == 5
    stored = workdir.store.run("latest")
    assert (stored.run.stop_reason, sides(stored)) == ("budget", {("c3", False): 5})
    assert budget_spent(stored)["model_calls"] == 35


@pytest.mark.parametrize(("is_outage", "code"), [(True, 5), (False, 1)])
def test_errors_confirm_a_suspect_only_while_other_cases_are_answered(workdir, is_outage, code):
    def breaks(n):
        return {"answer": "no"} if n == 1 else reply(400)

    others = {q: lambda n: reply(400) if n > 1 else None for q in range(30) if is_outage}
    strict = [RIGHT | {"on_execution_error": "fail"}]
    with two_systems(workdir, App(others | {3: breaks}), App(), evaluators=strict):
        done = workdir.cli("gate", *BASELINE)
    assert (done.code, "stopped answering" in done.err) == (code, is_outage)
    assert next(workdir.store.run("latest").repeats([3])).error_kind == "http_400"


def test_cases_that_always_error_are_neither_waited_for_nor_a_reason_to_abort(workdir):
    new = App({q: lambda _: reply(503) for q in (3, 9, 15, 21)})
    strict = [RIGHT | {"on_execution_error": "fail"}]
    # One call at a time: otherwise the run's own four errors, being slow, can end in a row.
    with two_systems(workdir, new, App(), evaluators=strict, concurrency={"system": 1}):
        # All four must be confirmed, so each round of repeats has four errors in a row.
        workdir.policy(NOTHING_BROKE | {"max_regressions": 3})
        limits = ("system.abort_after_errors=4", "system.max_retry_wait_s=1")
        assert workdir.cli("gate", *BASELINE, *(f"--set={one}" for one in limits)).code == 1
    stored = workdir.store.run("latest")
    assert {one.attempts for one in stored.repeats() if one.error_kind} == {4}
    assert sides(stored)["c0", False] == M - 1


def test_a_resume_keeps_the_baseline_of_a_run_that_crashed_and_was_then_gated(workdir):
    new, old = App({q: lambda n: reply(400) if n > 1 else None for q in range(30)}), App()
    new.faults[3] = lambda _: reply(400)
    with two_systems(workdir, new, old, evaluators=[RIGHT | {"on_execution_error": "fail"}]):
        assert [workdir.cli("gate", *given).code for given in (BASELINE, ["latest"])] == [5, 5]
        new.faults = {}
        assert workdir.cli("gate", *BASELINE, "--resume").code == 0
    assert old.repeats == {}


def test_a_runner_service_confirms_a_case_and_takes_no_repeat_from_a_client(workdir, monkeypatch):
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", TOKEN)
    new, old = App({3: wrong()}), App()
    with (
        two_systems(workdir, new, old),
        serving("runner", "--data", workdir.path.parent / "data") as runner,
    ):
        assert workdir.cli("gate", *BASELINE, "--runner-url", runner.url).code == 1
        stored = workdir.store.run("latest")
        assert sides(stored) == {("c3", False): M - 1, ("c3", True): 4}
        assert next(stored.repeats()).output_json == '{"answer":"no"}'

        # Nothing is repeated for a comparison that will be withheld.
        with Server(lambda call: completion(str(call.number))) as model:
            shared = Workdir(workdir.path.parent / "shared")
            chat = endpoint(model.url, user="{{input.q}}")
            first = {"type": "regex", "criterion": "right", "pattern": "^1$"}
            shared.project(rows(1), system={"name": "app", "chat": chat}, evaluators=[first])
            shared.policy(NOTHING_BROKE)
            Repository.init(shared.path).commit()
            done = shared.cli("gate", "--baseline-ref", "main", "--runner-url", runner.url)
        assert ("baseline_not_distinct" in done.out, len(model.calls)) == (True, 2)

        config = yaml.safe_load((workdir.path / "oloproof.yaml").read_text())
        begin = partial(runner.client.post, "/v1/runs")
        ours, theirs, other = (
            begin(json={"config": config, "cases": rows(n)}).json()["id"] for n in (2, 2, 3)
        )
        for run in (ours, theirs):
            runner.client.post(f"/v1/runs/{run}/advance", json={"positions": [0]})

        def repeat(run, *calls, **keys):
            body = {"candidate": ours, "calls": calls, "criteria": ["right"], **keys}
            return runner.client.post(f"/v1/runs/{run}/repeat", json=body).status_code

        assert [repeat(ours, (0, 1)), repeat(theirs, (0, 1), baseline=theirs)] == [200, 200]
        out_of_turn = [repeat(ours, call) for call in [(0, 1), (0, 3), (1, 1), (-1, 1), (2, 1)]]
        assert set(out_of_turn) == {409}
        assert {
            repeat(theirs, (0, 2)),
            repeat(theirs, (0, 2), baseline=stored.run.id),
            repeat(ours, (0, 2), baseline=theirs),
            repeat(other, (0, 1), baseline=other),
            repeat(ours, (0, 2), criteria=["kind"]),
            repeat(ours, (0, 2), repeats=[{"status": "OK"}]),
        } == {422}
