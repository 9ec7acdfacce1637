"""The workspace decides an imported run like any other."""

from support.workdir import FLOOR


def test_a_declared_scorer_counts_only_once_it_is_pinned(team):
    team.hold_policy(FLOOR)
    team.workdir.write("new.csv", "case_id,right\n" + "".join(f"c{n},pass\n" for n in range(40)))
    gate = "gate", "--from", "new.csv", "--deterministic", "right", "--push", "workspace"
    run_id = team.run(*gate)
    assert team.decision()["decisions"][0]["reasons"] == ["evaluator_not_validated"]
    team.admin("project", "pin", run_id)
    assert team.workdir.cli(*gate).code == 0
