"""An error's message names its true cause, and advice that can be followed."""

import json
import re
import resource

import duckdb
import pytest

from oloproof.reports.errors import report_error
from oloproof.stdout import print_json
from oloproof_runner.store.errors import store_error
from support.reports import FILES, read
from support.workdir import FLOOR, rows

PYTHON = {"type": "python", "criterion": "right", "function": "checks:right"}


def reports_in_ci(workdir, monkeypatch):
    """Gate with no content allowed, and return the text of each format."""
    monkeypatch.setenv("CI", "true")
    done = workdir.cli("gate", *FILES)
    assert done.code == 3, done.err
    files = (read(workdir, f"report.{suffix}") for suffix in ("md", "html", "xml"))
    return [
        " ".join(re.sub(r"\\|\*\*|</?strong>", "", text).split()) for text in (done.out, *files)
    ]


def test_an_app_that_records_no_trajectory_is_told_how(workdir, monkeypatch):
    steps = {"type": "agent_max_steps", "criterion": "right", "max_steps": 3}
    system = {"name": "bot", "callable": "app:answer", "records": ["agent_trajectory/v1"]}
    workdir.project(rows(5), evaluators=[steps], system=system).policy(FLOOR)
    for text in reports_in_ci(workdir, monkeypatch):
        assert "Next step (change author): Set the app up" in text
        assert "current_case().agent_trajectory(...)" in text


def test_an_evaluator_that_asserts_is_told_to_return_false(workdir, monkeypatch):
    workdir.write("checks.py", "def right(case):\n    assert case.output is None\n")
    workdir.project(rows(5), evaluators=[PYTHON | {"deterministic": True}]).policy(FLOOR)
    for text in reports_in_ci(workdir, monkeypatch):
        assert "Next step (suite owner): Change the evaluator" in text
        assert "To fail a case, return False" in text


def test_an_evaluator_of_scores_is_not_sent_for_labels(workdir):
    workdir.write("checks.py", "def right(case):\n    return 0.9\n")
    workdir.project(rows(5), evaluators=[PYTHON | {"score_range": [0, 1]}]).policy(FLOOR)
    gated = workdir.cli("gate")
    refused = workdir.cli("evaluators", "validate", "right", "--by", "synthetic")
    assert (gated.code, refused.code) == (3, 2)
    for text in (gated.out, refused.err):
        assert "`deterministic: true`" in " ".join(text.split())
        assert "labels export" not in text


def test_a_process_that_gets_too_little_memory_says_so(workdir):
    workdir.project(rows(5))
    limit = 260_000 * 1024
    done = workdir.process(
        "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    )
    assert (done.code, "out of memory" in done.err) == (5, True), done.err


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        ImportError("lib.so: failed to map segment from shared object"),
        RuntimeError("can't start new thread"),
        store_error("store", duckdb.IOException("CHECKPOINT failed.\nOut of Memory Error")),
        store_error("store", duckdb.IOException("CHECKPOINT failed.\nerror: Allocation failure")),
    ],
)
def test_a_lack_of_memory_is_no_bug_and_no_damage(error, capsys):
    assert report_error(error, as_json=False) == 5
    assert capsys.readouterr().err.splitlines()[1].strip() == "out of memory"


@pytest.mark.parametrize("command", ["##[error]", "##vso[task.complete]", "###teamcity[a]"])
def test_json_holds_no_command_for_a_ci_log(command, capsys):
    print_json({"output": f"a\n{command}"})
    printed = capsys.readouterr().out
    assert command.replace("###", "##") not in printed
    assert json.loads(printed) == {"output": f"a\n{command}"}
