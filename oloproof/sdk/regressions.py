"""The cases that a regressions rule found, as the SDK returns them."""

from collections import defaultdict
from dataclasses import dataclass, field

from oloproof.decisions.result import GateResult
from oloproof_gatekeeper.results import Suspect, SuspectReason, SuspectStatus
from oloproof_gatekeeper.vocabulary import DecisionState
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.repeats import execution_of, judgments_of
from oloproof_runner.store import CaseResult, StoredRun


@dataclass(frozen=True)
class SuspectCase:
    """A case that passed on the baseline and failed on the candidate, or may have."""

    id: str
    status: SuspectStatus
    reason: SuspectReason
    candidate: tuple[CaseResult, ...] = field(repr=False)
    """The candidate's calls on it in order: the run's own, then the repeats."""
    baseline: tuple[CaseResult, ...] = field(repr=False)


@dataclass(frozen=True)
class RegressionsResult:
    """One regressions rule's decision, and its suspects by status."""

    rule_id: str
    state: DecisionState
    confirmed: tuple[SuspectCase, ...]
    flaky: tuple[SuspectCase, ...]
    unresolved: tuple[SuspectCase, ...]
    """A rule can fail with these alone, since it makes no repeat once it is decided."""


def regressions_of(result: GateResult, rule_id: str | None) -> RegressionsResult:
    if result.verdict is None and result.cut_short:
        raise HarnessError("the comparison was cut short, so no rule was decided")
    decisions = result.verdict.decisions if result.verdict else []
    found = {one.rule_id: one for one in decisions if one.rule.kind == "regressions"}
    if not found:
        raise ConfigError("the policy has no regressions rule; add a RegressionsRule")
    if rule_id is None and len(found) == 1:
        [rule_id] = found
    if rule_id not in found:
        raise ConfigError(f"name one of the regressions rules: {', '.join(found)}")
    decision = found[rule_id]
    cases = _cases(result, decision.regressions.suspects if decision.regressions else [])
    confirmed, flaky, unresolved = (
        tuple(one for one in cases if one.status == status)
        for status in ("confirmed", "flaky", "unresolved")
    )
    return RegressionsResult(rule_id, decision.state, confirmed, flaky, unresolved)


def _cases(result: GateResult, suspects: list[Suspect]) -> list[SuspectCase]:
    assert result.baseline is not None
    positions = {one.position for one in suspects}
    ours = _by_position(result.candidate, positions)
    paired = {one.baseline_position for one in suspects if one.baseline_position is not None}
    theirs = _by_position(result.baseline, paired)
    repeats: dict[tuple[int, str | None], list[CaseResult]] = defaultdict(list)
    for one in result.candidate.repeats(positions):
        call = CaseResult(
            ours[one.position][0].case, one.replicate, execution_of(one), judgments_of(one)
        )
        repeats[one.position, one.baseline].append(call)
    return [
        SuspectCase(
            ours[one.position][0].case.scenario_id,
            one.status,
            one.reason,
            (*ours[one.position], *repeats[one.position, None]),
            (*theirs[one.baseline_position], *repeats[one.position, result.baseline.run.id]),
        )
        for one in suspects
    ]


def _by_position(stored: StoredRun, positions: set[int]) -> dict[int | None, list[CaseResult]]:
    found: dict[int | None, list[CaseResult]] = defaultdict(list)
    for one in stored.results(sorted(positions)):
        found[one.case.position].append(one)
    return found
