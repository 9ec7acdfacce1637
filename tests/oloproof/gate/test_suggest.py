"""`plan --suggest`: the policy that it prints, and the runs that it refuses."""

import socket

import pytest
import yaml

from oloproof.gate.suggest.policy_text import SuggestedRule, policy_text
from oloproof_gatekeeper.policy import RegressionsRule, ReleasePolicy
from oloproof_runner.config.policy import load_policy
from oloproof_runner.settings import read_settings
from support.git import Repository
from support.workdir import ECHO_APP, RIGHT, rows

BROKEN_APP = "def answer(case):\n    return {'answer': case['q'] if case['q'] != 30 else -1}\n"
CRASHING_APP = "def answer(case):\n    return {'answer': case['q'] // (case['q'] != 3)}\n"
CHECKS = """
def score(case):
    return 4

def opinion(case):
    return True
"""
SCORE = {"type": "python", "criterion": "score", "function": "checks:score", "score_range": [1, 5]}
OPINION = {"type": "python", "criterion": "opinion", "function": "checks:opinion"}
MEDIAN = {"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}


def first_run(workdir, cases, **config):
    workdir.write("checks.py", CHECKS)
    (workdir.project(cases, **config).path / "release.yaml").unlink()
    assert workdir.cli("run").code == 0


def suggest(workdir, *arguments):
    """As `plan --suggest > release.yaml` does, which empties the file first."""
    file = workdir.write("release.yaml", "")
    done = workdir.cli("plan", "--suggest", *arguments)
    file.write_text(done.out, "utf-8")
    return done


def rules_of(done):
    return {rule.pop("id"): rule for rule in yaml.safe_load(done.out)["rules"]}


def words(text):
    return " ".join(text.replace("#", " ").split())


def test_the_policy_passes_its_system_and_catches_one_broken_case(workdir):
    cases = [one | {"metadata": {"critical": n in (8, 9)}} for n, one in enumerate(rows(40, 2))]
    first_run(
        workdir,
        cases,
        evaluators=[RIGHT, SCORE | {"deterministic": True}, OPINION],
        metrics=[MEDIAN, MEDIAN | {"id": "p99", "quantile": 0.99}],
        slices=["metadata.critical"],
    )
    done = suggest(workdir)
    rules = rules_of(done)
    assert rules.pop("p50-ceiling")["max"] >= 100
    assert rules == {
        "right-floor": {"metric": "right", "min": 0.57},
        "right-regressions": {"metric": "right", "kind": "regressions"},
        "right-must-pass": {
            "metric": "right",
            "max_failures": 0,
            "scope": "slice/metadata.critical=true",
        },
        "score-floor": {"metric": "score", "min": 3},
    }
    assert "require_validated_evaluators" not in done.out
    for told in ("opinion-floor, opinion-regressions", "not validated", "368 cases"):
        assert told in done.err
        assert told in words(done.out)
    assert "needs a baseline" in done.out
    assert workdir.cli("gate", "latest").code == 3

    Repository.init(workdir.path).commit()
    workdir.write("app.py", BROKEN_APP)
    decisions = workdir.cli("gate", "--baseline-ref", "main", "--json").json["decisions"]
    assert {one["rule_id"]: one["state"] for one in decisions if one["state"] != "PASS"} == {
        "right-regressions": "FAIL"
    }


@pytest.mark.parametrize("on_error", ["missing", "fail"])
def test_a_first_runs_errors_weaken_no_rule_that_counts_cases(workdir, on_error):
    cases = [
        one | {"group_id": f"g{n // 2}", "metadata": {"tags": ["P0"]}}
        for n, one in enumerate(rows(30))
    ]
    evaluator = RIGHT | {"on_execution_error": on_error}
    first_run(workdir, cases, app=CRASHING_APP, evaluators=[evaluator], replicates=2)
    done = suggest(workdir)
    assert yaml.safe_load(done.out)["max_cluster_size"] == 2
    assert "real traffic has no larger" in words(done.out)
    assert rules_of(done)["right-regressions"] == {"metric": "right", "kind": "regressions"}
    assert ("right-must-pass" in rules_of(done)) == (on_error == "missing")
    assert "1 case had an error" in done.err
    assert ("30 cases in slice/metadata.tags=P0 failed" in done.err) == (on_error == "fail")


def test_a_system_that_passes_nothing_gets_the_rule_for_when_it_does(workdir):
    first_run(workdir, rows(3, wrong=3))
    done = suggest(workdir)
    assert list(rules_of(done)) == ["right-regressions"]
    assert "No case passes yet" in done.err


def test_only_a_current_run_of_the_whole_suite_will_do(workdir):
    workdir.project(rows(2))
    assert "First delete the empty release.yaml" in suggest(workdir).err
    for command in ("run", "plan"):
        assert "`oloproof plan --suggest > release.yaml` is refused" in workdir.cli(command).err
    first_run(workdir, rows(2))
    whole = workdir.store.run("latest").run.id
    assert workdir.cli("run", "--no-cache", "--set", "budget.model_calls=1").code == 5
    assert workdir.cli("run", "--limit", 1).code == 0
    done = suggest(workdir)
    assert whole in done.out
    assert list(rules_of(done)) == ["right-regressions"]
    assert "No floor for right" in done.err
    for arguments in (["latest"], ["latest~1"], ["--json"]):
        refused = workdir.cli("plan", "--suggest", *arguments)
        assert (refused.code, "rules:" in refused.out) == (2, False)
    workdir.write("app.py", f"{ECHO_APP}changed = True\n")
    stale = suggest(workdir, whole)
    assert (stale.code, stale.out, "stale" in stale.err) == (2, "", True)


def test_an_unvalidated_judge_alone_gives_no_policy(workdir):
    first_run(workdir, rows(30), evaluators=[OPINION])
    done = suggest(workdir)
    assert (done.code, done.out) == (2, "")
    assert "`oloproof evaluators validate opinion --by NAME`" in done.err
    assert "`deterministic: true`" in done.err


def import_scores(workdir, new, old, *options):
    """Import two tables that fail the given cases of 100, and return a function that gates them."""
    for name, failed in (("new.csv", new), ("old.csv", old)):
        lines = (f"c{n},{int(n not in failed)}\n" for n in range(100))
        workdir.write(name, "case_id,right\n" + "".join(lines))
    files = "new.csv", "--baseline-from", "old.csv", *options
    assert workdir.cli("import", *files).code == 0
    return lambda: workdir.cli("gate", "--from", *files).code


def test_imported_results_get_a_margin_unless_a_run_passed_every_case(workdir):
    import_scores(workdir, range(20), range(10, 30))
    assert "add `--deterministic right` to your `oloproof import`" in words(suggest(workdir).err)

    declared = "--deterministic", "right"
    flaky_rerun = import_scores(workdir, range(20), range(10, 30), *declared)
    done = suggest(workdir)
    assert rules_of(done)["right-no-worse"]["kind"] == "non_inferiority"
    assert "also needs --deterministic right" in done.err
    assert flaky_rerun() == 0
    assert import_scores(workdir, range(20), [], *declared)() == 3

    one_broken = import_scores(workdir, [7], [], *declared)
    assert list(rules_of(suggest(workdir))) == ["right-floor", "right-regressions"]
    assert one_broken() == 3


@pytest.mark.parametrize(
    "name", ["no", "1e3", "a: b #c", "x\nblock_on: []", "é\u2028\x85😀", "##[error]'\"\\", " ~"]
)
def test_a_name_stays_a_name(tmp_path, name):
    rule = RegressionsRule(id=name, metric=name)
    policy = ReleasePolicy(rules=[rule])
    text = policy_text([name], policy, [SuggestedRule(rule, name)], [name])
    (tmp_path / "release.yaml").write_text(text, "utf-8")
    assert load_policy(tmp_path / "release.yaml", read_settings()) == policy
    assert "##[" not in text


def test_a_missing_policy_and_init_lead_to_it(workdir):
    (workdir.project(rows(2)).path / "release.yaml").unlink()
    for done in (workdir.cli("gate"), workdir.cli("plan"), workdir.cli("init", "--ci", "github")):
        assert "oloproof plan --suggest > release.yaml" in done.out + done.err
    workdir.write("a/app.py", ECHO_APP)
    workdir.config("a/b.yaml", dataset="../cases.jsonl")
    assert (
        "--suggest --config a/b.yaml > a/release.yaml"
        in workdir.cli("run", "--config", "a/b.yaml").err
    )
    assert "> new.yaml && mv new.yaml" in workdir.cli("init", "new", "--ci", "gitlab").out


def test_the_judge_example_runs_beside_its_baseline(workdir):
    workdir.cli("init", "--example", "judge")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    for name in ("stand_in.py", "oloproof.yaml"):
        workdir.write(name, (workdir.path / name).read_text().replace("18731", port))
    Repository.init(workdir.path).commit()
    done = workdir.cli("gate", "--baseline-ref", "main", "--json")
    assert [one["reasons"] for one in done.json["decisions"]] == [["evaluator_not_validated"]]
