"""Comparison rules on the base's terms."""

import shutil

import pytest

from support.changes import APP, CHECKS, Change, once_each
from support.workdir import FLOOR, NO_WORSE, Workdir, rows


@pytest.fixture
def change(tmp_path, monkeypatch):
    change = Change(tmp_path, monkeypatch)
    change.work.write("cases.jsonl", rows(70))
    change.work.policy(NO_WORSE)
    return change


def publish(change, bucket):
    change.repository.switch("main")
    assert change.work.cli("gate", "--baseline", bucket, "--push", bucket).code == 0
    change.repository.switch("change")


def assert_regressed(done):
    [blocking] = done.json["base_terms"]["blocking"]
    assert (done.code, blocking["rule_id"], blocking["state"]) == (4, "no-worse", "FAIL")
    assert blocking["estimate"] == pytest.approx(-20 / 70)


@pytest.mark.parametrize("how", ["stored", "moved"])
def test_deleting_the_regressed_cases_does_not_pass_a_comparison(change, tmp_path, how):
    change.start()
    if how == "stored":
        publish(change, tmp_path / "bucket")
    else:
        change.work = Workdir(shutil.move(change.work.path, change.repository.path / "moved"))
    change.app(wrong=20)
    change.work.write("cases.jsonl", rows(70)[20:])
    baseline = (
        ("--baseline", tmp_path / "bucket") if how == "stored" else ("--baseline-ref", "main")
    )
    assert_regressed(change.gate(*baseline))
    assert change.calls() == change.calls("base") == once_each(70)


def test_a_dropped_comparison_gets_the_fallback_that_the_change_did_not_need(change, tmp_path):
    change.with_python_evaluator()
    change.start().policy({**FLOOR, "min": 0.1})
    change.work.write("checks.py", CHECKS.format(lenient=True))
    change.app(wrong=20)
    (tmp_path / "bucket").mkdir()
    assert_regressed(change.gate("--baseline", tmp_path / "bucket", "--baseline-ref", "main"))
    assert change.calls() == change.calls("base") == once_each(70)


@pytest.mark.parametrize("edited", ["old.yaml", "old.py", None])
def test_a_change_cannot_weaken_the_system_of_its_baseline_config(change, edited):
    work = change.work
    work.config("old.yaml", system={"name": "old", "callable": "old:answer"})
    work.write("old.py", APP.format(wrong=0, side="base"))
    work.write("weak.py", APP.format(wrong=20, side="weak"))
    change.start()
    change.app(wrong=20)
    if edited == "old.yaml":
        work.config("old.yaml", system={"name": "old", "callable": "weak:answer"})
    elif edited:
        work.write("old.py", APP.format(wrong=20, side="weak"))
    done = change.gate("--baseline-config", "old.yaml")
    if edited:
        assert_regressed(done)
        assert done.json["base_terms"]["changes"]["baseline"]
    else:
        assert (done.code, done.json["base_terms"]) == (1, None)
    assert change.calls() == change.calls("base") == once_each(70)


def test_a_change_cannot_adopt_its_baselines_module_and_worsen_it(change):
    work = change.work
    work.config("old.yaml", system={"name": "old", "callable": "old:answer"})
    work.write("old.py", APP.format(wrong=0, side="base"))
    change.start().write("old.py", APP.format(wrong=20, side="weak"))
    work.write("app.py", "import old\n\ndef answer(case):\n    return old.answer(case)\n")
    assert_regressed(change.gate("--baseline-config", "old.yaml"))


def test_a_stored_run_needs_a_baseline_that_ran_the_bases_cases(change, tmp_path):
    work = change.start()
    publish(change, tmp_path / "bucket")
    change.app(wrong=20)
    work.write("cases.jsonl", rows(70)[20:])
    change.repository.commit()
    assert work.cli("gate", "--baseline-ref", "main").code == 0
    again = ("gate", "latest", "--base-ref", "main", "--json")
    assert work.cli(*again, "--without-comparisons").code == 0
    done = work.cli(*again)
    assert (done.code, done.json["base_terms"]["outcome"]) == (4, "broken")
    assert "ran the changed cases, not the base's" in done.err
    assert_regressed(work.cli(*again, "--baseline", tmp_path / "bucket"))


def test_a_merge_does_not_miss_a_file_that_only_the_baselines_calls_read(change, tmp_path):
    work = change.work
    work.config("old.yaml", system={"name": "old", "callable": "old:answer"})
    work.write("old.py", APP.format(wrong="int(open('prompt.txt').read())", side="base"))
    work.write("prompt.txt", "0")
    change.start().write("prompt.txt", "20")
    # The candidate reads it too, while it is imported.
    work.write("app.py", APP.format(wrong=20, side="new") + "\n    open('prompt.txt').close()\n")
    assert_regressed(change.merge(tmp_path / "bucket", "--baseline-config", "old.yaml"))
    assert change.calls() == once_each(70)
