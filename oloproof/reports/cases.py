"""The cases that a report names: errors by cause, regressions, failures and flaky cases."""

from collections.abc import Collection, Iterator

from oloproof.decisions.result import GateResult
from oloproof.reports.model import CaseLine, Changes, ErrorGroup
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import EvaluatorRecord
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.store.queries.cases import error_causes, scenario_ids_at
from oloproof_runner.values import jsontext

Allowed = Collection[Egress]
# A case's position in the candidate and in the baseline.
Pair = tuple[int, int]
EVERYTHING = frozenset(Egress)
_MAX_ERROR_GROUPS = 12
_MAX_LENGTH = 300
_LOSSES = ("predictive_brier", "predictive_log_loss", "predictive_absolute_error")


def redacted(case_result: CaseResult, allowed: Allowed) -> CaseResult:
    return CaseResult(
        redact(case_result.case, allowed),
        case_result.replicate,
        case_result.execution and redact(case_result.execution, allowed),
        {name: redact(judgment, allowed) for name, judgment in case_result.judgments.items()},
    )


def allowed_of_baseline(result: GateResult, allowed: Allowed) -> Allowed:
    """Return the content allowed from the baseline. Sharing it also needs its own `egress:`."""
    if allowed is EVERYTHING or result.baseline is None:
        return allowed
    return set(allowed) & set(result.baseline.run.egress)


def truncate(text: str, max_length: int = _MAX_LENGTH) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}..."


def error_groups(stored: StoredRun, system: str, allowed: Allowed) -> Iterator[ErrorGroup]:
    groups = error_causes(stored)
    if not groups:
        return
    groups, rare = groups[:_MAX_ERROR_GROUPS], groups[_MAX_ERROR_GROUPS:]
    examples = [
        redacted(r, allowed) for r in stored.results({group.first_position for group in groups})
    ]
    for criterion, cause, count, position in groups:
        own = [case_result for case_result in examples if case_result.case.position == position]
        records = (r.judgments.get(criterion) if criterion else r.execution for r in own)
        message = next((r.error_message for r in records if r and r.error_message), None)
        source = system if criterion is None else f"evaluator {criterion}, on the {system}"
        name = own[0].case.scenario_id if own else ""
        yield ErrorGroup(source, cause or "error", count, name, message and truncate(message))
    if rare:
        [name] = scenario_ids_at(stored, [rare[0].first_position]) or [""]
        yield ErrorGroup(system, "other causes", sum(group.n_errors for group in rare), name, None)


def failure_lines(stored: StoredRun, positions: list[int], allowed: Allowed) -> list[CaseLine]:
    first = {r.case.position: r for r in reversed(list(stored.results(positions))) if r.failed}
    return [
        _line(redacted(first[position], allowed), ", ".join(_failed_criteria(first[position])))
        for position in positions
        if position in first
    ]


def _failed_criteria(case_result: CaseResult) -> list[str]:
    return [name for name, judgment in case_result.judgments.items() if judgment.passed is False]


def _output(case_result: CaseResult | None) -> str | None:
    if not (case_result and case_result.execution) or case_result.execution.output_json is None:
        return None
    return truncate(jsontext.as_text(case_result.output))


def _line(case_result: CaseResult, metric: str, baseline: CaseResult | None = None) -> CaseLine:
    expected = case_result.scenario.expected
    return CaseLine(
        scenario_id=case_result.case.scenario_id,
        metric=metric,
        expected=None if expected is None else truncate(jsontext.as_text(expected)),
        output=_output(case_result),
        baseline_output=_output(baseline),
    )


def lower_is_better(result: GateResult, spec: MetricSpec) -> bool:
    """A rule's direction decides. With no rule, lower is better for losses and measurements."""
    rules = result.request.policy.rules if result.request.policy else []
    for rule in rules:
        if rule.metric == spec.id and rule.kind not in ("observed_count", "equivalence"):
            return getattr(rule, "direction", None) == "max"
    evaluators: list[EvaluatorRecord] = result.candidate.run.evaluators
    is_loss = any(e.criterion == spec.id and e.type in _LOSSES for e in evaluators)
    return is_loss or spec.source != "judgment"


def changed_cases(result: GateResult) -> Iterator[tuple[str, list[Pair], list[Pair]]]:
    """Yield each compared metric, its regressed cases (the worst first) and its improved ones."""
    from oloproof_gatekeeper.metrics.pairs import case_changes

    candidate, baseline = result.request.candidate, result.request.baseline
    compared = {difference.metric for difference in result.assessment.differences}
    if baseline is None or result.baseline is None:
        return
    for spec in candidate.metrics:
        if spec.id not in compared or not spec.kind.is_average or spec.source != "judgment":
            continue
        better, worse = (
            ("lower", "higher") if lower_is_better(result, spec) else ("higher", "lower")
        )
        changed = [
            c for c in case_changes(candidate, baseline, spec.id) if c.status in (better, worse)
        ]
        regressed = [change for change in changed if change.status == worse]
        regressed.sort(key=lambda c: -abs((c.candidate_value or 0) - (c.baseline_value or 0)))
        improved = [change for change in changed if change.status == better]
        regressed_pairs, improved_pairs = (
            [(c.candidate_position or 0, c.baseline_position or 0) for c in found]
            for found in (regressed, improved)
        )
        yield spec.id, regressed_pairs, improved_pairs


def changes(result: GateResult, limit: int, allowed: Allowed) -> Iterator[Changes]:
    """Yield the metrics on which any case changed, those with the most regressions first."""
    if result.baseline is None:
        return
    of_baseline = allowed_of_baseline(result, allowed)
    for metric, regressed, improved in sorted(changed_cases(result), key=lambda m: -len(m[1])):
        if not regressed and not improved:
            continue
        pairs = regressed[:limit]
        ours = _example_replicates(result.candidate, [pair[0] for pair in pairs], True, allowed)
        theirs = _example_replicates(
            result.baseline, [pair[1] for pair in pairs], False, of_baseline
        )
        lines = [_line(ours[a], metric, theirs.get(b)) for a, b in pairs if a in ours]
        yield Changes(metric, len(improved), len(regressed), lines)


def _example_replicates(
    stored: StoredRun, positions: list[int], failed: bool, allowed: Allowed
) -> dict[int, CaseResult]:
    """Return one replicate of each case, preferring one whose `failed` is as given."""
    results = sorted(stored.results(positions), key=lambda r: (r.failed == failed, -r.replicate))
    return {case_result.case.position: redacted(case_result, allowed) for case_result in results}
