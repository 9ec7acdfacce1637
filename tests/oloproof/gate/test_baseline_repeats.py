"""A regressions rule with a stored baseline's fallback, and on the base's terms."""

import shutil

import pytest

from support.changes import REASON, Change, N
from support.server import Server
from support.workdir import NOTHING_BROKE, RIGHT

# The calls that confirm a suspect among 30 cases.
ON_CANDIDATE, ON_BASELINE = 14, 4


@pytest.fixture
def change(tmp_path, monkeypatch):
    change = Change(tmp_path, monkeypatch)
    change.work.policy(NOTHING_BROKE)
    return change


def publish(change):
    """Make main's first run, and return the options of a later gate, whose store is empty."""
    prefix = change.log.parent / "main"
    change.repository.commit()
    assert change.work.cli("gate", "--baseline", prefix, "--push", prefix).code == 0
    shutil.rmtree(change.work.path / ".oloproof")
    change.log.write_text("")
    return "--baseline", prefix, "--baseline-ref", "main"


def states(done):
    return [(one["state"], one["reasons"]) for one in done.json["decisions"]]


def test_the_fallback_calls_the_stored_runs_commit_on_the_suspect_alone(change):
    change.work.config(egress=["raw_outputs"])
    options = publish(change)
    # Main's tip has the regression too, and no run. Its repeats would clear the suspect.
    change.app(1, side="tip")
    change.start()
    change.app(1)
    change.work.config(egress=["raw_outputs"], evaluators=[RIGHT | {"casefold": True}])

    done = change.gate(*options)

    assert (done.code, states(done)) == (1, [("FAIL", ["regressions_exceed_limit"])]), done.err
    assert [one["state"] for one in done.json["base_terms"]["blocking"]] == ["FAIL"]
    assert (change.calls("base"), change.calls("tip")) == ({0: ON_BASELINE}, {})
    assert change.calls().total() == N - 1 + ON_CANDIDATE
    assert change.work.cli("runs").out.count("run_") == 2
    change.log.write_text("")
    assert states(change.work.cli("gate", "latest", *options, "--json")) == states(done)
    assert change.work.cli("compare", "latest", options[1]).code == 1
    assert change.log.read_text() == ""


def test_a_workflow_variable_that_breaks_a_case_cannot_clear_it(change, monkeypatch):
    app = change.work.path / "app.py"
    app.write_text(app.read_text().replace(">= 0", '>= int(os.getenv("LEAST", 0))'))
    options = publish(change)
    change.repository.branch("change")
    change.work.write("../.github/workflows/gate.yml", {"env": {"LEAST": 1}})
    monkeypatch.setenv("LEAST", "1")
    # The stored run cannot serve this evaluator, so the fallback runs, and fails that case too.
    change.work.config(evaluators=[RIGHT | {"casefold": True}])

    done = change.gate(*options)

    assert (done.code, states(done)) == (4, [("MANUAL_REVIEW", [REASON])])
    [blocking] = done.json["base_terms"]["blocking"]
    assert blocking["reasons"] == ["suspects_unresolved"]
    assert ".github/workflows/gate.yml has changed" in done.err


def test_a_server_that_the_ref_cannot_start_gets_advice_that_works(change):
    wrong = []
    with Server(lambda call: {"answer": -1 if call.json["q"] in wrong else call.json["q"]}) as app:
        change.work.config(url=app.url)
        assert "`baseline-config`" in change.work.cli("init", "--ci", "github").out
        options = publish(change)
        change.start()
        wrong.append(0)
        change.repository.commit()
        done = change.work.cli("gate", *options)

    step = " ".join(done.out.partition("Next step")[2].partition("\n\n")[0].split())
    assert done.code == 3 and "--baseline-config" in step and "--baseline-ref" not in step


def test_a_change_cannot_escape_the_bases_rule_by_loosening_it(change):
    change.start()
    change.app(1)
    change.work.policy(NOTHING_BROKE | {"max_regressions": 1})

    done = change.gate("--baseline-ref", "main")

    assert (done.code, states(done)) == (4, [("MANUAL_REVIEW", [REASON])])
    assert [one["state"] for one in done.json["base_terms"]["blocking"]] == ["FAIL"]
    assert (change.calls()[0], change.calls("base")[0]) == (ON_CANDIDATE, 1 + ON_BASELINE)
    assert done.json["base_terms"]["n_calls"] == ON_CANDIDATE - 1 + ON_BASELINE
    again = change.work.cli("gate", "latest", "--baseline-ref", "main", "--json")
    assert states(again) == states(done)
