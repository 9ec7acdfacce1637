"""A class for each evaluator type, taking the keys of `oloproof.yaml`, and `@evaluator`."""

from __future__ import annotations

from typing import Any

from oloproof_runner.guest.api import NotApplicable as NotApplicable
from oloproof_runner.guest.api import evaluator as evaluator


def _classes() -> dict[str, type]:
    # Imported late: a custom evaluator's own environment may lack our dependencies.
    from oloproof_runner.evaluators import EVALUATOR_TYPES

    return {kind.__name__: kind for kind in EVALUATOR_TYPES.values()}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if not name.startswith("_") and name in _classes():
        return _classes()[name]
    raise AttributeError(f"module 'oloproof.evaluators' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(["NotApplicable", "evaluator", *_classes()])
