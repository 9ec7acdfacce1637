import pytest

from support.server import Server
from support.workdir import rows


def test_check_warns_of_usage_that_an_endpoint_is_not_set_to_report(workdir):
    http = {"url": "http://127.0.0.1:9", "version": "1", "usage": {"output_tokens": "n"}}
    workdir.project(
        rows(3),
        system={"name": "app", "http": http},
        budget={"tokens": 9},
        metrics=[{"id": "cost", "type": "cost"}],
    )
    said = workdir.cli("check", "--no-call").err
    assert "reports no cost_usd" in said and "budget.tokens" not in said


def test_check_tries_one_case_and_stores_nothing(workdir):
    with Server(lambda call: {"answer": call.json["q"]}) as server:
        workdir.project(rows(10), url=server.url, replicates=3)
        done = workdir.cli("check", "--case", "c7", "--json")
        assert workdir.cli("check", "--no-call").code == 0
        assert workdir.cli("check", "--case", "c70").code == 2
    assert (done.code, done.json["evaluators"][0]["status"]) == (0, "pass")
    assert "Cannot pass with 10 cases" in done.json["decidable"][1]
    assert [call.json for call in server.calls] == [{"q": 7}]
    assert not workdir.store.home.exists()


@pytest.mark.parametrize(("body", "cause"), [("1 / 0", "ZeroDivisionError"), ("{}", "no field")])
def test_check_refuses_a_case_that_cannot_be_measured(workdir, body, cause):
    workdir.project(rows(1), app=f"def answer(case):\n    return {body}\n")
    done = workdir.cli("check", "--include-content")
    assert done.code == 2 and cause in done.out
