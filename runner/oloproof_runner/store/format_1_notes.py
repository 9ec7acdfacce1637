"""A migration step that adds a `kind` to each gate note, which format 1 stored as plain text."""

import duckdb

from oloproof_runner.values import jsontext

# Format 1 told its notes apart by their opening words.
_KINDS = {
    "This evidence is stale": "stale",
    "The checkout does not hold the pull request's commit": "not_checked_out",
    "The policy was not compared with the base branch's": "policy_not_compared",
    "No gate decided this run": "not_gated",
}


def add_note_kinds(connection: duckdb.DuckDBPyConnection) -> None:
    query = "SELECT number FROM documents WHERE kind IN ('verdict', 'comparison')"
    # Read one document at a time, since each holds all the figures of a gate and can be large.
    for (number,) in connection.execute(query).fetchall():
        [(text,)] = connection.execute(
            "SELECT body FROM documents WHERE number = ?", [number]
        ).fetchall()
        gate = jsontext.loads(text)
        gate["notes"] = [
            *({"kind": _kind_of(note), "text": note} for note in gate["notes"]),
            *({"kind": "policy_relaxed", "text": note} for note in gate.pop("relaxations")),
        ]
        connection.execute(
            "UPDATE documents SET body = ? WHERE number = ?", [jsontext.dumps(gate), number]
        )


def _kind_of(note: str) -> str:
    return next((kind for start, kind in _KINDS.items() if note.startswith(start)), "remark")
