import json

import pytest

from oloproof_runner.errors import ConfigError
from support.systems import call_all, opened, outcome

RECORDED = {"recorded": "answers.jsonl"}


def row(case_id, given="q", output="a", **more):
    return json.dumps({"case_id": case_id, "input": given, "output": output, **more}) + "\n"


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
        (
            (row(7, replicate=1) + row("7", replicate=1)).encode(),
            "jsonl:2: line 1 has the same case and replicate",
        ),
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


def mapped(path, **columns):
    return {"recorded": {"path": path, "columns": columns}}


def test_a_row_keeps_its_latency_usage_and_error(tmp_path):
    rows = [
        row(0, latency_ms=12.5, usage={"prompt_tokens": 1000, "completion_tokens": 500}),
        row(1, latency_ms=None, cost_usd=0.25),
        json.dumps({"case_id": 2, "input": "q", "error": "it broke", "latency_ms": 30}),
    ]
    (tmp_path / "answers.jsonl").write_text("".join(rows))
    price = {"model": "m", "input_per_mtok": 1000, "output_per_mtok": 2000}
    calls = call_all({**RECORDED, "priced_as": "m"}, ["q"] * 3, root=tmp_path, pricing=[price])
    assert [(e.latency_ms, e.input_tokens, e.output_tokens, e.cost_usd) for e in calls] == [
        (12.5, 1000, 500, 2),
        (None, None, None, 0.25),
        (30, None, None, None),
    ]
    assert calls[2].error_message == "answers.jsonl:3 has an error: it broke"


@pytest.mark.parametrize(
    "given",
    [
        *({"latency_ms": bad} for bad in (-1, "NaN", "slow", 1e300, True, [5])),
        {"cost_usd": "$0.25"},
        {"usage": {"prompt_tokens": 1.5}},
    ],
    ids=str,
)
def test_a_bad_measurement_is_refused_unless_it_is_left_unread(tmp_path, given):
    (tmp_path / "answers.jsonl").write_text(row(0, **given))
    with pytest.raises(ConfigError, match=r"jsonl:1: \w+: is not a (whole )?number from 0"):
        opened(RECORDED, root=tmp_path)
    unread = mapped("answers.jsonl", latency_ms=None, cost_usd=None, input_tokens=None)
    assert [outcome(e) for e in call_all(unread, ["q"], root=tmp_path)] == ["a"]


def test_a_table_is_read_as_a_data_frame_saves_it(tmp_path):
    (tmp_path / "log.csv").write_text("id,output,error,latency_ms\n0.0,a,NA,NA\n 1.0,b,[],5.0\n")
    calls = call_all(mapped("log.csv", case_id="id"), ["q"] * 2, root=tmp_path)
    assert [(outcome(e), e.latency_ms) for e in calls] == [("a", None), ("b", 5)]


def test_a_table_is_read_by_its_own_columns(tmp_path):
    table = "Task,Reply,Problem,ms\n0,yes,,5\n1,half,timed out,\n2,,,\n3,no,FALSE,7\n"
    (tmp_path / "log.csv").write_text(table)
    system = mapped("log.csv", case_id="task", output="reply", error="problem", latency_ms="ms")
    calls = call_all(system, ["q"] * 4, root=tmp_path)
    lost = ("ERROR", "not_recorded")
    assert [outcome(e) for e in calls] == ["yes", lost, lost, "no"]
    assert [e.latency_ms for e in calls] == [5, None, None, 7]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"case_id": "id", "output": "a.txt"}, "no row has 'a.txt'"),
        ({"case_id": "key", "output": "a.text"}, "jsonl:1: the row has no key"),
        ({"case_id": "id", "output": "a.text", "latency_ms": "took"}, "took: is not a number"),
    ],
)
def test_a_wrong_mapping_is_refused(tmp_path, columns, words):
    (tmp_path / "log.jsonl").write_text('{"id": 0, "a": {"text": "x"}, "took": "2 s"}')
    with pytest.raises(ConfigError, match=words):
        opened(mapped("log.jsonl", **columns), root=tmp_path)


def test_a_path_alone_is_the_same_system_in_either_form(tmp_path):
    (tmp_path / "answers.jsonl").write_text(row(0))
    forms = RECORDED, {"recorded": {"path": "answers.jsonl"}}
    assert len({opened(form, root=tmp_path).record.identity for form in forms}) == 1


@pytest.mark.parametrize(
    ("replicates", "words"),
    [(None, "jsonl:3: this case has 2 rows, but the one on line 2 has 1"), (1, "replicates is 1")],
)
def test_extra_rows_are_never_ignored(tmp_path, replicates, words):
    (tmp_path / "answers.jsonl").write_text(row(0) + row(1) + row(0))
    system = opened(RECORDED, root=tmp_path)
    with pytest.raises(ConfigError, match=words):
        system.count_answers(replicates)


def test_a_trec_run_is_ranked_by_score_and_then_by_id(tmp_path):
    run = (
        "# a comment\n0\tQ0 a 1  1.5 bm25\n1 Q0 z 1 -2 bm25\n0 Q0 b 2 9e0 bm25\n0 Q0 c 3 1.5 bm25\n"
    )
    (tmp_path / "run.txt").write_text(run, encoding="utf-8-sig", newline="\r\n")
    calls = call_all({"recorded": "run.txt"}, ["q"] * 3, root=tmp_path)
    assert [outcome(e) for e in calls] == [["b", "c", "a"], ["z"], ("ERROR", "not_recorded")]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 Q0 a 2 1 x", "an earlier line has this query and document"),
        ("0 Q0 b 2 1 y", "several runs"),
        ("0 Q0 b 2 nan x", "the score is not a finite number"),
        ("0 Q0 b 2 1", "the line has 5 fields, not 6"),
    ],
)
def test_a_bad_trec_run_is_refused(tmp_path, line, words):
    (tmp_path / "run").write_text(f"0 Q0 a 1 2 x\n{line}\n")
    with pytest.raises(ConfigError, match=f"run:2: .*{words}"):
        opened({"recorded": "run"}, root=tmp_path)
