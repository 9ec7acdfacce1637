"""Evaluators that ask a model."""

from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.judges.cascade import Cascade
from oloproof_runner.evaluators.judges.classifier import ModelClassifier
from oloproof_runner.evaluators.judges.probability import ProbabilityJudge
from oloproof_runner.evaluators.judges.rubric import CitationSupport, Groundedness, RubricJudge

TYPES: tuple[type[Evaluator], ...] = (
    RubricJudge,
    Groundedness,
    CitationSupport,
    ProbabilityJudge,
    Cascade,
    ModelClassifier,
)
