import pytest

from oloproof_gatekeeper.policy import PolicyOptions, flaws
from support.gatekeeper import at_least, comparing

ON_SLICE = {"scope": "slice/x=y", "id": "a"}
LOOSE = "a rule on a slice needs min_support and a place in one of the families"


def families(*members):
    return {"families": [{"id": f"f{n}", "rules": rules} for n, rules in enumerate(members)]}


@pytest.mark.parametrize(
    ("options", "rules", "where", "message"),
    [
        (
            {"warn_on": ["FAIL"]},
            [],
            ("warn_on",),
            "FAIL is in block_on too; list in block_on only the states that block",
        ),
        ({"block_on": ["PASS"]}, [], ("block_on",), "PASS cannot block a release; remove it"),
        (
            families(["floor"]),
            [at_least(0)],
            ("families", 0, "rules", 0),
            "'floor' is not the id of a comparison rule",
        ),
        (
            families(["a"], ["a"]),
            [comparing("superiority", id="a")],
            ("families", 1, "rules", 0),
            "'a' is already in a family; list it once",
        ),
        ({}, [at_least(0)] * 2, ("rules", 1, "id"), "'floor' is used twice; rename one rule"),
        ({}, [comparing("superiority", min_support=9, **ON_SLICE)], ("rules", 0, "scope"), LOOSE),
        (families(["a"]), [comparing("superiority", **ON_SLICE)], ("rules", 0, "scope"), LOOSE),
    ],
)
def test_a_policy_that_contradicts_itself(options, rules, where, message):
    assert flaws(PolicyOptions(**options), rules) == [(where, message)]
