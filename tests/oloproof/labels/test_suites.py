"""Labels count only for a suite that is mostly the one that they were sampled from."""

import pytest

from support.workdir import rows

FILE = "good.json"
PASSES = 0, "lower_bound_meets_minimum"
ELSEWHERE = 3, "judge_not_validated_on_suite"


def others(count, prefix="c"):
    return [{"id": f"{prefix}{n}", "input": {"q": 1000 + n}} for n in range(count)]


@pytest.fixture
def validated(team):
    """On all 40 cases, of which the judge and the labels fail five."""
    team.provider.fails = set(range(5))
    team.workdir.policy({"id": "floor", "metric": "good", "min": 0.3})
    team.cli("run")
    sheet = team.export("--sample", 40)
    team.hand_in([row | {"passed": str(int(row["scenario_id"][1:]) >= 5)} for row in sheet])
    assert team.validate("--out", FILE).code == 0
    team.configure(validations=[FILE])
    return team


@pytest.mark.parametrize("prefix", ["c", "other"])
def test_a_file_does_not_vouch_for_another_suite_even_with_the_same_ids(validated, prefix):
    validated.empty_store()
    validated.workdir.write("cases.jsonl", others(40, prefix))
    assert validated.gate() == ELSEWHERE
    assert "NOT_VALIDATED_ON_SUITE" in validated.cli("evaluators", "list").out


@pytest.mark.parametrize("from_the_file", [False, True])
def test_eighty_percent_of_the_suite_must_have_been_there(validated, from_the_file):
    if from_the_file:
        validated.empty_store()
    for cases, ends in [
        (rows(50), PASSES),
        (rows(51), ELSEWHERE),
        (rows(40)[20:], PASSES),
        (rows(40)[9:] + others(9, "new"), ELSEWHERE),
        ([row | {"metadata": {"lang": "pt"}} for row in rows(40)], PASSES),
    ]:
        validated.workdir.write("cases.jsonl", cases)
        assert validated.gate() == ends


def test_another_suite_earns_trust_from_its_own_labels_alone(validated):
    validated.workdir.write("cases.jsonl", others(40, "other"))
    validated.cli("run")
    validated.label(2)
    refused = validated.validate("--out", FILE)
    assert (refused.code, "other cases" in refused.err) == (2, True)
    assert ("--sample 9" in refused.err, validated.gate()) == (True, ELSEWHERE)
    validated.label(9)
    assert "caught 0 of 0" in validated.validate("--out", FILE).out
    validated.empty_store()
    assert validated.gate() == (3, "judge_misses_not_measured")
    validated.workdir.write("cases.jsonl", rows(40))
    assert validated.gate() == PASSES
