"""`gate --from`, `import` and `scores import`, on files of scores."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from support.git import Repository
from support.judges import read_sheet, write_sheet
from support.workdir import FLOOR, NO_WORSE, NOTHING_BROKE, rows

PLAIN = "--deterministic", "right"


def scores(workdir, name, wrong=(), cases=range(60), took=1):
    lines = (f"c{n},{'fail' if n in wrong else 'pass'},{took}\n" for n in cases)
    workdir.write(name, "case_id,right,latency_ms\n" + "".join(lines))


def gate(workdir, name, *options):
    """Return the exit code and each rule's first reason."""
    done = workdir.cli("gate", "--from", name, *options, "--json")
    assert "decisions" in done.json, done.err
    return done.code, *(one["reasons"][0] for one in done.json["decisions"])


def test_two_files_are_gated_with_no_config_once_their_scorer_is_declared(workdir):
    scores(workdir, "old.csv", wrong=[0])
    scores(workdir, "new.csv", cases=reversed(range(60)))
    pair = "new.csv", "--baseline-from", "old.csv"
    advice = workdir.cli("gate", "--from", *pair).err.partition("alone: oloproof ")[2]
    compared = workdir.cli(*shlex.split(advice.splitlines()[0]), "--json")
    assert (compared.code, compared.json["differences"][0]["estimate"]) == (
        0,
        pytest.approx(1 / 60),
    )
    workdir.policy(FLOOR, NO_WORSE)
    assert gate(workdir, *pair) == (3, *["evaluator_not_validated"] * 2)
    done = workdir.cli("gate", "--from", *pair, *PLAIN, "--push", "./pushed")
    assert done.code == 0
    assert "Declared with --deterministic, and so not validated: right." in done.out
    assert "distinct input" not in done.out
    assert workdir.cli("verify", done.err.partition("Pushed to ")[2].strip()).code == 0
    assert workdir.cli("gate", "latest").code == 0
    assert gate(workdir, "new.csv", "--baseline-from", "new.csv", *PLAIN) == (
        3,
        "lower_bound_meets_minimum",
        "baseline_not_distinct",
    )


def test_identical_files_are_compared_only_as_two_named_versions(workdir):
    for name in ("old.csv", "new.csv"):
        scores(workdir, name)
    workdir.policy(NO_WORSE)
    named = *PLAIN, "--system-version", "2"
    assert gate(workdir, "new.csv", "--baseline-from", "old.csv", *PLAIN)[0] == 3
    assert gate(workdir, "new.csv", "--baseline-from", "./new.csv", *named)[0] == 3
    assert gate(workdir, "new.csv", "--baseline-from", "old.csv", *named)[0] == 0


def test_a_rerun_of_failures_never_passes(workdir):
    scores(workdir, "old.csv", wrong=range(5))
    scores(workdir, "rerun.csv", cases=range(5))
    workdir.policy({"id": "all", "metric": "right", "max_failures": 0}, NOTHING_BROKE)
    assert workdir.cli("gate", "--from", "old.csv", *PLAIN, "--push", "./pushed").code == 1
    refused = workdir.cli("gate", "--from", "rerun.csv", *PLAIN)
    assert (refused.code, "only cases that failed in run_" in refused.err) == (2, True)
    shutil.rmtree(workdir.path / ".oloproof")
    [manifest] = (workdir.path / "pushed").rglob("manifest.json")
    found = gate(workdir, "rerun.csv", *PLAIN, "--baseline", manifest.parent)
    assert found == (3, "cases_absent", "cases_absent")


def test_absent_cases_withhold_only_the_rules_that_they_could_change(workdir):
    scores(workdir, "old.csv")
    scores(workdir, "new.csv", cases=[*range(59), 60])
    loose, strict = FLOOR | {"min": 0.5}, {"id": "all", "metric": "right", "max_failures": 0}
    workdir.policy(loose, strict, NOTHING_BROKE)
    found = gate(workdir, "new.csv", "--baseline-from", "old.csv", *PLAIN)
    assert found == (3, "lower_bound_meets_minimum", "cases_absent", "cases_absent")


def test_an_unrelated_suite_is_neither_a_baseline_nor_the_source_of_a_rerun(workdir):
    workdir.policy(FLOOR | {"min": 0.1})
    scores(workdir, "old.csv", cases=range(20))
    scores(workdir, "new.csv", cases=range(20), took=2)
    workdir.write("other.csv", "id,tone\n" + "".join(f"c{n},{n > 20}\n" for n in range(30)))
    push = "--push", "./pushed"
    first = workdir.cli("gate", "--from", "old.csv", *PLAIN, *push, "--json").json["run_id"]
    workdir.policy({"id": "tone", "metric": "tone", "min": 0.01}, name="other.yaml")
    other = "other.csv", "--deterministic", "tone", "--policy", "other.yaml"
    assert gate(workdir, *other, *push)[0] == 0
    for place in ("latest", "./pushed"):
        done = workdir.cli("gate", "--from", "new.csv", *PLAIN, "--baseline", place)
        assert (done.code, f"Baseline {first}" in done.out) == (0, True), done.err


def test_blocked_results_are_no_baseline_however_often_they_are_imported(workdir):
    scores(workdir, "good.csv")
    scores(workdir, "bad.csv", wrong=range(30))
    scores(workdir, "still-bad.csv", wrong=range(30), took=2)
    workdir.policy(NO_WORSE)
    workdir.cli("import", "good.csv", *PLAIN)
    assert [gate(workdir, "bad.csv", *PLAIN, "--baseline", "latest")[0] for _ in range(2)] == [1, 1]
    assert len(workdir.store.runs(9)) == 2
    workdir.cli("import", "bad.csv", *PLAIN, "--system-version", "2")
    assert gate(workdir, "still-bad.csv", *PLAIN, "--baseline", "latest")[0] == 1


def test_a_suspect_stays_unresolved_and_the_advice_can_be_followed(workdir):
    scores(workdir, "old.csv")
    scores(workdir, "new.csv", wrong=[3])
    pair = "new.csv", "--baseline-from", "old.csv", *PLAIN
    workdir.policy(NOTHING_BROKE)
    done = workdir.cli("gate", "--from", *pair, "--summary", "markdown")
    assert (done.code, "confirm: false" in done.out) == (3, True)
    assert [
        one for one in ("--baseline-ref", "--baseline-config", "oloproof run") if one in done.out
    ] == []
    workdir.policy(NOTHING_BROKE | {"confirm": False})
    assert gate(workdir, *pair) == (1, "regressions_exceed_limit")


def test_a_commit_passes_neither_by_a_second_try_nor_by_a_weaker_policy(workdir):
    workdir.policy(FLOOR)
    workdir.write(".gitignore", "*.csv\n.oloproof\n")
    repository = Repository.init(workdir.path)
    repository.commit()
    base = repository.head
    scores(workdir, "out.csv", wrong=range(30))
    assert gate(workdir, "out.csv", *PLAIN)[0] == 1
    scores(workdir, "out.csv")
    assert workdir.cli("gate", "--from", "out.csv", *PLAIN).code == 4
    scores(workdir, "out.csv", wrong=range(30))
    workdir.policy(FLOOR | {"min": 0.1})
    repository.commit()
    assert gate(workdir, "out.csv", *PLAIN, "--base-ref", base)[0] == 4


def test_a_validation_carries_to_the_next_file(workdir):
    def scored(name, wrong):
        scores(workdir, f"{name}.csv", wrong, range(120))
        answers = [{"case_id": f"c{n}", "input": n, "output": f"{name} {n}"} for n in range(120)]
        workdir.write("answers.jsonl", answers)
        return "scores", "import", f"{name}.csv", "--answers", "answers.jsonl", "--json"

    workdir.policy(FLOOR | {"min": 0.5})
    assert workdir.cli(*scored("first", range(40))).code == 0
    workdir.cli(
        "labels", "export", "latest", "--criterion", "right", "--sample", 120, "--out", "s.csv"
    )
    sheet = read_sheet(workdir.path / "s.csv")
    filled = [row | {"passed": "fail" if int(row["input"]) < 40 else "pass"} for row in sheet]
    write_sheet(workdir.path / "s.csv", filled)
    assert workdir.cli("labels", "import", "s.csv", "--by", "synthetic").code == 0
    validated = workdir.cli(
        "evaluators", "validate", "right", "--by", "synthetic", "--out", "v.json"
    )
    assert validated.code == 0, validated.err
    shutil.rmtree(workdir.path / ".oloproof")
    workdir.write("oloproof.yaml", {"validations": ["v.json"]})
    assert workdir.cli(*scored("second", ()), "--policy", "release.yaml").code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gate --from a.csv --deterministic rigth", "Did you mean 'right'?"),
        ("gate --from a.csv --baseline-ref main", "--baseline-ref cannot be used with --from"),
        ("gate --from a.csv b.csv", "repeat --from or quote a pattern"),
        ("gate --from a.csv --baseline-from a.csv --baseline latest", "a baseline from a file"),
        ("gate --baseline-from a.csv", "add --from FILE"),
        ("gate --from a.csv --junit a.csv", "it is a file of the project"),
        ("import a.csv --format tsv", "there is no format 'tsv'"),
        ("import a.csv --score-range right=5,1", "the lowest score, then a higher one"),
        ("import a.csv a.csv", "To compare two, use --baseline-from"),
        ("import two.csv", "--select 'model a'\n        --select b"),
        ("import two.csv --select b --baseline-select c", "the file has no system 'c'"),
        ("import a.csv --config typo.yaml", "typo.yaml:1: metrics[0]: no scorer is named 'rigth'"),
        ("gate a.csv", "oloproof gate --from a.csv"),
        ("gate --config a.csv", "oloproof gate --from a.csv"),
        ("gate --config replay.yaml", "oloproof gate --from a.csv"),
        ("inspect a.csv", "oloproof gate --from a.csv"),
        ("check --config suite.yaml", "oloproof gate --from a.csv"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_stored(workdir, arguments, message):
    scores(workdir, "a.csv")
    workdir.write("two.csv", "case_id,system,right\n1,model a,1\n1,b,0\n")
    workdir.write("typo.yaml", "metrics: [{id: all, type: every_replicate, criterion: rigth}]")
    workdir.config("suite.yaml", dataset="a.csv")
    workdir.write("cases.jsonl", rows(1))
    workdir.config("replay.yaml", system={"name": "app", "recorded": "a.csv"})
    workdir.policy()
    done = workdir.cli(*arguments.split())
    assert (done.code, message in done.err) == (2, True), done.err
    assert not workdir.store.has_runs()


@pytest.mark.component
def test_tau_benchs_rewards_give_its_published_reliability(workdir):
    metrics = [
        {"id": f"k{k}", "type": "pass_all_k", "source": "reward", "k": k} for k in range(1, 5)
    ]
    workdir.write("oloproof.yaml", {"metrics": metrics})
    rewards = Path(os.environ["SHARED_DATA"], "tau-bench", "rewards.csv")
    found = workdir.cli("import", rewards, "--json").json["metrics"]
    assert [round(one["estimate"], 3) for one in found] == [0.42, 0.42, 0.273, 0.22, 0.2]


def test_a_sign_off_holds_for_the_same_results_and_no_baseline_lingers(workdir):
    scores(workdir, "old.csv")
    scores(workdir, "new.csv", wrong=[3])
    pair = "new.csv", "--baseline-from", "old.csv", *PLAIN
    workdir.policy(NOTHING_BROKE)
    assert gate(workdir, *pair) == (3, "suspects_unresolved")
    workdir.cli("signoff", "latest", "--by", "first", "--reason", "the case is known to be flaky")
    workdir.cli("signoff", "latest", "--by", "second", "--approve")
    assert gate(workdir, *pair) == (0, "suspects_unresolved")
    assert gate(workdir, "new.csv", *PLAIN) == (3, "interval_unavailable")
