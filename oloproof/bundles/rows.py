"""Encodes and decodes the rows of cases.jsonl and of repeats.jsonl.

A row of the first is one replicate of one case, and a row of the second is one repeat.
"""

from collections.abc import Collection, Iterator
from dataclasses import fields
from typing import Any, TypeVar

from pydantic import TypeAdapter

from oloproof.bundles.format import FORMAT_VERSION
from oloproof_runner.dataset.suite import pair_key
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import private_fields, redact, withheld
from oloproof_runner.records import CaseRecord, Execution, Judgment, Repeat
from oloproof_runner.store import CaseResult
from oloproof_runner.values import jsontext

Json = dict[str, Any]
R = TypeVar("R", CaseRecord, Execution, Judgment, Repeat)

# The parts of a stored dataset row after its id, in order, and the types they may have.
_CONTENT: dict[str, Any] = {
    "input": object,
    "expected": object,
    "metadata": dict,
    "group_id": str | None,
    "time_order": object,
    "from_csv": bool,
}
_ROW_KEYS = {"scenario", "replicate", "execution", "judgments", "artifacts"}
# The fields of a repeat that are JSON text, by the key under which a row holds the value.
_REPEAT_VALUES = {
    key: f"{key}_json"
    for key in ("output", "artifacts", "judgments", "rationales", "judge_errors", "explanations")
}
# Fields that a row stores under another key, or only once for all of its records.
_STORED_ELSEWHERE: dict[type, set[str]] = {
    CaseRecord: {"scenario_id", "row_json"},
    Execution: {"position", "replicate", "scenario_id", "output_json", "artifacts_json"},
    Judgment: {"position", "replicate", "criterion"},
    Repeat: set(_REPEAT_VALUES.values()),
}
_OWN_FIELDS = {
    kind: [f.name for f in fields(kind) if f.name not in elsewhere | private_fields(kind)]
    for kind, elsewhere in _STORED_ELSEWHERE.items()
}
_NEW_IN_FORMAT_2 = {"pair_key", "retry_causes"}
_NEW_IN_FORMAT_3 = {"served_model", "charges_json"}
_NEW_IN_FORMAT_5 = {"explanation", "near_miss"}
_ONLY_IN_FORMAT_1: dict[type, set[str]] = {
    CaseRecord: set(),
    Execution: {"key", "retrieval_key"},
    Judgment: {"key"},
}
_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in _STORED_ELSEWHERE}
_MAX_INTEGER = 2**63 - 1


def encode(result: CaseResult, allowed: Collection[Egress]) -> Json:
    case, scenario = _redacted(result.case, allowed)
    scenario = {"id": case.scenario_id} | scenario
    if case.row_json is not None:
        # Only a row with assertions has the last part.
        scenario |= zip((*_CONTENT, "assert"), jsontext.loads(case.row_json)[1:], strict=False)
    execution, artifacts = None, {}
    if result.execution:
        call, execution = _redacted(result.execution, allowed)
        if call.output_json is not None:
            execution["output"] = call.output
        artifacts = jsontext.loads(call.artifacts_json or "{}")
    return {
        "scenario": scenario,
        "replicate": result.replicate,
        "execution": execution,
        "judgments": {
            criterion: _redacted(judgment, allowed)[1]
            for criterion, judgment in sorted(result.judgments.items())
        },
        "artifacts": artifacts,
    }


def encode_repeat(repeat: Repeat, allowed: Collection[Egress]) -> Json:
    safe, row = _redacted(repeat, allowed)
    texts = ((key, getattr(safe, name)) for key, name in _REPEAT_VALUES.items())
    return row | {key: jsontext.loads(text) for key, text in texts if text is not None}


def _redacted(record: R, allowed: Collection[Egress]) -> tuple[R, Json]:
    categories = withheld(record, allowed)
    safe = redact(record, allowed)
    values = {name: getattr(safe, name) for name in _OWN_FIELDS[type(record)]}
    return safe, values | {"withheld": categories}


def withheld_from(row: Json) -> Iterator[Egress]:
    for part in (row["scenario"], row["execution"], *row["judgments"].values()):
        yield from part["withheld"] if part else ()


def decode(row: Any, version: int) -> CaseResult:
    """Return the records of an untrusted row, or raise ValueError."""
    if _object(row, "a row").keys() != _ROW_KEYS:
        raise ValueError(f"a row must have exactly the keys {', '.join(sorted(_ROW_KEYS))}")
    if type(row["replicate"]) is not int:
        raise ValueError("replicate must be a whole number")
    case = _case(_object(row["scenario"], "scenario"), version)
    slot = {"position": case.position, "replicate": row["replicate"]}
    artifacts = _object(row["artifacts"], "artifacts")
    _require_lists(artifacts)
    execution = None
    if row["execution"] is not None:
        call = _object(row["execution"], "execution")
        execution = _record(
            Execution,
            {name: value for name, value in call.items() if name != "output"},
            version,
            **slot,
            scenario_id=case.scenario_id,
            output_json=jsontext.dumps(call["output"]) if "output" in call else None,
            artifacts_json=jsontext.dumps(artifacts) if artifacts else None,
        )
    judgments = {
        criterion: _record(
            Judgment, _object(judgment, "a judgment"), version, **slot, criterion=criterion
        )
        for criterion, judgment in _object(row["judgments"], "judgments").items()
    }
    return CaseResult(case, row["replicate"], execution, judgments)


def decode_repeat(row: Any) -> Repeat:
    """Return the repeat of an untrusted row, or raise ValueError."""
    for judgment in _object(_object(row, "a row").get("judgments"), "judgments").values():
        _require_in_range(_object(judgment, "a judgment"))
    _require_lists(_object(row.get("artifacts", {}), "artifacts"))
    texts = {name: jsontext.dumps(row[key]) for key, name in _REPEAT_VALUES.items() if key in row}
    own = {name: value for name, value in row.items() if name not in _REPEAT_VALUES}
    return _record(Repeat, own, FORMAT_VERSION, **texts)


def _require_lists(artifacts: Json) -> None:
    if not all(isinstance(items, list) for items in artifacts.values()):
        raise ValueError("each kind of artifact must be a list")


def _require_in_range(values: Json) -> None:
    for name, value in values.items():
        least = -_MAX_INTEGER if name == "score" else 0
        if type(value) is int and not least <= value <= _MAX_INTEGER:
            raise ValueError(f"{name[:40]} is out of range")


def _case(scenario: Json, version: int) -> CaseRecord:
    row_json = None
    if scenario.keys() & {*_CONTENT, "assert"}:
        for name, kind in _CONTENT.items():
            if name not in scenario or not isinstance(scenario[name], kind):
                raise ValueError(f"scenario.{name} is missing or has the wrong type")
        parts = [scenario.get("id"), *map(scenario.get, _CONTENT)]
        if "assert" in scenario:
            if not isinstance(scenario["assert"], list):
                raise ValueError("scenario.assert must be a list")
            parts.append(
                [_object(item, "an item of scenario.assert") for item in scenario["assert"]]
            )
        row_json = jsontext.dumps(parts)
    in_row = "id", "assert", *_CONTENT
    own = {name: value for name, value in scenario.items() if name not in in_row}
    case = _record(CaseRecord, own, version, scenario_id=scenario.get("id"), row_json=row_json)
    if row_json and case.pair_key is None:
        case.pair_key = pair_key(case.scenario_id, scenario["input"], scenario["expected"])
    return case


def _object(value: Any, what: str) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be an object")
    return value


def _record(kind: type[R], written: Json, version: int, **elsewhere: Any) -> R:
    unread, expected = {"withheld"}, set(_OWN_FIELDS[kind])
    if version <= 4:
        expected -= _NEW_IN_FORMAT_5
    if version <= 2 and kind is Execution:
        expected -= _NEW_IN_FORMAT_3
    if version == 1:
        unread |= _ONLY_IN_FORMAT_1[kind]
        expected -= _NEW_IN_FORMAT_2
    values = {name: value for name, value in written.items() if name not in unread}
    # Every key is required: a missing status would default to OK.
    if mismatched := values.keys() ^ expected:
        name = min(mismatched)
        raise ValueError(f"the key {name[:40]!r} is {'unknown' if name in values else 'missing'}")
    _require_in_range(values)
    record: R = _ADAPTERS[kind].validate_json(jsontext.dumps(values | elsewhere), strict=True)
    return record
