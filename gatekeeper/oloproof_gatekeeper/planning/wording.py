"""The advice that differs between a system that can be called and imported results.

No other module of the gatekeeper names an option that calls a system, which a test checks.
"""

from dataclasses import dataclass

_LIVE_BASELINE = "--baseline-ref or --baseline-config"
_ONLY_VERDICTS = (
    "An evaluator that gives scores cannot be validated, since a label is a pass or a fail."
)
SHORT_BASELINE = f"Run it without early_stopping, or use {_LIVE_BASELINE}."


@dataclass(frozen=True, kw_only=True)
class Wording:
    gate_again: str
    """It follows "then"."""
    new_baseline: str
    """How to make a baseline. It follows "with" or a colon."""
    any_baseline: str
    needs_baseline_calls: str
    needs_candidate_calls: str
    """It follows "It takes more calls, and"."""
    validate: str
    """It precedes the command that validates a judge."""
    validate_scores: str
    declare_range: str
    one_replicate: str


LIVE = Wording(
    gate_again="run oloproof gate again",
    new_baseline=_LIVE_BASELINE,
    any_baseline=f"--baseline, {_LIVE_BASELINE}",
    needs_baseline_calls="That takes --baseline-ref for code or a prompt, and --baseline-config "
    "for a server.",
    needs_candidate_calls="a stored run or recorded answers cannot give them. Run oloproof gate on "
    f"the system itself, with {_LIVE_BASELINE}.",
    validate="Run",
    validate_scores=f"{_ONLY_VERDICTS} Set `threshold` on a built-in one. In Python, return True "
    "or False, or declare `deterministic: true` if it calls no model.",
    declare_range="Declare the evaluator's score_range",
    one_replicate="Set replicates: 1",
)
IMPORTED = Wording(
    gate_again="run the tool again and gate its new file",
    new_baseline="the tool, then --baseline-from FILE",
    any_baseline="--baseline-from FILE, or --baseline",
    needs_baseline_calls="Imported results cannot be called again.",
    needs_candidate_calls="imported results cannot give them. Look at the cases, and fix them or "
    "have the release signed off.",
    validate="If no model gave its scores, add --deterministic NAME. Otherwise run",
    validate_scores=f"{_ONLY_VERDICTS} If it calls no model, add --deterministic NAME. Otherwise "
    "make it a pass rate with --pass-at NAME=SCORE.",
    declare_range="Add --score-range NAME=LOW,HIGH",
    one_replicate="Run the tool once on each case",
)


def wording(is_imported: bool) -> Wording:
    return IMPORTED if is_imported else LIVE
