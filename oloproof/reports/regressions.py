"""What a regressions rule found, in words: its suspects, its sign test and the limit of a PASS."""

from dataclasses import dataclass
from typing import Any

from oloproof.decisions.result import GateResult
from oloproof.reports.case_model import GroupKind
from oloproof.reports.cases import Allowed, may_name_members
from oloproof.reports.model import Figure
from oloproof.reports.wording import Wording
from oloproof_gatekeeper.policy import RegressionsRule
from oloproof_gatekeeper.results import (
    CallCounts,
    Decision,
    Regressions,
    SignTest,
    Suspect,
    SuspectReason,
)
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import DecisionState, Reason, ReleaseAction, Trust

_KINDS: list[GroupKind] = ["confirmed", "broken", "unresolved", "flaky"]
_SCORE_BOTH = "which can hide a failure. Make the evaluator score both outputs."
_FLAKY = "A flaky case fails at times on either side, so it is not counted as a regression."
_NOTES = {
    SuspectReason.CONFIRM_IS_OFF: "The rule has `confirm: false`, so one failure confirms a case.",
    SuspectReason.CANDIDATE_PASSED: _FLAKY,
    SuspectReason.BASELINE_FAILED: _FLAKY,
    SuspectReason.NEEDS_CANDIDATE: "The candidate was not called often enough to confirm or clear "
    "a regression. Follow the rule's advice.",
    SuspectReason.NEEDS_BASELINE: "The baseline was not called often enough to confirm or clear a "
    "regression. {words.needs_baseline_calls}",
    SuspectReason.CANDIDATE_ERRORED: "The candidate's repeats gave no result. Fix their errors.",
    SuspectReason.BASELINE_ERRORED: "Too many of the baseline's repeats gave no result. Fix their "
    "errors.",
    SuspectReason.MISSING_IN_CANDIDATE: "The candidate has no result, which could hide a "
    "regression. Fix the errors, or finish the run.",
    SuspectReason.MISSING_IN_BASELINE: "The baseline has no result to compare with. Fix its "
    "errors, or run it again with {words.new_baseline}.",
    SuspectReason.EXCLUDED_IN_CANDIDATE: f"Only the candidate was excluded, {_SCORE_BOTH}",
    SuspectReason.EXCLUDED_IN_BASELINE: f"Only the baseline was excluded, {_SCORE_BOTH}",
    SuspectReason.NOT_PAIRED: "A new case that does not pass may be a removed one that was edited. "
    "Run the baseline on today's suite with {words.new_baseline}.",
}
_NOT_NEEDED = {
    DecisionState.FAIL: "The repeats stopped once the rule had failed. Such a case may be flaky or "
    "another regression, and the gate after the fix will tell which.",
    DecisionState.PASS: "No more repeats were needed, since the rule passes either way.",
}


@dataclass(frozen=True)
class RuleSuspect:
    """A suspect, with the decision that it belongs to."""

    suspect: Suspect
    decision: Decision

    @property
    def kind(self) -> GroupKind:
        by_sign_test = Reason.MORE_BROKE_THAN_IMPROVED in self.decision.reasons
        return "broken" if by_sign_test and self.suspect.reason.needs_calls else self.suspect.status

    def note(self, words: Wording) -> str | None:
        """Say why the case has its status, and what to do about it."""
        if self.kind == "broken":
            return (
                "So many cases broke that the sign test fails the rule without repeats. Any one "
                "of them may be flaky."
            )
        if self.suspect.reason.needs_calls and self.decision.state in _NOT_NEEDED:
            return _NOT_NEEDED[self.decision.state]
        return _NOTES.get(self.suspect.reason, "").format(words=words) or None


def with_suspects(result: GateResult) -> list[Decision]:
    decisions = result.verdict.decisions if result.verdict else []
    return [one for one in decisions if one.regressions and one.regressions.suspects]


def with_withheld_suspects(result: GateResult, allowed: Allowed) -> list[Decision]:
    """Return the decisions whose suspects a report may count, but not name."""
    return [one for one in with_suspects(result) if not may_name_members(one.rule, result, allowed)]


def may_show_repeats(result: GateResult, allowed: Allowed) -> bool:
    """Whether a report may say which cases were repeated. That can show which a slice holds."""
    rules = result.request.policy.rules if result.request.policy else []
    repeating = (rule for rule in rules if isinstance(rule, RegressionsRule))
    return all(may_name_members(rule, result, allowed) for rule in repeating)


def suspects_of(decision: Decision) -> list[RuleSuspect]:
    found = decision.regressions.suspects if decision.regressions else []
    return [RuleSuspect(suspect, decision) for suspect in found]


def suspects_by_case(result: GateResult, allowed: Allowed) -> dict[int, list[RuleSuspect]]:
    """Return each suspect that may be named, with its standing under each rule, the worst first."""
    named = (one for one in with_suspects(result) if may_name_members(one.rule, result, allowed))
    found = [suspect for decision in named for suspect in suspects_of(decision)]
    found.sort(
        key=lambda one: (
            _KINDS.index(one.kind),
            one.decision.state != DecisionState.FAIL,
            one.decision.release_action != ReleaseAction.BLOCK,
        )
    )
    by_case: dict[int, list[RuleSuspect]] = {}
    for one in found:
        by_case.setdefault(one.suspect.position, []).append(one)
    return by_case


def group_title(kind: GroupKind, n_cases: int) -> str:
    return {
        "confirmed": plural(n_cases, "confirmed regression"),
        "broken": f"{plural(n_cases, 'case')} passed on the baseline and failed here",
        "failed": f"{plural(n_cases, 'case')} failed",
        "unresolved": plural(n_cases, "unresolved case"),
        "flaky": plural(n_cases, "flaky case"),
    }[kind]


def evidence_text(suspect: Suspect) -> str:
    """Return a text such as "failed 16 of 16 calls; the baseline passed 5 of 5"."""

    def side(counts: CallCounts, text: str) -> str:
        if not counts.passed + counts.failed:
            return "has no result"
        return text + (f", with no result in {counts.missing:,} more" if counts.missing else "")

    ours, theirs = suspect.candidate, suspect.baseline
    candidate = side(ours, f"failed {ours.failed:,} of {plural(ours.failed + ours.passed, 'call')}")
    baseline = side(theirs, f"passed {theirs.passed:,} of {theirs.failed + theirs.passed:,}")
    if suspect.baseline_position is None:
        baseline = "has no such case"
    return f"{candidate}; the baseline {baseline}"


def sign_test_counts(test: SignTest) -> str:
    unit = "cluster" if test.by_cluster else "case"
    return f"{plural(test.n_worse, unit)} broke and {test.n_better:,} improved"


def regressions_figure(decision: Decision, found: Regressions) -> Figure:
    """Return the rule's counts, in the place of an estimate and its interval."""
    test, details = found.sign_test, []
    estimate = f"{found.n_confirmed:,} confirmed"
    others = f"({found.n_unresolved:,} unresolved, {found.n_flaky:,} flaky)"
    if test and Reason.MORE_BROKE_THAN_IMPROVED in decision.reasons:
        p_value = "below 0.0001" if test.p_value < 1e-4 else f"{test.p_value:.4f}"
        details.append(f"it fails the sign test (p-value {p_value}, limit {test.alpha:.4f})")
        # "0 confirmed" would read as a pass.
        others = f"({estimate})" if found.n_confirmed else ""
        estimate = sign_test_counts(test)
    if found.n_not_run:
        details.append(f"{found.n_not_run:,} not run")
    if found.n_removed:
        details.append(f"{plural(found.n_removed, 'case')} of the baseline removed")
    return Figure(
        metric=decision.metric,
        scope=decision.rule.scope,
        estimate=estimate,
        interval=others,
        counts=f"{plural(found.n_cases, 'case')} compared",
        details=details,
    )


def pass_caveat(decision: Decision, result: GateResult) -> str | None:
    """Return the error rate and the limits of a regressions rule that passed."""
    rule, policy = decision.rule, result.request.policy
    if not (isinstance(rule, RegressionsRule) and decision.state == DecisionState.PASS and policy):
        return None
    error_rate = f"A harmless change fails this rule at most {policy.alpha * 100:.3g}% of the time"
    if not rule.confirm:
        error_rate = "With `confirm: false`, only a deterministic system is safe from a false FAIL"
    run, spec = result.request.candidate, result.request.candidate.metric(rule.metric)
    is_judged = spec and any(run.series[key].trust != Trust.DETERMINISTIC for key in spec.series)
    return (
        f"{error_rate}, and a PASS says little about a small loss of reliability and nothing about "
        "traffic outside the suite."
        + (" It counts only the failures that the judge saw." if is_judged else "")
    )


def regressions_json(
    decision: Decision, result: GateResult, may_name: bool
) -> dict[str, Any] | None:
    if (found := decision.regressions) is None:
        return None
    ids = result.candidate.scenario_ids() if found.suspects and may_name else []
    suspects = [
        {
            "scenario_id": ids[one.position],
            **one.model_dump(mode="json", exclude={"position", "baseline_position"}),
            "evidence": evidence_text(one),
        }
        for one in (found.suspects if may_name else ())
    ]
    counts = found.model_dump(mode="json", exclude={"suspects", "next_calls"})
    return counts | {"suspects": suspects if may_name else None}
