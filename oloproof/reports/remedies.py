"""What to do about the errors that come from how an app or an evaluator was written."""

from oloproof.reports.model import NextStep, Owner
from oloproof.reports.wording import LIVE
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.cases import count_errors

_HOW_TO_RECORD = (
    "The app recorded no {what}. In Python, call `current_case().{call}(...)`. An endpoint returns "
    "it in its reply, at the path that `http.artifacts` gives."
)
# The artifact that an evaluator reads, by the start of its type.
_ARTIFACTS = {
    ("agent_",): ("trajectory", "agent_trajectory"),
    ("hit_rate", "recall", "precision", "average_precision", "mrr", "ndcg"): (
        "retrieval",
        "retrieval",
    ),
}
_REMEDIES = {
    "artifact_ambiguous": "Record it once in each call.",
    "passage_text_absent": "Record each passage with its `text`.",
    "evaluator_assertion": (
        "An `assert` failed in the evaluator, which is an error. To fail a case, return False."
    ),
}
_RERUN = f"as the errors say, then {LIVE.gate_again}."
_RECORD = NextStep(Owner.CHANGE, f"Set the app up to record what the evaluators read, {_RERUN}")
_STEPS: dict[str | None, NextStep] = {
    "artifact_absent": _RECORD,
    "artifact_ambiguous": _RECORD,
    "passage_text_absent": _RECORD,
    "evaluator_assertion": NextStep(Owner.SUITE, f"Change the evaluator {_RERUN}"),
}


def remedy(cause: str | None, evaluator_type: str) -> str | None:
    """Return how to fix an evaluator's errors of this cause. It quotes no content."""
    if cause != "artifact_absent":
        return _REMEDIES.get(cause or "")
    what, call = next(
        (found for starts, found in _ARTIFACTS.items() if evaluator_type.startswith(starts)),
        ("artifact that this evaluator reads", "artifact"),
    )
    return _HOW_TO_RECORD.format(what=what, call=call)


def setup_step(stored: StoredRun) -> NextStep | None:
    """Return the next step if the run's most common error is one of these."""
    counts = count_errors(stored)
    return _STEPS.get(max(counts, key=lambda cause: (counts[cause], cause or ""), default=None))
