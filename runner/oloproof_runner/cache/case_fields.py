"""What a system's templates read in a case besides its input, which its answers then depend on."""

from collections.abc import Sequence
from typing import Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.run_record import SystemRecord
from oloproof_runner.values.dotted_paths import ABSENT
from oloproof_runner.values.templates import lookup

CASE_FIELDS = "case_fields"
"""The key in a system's declaration that lists them, such as `metadata.lang` and `case.id`."""


def case_fields(system: SystemRecord) -> Sequence[str]:
    fields: Sequence[str] = system.declaration.get(CASE_FIELDS, ())
    return fields


def field_values(fields: Sequence[str], scenario: Scenario) -> list[Any]:
    """Return each field's value in a list of its own, which is empty if the case lacks it."""
    return [[] if (value := lookup(path, scenario)) is ABSENT else [value] for path in fields]
