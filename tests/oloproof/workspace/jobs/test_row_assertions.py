from support import judges
from support.jobs import submit

DIGIT = {"type": "regex", "field": "answer", "pattern": r"^\d$"}
RUBRIC = {"type": "rubric_judge", "rubric_text": "Is a fine number."}


def test_a_job_applies_each_rows_assertions_though_a_batch_has_no_judge_or_no_assertion(site):
    site.judge.answer = judges.Provider()
    checks = [[DIGIT, RUBRIC]] * 12 + [[DIGIT]] * 38 + [[]] * 25
    cases = [{"id": f"c{n}", "input": {"q": n}, "assert": one} for n, one in enumerate(checks)]
    ok = {"type": "assertions", "criterion": "right", "judge": judges.endpoint(site.judge.url)}
    workdir = site.project(cases, evaluators=[ok], concurrency={"system": 1})
    job = workdir.cli("job", submit(workdir), "--follow", "--json")
    assert (job.json["metrics"][0]["estimate"], len(site.judge.calls)) == (10 / 50, 10)
    assert (job.code, job.json["decisions"][0]["reasons"]) == (3, ["evaluator_not_validated"])
