"""A temporary copy of a validated dataset, so that editing the file cannot affect a run."""

import hashlib
import os
import re
import tempfile
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from oloproof_runner.values import jsontext

# A row without an id gets a digest of its whole content, metadata included.
_GENERATED_ID = re.compile(r"[0-9a-f]{16}")


@dataclass(slots=True)
class Scenario:
    """One row of the dataset. Evaluators get it, together with its execution, as a `Case`."""

    id: str
    input: Any
    expected: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    group_id: str | None = None
    time_order: Any = None
    from_csv: bool = False
    """Whether `expected` holds CSV cells, which take the type of what they are compared with."""
    assertions: list[dict[str, Any]] = field(default_factory=list)
    """The row's `assert`: the options of each evaluator that checks this row alone."""
    key: str = ""
    """A digest of all the above. `Suite.add` sets it."""


def encode(scenario: Scenario) -> list[Any]:
    s = scenario
    parts = [s.id, s.input, s.expected, s.metadata, s.group_id, s.time_order, s.from_csv]
    return [*parts, s.assertions] if s.assertions else parts


def row_key(scenario: Scenario) -> str:
    """Return the digest of a whole row."""
    return jsontext.short_key(jsontext.canonical(encode(scenario)))


def pair_key(scenario_id: str, given: Any, expected: Any, *metadata: Any) -> str:
    """Return the key that pairs a case across runs: a digest of its id and these values."""
    name = None if _GENERATED_ID.fullmatch(scenario_id) else scenario_id
    return jsontext.short_key(jsontext.canonical([name, given, expected, *metadata]))


def as_row(scenario: Scenario) -> dict[str, Any]:
    """Return the scenario as a row of a JSONL dataset."""
    keys = "id", "input", "expected", "metadata", "group_id", "time_order"
    row = {key: getattr(scenario, key) for key in keys}
    return row | {"assert": scenario.assertions} if scenario.assertions else row


class Suite:
    """The scenarios of a run. They are kept in a temporary file, with only offsets in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` owns it
        self._offsets = array("q", [0])
        self._hash = hashlib.sha256()
        self._from_csv: set[bool] = set()
        self.clustered = False
        self.time_ordered = False

    def add(self, scenario: Scenario) -> None:
        scenario.key = row_key(scenario)
        line = f"{scenario.key}{jsontext.dumps(encode(scenario))}\n".encode()
        self._file.write(line)
        self._hash.update(line)
        self._offsets.append(self._offsets[-1] + len(line))
        self._from_csv.add(scenario.from_csv)
        self.clustered |= scenario.group_id is not None
        self.time_ordered |= scenario.time_order is not None

    @property
    def digest(self) -> str:
        return f"sha256:{self._hash.hexdigest()}"

    @property
    def from_csv(self) -> bool | list[bool]:
        """The scenarios' `from_csv`: one value if they agree, as those of one file do."""
        return any(self._from_csv) if len(self._from_csv) < 2 else [one.from_csv for one in self]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, position: int) -> Scenario:
        self._file.flush()
        start, end = self._offsets[position], self._offsets[position + 1]
        line = os.pread(self._file.fileno(), end - start, start).decode()
        scenario = Scenario(*jsontext.loads(line[32:]))
        scenario.key = line[:32]
        return scenario

    def __iter__(self) -> Iterator[Scenario]:
        return map(self.__getitem__, range(len(self)))

    def close(self) -> None:
        self._file.close()
