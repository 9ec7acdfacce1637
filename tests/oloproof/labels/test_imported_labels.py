"""Labels that a team already has, named by case id and output."""

from support.judges import PASS, completion, write_sheet
from support.workdir import rows

TEXT_APP = "def answer(case):\n    return f'<think>hm</think>line {case[\"q\"]},\\n10'\n"


def hand_in(team, name):
    return team.cli("labels", "import", name, "--criterion", "good", "--by", "synthetic")


def test_they_measure_once_drawn_and_have_no_say_in_the_draw(team):
    team.cli("run")
    mine = [{"id": f"c{n}", "output": {"answer": n}, "passed": True} for n in range(30)]
    done = hand_in(team, team.workdir.write("mine.jsonl", mine))
    assert (done.code, "once they are sampled: 30" in done.out) == (0, True)
    assert "No randomly drawn case" in team.validate().err
    sheet = team.export("--sample", 40)
    assert {row["scenario_id"] for row in sheet} == {f"c{n}" for n in range(30, 40)}
    assert "30 labels, 10 skipped" in team.validate().out


def test_a_label_waits_for_the_output_that_it_is_about(team):
    team.provider.fails = {-1}
    team.cli("run")
    old = [{"id": f"c{n}", "output": '{"answer": -1}', "passed": "fail"} for n in range(40)]
    write_sheet(team.workdir.path / "old.csv", old)
    assert "No recent run gave the output of 40 rows" in hand_in(team, "old.csv").out
    team.label(11)
    assert "caught 0 of 0" in team.validate().out
    team.workdir.write("app.py", "def answer(case):\n    return {'answer': -1}\n")
    team.cli("run")
    assert team.export("--sample", 6) == []
    assert "caught 6 of 6" in team.validate().out


def test_a_cell_may_hold_the_plain_text_of_the_final_answer(team):
    team.workdir.write("cases.jsonl", rows(3))
    team.workdir.write("app.py", TEXT_APP)
    team.server.answer = lambda _: completion(PASS)
    team.cli("run")
    assert "think" not in team.export("--sample", 3)[0]["output"]
    mine = [{"ID": f"c{n}", "Output": f"line {n},\r\n10", "Passed": "yes"} for n in range(3)]
    write_sheet(team.workdir.path / "mine.csv", mine)
    assert "which measure the judge: 3" in hand_in(team, "mine.csv").out


def test_a_row_about_no_known_case_refuses_the_file(team):
    good = {"id": "c0", "input": {"q": 0}, "output": {"answer": 0}, "passed": True}
    assert "oloproof run" in hand_in(team, team.workdir.write("mine.jsonl", [good])).err
    team.cli("run")
    for change, said in [
        ({"id": "c99"}, "scenario_id: no recent run answered"),
        ({"input": {"q": 1}}, "input: is not that of the case"),
        ({"output": None}, "output: is empty"),
        ({"passed": False}, "passed: contradicts line 1"),
    ]:
        done = hand_in(team, team.workdir.write("mine.jsonl", [good, good | change]))
        assert (done.code, f"mine.jsonl:2: {said}" in done.err) == (2, True), done.err
    assert team.workdir.store.documents("labels") == []
