"""A baseline that is really the candidate, or that never answered, passes nothing."""

import subprocess

import pytest

from oloproof import ConfigError, evaluate_comparison
from oloproof.gate.pipeline import Pipeline
from oloproof_runner.errors import HarnessError
from support.server import Server
from support.workdir import ECHO_APP, FLOOR, NO_WORSE, RIGHT, rows

WORSE_APP = "def answer(case):\n    return {'answer': 'oops' if case['q'] % 2 else case['q']}\n"
AGAINST_OLD = ("gate", "--baseline-config", "old/oloproof.yaml")


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def commit(workdir):
    for command in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "state"]):
        git(workdir.path, *command)


@pytest.mark.parametrize("how", [{"callable": "app:answer"}, {"recorded": "answers.jsonl"}])
def test_another_name_makes_no_other_system(workdir, how):
    workdir.project(rows(60), system={"name": "new", **how}).policy(NO_WORSE)
    workdir.write("answers.jsonl", [{"case_id": "c0", "input": {"q": 0}, "output": {}}])
    workdir.config("old.yaml", system={"name": "old", "version": "0", "config": {"a": 1}, **how})
    done = workdir.cli("gate", "--baseline-config", "old.yaml")
    assert done.code == 2 and "own system" in done.err


def test_two_folders_that_import_one_installed_app_are_refused(workdir, tmp_path, monkeypatch):
    shop = {"name": "shop", "callable": "shop:answer"}
    workdir.project(rows(60), system=shop).policy(NO_WORSE)
    workdir.config("old/oloproof.yaml", system=shop)
    commit(workdir)
    workdir.write("../installed/shop.py", WORSE_APP)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    for command in (AGAINST_OLD, ("gate", "--baseline-ref", "main")):
        done = workdir.cli(*command)
        assert done.code == 2 and "one system" in done.err


@pytest.mark.parametrize("copy", [("worktree", "add", "--detach"), ("clone", ".")])
def test_a_second_checkout_does_not_import_todays_editable_install(workdir, monkeypatch, copy):
    workdir.project(rows(60), app="from shop import answer\n").policy(NO_WORSE)
    workdir.write("src/shop.py", ECHO_APP)
    commit(workdir)
    git(workdir.path, *copy, "old")
    workdir.write("src/shop.py", WORSE_APP)
    monkeypatch.setenv("PYTHONPATH", str(workdir.path / "src"))
    assert workdir.cli(*AGAINST_OLD).code == 1


def test_a_baseline_never_reuses_the_candidates_answers(workdir):
    app = """
        import subprocess
        STEP = int(subprocess.check_output(["cat", "step.txt"]))
        def answer(case):
            return {"answer": case["q"] * STEP}
    """
    workdir.project(rows(60), app=app).policy(NO_WORSE)
    workdir.write("step.txt", "1")
    commit(workdir)
    git(workdir.path, "clone", ".", "old")
    workdir.write("step.txt", "2")
    workdir.cli("run")
    assert workdir.cli("gate", "--baseline-ref", "main").code == 1
    assert workdir.cli(*AGAINST_OLD).code == 1


def test_the_report_says_when_the_change_leaves_the_function_alone(workdir):
    app = "def answer(case):\n    open('prompt.txt').close()\n    return {'answer': case['q']}\n"
    workdir.project(rows(60), app=app).policy(NO_WORSE)
    workdir.write("prompt.txt", "one")
    commit(workdir)
    same = workdir.cli("gate", "--baseline-ref", "main")
    assert same.code == 0 and "same identity" in same.out
    workdir.write("prompt.txt", "two")
    other = workdir.cli("gate", "--baseline", "latest").out
    assert "The rule passed." in other and "same identity" not in other


FORWARDING_APP = """
    import json, urllib.request
    def answer(case):
        with urllib.request.urlopen("URL", json.dumps(case).encode()) as response:
            return json.load(response)
"""


def echo(call):
    return {"answer": call.json["q"]}


def served(workdir, url, kind, **keys):
    how = {"callable": "app:answer"}
    if kind == "http":
        how = {"http": {"url": url, "body": {"q": "{{input.q}}"}}}
    system = {"name": "app", "version": "1", **how, **keys}
    workdir.project(rows(60), app=FORWARDING_APP.replace("URL", url), system=system)


def reasons(done):
    return {one["rule_id"]: one["reasons"] for one in done.json["decisions"]}


@pytest.mark.parametrize("kind", ["http", "callable"])
@pytest.mark.parametrize("version", ["1", "2"])
def test_one_server_that_answers_for_both_refs_passes_no_comparison(workdir, kind, version):
    with Server(lambda call: {"answer": "broken"}) as server:
        served(workdir, server.url, kind)
        commit(workdir)
        served(workdir, server.url.replace("127.0.0.1", "localhost"), kind, version=version)
        workdir.policy(NO_WORSE, {**FLOOR, "min": 0}, block_on=["FAIL"])
        done = workdir.cli("gate", "--baseline-ref", "main", "--json")
    assert done.code == 3 and done.json["whose_move"] == "the suite"
    assert reasons(done) == {
        "no-worse": ["baseline_not_distinct"],
        "floor": ["lower_bound_meets_minimum"],
    }
    assert workdir.cli("gate", "latest").code == 3
    assert workdir.cli("compare", "latest", "latest~1").code == 3
    assert workdir.cli("compare", "latest~1", "latest").code == 3
    bundle = workdir.cli("push", "--to", "pub").out.strip()
    assert workdir.cli("verify", bundle).code == 0
    assert "baseline_not_distinct" in (workdir.path / bundle / "run.json").read_text()
    # The checkout's run holds the broken server's answers too.
    assert workdir.cli("gate", "latest", "--baseline", "latest~1").code == 2


@pytest.mark.parametrize("kind", ["http", "callable"])
def test_a_server_that_the_repository_does_not_build_may_answer_for_both(workdir, kind):
    with Server(echo) as server:
        served(workdir, server.url, kind)
        commit(workdir)
        served(workdir, server.url, kind, external_server=True)
        workdir.policy(NO_WORSE)
        assert workdir.cli("gate", "--baseline-ref", "main").code == 0


def test_a_server_that_is_called_again_later_is_another_system(workdir):
    with Server(echo) as server:
        served(workdir, server.url, "http")
        workdir.cli("run")
        workdir.policy(NO_WORSE)
        assert workdir.cli("gate", "--baseline", "latest").code == 0


def test_answers_that_were_reused_from_the_baseline_say_nothing_of_a_server(workdir):
    with Server(echo) as server:
        served(workdir, server.url, "http")
        workdir.policy(NO_WORSE)
        workdir.cli("run")
        server.answer = lambda call: {"answer": "broken"}
        workdir.cli("run")
    done = workdir.cli("compare", "latest", "latest~1", "--json")
    assert (done.code, done.json["gate"]["decisions"][0]["reasons"]) == (
        3,
        ["baseline_not_distinct"],
    )


def test_a_gate_calls_production_again(workdir, monkeypatch):
    def half_right(call):
        return {"answer": -1 if call.json["q"] % 2 else call.json["q"]}

    monkeypatch.chdir(workdir.path)
    with Server(half_right) as ours, Server(half_right) as production:
        workdir.project(rows(60), url=ours.url).policy(NO_WORSE)
        workdir.config("prod.yaml", url=production.url)
        candidate, baseline = (
            {"name": "app", "version": "1", "http": {"url": one.url}} for one in (ours, production)
        )

        def gates():
            result = evaluate_comparison(
                candidate_system=candidate,
                baseline_system=baseline,
                dataset="cases.jsonl",
                evaluators=[RIGHT],
                policy="release.yaml",
            )
            return result.gate.exit_code, workdir.cli("gate", "--baseline-config", "prod.yaml").code

        assert gates() == (0, 0)
        production.answer = echo
        assert gates() == (1, 1)
        n_calls = len(production.calls)
        assert workdir.cli("gate", "--baseline-config", "prod.yaml", "--reuse").code == 1
        assert len(production.calls) == n_calls


@pytest.mark.parametrize(("every", "code"), [(2, 1), (12, 3)])
def test_a_blocked_run_is_a_baseline_only_by_its_id(workdir, every, code):
    workdir.project(rows(60)).policy(NO_WORSE)
    assert workdir.cli("gate").code == 3
    workdir.write("app.py", WORSE_APP.replace("% 2", f"% {every} == 0"))
    assert [workdir.cli("gate", "--baseline", "latest").code for _ in range(2)] == [code, code]
    assert workdir.cli("gate", "--baseline", workdir.store.run("latest").run.id).code == 0


@pytest.mark.parametrize(("every", "edit", "code"), [(2, "# tidied", 1), (12, "", 3)])
def test_a_second_try_is_not_compared_with_the_first(workdir, every, edit, code):
    workdir.project(rows(60)).policy(NO_WORSE)
    workdir.cli("run")
    for ending in ("", edit):
        workdir.write("app.py", WORSE_APP.replace("% 2", f"% {every} == 0") + ending)
        workdir.cli("run")
        done = workdir.cli("compare", "latest", "latest~1")
        assert done.code == code
    first_try = workdir.store.run("latest~1").run.id
    assert first_try in done.out
    assert workdir.cli("gate", "latest").code == code
    assert workdir.cli("compare", "latest", first_try).code == 0


def test_a_mended_system_is_compared_with_the_run_before_it(workdir):
    workdir.project(rows(60), app=WORSE_APP).policy(FLOOR, NO_WORSE)
    assert workdir.cli("run").code == 1
    workdir.write("app.py", ECHO_APP)
    workdir.cli("run")
    assert workdir.cli("compare", "latest", "latest~1").code == 0


@pytest.mark.parametrize("ending", ["no verdict", "partial", "a later block"])
def test_latest_passes_over_a_run_that_no_gate_accepted(workdir, monkeypatch, ending):
    def crash(*_):
        raise HarnessError("the gatekeeper is down")

    workdir.project(rows(60)).policy(NO_WORSE, block_on_partial_run=False)
    workdir.cli("run")
    workdir.write("app.py", WORSE_APP)
    if ending == "no verdict":
        with monkeypatch.context() as patch:
            patch.setattr(Pipeline, "decide", crash)
            assert workdir.cli("gate", "--baseline", "latest").code == 5
    elif ending == "partial":
        workdir.config("short.yaml", budget={"model_calls": 50})
        assert workdir.cli("gate", "--config", "short.yaml", "--baseline", "latest").code == 5
    else:
        workdir.policy(name="floor.yaml")
        workdir.cli("run")
        assert workdir.cli("gate", "latest", "--policy", "floor.yaml").code == 1
    assert workdir.cli("gate", "--baseline", "latest").code == 1


def test_latest_finds_the_baseline_that_a_blocked_gate_ran(workdir):
    workdir.project(rows(60)).policy(NO_WORSE)
    commit(workdir)
    workdir.write("app.py", WORSE_APP)
    assert workdir.cli("gate", "--baseline-ref", "main").code == 1
    assert workdir.cli("gate", "--baseline", "latest").code == 1


def test_a_store_of_blocked_runs_holds_no_baseline(workdir):
    workdir.project(rows(60), app=WORSE_APP).policy(FLOOR, NO_WORSE)
    blocked = workdir.cli("gate", "--json").json["run_id"]
    done = workdir.cli("gate", "--baseline", "latest")
    assert done.code == 2 and f"--baseline {blocked}" in done.err


def test_a_run_of_another_project_is_no_baseline(workdir):
    workdir.project(rows(60), app=WORSE_APP, project="other").policy(NO_WORSE)
    other = workdir.cli("gate", "--json").json["run_id"]
    workdir.config()
    done = workdir.cli("gate", "--baseline", other)
    assert done.code == 2 and "a run of 'other'" in done.err
    workdir.cli("run")
    assert workdir.cli("compare", "latest", other).code == 0
    assert workdir.cli("gate", "latest").code == 3


def test_the_sdk_refuses_an_equal_baseline(workdir, monkeypatch):
    class Bot:
        def answer(self, case):
            return case

    monkeypatch.chdir(workdir.path)
    bot, endpoint = Bot(), {"version": "1", "http": {"url": "http://127.0.0.1:9"}}
    for ours, theirs in (
        (bot.answer, bot.answer),
        ({"name": "new", **endpoint}, {"name": "old", **endpoint}),
    ):
        with pytest.raises(ConfigError, match="the baseline is the candidate"):
            evaluate_comparison(
                candidate_system=ours, baseline_system=theirs, dataset=rows(3), evaluators=[RIGHT]
            )


def test_errors_counted_as_failures_are_no_evidence_of_quality(workdir):
    strict = [{**RIGHT, "on_execution_error": "fail"}]
    workdir.project(rows(60, wrong=30), evaluators=strict).policy(NO_WORSE)
    workdir.config("old/oloproof.yaml")
    workdir.write("old/app.py", "def answer(case):\n    raise OSError('no key')\n")
    done = workdir.cli(*AGAINST_OLD, "--json")
    [decision] = done.json["decisions"]
    assert (done.code, decision["reasons"]) == (3, ["no_observations"])
    assert done.json["whose_move"] == "the infrastructure" and "baseline" in decision["advice"]
    swapped = workdir.cli("compare", "latest~1", "latest", "--json").json["gate"]
    assert (swapped["exit_code"], swapped["whose_move"]) == (1, "the infrastructure")

    workdir.write("old/app.py", "def answer(case):\n    return {'answer': 1 / (case['q'] % 2)}\n")
    done = workdir.cli(*AGAINST_OLD)
    assert done.code == 3 and "errors_could_change_outcome" in done.out
    assert "the baseline lost 15 cases to on_execution_error" in done.out


def test_a_stored_baseline_that_stopped_early_is_named_as_the_obstacle(workdir):
    workdir.project(rows(200)).policy(FLOOR, early_stopping=True)
    workdir.cli("gate")
    workdir.policy({**NO_WORSE, "margin": 0.01})
    [decision] = workdir.cli("gate", "--baseline", "latest", "--json").json["decisions"]
    assert "The baseline stopped early" in decision["advice"] and decision["more_cases"] is None


def test_the_plan_of_a_comparison_pays_for_both_systems(workdir):
    app = """
        from oloproof import current_case
        def answer(case):
            current_case().usage(cost_usd=COST)
            return {"answer": case["q"]}
    """
    workdir.project(rows(10), app=app.replace("COST", "1")).policy(NO_WORSE)
    workdir.write("old/app.py", app.replace("COST", "2"))
    workdir.config("old/oloproof.yaml")
    workdir.cli(*AGAINST_OLD)
    [rule] = workdir.cli("plan", "latest", "--json").json["rules"]
    assert rule["price"]["usd"] == 3 * rule["more_cases"] > 0
