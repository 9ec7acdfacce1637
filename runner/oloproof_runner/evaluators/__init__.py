"""The evaluator types that `oloproof.yaml` can name. To add one, list its class here."""

from oloproof_runner.evaluators import (
    agent,
    custom,
    json_schema,
    judges,
    predictive,
    retrieval,
    text,
)
from oloproof_runner.evaluators.base import Evaluator

_CLASSES: tuple[type[Evaluator], ...] = (
    text.ExactMatch,
    text.Contains,
    text.Regex,
    json_schema.JsonSchema,
    text.CanaryAbsent,
    custom.PythonEvaluator,
    predictive.PredictiveCorrect,
    predictive.PredictivePrecision,
    predictive.PredictiveRecall,
    predictive.Brier,
    predictive.LogLoss,
    predictive.PredictiveRanking,
    predictive.AbsoluteError,
    *retrieval.TYPES,
    *agent.TYPES,
    *judges.TYPES,
)
EVALUATOR_TYPES: dict[str, type[Evaluator]] = {
    cls.model_fields["type"].default: cls for cls in _CLASSES
}
