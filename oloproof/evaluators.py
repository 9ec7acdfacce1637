"""The built-in evaluators, `@evaluator` for a function, and `Evaluator` for a plugin.

Each class takes the same keys as its entry in `oloproof.yaml`. An app imports this module under its
own interpreter, which may lack our dependencies, so every name but `evaluator`, `Result` and
`NotApplicable` is imported on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oloproof_runner.guest.api import NotApplicable as NotApplicable
from oloproof_runner.guest.api import Result as Result
from oloproof_runner.guest.api import evaluator as evaluator

if TYPE_CHECKING:
    from oloproof_runner.dataset.suite import Scenario as Scenario
    from oloproof_runner.errors import OptionError as OptionError
    from oloproof_runner.evaluators.agent import (
        AgentConstraintsSatisfied as AgentConstraintsSatisfied,
    )
    from oloproof_runner.evaluators.agent import AgentMaxHandoffs as AgentMaxHandoffs
    from oloproof_runner.evaluators.agent import AgentMaxSteps as AgentMaxSteps
    from oloproof_runner.evaluators.agent import AgentNoToolLoop as AgentNoToolLoop
    from oloproof_runner.evaluators.agent import AgentNoUndeclaredTool as AgentNoUndeclaredTool
    from oloproof_runner.evaluators.agent import AgentRoute as AgentRoute
    from oloproof_runner.evaluators.agent import AgentToolCalled as AgentToolCalled
    from oloproof_runner.evaluators.agent import AgentToolPermissions as AgentToolPermissions
    from oloproof_runner.evaluators.agent import AgentToolSequence as AgentToolSequence
    from oloproof_runner.evaluators.assertions import Assertions as Assertions
    from oloproof_runner.evaluators.base import CheckResult as CheckResult
    from oloproof_runner.evaluators.base import Evaluator as Evaluator
    from oloproof_runner.evaluators.base import UnjudgedError as UnjudgedError
    from oloproof_runner.evaluators.base import excluded as excluded
    from oloproof_runner.evaluators.base import output_field as output_field
    from oloproof_runner.evaluators.canary import CanaryAbsent as CanaryAbsent
    from oloproof_runner.evaluators.case import Case as Case
    from oloproof_runner.evaluators.custom import PythonEvaluator as PythonEvaluator
    from oloproof_runner.evaluators.json_schema import JsonSchema as JsonSchema
    from oloproof_runner.evaluators.judges.cascade import Cascade as Cascade
    from oloproof_runner.evaluators.judges.classifier import ModelClassifier as ModelClassifier
    from oloproof_runner.evaluators.judges.probability import ProbabilityJudge as ProbabilityJudge
    from oloproof_runner.evaluators.judges.rubric import CitationSupport as CitationSupport
    from oloproof_runner.evaluators.judges.rubric import Groundedness as Groundedness
    from oloproof_runner.evaluators.judges.rubric import RubricJudge as RubricJudge
    from oloproof_runner.evaluators.judges.similarity import Similarity as Similarity
    from oloproof_runner.evaluators.numeric import Numeric as Numeric
    from oloproof_runner.evaluators.one_of import OneOf as OneOf
    from oloproof_runner.evaluators.overlap import Rouge as Rouge
    from oloproof_runner.evaluators.overlap import TokenF1 as TokenF1
    from oloproof_runner.evaluators.predictive import AbsoluteError as AbsoluteError
    from oloproof_runner.evaluators.predictive import Brier as Brier
    from oloproof_runner.evaluators.predictive import LogLoss as LogLoss
    from oloproof_runner.evaluators.predictive import PredictiveCorrect as PredictiveCorrect
    from oloproof_runner.evaluators.predictive import PredictivePrecision as PredictivePrecision
    from oloproof_runner.evaluators.predictive import PredictiveRanking as PredictiveRanking
    from oloproof_runner.evaluators.predictive import PredictiveRecall as PredictiveRecall
    from oloproof_runner.evaluators.retrieval import MRR as MRR
    from oloproof_runner.evaluators.retrieval import NDCG as NDCG
    from oloproof_runner.evaluators.retrieval import AveragePrecision as AveragePrecision
    from oloproof_runner.evaluators.retrieval import CitationValidity as CitationValidity
    from oloproof_runner.evaluators.retrieval import HitRate as HitRate
    from oloproof_runner.evaluators.retrieval import Precision as Precision
    from oloproof_runner.evaluators.retrieval import Recall as Recall
    from oloproof_runner.evaluators.text import Contains as Contains
    from oloproof_runner.evaluators.text import ExactMatch as ExactMatch
    from oloproof_runner.evaluators.text import Regex as Regex

# What a subclass of Evaluator needs, and the module that defines each name.
_PLUGIN_API = {
    "Case": "oloproof_runner.evaluators.case",
    "Evaluator": "oloproof_runner.evaluators.base",
    "OptionError": "oloproof_runner.errors",
    "CheckResult": "oloproof_runner.evaluators.base",
    "Scenario": "oloproof_runner.dataset.suite",
    "UnjudgedError": "oloproof_runner.evaluators.base",
    "excluded": "oloproof_runner.evaluators.base",
    "output_field": "oloproof_runner.evaluators.base",
}


def _builtin_classes() -> dict[str, type]:
    from oloproof_runner.evaluators.registry import EVALUATOR_TYPES

    return {cls.__name__: cls for cls in EVALUATOR_TYPES.values()}


def _lookup(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name in _PLUGIN_API:
        return getattr(import_module(_PLUGIN_API[name]), name)
    if not name.startswith("_") and name in _builtin_classes():
        return _builtin_classes()[name]
    raise AttributeError(f"module 'oloproof.evaluators' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(["NotApplicable", "Result", "evaluator", *_PLUGIN_API, *_builtin_classes()])


# A type checker that saw this would accept any name, including a misspelt one.
if not TYPE_CHECKING:
    __getattr__ = _lookup
