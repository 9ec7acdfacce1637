import pytest

from oloproof.reports.repeated_inputs import repeated_inputs_note
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.store.queries.inputs import count_inputs

# Half of the inputs fail every second call.
APP = """
from collections import Counter

calls = Counter()

def answer(case):
    calls[case["q"]] += 1
    return {"answer": case["q"] == 0 or calls[case["q"]] % 2 == 0}
"""
NOTE = "The 4 cases have only 2 distinct inputs."


@pytest.mark.parametrize("length", [1, 5000], ids=["small rows", "rows in pieces"])
def test_reports_count_distinct_inputs_and_cases_that_passed_every_time(workdir, length):
    cases = [
        {"id": f"c{n}", "input": {"q": n // 2, "text": "x" * length}, "expected": {"answer": True}}
        for n in range(4)
    ]
    system = {"name": "app", "version": "1", "callable": "app:answer"}
    workdir.project(cases, app=APP, replicates=2, system=system, concurrency={"system": 1})
    report = workdir.cli("run").out
    assert "75.0%" in report
    assert "2 of 4 passed every time" in report
    for text in (report, workdir.cli("check", "--no-call").out):
        assert NOTE in text
        assert "set `replicates`" in text


def test_cases_of_one_group_may_share_an_input():
    def note(*groups):
        cases = [Scenario(f"c{n}", "same", group_id=group) for n, group in enumerate(groups)]
        return repeated_inputs_note(count_inputs(cases))

    assert note("a", "a") is None
    assert "only 1 distinct input." in note("a", "b")
    assert note(None) is None
