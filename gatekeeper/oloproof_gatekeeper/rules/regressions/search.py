"""The state of a regressions rule after the calls so far: its suspects and its outcome."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from oloproof_gatekeeper.policy import RegressionsRule
from oloproof_gatekeeper.results import NextCalls, Regressions, Suspect, SuspectReason
from oloproof_gatekeeper.rules.regressions.calls import PairedCalls
from oloproof_gatekeeper.rules.regressions.method import failures_to_confirm
from oloproof_gatekeeper.rules.regressions.suspects import FirstTrials, Followed, follow
from oloproof_gatekeeper.rules.thresholds import ThresholdResult
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

# The rule's reason for each kind of unresolved case. Advice follows this order.
_UNRESOLVED = {
    SuspectReason.NOT_PAIRED: Reason.UNPAIRED_COULD_CHANGE_OUTCOME,
    SuspectReason.MISSING_IN_CANDIDATE: Reason.MISSING_COULD_CHANGE_OUTCOME,
    SuspectReason.MISSING_IN_BASELINE: Reason.MISSING_COULD_CHANGE_OUTCOME,
    SuspectReason.EXCLUDED_IN_CANDIDATE: Reason.MISSING_COULD_CHANGE_OUTCOME,
    SuspectReason.EXCLUDED_IN_BASELINE: Reason.MISSING_COULD_CHANGE_OUTCOME,
    SuspectReason.CANDIDATE_ERRORED: Reason.REPEATS_ERRORED,
    SuspectReason.BASELINE_ERRORED: Reason.REPEATS_ERRORED,
    SuspectReason.NEEDS_BASELINE: Reason.SUSPECTS_UNRESOLVED,
    SuspectReason.NEEDS_CANDIDATE: Reason.SUSPECTS_UNRESOLVED,
}
_STATUS_ORDER = ("confirmed", "unresolved", "flaky")


class Search:
    """`alpha` is the rule's error rate, and `look_alpha` the part of it that this look spends."""

    def __init__(
        self,
        calls: PairedCalls,
        rule: RegressionsRule,
        alpha: float,
        look_alpha: float,
        judge_is_weak: bool = False,
    ) -> None:
        self.rule, self.limit = rule, rule.max_regressions
        self.first = first = FirstTrials(calls)
        # m covers the whole suite at once, so only the sign test shares its half among the looks.
        self.m = failures_to_confirm(calls.n_at_risk or int(first.paired.sum()), alpha)
        self.sign_test = test = first.sign_test(look_alpha / 2, self.limit)
        fails_as_observed = test and test.p_value <= test.alpha and first.n_suspects > self.limit
        self.n_not_run = int((first.paired & ~first.run).sum())
        applying = {
            Reason.JUDGE_MISSES_NOT_MEASURED: judge_is_weak,
            Reason.ERRORS_COULD_CHANGE_OUTCOME: fails_as_observed,
            Reason.CASES_NOT_RUN: self.n_not_run,
        }
        self.obstacles = [reason for reason, applies in applying.items() if applies]
        """What prevents a PASS, whatever the repeats show."""
        self._followed: dict[int, Followed] = {}
        self.follow(np.flatnonzero(first.doubted).tolist())

    def follow(self, rows: Iterable[int]) -> None:
        """Read the calls of these suspects."""
        self._followed |= {row: follow(self.first, row, self.m, self.rule.confirm) for row in rows}

    @property
    def followed(self) -> list[Followed]:
        return list(self._followed.values())

    @property
    def suspects(self) -> list[Suspect]:
        return [one.suspect for one in self._followed.values()]

    def outcome(self) -> ThresholdResult:
        counts = Counter(one.status for one in self.suspects)
        reasons = [Reason.REGRESSIONS_EXCEED_LIMIT] if counts["confirmed"] > self.limit else []
        if self.sign_test and self.sign_test.failed:
            reasons.append(Reason.MORE_BROKE_THAN_IMPROVED)
        if reasons:
            return ThresholdResult(DecisionState.FAIL, tuple(reasons))
        reasons = list(self.obstacles)
        if counts["confirmed"] + counts["unresolved"] > self.limit:
            found = {one.reason for one in self.suspects}
            reasons += dict.fromkeys(_UNRESOLVED[kind] for kind in _UNRESOLVED if kind in found)
        if reasons:
            return ThresholdResult(DecisionState.INSUFFICIENT_EVIDENCE, tuple(reasons))
        return ThresholdResult(DecisionState.PASS, (Reason.REGRESSIONS_WITHIN_LIMIT,))

    def may_be_a_failure(self, n_cleared: int = 0) -> bool:
        """Return whether the rule fails, or would if every doubt but `n_cleared` went against it.

        The candidate's own errors are left out, as they are for `max_failures`.
        """
        n_standing = sum(
            one.status != "flaky" and one.reason != SuspectReason.MISSING_IN_CANDIDATE
            for one in self.suspects
        )
        return (
            n_standing - n_cleared > self.limit
            or Reason.ERRORS_COULD_CHANGE_OUTCOME in self.obstacles
            or self.outcome().state == DecisionState.FAIL
        )

    def result(self, next_calls: NextCalls) -> Regressions:
        counts = Counter(one.status for one in self.suspects)
        return Regressions(
            n_cases=int(self.first.paired.sum()),
            n_not_run=self.n_not_run,
            n_removed=self.first.n_removed,
            n_confirmed=counts["confirmed"],
            n_flaky=counts["flaky"],
            n_unresolved=counts["unresolved"],
            failures_to_confirm=self.m,
            sign_test=self.sign_test,
            suspects=sorted(self.suspects, key=_report_order),
            next_calls=next_calls,
        )


def _report_order(suspect: Suspect) -> tuple[int, int, int]:
    return _STATUS_ORDER.index(suspect.status), -suspect.candidate.failed, suspect.position
