"""The cases behind a verdict, in the few words that its headline gives them."""

from collections.abc import Sequence

from oloproof.decisions.result import GateResult
from oloproof.reports.cases import Allowed, may_name_members
from oloproof.reports.regressions import sign_test_counts, suspects_by_case, with_suspects
from oloproof_gatekeeper.policy import GLOBAL, ComparisonRule, needs_baseline
from oloproof_gatekeeper.results import Decision, Difference
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason
from oloproof_runner.store.queries.cases import scenario_ids_at
from oloproof_runner.values.excerpts import truncate

_MAX_ID_LENGTH = 80


def blocking_decisions(result: GateResult) -> list[Decision]:
    """Return the decisions that give the exit code, less those that were signed off."""
    remaining = {block.name for block in result.signoff.remaining} if result.signoff else set()
    return [
        decision
        for decision in (result.verdict.decisions if result.verdict else ())
        if decision.rule_id in remaining and decision.state.name == result.exit_code.name
    ]


def main_failures(result: GateResult) -> list[Decision]:
    """Return the failed rules that give the exit code, or with exit 0 all that failed."""
    decisions = result.verdict.decisions if result.verdict else []
    return [
        decision
        for decision in (blocking_decisions(result) if result.exit_code else decisions)
        if decision.state == DecisionState.FAIL
    ]


def failed_in_scope(decision: Decision, result: GateResult) -> list[int]:
    """Return the positions of the failed cases behind a FAIL of a scoped rule on one run."""
    from oloproof_gatekeeper.intervals.cases import read_cases

    rule, run = decision.rule, result.request.candidate
    if decision.state != DecisionState.FAIL or rule.scope == GLOBAL or needs_baseline(rule):
        return []
    spec = run.metric(rule.metric)
    if not (spec and spec.kind.is_rate) or getattr(rule, "direction", "min") == "max":
        return []
    failed = read_cases(run, spec).failed
    return [position for position in sorted(run.slices.get(rule.scope, ())) if failed[position]]


def failure_cause(result: GateResult, allowed: Allowed, quote: str = "") -> str | None:
    """Return a clause such as "case c7 regressed", with `quote` around the id."""
    failed = main_failures(result)
    rule_ids = {decision.rule_id for decision in failed}

    if confirmed := [
        position
        for position, own in suspects_by_case(result, allowed).items()
        if any(one.kind == "confirmed" and one.decision.rule_id in rule_ids for one in own)
    ]:
        how = " from a pass to an error" if _only_errored(result, set(confirmed)) else ""
        return f"{_named(result, confirmed, quote)} regressed{how}"
    for decision in failed:
        if decision.regressions and decision.regressions.n_confirmed:
            return f"{plural(decision.regressions.n_confirmed, 'case')} regressed"
        if getattr(decision.rule, "max_failures", None) != 0:
            continue
        if positions := failed_in_scope(decision, result):
            if may_name_members(decision.rule, result, allowed):
                return f"must-pass {_named(result, positions, quote)} failed"
            return f"{plural(len(positions), 'must-pass case')} failed"
    for decision in failed:
        test = decision.regressions and decision.regressions.sign_test
        if test and Reason.MORE_BROKE_THAN_IMPROVED in decision.reasons:
            return f"{sign_test_counts(test)}, which fails the sign test"
    return None


def _only_errored(result: GateResult, positions: set[int]) -> bool:
    """Whether every call of the candidate on these cases ended in an error."""
    run = result.request.candidate
    n_errored = sum(slot // run.replicates in positions for slot in run.errored_calls)
    repeats = (one for one in run.repeats if one.baseline is None and one.position in positions)
    return n_errored == len(positions) * run.replicates and all(one.errored for one in repeats)


def _named(result: GateResult, positions: Sequence[int], quote: str) -> str:
    [name] = scenario_ids_at(result.candidate, positions[:1])
    name = truncate(name.replace("`", "'") if quote else name, _MAX_ID_LENGTH)
    more = f" and {len(positions) - 1:,} more" if len(positions) > 1 else ""
    return f"case {quote}{name}{quote}{more}"


def undecided_cause(result: GateResult, allowed: Allowed, quote: str = "") -> str | None:
    """Return a clause for the failures that were seen, but did not decide their rule."""
    rule_ids = {
        decision.rule_id
        for decision in blocking_decisions(result)
        if {Reason.SUSPECTS_UNRESOLVED, Reason.REPEATS_ERRORED}.intersection(decision.reasons)
    }
    doubted = [
        position
        for position, (worst, *_) in suspects_by_case(result, allowed).items()
        if worst.decision.rule_id in rule_ids
        if worst.kind != "flaky" and worst.suspect.candidate.failed
    ]
    if doubted:
        return f"{_named(result, doubted, quote)} may have regressed"
    return undecided_regressions(result)


def undecided_regressions(result: GateResult) -> str | None:
    """Return a clause such as "4 cases regressed and none improved", if that left a rule undecided.

    A flaky system loses about as many cases as it gains, so it takes twice as many losses.
    """
    # An interval's counts include the cases that a regressions rule has cleared as flaky.
    was_followed = with_suspects(result) or result.request.candidate.repeats
    if result.exit_code != ExitCode.INSUFFICIENT_EVIDENCE or was_followed:
        return None
    for decision in blocking_decisions(result):
        rule, evidence, advice = decision.rule, decision.evidence, decision.advice
        if not (isinstance(rule, ComparisonRule) and isinstance(evidence, Difference) and advice):
            continue
        n_worse, n_better = evidence.baseline_only or 0, evidence.candidate_only or 0
        if rule.direction == "max":
            n_worse, n_better = n_better, n_worse
        is_too_few = advice.need in ("more_cases", "change") and evidence.source == "judgment"
        if is_too_few and n_worse > evidence.baseline_only_by_error and n_worse >= 2 * n_better:
            improved = f"{n_better:,}" if n_better else "none"
            return f"{plural(n_worse, 'case')} regressed and {improved} improved"
    return None
