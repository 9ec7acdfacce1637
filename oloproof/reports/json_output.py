"""The JSON that `--json` prints. Keys may be added, and are never removed."""

from collections.abc import Iterator
from typing import Any

from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult, policy_digest
from oloproof.reports.base_terms import base_terms_json
from oloproof.reports.cases import may_name_members
from oloproof.reports.figures import figure, rule_formatter, rule_line
from oloproof.reports.headline import headline
from oloproof.reports.main_cause import failed_in_scope
from oloproof.reports.next_step import next_step
from oloproof.reports.provenance import provenance_json
from oloproof.reports.regressions import pass_caveat, regressions_json
from oloproof.reports.repeats import RepeatCost, read_repeats
from oloproof.reports.served_models import ServedModels
from oloproof.reports.signoff import signoff_json
from oloproof.reports.usage import RunUsage, repeats_of
from oloproof.reports.workspace import workspace_json
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import Decision, Estimate
from oloproof_gatekeeper.vocabulary import DecisionState
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.cases import scenario_ids_at
from oloproof_runner.values import jsontext

Json = dict[str, Any]
_STATE_TEXTS = {
    DecisionState.PASS: "established",
    DecisionState.FAIL: "ruled out",
    DecisionState.INSUFFICIENT_EVIDENCE: "not established yet",
    DecisionState.MANUAL_REVIEW: "needs a person",
}


def _refs(result: GateResult) -> list[str]:
    runs = [stored.run for stored in (result.candidate, result.baseline) if stored]
    return [*(f"run:{run.id}" for run in runs), f"suite:{runs[0].suite_digest}"]


def estimate_json(estimate: Estimate, result: GateResult) -> Json:
    display = figure(estimate)
    spec = result.request.candidate.metric(estimate.metric)
    return estimate.model_dump(mode="json", exclude={"flaky_cases"}) | {
        "analysis_plan_id": jsontext.digest(
            [spec and spec.model_dump(mode="json"), estimate.method]
        ),
        "evidence_refs": _refs(result),
        "reach": "cases_like_these",
        "display": {
            "estimate": display.estimate,
            "interval": display.interval,
            "denominator": display.counts,
        },
    }


def decision_json(decision: Decision, result: GateResult) -> Json:
    rule, evidence, line = decision.rule, decision.evidence, rule_line(decision)
    interval = decision.decided_interval or (evidence.interval if evidence else None)
    threshold = getattr(rule, "threshold", None)
    may_name = may_name_members(decision.rule, result, result.candidate.run.egress)
    failed = failed_in_scope(decision, result) if may_name else []
    return {
        "rule_id": rule.id,
        "rule_kind": rule.kind,
        "rule_digest": jsontext.digest(rule.model_dump(mode="json")),
        "metric": rule.metric,
        "scope": rule.scope,
        "state": decision.state,
        "words": _STATE_TEXTS[decision.state],
        "reasons": line.reasons,
        "release_action": decision.release_action,
        "direction": getattr(rule, "direction", "max"),
        "threshold": threshold,
        "margin": getattr(rule, "margin", None),
        "max_failures": getattr(rule, "max_failures", None),
        "max_regressions": getattr(rule, "max_regressions", None),
        "block_on": rule.block_on,
        "warn_on": rule.warn_on,
        "regressions": regressions_json(decision, result, may_name),
        "caveat": pass_caveat(decision, result),
        "failed_cases": scenario_ids_at(result.candidate, failed) if failed else None,
        "observed_failures": (
            getattr(evidence, "observed_failures", None) if rule.kind == "observed_count" else None
        ),
        "estimate": evidence and evidence.estimate,
        "interval": interval and interval.model_dump(),
        "decided_lower": interval and interval.lower,
        "decided_upper": interval and interval.upper,
        "confidence_level": evidence and evidence.confidence_level,
        "method": evidence and evidence.method,
        "withheld": decision.withheld,
        "family": decision.family,
        "family_position": decision.family_position,
        "adjusted_level": decision.adjusted_level,
        "advice": line.advice,
        "more_cases": decision.advice and decision.advice.more_cases,
        "cases": evidence
        and {
            "observed": evidence.n_observed,
            "eligible": evidence.n_eligible,
            "missing": evidence.n_missing,
            "excluded": evidence.n_total - evidence.n_eligible,
        },
        "threshold_display": None if threshold is None else rule_formatter(decision)(threshold),
        "estimate_display": line.figure and line.figure.estimate,
        "interval_display": line.figure and line.figure.interval,
        "details": [line.figure.counts, *line.figure.details] if line.figure else [],
        "evidence_refs": _refs(result),
    }


def _verdict_json(result: GateResult) -> Json:
    step = next_step(result)
    return {
        "release_action": result.release_action,
        "exit_code": result.exit_code,
        "headline": headline(result, result.candidate.run.egress),
        "whose_move": step and step.owner.value,
        "undelivered": list(result.undelivered),
    }


def as_delivered(document: Json, result: GateResult, pushed_to: str | None) -> Json:
    """Return a gate's or a comparison's JSON, updated with the result of its delivery."""
    if "gate" not in document:
        return document | _verdict_json(result) | {"pushed_to": pushed_to}
    gate = document["gate"] and document["gate"] | _verdict_json(result)
    return document | {"gate": gate, "undelivered": list(result.undelivered)}


def gate_json(result: GateResult, evidence: str | None = None) -> Json:
    run, verdict, policy = result.candidate.run, result.verdict, result.request.policy
    decisions = verdict.decisions if verdict else []
    repeats = read_repeats(result)
    usage = RunUsage.of(result.candidate, repeats_of(None, repeats))
    return {
        "run_id": run.id,
        "baseline_run_id": result.baseline and result.baseline.run.id,
        "status": run.status,
        "completeness": run.completeness,
        "provenance": provenance_json(run.provenance),
        "gate_key": result.id,
        "policy_digest": policy and policy_digest(policy),
        **_verdict_json(result),
        "reasons": verdict.reasons if verdict else ["partial_run"] if result.cut_short else [],
        **signoff_json(result),
        "evidence": evidence,
        "workspace": workspace_json(result),
        "decisions": [decision_json(decision, result) for decision in decisions],
        "advice": [
            {"rule_id": d.rule_id, "line": d.advice.line, "more_cases": d.advice.more_cases}
            for d in decisions
            if d.advice
        ],
        "rules_left": verdict.rules_left if verdict else [],
        "relaxations": result.relaxations,
        "base_terms": base_terms_json(result.base_terms),
        "differences": [estimate_json(one, result) for one in result.assessment.differences],
        "calls": {
            "made": usage.calls.made,
            "reused": usage.calls.reused,
            "saved": usage.calls_saved,
            "retries": sum(usage.retries.values()),
        },
        "repeats": cost.as_json() if (cost := RepeatCost.of(result, repeats)) else None,
        "served_models": ServedModels.of(result).as_json(),
        "judgments": {"made": usage.judgments.made, "reused": usage.judgments.reused},
    }


def _imported_json(run: Run) -> Json:
    if run.imported is None:
        return {}
    declared = {"declared_deterministic": run.declared_deterministic}
    return {
        "imported": run.imported.model_dump(include={"format", "selection", "notes"}) | declared
    }


def inspect_json(result: GateResult, *, redecided: bool) -> Json:
    run = result.candidate.run
    metrics = [estimate_json(metric, result) for metric in result.assessment.metrics]
    return {
        "run_id": run.id,
        "status": run.status,
        "completeness": run.completeness,
        "stop_reason": run.stop_reason,
        "provenance": provenance_json(run.provenance),
        **({"subset": run.subset.model_dump()} if run.subset else {}),
        **_imported_json(run),
        "redecided": redecided,
        "served_models": ServedModels.of(result).as_json(),
        "verdict": gate_json(result) if result.verdict else None,
        "metrics": [metric for metric in metrics if metric["scope"] == GLOBAL],
        "slices": [metric for metric in metrics if metric["scope"] != GLOBAL],
    }


def comparison_json(result: GateResult, record: GateRecord) -> Json:
    gate = gate_json(result)
    metrics = list(dict.fromkeys(one.metric for one in result.assessment.differences))
    spec = {
        "candidate_run_id": record.run_id,
        "baseline_run_id": record.baseline_run_id,
        "suite_digest": result.candidate.run.suite_digest,
        "metrics": metrics,
        "pairing": "scenario",
    }
    return {
        "id": record.id,
        "created_at": record.created_at.isoformat(),
        "spec": spec | {"digest": jsontext.digest(spec)},
        "differences": gate.pop("differences"),
        "cases": list(_paired_cases(result, metrics)),
        "gate": gate if result.verdict else None,
        "advice": gate["advice"],
    }


def result_id(stored: StoredRun, position: int | None, part: str) -> str | None:
    """Return the id of one case's execution or judgment within a run."""
    return None if position is None else f"{stored.run.id}/{position}/{part}"


def _paired_cases(result: GateResult, metrics: list[str]) -> Iterator[Json]:
    from oloproof_gatekeeper.metrics.pairs import case_changes

    assert result.baseline and result.request.baseline
    ours, theirs = result.candidate.scenario_ids(), result.baseline.scenario_ids()
    for metric in metrics:
        for change in case_changes(result.request.candidate, result.request.baseline, metric):
            here, there = change.candidate_position, change.baseline_position
            observed = change.status not in ("missing", "excluded")
            yield {
                "metric": metric,
                "scope": GLOBAL,
                "scenario_id": theirs[there or 0] if here is None else ours[here],
                "candidate_judgment_id": result_id(result.candidate, here, metric),
                "baseline_judgment_id": result_id(result.baseline, there, metric),
                "status": "observed" if observed else change.status,
                "reason": change.reason,
                "candidate_value": change.candidate_value,
                "baseline_value": change.baseline_value,
            }
