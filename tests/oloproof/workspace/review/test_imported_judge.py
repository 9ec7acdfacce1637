"""An imported judge is validated in the review queue like any other."""


def test_an_imported_judge_is_shown_labelled_and_validated(team):
    workdir = team.workdir
    workdir.write("oloproof.yaml", {"project": team.name, "egress": ["raw_inputs", "raw_outputs"]})
    workdir.write("new.csv", "case_id,good\n" + "".join(f"c{n},pass\n" for n in range(60)))
    answers = [{"case_id": f"c{n}", "input": n, "output": f"a{n}"} for n in range(60)]
    workdir.write("answers.jsonl", answers)
    workdir.policy({"id": "floor", "metric": "good", "min": 0.3})
    team.hold_policy()
    workdir.cli("scores", "import", "new.csv", "--answers", "answers.jsonl")
    assert workdir.cli("push", "latest").code == 0
    run_id = workdir.store.run("latest").run.id
    assert team.decision(run_id) == ("INSUFFICIENT_EVIDENCE", "evaluator_not_validated")
    assert "--deterministic" in team.visitor("pusher").get("runs", run_id).text
    team.visitor().label(team.draw(run_id, 14))
    assert team.decision(run_id) == ("PASS", "lower_bound_meets_minimum")
