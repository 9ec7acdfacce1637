"""Chooses what a resume or a merge calls after a complete run with lost cases or open suspects.

Only a rule that is undecided, and that nobody has approved, is a reason to call anything.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from oloproof.decisions.notes import remark
from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import MAX_LOST_SHARE, emptied_metrics
from oloproof.gate.complete_runs import CompleteRun
from oloproof.gate.continuation import Continuation
from oloproof.gate.delivery import Delivery
from oloproof.gate.earlier_repeats import has_lost_repeats
from oloproof.gate.final_checks import as_first_run
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof_gatekeeper.policy import rules_to_repeat
from oloproof_gatekeeper.results import Decision, SuspectReason
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason
from oloproof_runner.cache.selection_bias import counts_errors, lost_results
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.store import StoredRun


def after_an_outage(
    earlier: Continuation, pipeline: Pipeline, delivery: Delivery, base_commit: str | None
) -> Continuation:
    """Return `earlier`, or a continuation that calls what its complete run still lacks."""
    if (last := earlier.ended or earlier.complete) is None:
        return earlier
    if not earlier.is_merge:
        continued = _for_lost_cases(earlier, last, pipeline, delivery, base_commit)
        if continued is not earlier:
            return continued
    if not (earlier.runs and rules_to_repeat(pipeline.candidate.project.policy)):
        return earlier
    result = _decide(last, pipeline, delivery, base_commit)
    if not (result and result.verdict) or result.local_exit_code == ExitCode.FAIL:
        return earlier
    unapproved = _unapproved(result)
    blocking = (one for one in result.verdict.decisions if one.rule_id in unapproved)
    if not any(_can_repeat(one, last.stored, pipeline, earlier.is_merge) for one in blocking):
        return earlier
    if _is_approved_in_workspace(last.stored, delivery):
        return earlier
    if earlier.is_merge:
        return replace(earlier, complete=None)
    note = remark(f"Resumed from {last.stored.run.id}, which left suspects unresolved.")
    return replace(earlier, complete=None, after_outage=True, notes=[note])


def _can_repeat(decision: Decision, stored: StoredRun, pipeline: Pipeline, is_merge: bool) -> bool:
    """Whether this gate can make a repeat that the rule lacks, as after a merge or an outage."""
    if decision.regressions is None or decision.state == DecisionState.FAIL:
        return False
    asked = decision.regressions.next_calls
    if is_merge:
        return bool(asked.baseline and pipeline.fallback)
    if asked.candidate and stored.run.system.kind != "recorded":
        return True
    if asked.baseline and (isinstance(pipeline.baseline, PlannedRun) or pipeline.fallback):
        return True
    policy = pipeline.candidate.project.policy
    return Reason.REPEATS_ERRORED in decision.reasons and has_lost_repeats(stored, policy)


def _for_lost_cases(
    earlier: Continuation,
    last: CompleteRun,
    pipeline: Pipeline,
    delivery: Delivery,
    base_commit: str | None,
) -> Continuation:
    """Return `earlier`, or a continuation that calls its complete run's lost cases or all."""
    ran_baseline = isinstance(pipeline.baseline, PlannedRun) and last.baseline
    runs = [last.stored, *([ran_baseline] if ran_baseline else [])]
    losses = [lost_results(one) for one in runs]
    if not (base_commit or any(one.incidental or one.other for one in losses)):
        return earlier
    result = _decide(last, pipeline, delivery, base_commit)
    if not (result and result.verdict) or result.local_exit_code == ExitCode.FAIL:
        return earlier
    ours = list(_undecided(result, result.verdict.decisions))
    theirs = list(_undecided(result, result.base_terms.blocking if result.base_terms else ()))
    if not (ours or theirs) or _is_approved_in_workspace(last.stored, delivery):
        return earlier

    run = last.stored.run
    had_outage = bool(theirs) or any(one.incidental for one in losses)
    is_emptied = any(_lost_share(one, result) > MAX_LOST_SHARE for one in ours)
    if earlier.runs and not counts_errors(run.metrics, result.request.policy):
        needs_whole = is_emptied and any(one.other_share > MAX_LOST_SHARE for one in losses)
        if had_outage and not needs_whole:
            note = remark(f"Resumed from {run.id}, which errors left undecided.")
            return replace(earlier, complete=None, after_outage=True, notes=[note])
    else:
        lacks_cases = any(d.advice and d.advice.need == "missing_cases" for d in (*ours, *theirs))
        needs_whole = any(one.incidental or one.other for one in losses) and is_emptied
        needs_whole = needs_whole or (had_outage and lacks_cases)
    # One lost case blocks a regressions rule, however large the suite.
    needs_whole = needs_whole or all(_lacks_only_cases(one, pipeline) for one in (*ours, *theirs))
    if not needs_whole or any(one.state == DecisionState.FAIL for one in result.verdict.decisions):
        return earlier
    why = f"Errors left {run.id} undecided, and those cases cannot be called alone."
    return Continuation(notes=[remark(f"Every case was called. {why}")])


def _lacks_only_cases(decision: Decision, pipeline: Pipeline) -> bool:
    """Whether a regressions rule's only open suspects are cases that a new run would call."""
    lost = {SuspectReason.MISSING_IN_CANDIDATE}
    if isinstance(pipeline.baseline, PlannedRun):
        lost.add(SuspectReason.MISSING_IN_BASELINE)
    suspects = decision.regressions.suspects if decision.regressions else ()
    reasons = {one.reason for one in suspects if one.status != "flaky"}
    return bool(reasons) and reasons <= lost


def _decide(
    last: CompleteRun, pipeline: Pipeline, delivery: Delivery, base_commit: str | None
) -> GateResult | None:
    """Return how the run stands today, with its approvals. None if it cannot be decided."""
    decider, policy = pipeline.decider, pipeline.candidate.project.policy
    baseline = pipeline.baseline if isinstance(pipeline.baseline, StoredRun) else last.baseline
    try:
        result = last.decide(decider, baseline, policy, pipeline.rules, base_commit)
    except ConfigError:
        return None  # The gate itself reports that, if it still applies.
    result = as_first_run(result.with_notes(pipeline.notes), decider)
    return result.with_reviews(delivery.reviews) if delivery.reviews else result


def _unapproved(result: GateResult) -> set[str]:
    blocks = result.signoff.remaining if result.signoff else ()
    return {one.name for one in blocks if not one.approved_by}


def _undecided(result: GateResult, decisions: Sequence[Decision]) -> Iterator[Decision]:
    """Yield the decisions that block with no approval, and that their lost cases could change."""
    unapproved = _unapproved(result)
    for one in decisions:
        if one.rule_id in unapproved and one.state != DecisionState.FAIL:
            lacks_evidence = one.state == DecisionState.INSUFFICIENT_EVIDENCE
            if _lost_share(one, result) > (0 if lacks_evidence else MAX_LOST_SHARE):
                yield one


def _lost_share(decision: Decision, result: GateResult) -> float:
    if (evidence := decision.evidence) is None:
        # An emptied run cannot be the first baseline, so its comparisons have none.
        return float(decision.metric in emptied_metrics(result.assessment.metrics))
    n_lost = evidence.n_missing - evidence.n_not_run
    return n_lost / max(evidence.n_eligible - evidence.n_not_run, n_lost, 1)


def _is_approved_in_workspace(stored: StoredRun, delivery: Delivery) -> bool:
    """Whether a new run could cost an approval in the workspace. It could if there is no answer."""
    try:
        return bool(delivery.workspace and delivery.workspace.has_approvals(stored.run))
    except HarnessError:
        return True
