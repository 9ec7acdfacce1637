"""Replaces the gatekeeper's advice where following it would change nothing in the workspace."""

from oloproof.workspace.decisions.evidence import Evidence
from oloproof_gatekeeper.policy import needs_baseline
from oloproof_gatekeeper.results import Advice, Decision, Verdict
from oloproof_gatekeeper.vocabulary import Reason

_NEEDS_A_SAMPLE = (
    Reason.EVALUATOR_NOT_VALIDATED,
    Reason.EVALUATOR_RECALIBRATION_REQUIRED,
    Reason.JUDGE_NOT_VALIDATED_ON_SUITE,
)


def with_workspace_advice(verdict: Verdict, evidence: Evidence) -> Verdict:
    decisions = [
        decision.model_copy(update={"advice": _advice_for(decision, evidence)})
        for decision in verdict.decisions
    ]
    return verdict.model_copy(update={"decisions": decisions})


def _advice_for(decision: Decision, evidence: Evidence) -> Advice | None:
    advice = decision.advice
    lacks_baseline = needs_baseline(decision.rule) and not evidence.baseline
    match decision.reasons:
        case [Reason.INTERVAL_UNAVAILABLE] if lacks_baseline:
            text = "An admin can set a baseline with `oloproof workspace project set --baseline`."
            if not evidence.candidate.metadata.ran_here:
                text += " Or push a run that `gate` compared with one."
            return Advice(need="baseline", line=text)
        case reasons if Reason.SUSPECTS_UNRESOLVED in reasons and advice and evidence.baseline:
            if evidence.candidate.stored.run.imported:
                return advice
            if evidence.uses_pushed_baseline:
                text = "The workspace makes no repeats, so the gate's policy must have this rule."
                return _extended(advice, text)
            text = (
                f"The workspace compares with {evidence.baseline.id}, and the gate did not. Run "
                f"oloproof gate --baseline workspace:{evidence.baseline.id} --push workspace, "
                "with --baseline-ref or --baseline-config to repeat that baseline."
            )
            return advice.model_copy(update={"line": text})
        case [first, *_] if first in _NEEDS_A_SAMPLE:
            text = "Draw a sample of a pushed run, and label it in the workspace's queue."
            if evidence.candidate.stored.run.imported and first == Reason.EVALUATOR_NOT_VALIDATED:
                text += (
                    " If no model gave its scores, gate with --deterministic NAME and pin that run."
                )
            return Advice(need="labels", line=text)
        case [Reason.JUDGE_MISSES_NOT_MEASURED, *_] if advice:
            text = (
                "In the workspace, push that run, draw a sample of it, and label it in the queue."
            )
            return _extended(advice, text)
        case _ if advice and advice.more_labels:
            return _extended(advice, "A run gets only one sample, so push another.")
    return advice


def _extended(advice: Advice, sentence: str) -> Advice:
    return advice.model_copy(update={"line": f"{advice.line} {sentence}"})
