"""A release gate for AI systems that decides each rule on a confidence interval.

An app imports this under its own interpreter, so whatever needs more than the standard library is
imported on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oloproof_runner.guest.api import (
    NotApplicable,
    Result,
    TransientError,
    current_case,
    evaluator,
    system,
)

if TYPE_CHECKING:
    from oloproof.diagnosis.model import Diagnosis
    from oloproof.sdk.diagnose import adiagnose, diagnose
    from oloproof.sdk.evaluate import aevaluate, aevaluate_comparison, evaluate, evaluate_comparison
    from oloproof.sdk.labels import draw_sample, record_label
    from oloproof.sdk.regressions import RegressionsResult, SuspectCase
    from oloproof.sdk.results import ComparisonResult, EvaluationResult, GateWarning, assert_gate
    from oloproof_gatekeeper.policy import (
        ComparisonRule,
        IntervalThresholdRule,
        ObservedCountRule,
        RegressionsRule,
        ReleasePolicy,
    )
    from oloproof_gatekeeper.vocabulary import DecisionState, ReleaseAction, RunStatus
    from oloproof_runner.errors import ConfigError, HarnessError
    from oloproof_runner.guest.artifacts import (
        AgentCheckpoint,
        AgentConstraintCheck,
        AgentStep,
        AgentTrajectory,
        Citations,
        Context,
        ContextItem,
        DroppedItem,
        Passage,
        Retrieval,
        StageTimings,
    )
    from oloproof_runner.guest.staged import rag_system

__all__ = [
    "AgentCheckpoint",
    "AgentConstraintCheck",
    "AgentStep",
    "AgentTrajectory",
    "Citations",
    "ComparisonResult",
    "ComparisonRule",
    "ConfigError",
    "Context",
    "ContextItem",
    "DecisionState",
    "Diagnosis",
    "DroppedItem",
    "EvaluationResult",
    "GateWarning",
    "HarnessError",
    "IntervalThresholdRule",
    "NotApplicable",
    "ObservedCountRule",
    "Passage",
    "RegressionsResult",
    "RegressionsRule",
    "ReleaseAction",
    "ReleasePolicy",
    "Result",
    "Retrieval",
    "RunStatus",
    "StageTimings",
    "SuspectCase",
    "TransientError",
    "adiagnose",
    "aevaluate",
    "aevaluate_comparison",
    "assert_gate",
    "current_case",
    "diagnose",
    "draw_sample",
    "evaluate",
    "evaluate_comparison",
    "evaluator",
    "rag_system",
    "record_label",
    "system",
]

# The first two need only the standard library, so they must be searched first.
_LAZY_MODULES = (
    "oloproof_runner.guest.artifacts",
    "oloproof_runner.guest.staged",
    "oloproof_gatekeeper.vocabulary",
    "oloproof_runner.errors",
    "oloproof_gatekeeper.policy",
    "oloproof.sdk.regressions",
    "oloproof.sdk.results",
    "oloproof.sdk.evaluate",
    "oloproof.sdk.diagnose",
    "oloproof.sdk.labels",
)


def __getattr__(name: str) -> Any:
    for module_name in _LAZY_MODULES if name in __all__ else ():
        if hasattr(module := import_module(module_name), name):
            return getattr(module, name)
    raise AttributeError(f"module 'oloproof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
