"""Runs one built-in evaluator on one case, as a run would."""

from pathlib import Path

from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from support.artifacts import result
from support.systems import case_of


def evaluator_of(options):
    return EVALUATOR_TYPES[options["type"]](criterion="c", **options).with_files(Path())


def verdict(options, output, expected=None, *, from_csv=False):
    """Return the verdict or score, or why the case is refused, excluded or missing."""
    evaluator, case = evaluator_of(options), case_of(output, expected, from_csv=from_csv)
    return "refused" if evaluator.row_problem(case.scenario) else result(evaluator, case)


def failure(options, output, expected=None, *, from_csv=False):
    judgment = evaluator_of(options).check(case_of(output, expected, from_csv=from_csv))
    assert judgment is not True
    return judgment
