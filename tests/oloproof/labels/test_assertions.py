"""A validation of `assertions` rests on the rows that its judge decided, and on their rubrics."""

from oloproof_gatekeeper.intervals import clopper_pearson, gaffke, ppi, separate_bounds
from support.judges import endpoint

PASSES = 0, "lower_bound_meets_minimum"
ELSEWHERE = 3, "judge_not_validated_on_suite"


def plain(numbers):
    check = {"type": "regex", "field": "answer", "pattern": r"\d"}
    return [{"id": f"p{n}", "input": {"q": n}, "assert": [check]} for n in numbers]


def judged(numbers, text="Answers {{input.q}}."):
    check = {"type": "rubric_judge", "rubric_text": text}
    return [{"id": f"j{n}", "input": {"q": n}, "assert": [check]} for n in numbers]


def configure(team, **judge):
    judge = endpoint(team.server.url, **judge)
    team.workdir.config(evaluators=[{"type": "assertions", "criterion": "good", "judge": judge}])


def test_without_a_judge_in_any_row_no_labels_are_needed(team):
    configure(team)
    team.workdir.write("cases.jsonl", [*plain(range(20)), {"id": "none", "input": {"q": 0}}])
    assert team.gate() == PASSES
    *_, last = team.workdir.store.run("latest").results()
    assert (last.judgments["good"].reason, team.server.calls) == ("no_assertions", [])


def test_labels_cover_only_the_judged_rows_and_their_rubrics(team):
    configure(team)
    team.provider.fails = set(range(5))
    team.workdir.policy({"id": "floor", "metric": "good", "min": 0.3})
    others = plain(range(200))
    team.workdir.write("cases.jsonl", others + judged(range(30)))
    assert team.gate() == (3, "evaluator_not_validated")
    sheet = team.export("--sample", 40)
    assert sorted(row["rubric"] for row in sheet) == sorted(f"Answers {n}." for n in range(30))
    team.hand_in([row | {"passed": str(int(row["scenario_id"][1:]) >= 5)} for row in sheet])
    assert team.validate().code == 0
    assert team.gate() == PASSES
    # One call confirms the served model, and the other verdicts are reused.
    assert len(team.server.calls) == 31
    for cases, ends in [
        (plain(range(200, 400)) + judged(range(30)), PASSES),
        (others + judged(range(30), "Says anything."), ELSEWHERE),
        (others + judged(range(40)), ELSEWHERE),
    ]:
        team.workdir.write("cases.jsonl", cases)
        assert team.gate() == ends
    team.workdir.write("cases.jsonl", others + judged(range(30)))
    configure(team, model="other")
    assert team.gate() == (3, "evaluator_not_validated")


def test_beside_plain_checks_a_judge_is_bounded_in_each_run_and_never_corrected(team):
    def methods(*others):
        team.workdir.write("cases.jsonl", [*judged(range(30)), *others])
        team.cli("run")
        if sheet := team.export("--sample", 30):
            team.hand_in([row | {"passed": str(int(row["scenario_id"][1:]) >= 9)} for row in sheet])
            assert team.validate().code == 0
        baseline = team.workdir.store.run("latest").run.id
        rate = team.cli("gate", baseline, "--json").json["decisions"][0]
        [difference] = team.cli("gate", "--baseline", baseline, "--json").json["differences"]
        return rate["method"], difference["method"]

    configure(team)
    team.provider.fails = set(range(9))
    assert methods() == (ppi.METHOD.id, gaffke.PAIRED_METHOD.id)
    assert methods(*plain(["x"])) == (clopper_pearson.METHOD.id, separate_bounds.METHOD.id)
    assert [row["judge_passed"] for row in team.export("--failures")] == ["fail"] * 10
