import pytest

from support.workdir import rows


def test_plan_says_what_the_suite_can_decide(workdir):
    [rule] = workdir.project(rows(30)).cli("plan", "--json").json["rules"]
    assert (rule["passes_at"], rule["fewest_cases"]) == (pytest.approx(29 / 30), 17)
    assert "29 of 30" in workdir.cli("plan").out


def test_more_cases_are_priced_from_the_run(workdir):
    app = """
        from oloproof import current_case
        def answer(case):
            current_case().usage(input_tokens=10, cost_usd=0.5)
            return {"answer": case["q"]}
    """
    assert workdir.project(rows(30, wrong=3), app=app).cli("run").code == 3
    [rule] = workdir.cli("plan", "latest", "--run", "--json").json["rules"]
    more = rule["more_cases"]
    assert (rule["price"]["tokens"], rule["price"]["usd"]) == (10 * more, more / 2)
    workdir.write("cases.jsonl", rows(40, wrong=3))
    estimate = workdir.cli("run", "--estimate", "--json").json
    assert (estimate["calls"], estimate["reused"], estimate["price"]["usd"]) == (10, 30, 5)
    assert len(workdir.store.runs(5)) == 1
