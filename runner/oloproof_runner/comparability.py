"""Refuses a comparison of verdicts that share an evaluator's version but not what it was shown."""

from oloproof_gatekeeper.policy import ComparisonRule, ReleasePolicy
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators import EVALUATOR_TYPES, judges
from oloproof_runner.reasoning import holds_reasoning
from oloproof_runner.store import StoredRun

# Validations are kept by version, so these types have the same one as in runs of format 1.
_SAME_VERSION = {"python", *(n for n, kind in EVALUATOR_TYPES.items() if kind in judges.TYPES)}


def require_same_reading(candidate: StoredRun, baseline: StoredRun, policy: ReleasePolicy) -> None:
    """Raise ConfigError if a rule compares verdicts on reasoning with verdicts on final answers."""
    if candidate.run.scores_final_answers == baseline.run.scores_final_answers:
        return
    older, newer = sorted((candidate, baseline), key=lambda one: one.run.scores_final_answers)
    compared = {rule.metric for rule in policy.rules if isinstance(rule, ComparisonRule)}
    criteria = {name for spec in older.run.metrics if spec.id in compared for name in spec.series}
    touched = [
        e for e in older.run.evaluators if e.criterion in criteria and e.type in _SAME_VERSION
    ]
    if not touched:
        return
    # Where its outputs were withheld, those of the other run are the best sign.
    reasoned = _has_reasoning(older)
    if reasoned or (reasoned is None and _has_reasoning(newer)):
        message = (
            f"in {older.run.id}, {touched[0].criterion!r} was judged on outputs with their "
            f"reasoning, and in {newer.run.id} on final answers"
        )
        raise ConfigError(Problem(message, suggestion="Run that side again."))


def _has_reasoning(stored: StoredRun) -> bool | None:
    """None if the run holds no output."""
    found = None
    for result in stored.results():
        if result.execution and result.execution.output_json is not None:
            if holds_reasoning(result.execution.output_json):
                return True
            found = False
    return found
