"""The cases that a report names: errors by cause, and changes against the baseline."""

from collections.abc import Collection, Iterator

from oloproof.decisions.result import GateResult
from oloproof.reports.model import ErrorGroup
from oloproof.reports.remedies import remedy
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.policy import GLOBAL, METADATA_SLICE, Rule, needs_baseline
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.store.queries.cases import error_causes, scenario_ids_at
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import truncate

Allowed = Collection[Egress]
# A case's position in the candidate and in the baseline.
Pair = tuple[int, int]
EVERYTHING = frozenset(Egress)
_MAX_ERROR_GROUPS = 12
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


def may_name_members(rule: Rule, result: GateResult, allowed: Allowed) -> bool:
    """Whether a report may name the cases of a rule. Which cases a slice holds is content."""
    if rule.scope == GLOBAL or rule.scope in result.counted_slices:
        return rule.scope == GLOBAL
    if rule.scope.startswith(METADATA_SLICE):
        return Egress.RAW_INPUTS in allowed
    own = allowed_of_baseline(result, allowed) if needs_baseline(rule) else allowed
    return {Egress.RAW_OUTPUTS, Egress.ARTIFACTS}.issubset(own)


def output_text(case_result: CaseResult) -> str | None:
    if case_result.execution is None or case_result.execution.output_json is None:
        return None
    return jsontext.as_text(case_result.output)


def error_groups(stored: StoredRun, system: str, allowed: Allowed) -> Iterator[ErrorGroup]:
    groups = error_causes(stored)
    if not groups:
        return
    groups, rare = groups[:_MAX_ERROR_GROUPS], groups[_MAX_ERROR_GROUPS:]
    examples = [
        redacted(r, allowed) for r in stored.results({group.first_position for group in groups})
    ]
    types = {one.criterion: one.type for one in stored.run.evaluators}
    for criterion, cause, count, position in groups:
        own = [case_result for case_result in examples if case_result.case.position == position]
        records = (r.judgments.get(criterion) if criterion else r.execution for r in own)
        message = next((r.error_message for r in records if r and r.error_message), None)
        source = system if criterion is None else f"evaluator {criterion}, on the {system}"
        name = own[0].case.scenario_id if own else ""
        fix = remedy(cause, types[criterion]) if criterion in types else None
        yield ErrorGroup(source, cause or "error", count, name, message and truncate(message), fix)
    if rare:
        [name] = scenario_ids_at(stored, [rare[0].first_position]) or [""]
        yield ErrorGroup(system, "other causes", sum(group.n_errors for group in rare), name, None)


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
