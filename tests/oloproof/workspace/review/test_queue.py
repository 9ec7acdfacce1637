import re

from oloproof.workspace.wire import project_path
from support.review import cases
from support.workdir import RIGHT

UNVALIDATED = ("INSUFFICIENT_EVIDENCE", "evaluator_not_validated")
PASSED = ("PASS", "lower_bound_meets_minimum")
NOT_MEASURED = ("INSUFFICIENT_EVIDENCE", "judge_misses_not_measured")
REWORDED_APP = "def answer(case):\n    return {'answer': 'Well: ' + case['q']}\n"
WEAKER_APP = "def answer(case):\n    return {'answer': 'bad'}\n"


def pushed(team, rows):
    team.suite(rows)
    team.hold_policy()
    return team.push()


def test_labels_validate_correct_and_withdraw_across_runs(team):
    first, reviewer = pushed(team, cases(60)), team.visitor()
    team.workdir.write("app.py", REWORDED_APP)
    second = team.push()
    sample = team.draw(first, 14)
    slots = reviewer.label(sample, most=13)
    # Thirteen agreeing labels would do, but nobody may stop where it suits the judge.
    assert team.decision(first) == team.decision(second) == UNVALIDATED
    assert team.workspace.summary(team.name, first)["metrics"][0]["ppi"]["n_labels"] == 13

    reviewer.label(sample)
    assert (team.decision(first), team.decision(second)) == (PASSED, NOT_MEASURED)
    # The first label stands.
    assert team.visitor().post("queue", sample, slot=slots[0], verdict="fail").status_code == 303
    ppi = team.workspace.summary(team.name, first)["metrics"][0]["ppi"]
    assert (ppi["n_labels"], ppi["correction"], ppi["n_unlabelled"]) == (14, 0, 46)

    later = team.draw(second, 20)
    assert team.decision(first) == PASSED
    reviewer.label(later, lambda slot: "fail", most=3)
    assert team.decision(first) == UNVALIDATED


def test_a_run_with_no_labels_passes_once_the_judge_has_caught_failures_on_its_suite(team):
    reviewer = team.visitor()
    reviewer.label(team.draw(pushed(team, cases(40)), 11))
    team.workdir.write("app.py", REWORDED_APP)
    unlabelled = team.push()
    assert team.decision(unlabelled) == NOT_MEASURED
    team.workdir.write("app.py", WEAKER_APP)
    reviewer.label(team.draw(team.push(), 4), lambda slot: "fail")
    assert team.decision(unlabelled) == PASSED
    assert "<dt>Failures caught</dt><dd>4 of 4</dd>" in team.visitor("pusher").get("queue").text
    elsewhere = pushed(team, cases(40, mark="other"))
    assert team.decision(elsewhere) == ("INSUFFICIENT_EVIDENCE", "judge_not_validated_on_suite")


def test_skipping_hard_cases_earns_no_trust(team):
    run_id, reviewer = pushed(team, cases(24, bad=8)), team.visitor()
    sample = team.draw(run_id, 24)
    reviewer.label(sample, lambda slot: "skip" if slot < 8 else "pass")
    assert team.decision(run_id) == UNVALIDATED
    assert "8 skipped cases" in reviewer.get("queue", sample).text
    assert team.visitor().next_case(sample)[0] < 8

    reviewer.post("queue", sample, "again")
    assert sorted(reviewer.label(sample, lambda slot: "fail")) == list(range(8))
    assert team.decision(run_id) == ("INSUFFICIENT_EVIDENCE", "interval_overlaps_threshold")


def test_a_sample_cannot_be_drawn_again_or_left_for_a_better_one(team):
    run_id, reviewer = pushed(team, cases(40)), team.visitor()
    drawn = reviewer.label(team.draw(run_id, 5), lambda slot: "skip")
    again = team.ask_to_draw(run_id, 6)
    assert (again.status_code, "already drawn" in again.text) == (409, True)
    # Another run with the same outputs goes on in the same order.
    continued = reviewer.label(team.draw(team.push(), 6), lambda slot: "skip")
    assert (len(continued), set(drawn) < set(continued)) == (6, True)

    team.draw(pushed(team, cases(8, mark="abandoned")), 8)
    last = pushed(team, cases(14, mark="easy"))
    reviewer.label(team.draw(last, 14))
    assert team.decision(last) == UNVALIDATED
    assert "<dt>Without a label</dt><dd>14</dd>" in team.visitor("pusher").get("queue").text


def test_a_reviewer_learns_nothing_of_the_verdicts(team):
    team.suite(cases(2, bad=1), egress=["raw_inputs", "raw_outputs", "judge_rationales"])
    team.hold_policy()
    run_id, reviewer = team.push(), team.visitor()
    sample = team.draw(run_id, 2)
    shown = []
    for _ in range(2):
        text = reviewer.get("queue", sample).text
        shown.append(re.sub(r'data-token="[^"]*"|case-\d|"slot" value="\d"', "", text))
        reviewer.label(sample, lambda slot: "skip", most=1)
    assert shown[0] == shown[1].replace(' <span class="quiet">1 skipped</span>', "")

    for page in (reviewer.client.get("/"), reviewer.get("queue"), reviewer.get("queue", sample)):
        said = page.raise_for_status().text.partition("<body>")[2]
        assert not re.search("Agreement|VALIDATED|EVIDENCE|BLOCK|%|no date", said)
    closed = [
        reviewer.get(),
        reviewer.get("runs", run_id),
        reviewer.get("history", metric="good"),
        reviewer.get("compare", candidate=run_id, baseline="other"),
        reviewer.client.get(project_path(team.name, "runs")),
        reviewer.client.get(project_path(team.name, "runs", run_id)),
    ]
    assert {page.status_code for page in closed} == {403}
    for role in ("pusher", "admin"):
        assert team.visitor(role).post("queue", sample, slot=0, verdict="pass").status_code == 403


def test_what_cannot_be_drawn_or_labelled_is_refused(team):
    team.suite(cases(4))
    run_id = team.push()
    assert "cannot decide this run" in team.ask_to_draw(run_id, 2).text
    team.hold_policy()
    team.workspace.change(team.name, require_runners=True)
    assert "No registered runner" in team.ask_to_draw(run_id, 2).text
    team.workspace.change(team.name, require_runners=False)
    wrong = [(run_id, 0), (run_id, 10**9), (run_id, 2, "god"), ("run_absent", 2)]
    assert [team.ask_to_draw(*one).status_code for one in wrong] == [422, 422, 422, 404]

    sample, reviewer = team.draw(run_id, 1), team.visitor()
    slot, _ = reviewer.next_case(sample)
    forms = [((slot + 1) % 4, "pass"), (slot, "maybe"), (-1, "pass"), (10**30, "pass")]
    answers = [reviewer.post("queue", sample, slot=n, verdict=word) for n, word in forms]
    assert [one.status_code for one in answers] == [404, 422, 422, 422]
    assert reviewer.next_case(sample)[0] == slot

    team.name = team.workspace.new_project()
    team.suite(cases(4), evaluators=[RIGHT])
    team.workdir.policy()
    team.hold_policy()
    assert "deterministic" in team.ask_to_draw(team.push(), 2, "right").text
    assert team.visitor().post("queue", sample, slot=slot, verdict="pass").status_code == 404


def test_only_a_private_address_can_be_the_collector(team):
    sample, admin = team.draw(pushed(team, cases(2)), 1), team.visitor("admin")
    for address in ("http://other.test", "https://a.test; script-src *", "https://a.test/x", ""):
        assert admin.post("collector", address=address).status_code == 422
    assert admin.post("collector", address="https://Cases.test:443/").status_code == 303
    policy = team.visitor().get("queue", sample).headers["Content-Security-Policy"]
    assert "connect-src https://cases.test;" in policy
