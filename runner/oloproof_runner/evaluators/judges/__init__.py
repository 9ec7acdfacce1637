"""Evaluators that ask a model."""

from oloproof_runner.evaluators.base import Evaluator

TYPES: tuple[type[Evaluator], ...] = ()
