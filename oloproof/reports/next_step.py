"""The next step after a blocked release, and who should take it."""

from collections import Counter

from oloproof.decisions.notes import NoteKind
from oloproof.decisions.result import GateResult
from oloproof.reports.base_terms import base_terms_step, why_blocked_by_base
from oloproof.reports.headline import incomplete_run, only_delivery_failed
from oloproof.reports.main_cause import blocking_decisions, undecided_regressions
from oloproof.reports.model import NextStep, Owner
from oloproof.reports.remedies import setup_step
from oloproof.reports.signoff import review_step
from oloproof.reports.wording import Wording, wording
from oloproof.reports.workspace import workspace_step
from oloproof_gatekeeper.results import Decision, Difference, Estimate, MetricResult
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason
from oloproof_runner.store.queries.cases import count_errors

# When several rules block, the step of the first of these owners is the one shown.
_PRIORITY = [Owner.CHANGE, Owner.INFRASTRUCTURE, Owner.SUITE, Owner.REVIEWER]
# The system replied, but with nothing to score. Running it again fixes none of these errors.
_UNSCORABLE_REPLIES = (
    *("token_limit", "refused", "tool_call", "unfinished", "reasoning_unclosed"),
    *("field_absent", "output_is_text", "output_type_unchecked"),
)
_REPLIED = {Owner.CHANGE: "system", Owner.SUITE: "baseline"}
_COUNT_REUSABLE = (
    "`oloproof run --estimate` counts the calls that `run` and `gate --reuse` would reuse."
)


def next_step(result: GateResult) -> NextStep | None:
    """Return None if nothing blocks the release."""
    code = result.exit_code
    if result.has_workspaces_code:
        return workspace_step(result)
    if result.base_terms and why_blocked_by_base(result):
        return base_terms_step(result.base_terms)
    if only_delivery_failed(result):
        return NextStep(
            Owner.INFRASTRUCTURE,
            f"Fix the report or push that failed, then run `oloproof gate "
            f"{result.candidate.run.id}` with the same report and push options. It makes no calls.",
        )
    if code == ExitCode.INCOMPLETE:
        return _after_incomplete_run(result)
    if code == ExitCode.NOT_BLOCKED or result.verdict is None:
        return None
    error_owner, words = _owner_of_errors(result), wording(result.candidate.run)
    steps = [
        _after_fail(decision, error_owner, words)
        if decision.state == DecisionState.FAIL
        else _after_setup_errors(decision, result)
        or _after_refused_fallback(decision, result)
        or _after_undecided(decision, error_owner, words)
        for decision in blocking_decisions(result)
    ]
    if undecided_regressions(result):
        text = (
            "Look at the cases that regressed, and fix those that the change broke. They are too "
            "few for an interval to decide. A rule of `kind: regressions` would "
            f"{words.regressions_rule}."
        )
        steps.append(NextStep(Owner.CHANGE, text))
    return min(steps, key=lambda step: _PRIORITY.index(step.owner), default=review_step(result))


def _after_incomplete_run(result: GateResult) -> NextStep:
    run = incomplete_run(result)[1]
    reason = run.stop_reason
    if run.imported:
        return NextStep(Owner.INFRASTRUCTURE, "Let the tool finish its run, and gate its new file.")
    if reason == "contract_broken":
        return NextStep(
            Owner.CHANGE, "Make the code return what the config declares, or change the config."
        )
    command = next(iter(result.noted(NoteKind.RESUME_COMMAND)), None)
    if command and reason == "missing_shards":
        return NextStep(
            Owner.INFRASTRUCTURE,
            f"Run the missing shards and merge again, or call their cases with `{command}`.",
        )
    if command and reason == "budget":
        return NextStep(
            Owner.SUITE,
            f"Run `{command}`, which calls only what is left. It has a new budget each time, so "
            "raise `budget:` to finish at once.",
        )
    if reason == "budget":
        return NextStep(Owner.SUITE, f"Raise `budget:`, then run it again. {_COUNT_REUSABLE}")
    if reason == "too_many_errors" and (owner := _owner_of_errors(result)) in _REPLIED:
        return _fix_replies(owner, wording(run))
    fix = "Fix the errors, then run" if reason == "too_many_errors" else "Run"
    if command:
        return NextStep(Owner.INFRASTRUCTURE, f"{fix} `{command}`, which calls only what is left.")
    return NextStep(Owner.INFRASTRUCTURE, f"{fix} it again. {_COUNT_REUSABLE}")


def _after_fail(decision: Decision, error_owner: Owner | None, words: Wording) -> NextStep:
    # The baseline answered a confirmed case, so even the candidate's errors are the change's.
    is_confirmed = Reason.REGRESSIONS_EXCEED_LIMIT in decision.reasons
    if is_confirmed or not _all_failures_are_errors(decision.evidence):
        goal = "passes what the baseline passed" if decision.regressions else "meets every rule"
        return NextStep(Owner.CHANGE, f"Fix the system so that it {goal}, then {words.gate_again}.")
    if error_owner == Owner.CHANGE:
        return _fix_replies(Owner.CHANGE, words)
    return NextStep(
        Owner.INFRASTRUCTURE,
        "Every failure is an errored call, counted by `on_execution_error: fail`. "
        f"Fix the errors, then {words.gate_again}.",
    )


def _after_undecided(decision: Decision, error_owner: Owner | None, words: Wording) -> NextStep:
    need = decision.advice and decision.advice.need
    if Reason.POLICY_REQUIRES_REVIEW in decision.reasons:
        return NextStep(Owner.REVIEWER, "Review the results. The policy requires manual review.")
    if Reason.FAILED_BEFORE in decision.reasons:
        return NextStep(
            Owner.CHANGE, "Another run of this code failed. Fix the cause, or have it signed off."
        )
    if Reason.EVIDENCE_STALE in decision.reasons:
        return NextStep(
            Owner.CHANGE, "The project has changed since this run. Make a new run: `oloproof gate`."
        )
    if Reason.BASELINE_NOT_DISTINCT in decision.reasons:
        return NextStep(
            Owner.SUITE, "The baseline looks the same as the candidate. Use one that differs."
        )
    if Reason.CASES_ABSENT in decision.reasons:
        return NextStep(Owner.SUITE, "Some cases may be absent. Run the whole suite.")
    if step := _after_unresolved(decision, words):
        return step
    if need == "missing_cases":
        return _after_missing_cases(error_owner, words)
    if need == "baseline" and decision.evidence:
        return NextStep(Owner.SUITE, "The baseline has too few of the cases. Use a complete one.")
    if need == "baseline":
        return NextStep(
            Owner.SUITE, "A rule compares with a baseline, and none was given. Add one."
        )
    if need == "change":
        return NextStep(Owner.CHANGE, "Improve the system. More cases are unlikely to pass it.")
    return NextStep(
        Owner.SUITE, "Follow the advice for each undecided rule. The system was not shown to fail."
    )


def _after_unresolved(decision: Decision, words: Wording) -> NextStep | None:
    """Return the step for a regressions rule that only further repeats can decide."""
    if decision.reasons[:1] == [Reason.REPEATS_ERRORED]:
        text = "The repeats of a case that may have regressed gave no result. Fix that"
        return NextStep(Owner.INFRASTRUCTURE, f"{text}, then {words.gate_again}.")
    if decision.reasons[:1] == [Reason.SUSPECTS_UNRESOLVED]:
        return NextStep(
            Owner.SUITE,
            f"A case may have regressed, and it takes more calls to tell. {words.needs_calls}",
        )
    return None


def _after_refused_fallback(decision: Decision, result: GateResult) -> NextStep | None:
    why = result.noted(NoteKind.FALLBACK_REFUSED)
    is_open = decision.reasons[:1] == [Reason.SUSPECTS_UNRESOLVED]
    return NextStep(Owner.SUITE, why[0]) if why and is_open else None


def _after_setup_errors(decision: Decision, result: GateResult) -> NextStep | None:
    lacks_cases = decision.advice and decision.advice.need == "missing_cases"
    return setup_step(result.candidate) if lacks_cases else None


def _after_missing_cases(error_owner: Owner | None, words: Wording) -> NextStep:
    if error_owner is None:
        return NextStep(
            Owner.SUITE, "Some cases have no result, though there were no errors. Find out why."
        )
    if error_owner in _REPLIED:
        return _fix_replies(error_owner, words)
    text = f"Some cases have no result. Fix the errors, then {words.gate_again}."
    return NextStep(Owner.INFRASTRUCTURE, text)


def _fix_replies(owner: Owner, words: Wording) -> NextStep:
    problem = f"The {_REPLIED[owner]}'s replies had no answer to score."
    return NextStep(owner, f"{problem} Fix the errors, then {words.gate_again}.")


def _owner_of_errors(result: GateResult) -> Owner | None:
    """Return who can fix the most errors, or None if the runs are complete and have none."""
    counts: Counter[Owner] = Counter()
    for stored, owner in ((result.candidate, Owner.CHANGE), (result.baseline, Owner.SUITE)):
        if stored is None:
            continue
        for cause, count in count_errors(stored).items():
            counts[owner if cause in _UNSCORABLE_REPLIES else Owner.INFRASTRUCTURE] += count
        if stored.run.completeness == "PARTIAL":
            counts.setdefault(Owner.INFRASTRUCTURE, 0)
    return max(sorted(counts), key=counts.__getitem__, default=None)


def _all_failures_are_errors(evidence: Estimate | None) -> bool:
    if isinstance(evidence, Difference):
        return 0 < evidence.baseline_only_by_error == evidence.baseline_only
    return isinstance(evidence, MetricResult) and (
        0 < evidence.n_errors_as_failures == evidence.observed_failures
    )
