"""Fuzz targets. Each feeds arbitrary bytes to one parser and asserts its invariants."""

import json
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.judges.verdicts import read_verdict
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.store.journal import Journal
from oloproof_runner.store.journal_import import import_journals
from oloproof_runner.store.rows import select
from oloproof_runner.store.tables import EXECUTIONS, schema
from oloproof_runner.systems.http.event_stream import EventStream
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.templates import FieldError, JsonTemplate, fields_in, lookup

# Parts the two inputs of a target that takes two.
SPLIT = b"\x1e"


def _texts(data: bytes) -> tuple[str, str]:
    first, _, second = data.partition(SPLIT)
    return first.decode(errors="surrogateescape"), second.decode(errors="surrogateescape")


def _value(text: str) -> Any:
    try:
        return jsontext.parse(text, 100)
    except ValueError:
        return text


def paths(data: bytes) -> None:
    """A path finds what a walk of the whole value finds there."""
    path, text = _texts(data)
    value = _value(text)
    parts = path.split(".")
    found = value
    for part in parts:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
            part = part.lstrip("0") or part[:1] if len(part) < 19 else ""
        found = found.get(part, ABSENT) if isinstance(found, dict) else ABSENT
    assert pick(value, path) is found


def templates(data: bytes) -> None:
    """No input changes the shape of a body, or is itself read as a template."""
    body, case_input = map(_value, _texts(data))
    absent = [p for p in fields_in(body) if lookup(p, Scenario("a", case_input)) is ABSENT]
    try:
        filled = JsonTemplate(body).fill(Scenario("a", case_input))
    except FieldError as error:
        assert error.path in absent
        return
    assert not absent
    jsontext.dumps(filled).encode()
    _assert_same_shape(body, filled, case_input)


def _assert_same_shape(body: Any, filled: Any, case_input: Any) -> None:
    if isinstance(body, dict | list):
        keys = list(body) if isinstance(body, dict) else list(range(len(body)))
        assert type(filled) is type(body) and len(filled) == len(body)
        for key in keys:
            _assert_same_shape(body[key], filled[key], case_input)
    elif not (values := [lookup(p, Scenario("a", case_input)) for p in fields_in(body)]):
        assert filled == body
    elif filled is not values[0]:
        assert all(jsontext.as_text(value) in filled for value in values)


def _read_stream(chunks: list[bytes], framed: bool) -> tuple[Any, ...]:
    stream = EventStream("text", ["usage.tokens"], 100)
    try:
        for chunk in chunks:
            stream.feed(chunk)
        return "text", jsontext.dumps(stream.finish(framed=framed)), stream.found
    except AttemptError as error:
        return "error", error.kind


def events(data: bytes) -> None:
    """A stream gives a text or a named error, however the network cuts it up."""
    for framed in (True, False):
        whole = _read_stream([data], framed)
        for size in (1, 7):
            chunks = [data[start : start + size] for start in range(0, len(data), size)]
            assert _read_stream(chunks, framed) == whole


def verdicts(data: bytes) -> None:
    """A verdict is one that the reply spells, and never a copy of the case."""
    reply, case = _texts(data)
    for shown in (case, reply):
        try:
            judgment = read_verdict(reply, shown)
        except UnjudgedError:
            continue
        assert json.dumps(judgment.passed) in reply and isinstance(judgment.passed, bool)
        (judgment.rationale or "").encode()
        assert shown != reply, "a reply that only repeats the case gave a verdict"


_RUN = "run_" + "0" * 26


@cache
def _database() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(f"ATTACH ':memory:' AS store; USE store; {schema(1)}")
    return connection


def journals(data: bytes) -> None:
    """Any text is stored exactly, and any damage loses records but never alters or adds one."""
    text, _, damage = data.partition(SPLIT)
    # Long enough, at times, to be stored in pieces.
    said = text.decode(errors="surrogateescape") * 20
    written = [
        Execution(
            position=position,
            replicate=0,
            scenario_id=said,
            key=None,
            status=CallStatus.OK,
            output_json=jsontext.dumps(said),
            earlier_errors=[said],
        )
        for position in range(3)
    ]
    connection = _database()
    connection.execute(
        f"""TRUNCATE runs; TRUNCATE executions; TRUNCATE pieces;
        INSERT INTO runs (number, id, folded_bytes) VALUES (1, '{_RUN}', 0)"""
    )
    with tempfile.TemporaryDirectory() as folder:
        with closing(Journal(Path(folder, _RUN))) as journal:
            for record in written:
                journal.add(record)
        lines = journal.path.read_bytes()
        at, patch = int.from_bytes(damage[:2]) % (len(lines) + 1), damage[2:]
        journal.path.write_bytes(lines[:at] + patch + lines[at + len(patch) :])
        import_journals(connection, Path(folder))
    read = [record for _, record in select(connection, EXECUTIONS, "true", [])]
    positions = [record.position for record in read]
    assert positions == (sorted(set(positions) & {0, 1, 2}) if patch else [0, 1, 2])
    for record in read:
        assert record.scenario_id == jsontext.storable(said)
        assert record.earlier_errors == [record.scenario_id]
        # Content that was stored in pieces is absent if one of them is lost.
        assert record.output == said or (patch and record.output_json is None)


_STREAM = b'data: {"text": "a", "usage": {"tokens": 1}}\r\n\r\n'
# Each target with the inputs that it starts from. Add any that breaks it.
TARGETS: dict[Callable[[bytes], None], list[bytes]] = {
    paths: [b'a.0.b\x1e{"a": [{"b": null}, 2]}', b"01\x1e[1, [2]]", "٠\x1e[1]".encode()],  # noqa: RUF001
    templates: [
        b'{"a": ["{{input.q}}", "x {{ input.r.0 }} {{input}}", 1]}\x1e{"q": {}, "r": ["{{input}}"]}'
    ],
    events: [
        _STREAM * 2 + b"data: [DONE]\n\n",
        b"\xef\xbb\xbf: note\nevent: ping\n\n" + _STREAM + b"event: done\ndata: x",
        b'data: {"type": "message_start"}\r\r' + _STREAM + b'data: {"type": "message_stop"}\n\n',
        b'data: {"text": 1,\ndata: "choices": [{"finish_reason": "stop"}], "done": false}\n\n',
        _STREAM + b'event: error\ndata: {"error": "busy"}\n\n',
    ],
    verdicts: [
        b'```json\n{"pass": true, "rationale": "clear \\u00e9"}\n```\x1eOutput: yes',
        b'<think>{"pass": true}</think>{"pass": false, "rationale": ["x"]}\x1e"pass": false',
        b'so</think> {"a": {"b": 1}} {"pass": true}\x1e<\\/think>',
    ],
    journals: [b"plain", b'\xff"\\\n\x00\x1e\x00\x40"position":1', b"x" * 250 + b"\x1e\x01\x00\n"],
}
