"""A release gate for AI systems that decides each rule on a confidence interval.

An app imports this under its own interpreter, so whatever needs more than the standard library is
imported on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oloproof_runner.guest.api import NotApplicable, TransientError, current_case, evaluator, system

if TYPE_CHECKING:
    from oloproof.sdk.evaluating import (
        aevaluate,
        aevaluate_comparison,
        evaluate,
        evaluate_comparison,
    )
    from oloproof.sdk.results import ComparisonResult, EvaluationResult, GateWarning, assert_gate
    from oloproof_gatekeeper.policy import (
        ComparisonRule,
        IntervalThresholdRule,
        ObservedCountRule,
        ReleasePolicy,
    )
    from oloproof_gatekeeper.vocabulary import DecisionState, ReleaseAction, RunStatus
    from oloproof_runner.errors import ConfigError, HarnessError

__all__ = [
    "ComparisonResult",
    "ComparisonRule",
    "ConfigError",
    "DecisionState",
    "EvaluationResult",
    "GateWarning",
    "HarnessError",
    "IntervalThresholdRule",
    "NotApplicable",
    "ObservedCountRule",
    "ReleaseAction",
    "ReleasePolicy",
    "RunStatus",
    "TransientError",
    "aevaluate",
    "aevaluate_comparison",
    "assert_gate",
    "current_case",
    "evaluate",
    "evaluate_comparison",
    "evaluator",
    "system",
]

_HOMES = (
    "oloproof_gatekeeper.vocabulary",
    "oloproof_runner.errors",
    "oloproof_gatekeeper.policy",
    "oloproof.sdk.results",
    "oloproof.sdk.evaluating",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(home), name):
            return getattr(module, name)
    raise AttributeError(f"module 'oloproof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
