import json

import pytest

from oloproof_runner.errors import ConfigError
from support.systems import call_all, opened, outcome

RECORDED = {"recorded": "answers.jsonl"}


def row(case_id, given="q", output="a"):
    return json.dumps({"case_id": case_id, "input": given, "output": output}) + "\n"


def test_a_case_gets_its_answer_only_if_the_input_matches(tmp_path):
    rows = [
        row(0, {"a": 1, "b": 2}, 2**64 + 1),
        "\n",
        row("1", "old"),
        row(2, True),
        row(3, "q", None),
    ]
    (tmp_path / "answers.jsonl").write_text("".join(rows), encoding="utf-8-sig", newline="\r\n")
    inputs = [{"b": 2, "a": 1}, "new", 1, "q", "q"]
    executions = call_all(RECORDED, inputs, root=tmp_path, budget={"model_calls": 1})
    differs, absent = ("ERROR", "recorded_input_differs"), ("ERROR", "not_recorded")
    assert [outcome(e) for e in executions] == [2**64 + 1, differs, differs, None, absent]
    assert executions[0].latency_ms is None


def test_a_call_that_was_logged_as_an_error_is_no_answer(tmp_path):
    logged = [(None, "timeout"), ("", {"code": 500}), (None, None), ("a", "slow")]
    lines = (
        json.dumps({"case_id": n, "input": "q", "output": output, "error": error})
        for n, (output, error) in enumerate(logged)
    )
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    lost = ("ERROR", "not_recorded")
    executions = call_all(RECORDED, ["q"] * 4, root=tmp_path)
    assert [outcome(e) for e in executions] == [lost, lost, None, "a"]


def test_the_identity_follows_the_file_and_nothing_is_reused(tmp_path):
    systems = []
    for output in "ab":
        (tmp_path / "answers.jsonl").write_text(row(0, output=output))
        systems.append(opened(RECORDED, root=tmp_path))
    assert systems[0].record.identity != systems[1].record.identity
    assert not systems[0].reusable


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ((row(7) + row("7")).encode(), r"jsonl:2: case '7' already has an answer on line 1"),
        (b'{"case_id": "a", "input": 1}', "jsonl:1: the row has no output"),
        (row(None).encode(), "case_id is not a string"),
        (b'{"case_id": ', "not valid JSON"),
        (row(0).encode("utf-16"), "not UTF-8"),
        (b"\n", "has no rows"),
        (None, "cannot be read"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(tmp_path, content, words):
    if content is not None:
        (tmp_path / "answers.jsonl").write_bytes(content)
    with pytest.raises(ConfigError, match=words):
        opened(RECORDED, root=tmp_path)
