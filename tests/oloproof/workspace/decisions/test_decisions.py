"""Nothing that a push says is believed, and what a pull request can edit is pinned or shown."""

from oloproof.bundles.rows import encode
from support.bundles import editing
from support.workdir import FLOOR, NO_WORSE, RIGHT, rows, wait_until

OWN_CHECK = {"type": "python", "criterion": "right", "function": "app:check", "deterministic": True}
WITH_CHECK = "def answer(case):\n    return 1\n\ndef check(case):\n    return True\n"
ON_SLICE = {**NO_WORSE, "margin": 0.5, "scope": "slice/metadata.lang=pt", "min_support": 10}
FAMILY = [{"id": "slices", "rules": ["no-worse"]}]


def reasons(decided):
    return {one["rule_id"]: one["reasons"] for one in decided["decisions"]}


def notes(decided):
    return " ".join(decided["notes"])


def test_the_workspace_decides_on_its_own_policy_and_again_when_that_changes(team):
    team.suite(rows(40, wrong=20))
    team.workdir.policy({**FLOOR, "min": 0.1})
    team.hold_policy(FLOOR)
    run_id = team.run()
    first = team.push()
    assert reasons(first) == {"floor": ["upper_bound_below_minimum"]}
    assert first["exit_code"] == 1
    assert team.push() == first

    team.hold_policy({**FLOOR, "min": 0.2})
    [listed] = team.workspace.client.get(f"/v1/projects/{team.name}/runs").json()["runs"]
    assert (listed["run_id"], listed["verdict"]["exit_code"], listed["stale"]) == (run_id, 0, False)

    team.hold_policy({**FLOOR, "metric": "absent"})
    assert reasons(team.decision()) == {"floor": ["workspace_cannot_decide"]}
    assert team.decision()["metrics"][0]["estimate"] == 0.5


def test_older_runs_are_decided_again_in_the_background(team):
    team.run()
    for bundle in team.copies(11):
        assert team.upload(bundle).json()["verdict"]["exit_code"] == 3
    team.hold_policy(FLOOR)

    def states():
        runs = team.workspace.client.get(f"/v1/projects/{team.name}/runs").json()["runs"]
        return [(run["stale"], run["verdict"]["exit_code"]) for run in runs]

    wait_until(lambda: states() == [(False, 0)] * 11)


def test_a_pushed_metric_and_verdict_count_for_nothing(team):
    team.suite(rows(40, wrong=20))
    team.hold_policy(FLOOR)
    team.run()
    bundle = team.bundle()
    with editing(bundle, "run.json") as document:
        document["metrics"][0] |= {"estimate": 1, "interval": {"lower": 1, "upper": 1}}
        document["gate"] |= {"exit_code": 0, "release_action": "ALLOW", "verdict": None}
    decided = team.upload(bundle).json()
    assert (decided["verdict"]["exit_code"], decided["metrics"][0]["estimate"]) == (1, 0.5)


def test_a_judge_cannot_claim_trust(team):
    claims = [
        ("rubric_judge", "DETERMINISTIC", None),
        ("rubric_judge", "VALIDATED", None),
        ("made_up", "DETERMINISTIC", None),
        ("exact_match", "DETERMINISTIC", "m-1"),
    ]
    team.hold_policy(FLOOR)
    team.run()
    for (kind, trust, served_model), bundle in zip(claims, team.copies(4), strict=True):
        with editing(bundle, "run.json") as document:
            document["run"]["evaluators"][0] |= {"type": kind, "trust": trust}
            document["standings"]["right"]["trust"] = trust
        with editing(bundle, "cases.jsonl") as cases:
            cases[0]["judgments"]["right"]["served_model"] = served_model
        [decision] = team.upload(bundle).json()["verdict"]["decisions"]
        assert decision["reasons"] == ["evaluator_not_validated"], kind
        assert "in the workspace's queue" in decision["advice"]["line"]


def test_pushed_labels_withhold_and_correct_nothing(team):
    team.hold_policy(FLOOR, require_validated_evaluators=False)
    team.run()
    bundle = team.bundle()
    with editing(bundle, "run.json") as document:
        document["run"]["evaluators"][0]["type"] = "rubric_judge"
        document["standings"]["right"]["labels"] = dict.fromkeys(range(20), True)
    decided = team.upload(bundle).json()
    assert decided["verdict"]["decisions"][0]["reasons"] == ["ppi_not_verified"]
    assert decided["metrics"][0]["ppi"] is None


def test_python_is_deterministic_only_once_pinned(team):
    team.suite(app=WITH_CHECK, evaluators=[OWN_CHECK])
    team.hold_policy(FLOOR)
    team.run()
    assert reasons(team.push()) == {"floor": ["evaluator_not_validated"]}
    team.admin("project", "pin", "latest")
    assert team.decision()["exit_code"] == 0


def test_an_edited_evaluator_is_shown_and_under_a_pin_withheld(team):
    team.suite(rows(40, wrong=20))
    team.hold_policy(FLOOR)
    honest = team.run()
    team.push()
    team.suite(rows(40, wrong=20), evaluators=[{**RIGHT, "type": "regex", "pattern": ".*"}])
    edited = team.run()
    assert f"Changed since {honest}: the evaluator 'right'" in notes(team.push())
    team.suite(rows(40, wrong=20)[20:])
    trimmed = team.run()
    team.push()

    team.admin("project", "pin", honest)
    for run_id, why in ((edited, "the evaluator 'right'"), (trimmed, "the cases (20 here, 40")):
        decided = team.decision(run_id)
        assert (decided["exit_code"], decided["reasons"]) == (3, ["workspace_cannot_decide"])
        assert why in notes(decided)
        assert "policy" not in decided["decisions"][0]["advice"]["line"]
    team.admin("project", "pin", honest, "--any-suite")
    assert [team.decision(run_id)["exit_code"] for run_id in (honest, edited, trimmed)] == [1, 3, 0]
    team.admin("project", "unpin")
    assert team.decision(edited)["reasons"] == []


def test_an_early_stop_counts_only_by_the_workspaces_plan(team):
    plan = {"early_stopping": True, "early_stopping_seed": 7, "early_stopping_batch_size": 25}
    team.suite(rows(200))
    team.workdir.policy(**plan)
    team.hold_policy(FLOOR, **plan)
    team.run()
    decided = team.push()
    assert (decided["status"], decided["exit_code"]) == ("DECIDED_EARLY", 0)
    for key, other in zip(plan, (False, 8, 30), strict=True):
        team.hold_policy(FLOOR, **plan | {key: other})
        decided = team.decision()
        assert (decided["completeness"], decided["exit_code"]) == ("PARTIAL", 5)


def test_a_comparison_rule_is_never_skipped_and_an_admin_can_fix_the_baseline(team):
    team.hold_policy(NO_WORSE | {"margin": 0.2})
    good = team.run()
    assert reasons(team.push()) == {"no-worse": ["interval_unavailable"]}
    team.suite(app="def answer(case):\n    return {'answer': -5}\n")
    weak = team.run()
    team.suite(app="def answer(case):\n    return {'answer': -6}  # no better\n")
    team.run()
    comparison = team.workdir.cli("compare", "latest", weak, "--json").out
    comparison_id = team.workdir.store.documents("comparison")[0]["id"]
    assert comparison_id in comparison
    decided = team.push(comparison_id, "--comparison")
    assert (decided["baseline_run_id"], decided["exit_code"]) == (weak, 0)
    assert f"The pusher chose the baseline, {weak}" in notes(decided)
    assert team.workdir.cli("push", "latest", "--comparison").code == 2

    team.admin("project", "set", "--baseline", good)
    decided = team.decision()
    assert (decided["baseline_run_id"], decided["exit_code"]) == (good, 1)
    listed = team.workspace.client.get(f"/v1/projects/{team.name}/runs").json()["runs"]
    assert weak not in [run["run_id"] for run in listed]


def test_a_withheld_slice_is_decided_from_its_counts_or_not_at_all(team):
    cases = [
        row | {"metadata": {"lang": "pt" if n % 2 else "en"}} for n, row in enumerate(rows(40))
    ]
    team.suite(cases, slices=["metadata.lang"], min_slice_support=10)
    team.workdir.policy(ON_SLICE, families=FAMILY)
    team.hold_policy(ON_SLICE, families=FAMILY)
    team.run("gate", "--baseline", team.run())
    assert reasons(team.push()) == {"no-worse": ["lower_bound_above_margin"]}
    team.hold_policy(ON_SLICE | {"scope": "slice/metadata.lang=en"}, families=FAMILY)
    assert reasons(team.decision())["no-worse"][0] == "workspace_cannot_decide"


def test_must_pass_cases_are_decided_from_their_counts_without_a_baseline(team):
    cases = [row | {"metadata": {"vip": n < 3}} for n, row in enumerate(rows(6, wrong=1))]
    rule = {"id": "vip", "metric": "right", "max_failures": 1, "scope": "slice/metadata.vip=true"}
    team.suite(cases)
    team.workdir.policy(rule)
    team.hold_policy(rule | {"max_failures": 0})
    team.run()
    assert reasons(team.push()) == {"vip": ["observed_failures_exceed_limit"]}
    team.hold_policy(rule | {"scope": "slice/metadata.vip=false", "block_on": ["FAIL"]})
    decided = team.decision()
    assert (decided["exit_code"], reasons(decided)["vip"][0]) == (3, "workspace_cannot_decide")


def test_a_scope_of_the_workspace_is_found_in_rows_that_match_their_signature(team, monkeypatch):
    cases = [row | {"metadata": {"vip": n < 3}} for n, row in enumerate(rows(4, wrong=1))]
    rule = {"id": "vip", "metric": "right", "max_failures": 0, "scope": "slice/metadata.vip=True"}
    team.suite(cases, egress=["raw_inputs"])
    team.hold_policy(rule, rule | {"id": "none", "scope": "slice/metadata.x=1"}, block_on=["FAIL"])
    public = team.workdir.cli("runner", "keygen", "--out", "key.pem").out.strip()
    team.admin("runner", "add", "ci", public)
    team.workspace.change(team.name, require_runners=True)
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", "key.pem")
    team.run()
    expected = {"vip": ["observed_failures_exceed_limit"], "none": ["no_observations"]}
    assert reasons(team.push()) == expected

    def unmarked(case_result, allowed):
        row = encode(case_result, allowed)
        row["scenario"]["metadata"] = {"vip": case_result.case.position > 0}
        return row

    monkeypatch.setattr("oloproof.bundles.rows.encode", unmarked)
    team.run()
    assert reasons(team.push())["vip"] == ["workspace_cannot_decide"]


def test_reuse_counts_unless_the_project_forbids_it(team):
    team.hold_policy(FLOOR)
    fresh = team.run("run")
    team.push()
    team.run("run")
    assert team.push()["exit_code"] == 0
    team.admin("project", "set", "--forbid-reuse")
    assert reasons(team.decision()) == {"floor": ["execution_not_verified"]}
    assert team.decision(fresh)["exit_code"] == 0
    assert "--no-cache" in team.decision()["decisions"][0]["advice"]["line"]

    team.hold_policy(FLOOR, block_on=["FAIL"])
    decided = team.decision()
    assert (decided["exit_code"], decided["decisions"][0]["state"]) == (3, "INSUFFICIENT_EVIDENCE")
    team.hold_policy(FLOOR, block_on=["MANUAL_REVIEW"])
    assert "Not every rule passed" in team.admin("decision").out
    assert "Not every rule passed" not in team.admin("decision", fresh).out


def test_an_unsigned_failure_blocks_wherever_a_failure_would(team):
    team.suite(rows(40, wrong=20))
    team.hold_policy(FLOOR, block_on=["FAIL"])
    public = team.workdir.cli("runner", "keygen", "--out", "key.pem").out.strip()
    team.admin("runner", "add", "ci", public)
    team.admin("project", "set", "--require-runners")
    team.run()
    decided = team.push()
    assert (decided["exit_code"], reasons(decided)) == (3, {"floor": ["execution_not_verified"]})


def test_a_push_gates_no_run_that_is_stale_here(team):
    team.hold_policy(FLOOR)
    team.run()
    team.workdir.write("app.py", "broken(")
    decided = team.push()
    assert (decided["exit_code"], reasons(decided)) == (3, {"floor": ["evidence_stale"]})
    assert team.push("--allow-stale")["exit_code"] == 0
    assert team.workdir.cli("push").code == 0


def test_a_run_cut_short_exits_5_even_where_it_cannot_be_decided(team):
    team.suite(budget={"model_calls": 10})
    team.run("run")
    decided = team.push()
    assert decided["exit_code"] == 5
    assert decided["reasons"] == ["workspace_cannot_decide", "partial_run"]
    team.hold_policy({**FLOOR, "metric": "absent"}, block_on_partial_run=False)
    assert team.decision()["exit_code"] == 3


def test_edited_cases_are_named_as_such(team):
    team.hold_policy(FLOOR)
    team.run()
    team.push()
    team.suite(rows(40, wrong=1))
    team.run()
    assert "the cases (as many, but edited)" in notes(team.push())
