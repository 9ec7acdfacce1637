"""Cases with typed artifacts, and what an evaluator makes of them."""

from oloproof_runner.artifacts.kinds import accept_artifacts
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.records import Judgment
from support.systems import case_of


def recorded(expected=None, **artifacts):
    case = case_of("output", expected)
    accept_artifacts({artifact_kind(k): [data] for k, data in artifacts.items()}, case.execution)
    return case


def outcome(found):
    """Return what `check` gave as a verdict or a score. A failure must say why."""
    if not isinstance(found, Judgment):
        return found
    if found.reason:
        return f"excluded: {found.reason}"
    assert found.passed is not False or found.explanation
    return found.score if found.passed is None else found.passed


def result(evaluator, case):
    """Return the verdict or score, or the reason that the case is excluded or missing."""
    if reason := evaluator.row_exclusion(case.scenario):
        return f"excluded: {reason}"
    try:
        found = evaluator.check(case)
    except UnjudgedError as error:
        return f"missing: {error.reason}"
    return outcome(found)


def sources(text):
    """`a b#1` is the document a and the chunk 1 of b."""
    return [dict(zip(("doc_id", "chunk_id"), s.split("#"), strict=False)) for s in text.split()]
