"""Labels a failed case with a factor, from where its passages were lost and how its reruns did."""

from dataclasses import dataclass
from typing import Literal

from oloproof.diagnosis.model import (
    DiagnosedCase,
    FactorLabel,
    NextExperiment,
    Recommendation,
    Role,
)
from oloproof_runner.artifacts.kinds import single_artifact
from oloproof_runner.artifacts.rag import Context, Retrieval
from oloproof_runner.artifacts.relevance import best_position, relevant_labels, units_differ
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.records import Execution

# A case's verdict in each child run that was made. None means an error, not a failure.
Verdicts = dict[Role, bool | None]

FACTORS = {
    FactorLabel.RETRIEVAL_MISS: "retrieval coverage",
    FactorLabel.RANKED_OUT: "ranking depth",
    FactorLabel.CONTEXT_ASSEMBLY_LOSS: "context budget",
    FactorLabel.GENERATION_FAILURE: "generation with correct context",
}
_LOSSES = {
    "relevant_not_retrieved": FactorLabel.RETRIEVAL_MISS,
    "relevant_ranked_below_top_k": FactorLabel.RANKED_OUT,
    "relevant_dropped_from_context": FactorLabel.CONTEXT_ASSEMBLY_LOSS,
}


@dataclass(frozen=True, slots=True)
class PassageTrace:
    """Where the relevant passages of a failed call ended up."""

    scenario_id: str
    reason: str
    """The reason to report if the case passes with the gold context."""
    position: int | None = None
    tokens_needed: int | None = None
    """The smallest budget that reaches the first relevant passage."""


def trace_passages(scenario: Scenario, execution: Execution) -> PassageTrace:
    """Trace a call's relevant passages. Raise ValueError for malformed relevance labels."""
    labels = relevant_labels(scenario)
    retrieval, context = single_artifact(Retrieval, execution), single_artifact(Context, execution)
    if not labels:
        return PassageTrace(scenario.id, "no_relevance_labels")
    if retrieval is None or context is None:
        return PassageTrace(scenario.id, "intervention_evidence_missing")
    position = best_position(labels, retrieval.candidates)
    if position is None:
        differ = units_differ(labels, retrieval.candidates)
        return PassageTrace(
            scenario.id, "relevance_unit_mismatch" if differ else "relevant_not_retrieved"
        )
    if best_position(labels, context.items):
        return PassageTrace(scenario.id, "recovered_with_relevant_in_context", position)
    if not best_position(labels, context.over_budget):
        return PassageTrace(scenario.id, "relevant_ranked_below_top_k", position)
    needed = sum(item.tokens or 0 for item in [*context.items, *context.over_budget][:position])
    return PassageTrace(scenario.id, "relevant_dropped_from_context", position, needed)


def has_recovered(verdicts: Verdicts, role: Role) -> bool:
    return verdicts.get(role) is True and verdicts.get("control", False) is False


def label_case(trace: PassageTrace, verdicts: Verdicts) -> DiagnosedCase:
    facts = {"scenario_id": trace.scenario_id, "best_relevant_position": trace.position}
    reason, label, strength = trace.reason, FactorLabel.UNRESOLVED, "none"
    if not verdicts:
        reason = "intervention_unsupported"
    elif verdicts.get("control"):
        reason = "unstable_under_control"
    elif None in (verdicts["intervention"], verdicts.get("control", False)):
        reason = "intervention_evidence_missing"
    elif not verdicts["intervention"]:
        reason, label = "fails_with_gold_context", FactorLabel.GENERATION_FAILURE
        strength = "intervention_non_recovery"
    elif reason in _LOSSES:
        label = _LOSSES[reason]
        strength = "replay_confirmed" if verdicts.get("replay") else "intervention_recovery"
    return DiagnosedCase.model_validate(
        {**facts, "label": label, "reason": reason, "strength": strength}
    )


def recommend(
    traces: list[PassageTrace], cases: list[DiagnosedCase], n_recovered: int
) -> list[Recommendation]:
    """Return each factor that has a case, the largest first."""
    found = []
    for label, factor in FACTORS.items():
        matching = [trace for trace, case in zip(traces, cases, strict=True) if case.label is label]
        among: Literal["recovered", "selected"] = (
            "selected" if label is FactorLabel.GENERATION_FAILURE else "recovered"
        )
        if matching:
            found.append(
                Recommendation(
                    factor=factor,
                    label=label,
                    cases=len(matching),
                    of=n_recovered if among == "recovered" else len(cases),
                    among=among,
                    scenario_ids=[trace.scenario_id for trace in matching],
                    experiments=_experiments(label, matching),
                )
            )
    return sorted(found, key=lambda one: -one.cases)


def _experiments(label: FactorLabel, traces: list[PassageTrace]) -> list[NextExperiment]:
    """Return what to try. A value is the least that gets every case a relevant passage."""
    suggested: dict[FactorLabel, dict[str, int | None]] = {
        FactorLabel.RETRIEVAL_MISS: {"depth": None, "index_configuration": None},
        FactorLabel.RANKED_OUT: {"reranker": None, "top_k": max(t.position or 0 for t in traces)},
        FactorLabel.CONTEXT_ASSEMBLY_LOSS: {
            "token_budget": max(trace.tokens_needed or 0 for trace in traces),
            "smaller_chunks": None,
        },
        FactorLabel.GENERATION_FAILURE: {"prompt_or_model": None},
    }
    return [NextExperiment(kind=kind, value=value) for kind, value in suggested[label].items()]
