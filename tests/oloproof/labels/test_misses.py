"""A judge decides a run with no labels only as far as it has been seen to catch failures."""

import re
import shlex

from support.workdir import rows

FILE = "good.json"
WRONG_APP = "def answer(case):\n    return {'answer': -1}\n"
NOT_MEASURED = 3, "judge_misses_not_measured"


def label_honestly(team, sheet, n_bad):
    """The first `n_bad` cases are the bad ones."""
    said = [row | {"passed": str(int(row["scenario_id"][1:]) >= n_bad)} for row in sheet]
    assert team.hand_in(said).code == 0


def follow(team, text, verdict):
    """Run the commands that a message advises, labelling each sample with one verdict."""
    commands = re.findall(r"^ +oloproof (.*)", text, re.MULTILINE)
    assert commands
    for words in map(shlex.split, commands):
        if words[:2] == ["labels", "export"]:
            assert words[3:5] == ["--criterion", "good"]
            assert team.hand_in(team.export(*words[5:], run=words[2]), verdict).code == 0
        else:
            assert team.cli(*words).code != 2


def test_a_judge_that_passes_everything_lets_no_broken_release_through(team):
    team.workdir.write("cases.jsonl", rows(50))
    team.workdir.policy({"id": "floor", "metric": "good", "min": 0.8})
    team.cli("run")
    label_honestly(team, team.export("--sample", 50), n_bad=5)
    validated = team.validate("--out", FILE)
    assert validated.code == 0
    team.configure(validations=[FILE])
    team.empty_store()
    team.workdir.write("app.py", WRONG_APP)
    assert team.gate() == NOT_MEASURED
    said = " ".join(validated.out.split())
    assert "caught 0 of 5 labelled failures, and passed 45 of 45" in said
    assert "could pass on 50 cases is 0.0%" in said
    assert "No number of labels would let it pass the rule floor" in said


def test_the_advice_leads_to_a_pass_and_the_floor_shown_is_the_highest(team):
    team.provider.fails = {-1}
    team.workdir.policy({"id": "floor", "metric": "good", "min": 0.8})
    team.cli("run")
    follow(team, team.validate().err, "pass")
    advised = team.validate().out
    assert "at least 5 more labelled failures" in " ".join(advised.split())
    assert "weaker system" in " ".join(advised.split())

    app = (team.workdir.path / "app.py").read_text()
    team.workdir.write("app.py", WRONG_APP)
    follow(team, advised, "fail")
    team.workdir.write("app.py", app)
    assert "more labelled" not in team.validate().out
    [listed] = team.cli("evaluators", "list", "--json").json
    counts = {"n_good": 11, "n_good_passed": 11, "n_bad": 10, "n_bad_caught": 10}
    assert listed["judge_counts"] == counts
    assert re.search(r"10 of 10 +87\.2%", team.cli("evaluators", "list").out)
    for floor, ends in ((0.872, (0, "lower_bound_meets_minimum")), (0.873, NOT_MEASURED)):
        team.workdir.policy({"id": "floor", "metric": "good", "min": floor})
        assert team.gate() == ends
    for command in (["plan"], ["check", "--no-call"], ["run", "--estimate"]):
        assert "label" in team.cli(*command).out


def test_the_advice_names_a_stored_run_that_has_failures(team):
    team.provider.fails = {-1}
    team.cli("run")
    team.label(11)
    team.workdir.write("app.py", WRONG_APP)
    team.cli("run")
    advised = team.validate().out
    assert f"export {team.workdir.store.run('latest').run.id} " in advised
    follow(team, advised, "fail")
    assert "caught 3 of 3" in team.validate().out


def test_skipping_the_outputs_that_it_passed_hides_no_miss(team):
    team.provider.fails = set(range(6))
    team.cli("run")
    sheet = team.export("--sample", 40)
    label_honestly(team, [row for row in sheet if row["scenario_id"] not in ("c6", "c7")], n_bad=6)
    assert "caught 6 of 8" in team.validate().out


def test_a_judge_whose_only_misses_were_skipped_is_not_called_hopeless(team):
    team.cli("run")
    team.hand_in(team.export("--sample", 40)[:38])
    advised = team.validate().out
    assert "caught 0 of 2" in advised and "No number of labels" not in advised
    follow(team, advised, "pass")
    assert "more labelled failure" in " ".join(team.validate().out.split())


def test_a_later_miss_counts_at_once_and_a_later_catch_once_it_is_submitted(team):
    def caught():
        counts = team.cli("evaluators", "list", "--json").json[0]["judge_counts"]
        return counts["n_bad_caught"], counts["n_bad"]

    team.provider.fails = set(range(3))
    team.cli("run")
    label_honestly(team, team.export("--sample", 40), n_bad=3)
    assert team.validate().code == 0
    team.label_failures(40)
    assert caught() == (3, 3)
    assert (team.validate().code, caught()) == (0, (40, 40))
    team.workdir.write("app.py", "def answer(case):\n    return {'answer': -2}\n")
    team.cli("run")
    team.label(2, "fail")
    assert caught() == (38, 40)


def test_a_bundle_is_verified_on_the_widened_interval(team):
    team.cli("run")
    team.label(11)
    team.label_failures()
    assert (team.validate().code, team.gate()[0]) == (0, 0)
    assert team.cli("verify", team.cli("push", "latest", "--to", "out").out.strip()).code == 0


def test_no_sample_is_advised_that_the_suite_cannot_give(team):
    team.workdir.write("cases.jsonl", rows(6))
    team.cli("run")
    follow(team, team.validate().err, "pass")
    refused = team.validate().err
    # A new run has no labels of its own, though its outputs all do.
    gated = " ".join(team.cli("gate").out.split())
    assert ("evaluators validate" in gated, "labels export" in gated) == (True, False)
    assert ("add cases" in refused, "labels export" in refused) == (True, False)
