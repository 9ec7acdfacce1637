"""What a regressions rule can catch on a suite, and what would decide an undecided one."""

from collections import Counter

from oloproof_gatekeeper.intervals.select import Design
from oloproof_gatekeeper.observations import MetricKind
from oloproof_gatekeeper.planning.interval_advice import for_a_short_baseline, within
from oloproof_gatekeeper.planning.wording import wording
from oloproof_gatekeeper.policy import PolicyOptions, RegressionsRule
from oloproof_gatekeeper.results import Advice, Regressions, SuspectReason
from oloproof_gatekeeper.rules.families import family_size
from oloproof_gatekeeper.rules.preconditions import RuleContext
from oloproof_gatekeeper.rules.regressions.calls import depends_on_output
from oloproof_gatekeeper.rules.regressions.method import (
    BASELINE_CALLS,
    BASELINE_MAJORITY,
    failures_to_confirm,
    fewest_to_fail_sign_test,
)
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Reason

_UNLESS_DETERMINISTIC = "If the system is deterministic, set confirm: false on the rule."
_NO_EXCLUSION = "An exclusion can hide a failure: make the evaluator score both outputs."

# For each of the rule's reasons: what it needs, and what to do about each kind of case behind it.
_REMEDIES = {
    Reason.MISSING_COULD_CHANGE_OUTCOME: {
        SuspectReason.MISSING_IN_CANDIDATE: "Get the candidate's result for {cases} that the "
        "baseline did not fail: each could be a regression.",
        SuspectReason.MISSING_IN_BASELINE: "Get the baseline's result for {cases} that the "
        "candidate failed: run it again with {words.new_baseline}.",
        SuspectReason.EXCLUDED_IN_CANDIDATE: "Only the candidate's run excludes {cases}. "
        + _NO_EXCLUSION,
        SuspectReason.EXCLUDED_IN_BASELINE: "Only the baseline's run excludes {cases} that the "
        f"candidate failed. {_NO_EXCLUSION}",
    },
    Reason.REPEATS_ERRORED: {
        SuspectReason.CANDIDATE_ERRORED: "The candidate's repeats of {cases} gave no result. Fix "
        "the error in the system or the evaluator, then {words.gate_again}.",
        SuspectReason.BASELINE_ERRORED: "Too many of the baseline's repeats of {cases} gave no "
        "result. Fix the error in the baseline or the evaluator, then {words.gate_again}.",
    },
    Reason.SUSPECTS_UNRESOLVED: {
        SuspectReason.NEEDS_BASELINE: "The candidate failed {cases} on every call, and the "
        "baseline was not called again. {words.needs_baseline_calls} " + _UNLESS_DETERMINISTIC,
        SuspectReason.NEEDS_CANDIDATE: "It takes more calls to confirm or clear {cases}, and "
        "{words.needs_candidate_calls} " + _UNLESS_DETERMINISTIC,
    },
}


def for_regressions(found: Regressions, context: RuleContext, reason: Reason) -> Advice | None:
    """Return the advice for a reason, or None where it is the same as for any other rule."""
    counts, words = Counter(one.reason for one in found.suspects), wording(context.is_imported)
    if reason == Reason.CASES_NOT_RUN:
        line = (
            f"Run the {plural(found.n_not_run, 'case')} that early stopping left: "
            "any of them could be a regression."
        )
        return for_a_short_baseline(context) or Advice(need="more_cases", line=line)
    if reason == Reason.ERRORS_COULD_CHANGE_OUTCOME:
        line = (
            "Far more cases broke than improved, unless those with no result improved. "
            f"Fix the errors or the exclusions, the baseline's too, then {words.gate_again}."
        )
        return Advice(need="missing_cases", line=line)
    for kind, remedy in _REMEDIES.get(reason, {}).items():
        if counts[kind]:
            line = remedy.format(cases=plural(counts[kind], "case"), words=words)
            if reason == Reason.SUSPECTS_UNRESOLVED:
                is_baseline = kind == SuspectReason.NEEDS_BASELINE
                return Advice(need="baseline" if is_baseline else "new_run", line=line)
            return Advice(need="missing_cases", line=line)
    if reason == Reason.NO_OBSERVATIONS and found.n_removed and not found.n_cases:
        line = "The two runs share no case. Run the baseline on today's suite"
        return Advice(need="baseline", line=f"{line}: {words.new_baseline}.")
    return None


def most_repeats(rule: RegressionsRule, design: Design, n_cases: int, policy: PolicyOptions) -> int:
    """Return the most calls that one suspect can cost, if none of them errors."""
    if not (rule.confirm and n_cases):
        return 0
    m = failures_to_confirm(n_cases, policy.alpha / family_size(policy, rule))
    trial = design.replicates if design.spec.kind == MetricKind.EVERY_REPLICATE else 1
    n_held = design.replicates // trial
    return trial * (max(0, m - n_held) + max(0, BASELINE_CALLS + 1 - n_held))


def describe_regressions(
    rule: RegressionsRule,
    design: Design,
    n_cases: int,
    policy: PolicyOptions,
    look_alpha: float,
    is_imported: bool,
) -> str:
    """Say what the rule catches on this many cases, and the most calls that a suspect can cost."""
    if not n_cases:
        return f"Cannot pass with no case{within(rule.scope)}."
    n_to_fail, size = rule.max_regressions + 1, family_size(policy, rule)
    if n_to_fail > n_cases:
        return f"Cannot fail: max_regressions allows all {plural(n_cases, 'case')} to break."
    broken = plural(n_to_fail, "broken case")
    if not rule.confirm:
        return f"Fails on {broken}, with no repeat: a flaky case counts as broken."
    m = failures_to_confirm(n_cases, policy.alpha / size)
    most = most_repeats(rule, design, n_cases, policy)
    line = (
        f"Fails on {broken}: one that fails {m} times running, and passes {BASELINE_MAJORITY} of "
        f"{BASELINE_CALLS} more times on the baseline. A suspect costs at most "
        f"{plural(most, 'more call')}."
    )
    if is_imported:
        line = f"Undecided on {broken}, which imported results cannot repeat."
    at_once = max(n_to_fail, fewest_to_fail_sign_test(look_alpha / size))
    if at_once <= n_cases and not design.time_ordered and not depends_on_output(rule.scope):
        where = " in different clusters" if design.clustered else ""
        line += f" With {at_once} suspects{where} and no improved case, it fails with no repeat."
    return f"{line} It can miss a case that only passes less often."
