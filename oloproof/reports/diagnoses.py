"""A run's stored diagnoses, summarized for the HTML report. They name factors, never causes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from oloproof.bundles.diagnoses import redact_diagnosis
from oloproof_runner.egress import Egress
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.values import jsontext

ASSUMPTIONS = {
    "claim_limited_to_selected_cases": "The counts describe only these cases.",
    "labels_and_gold_context_correct": "The relevance labels and the gold context are correct.",
    "retrieval_deterministic": "The retriever returns the same passages each time.",
    "generation_deterministic": "No case would have passed on a plain rerun (no control was run).",
    "gold_context_needs_no_text": "The system can use gold passages that have no text.",
    "evaluator_verdicts_correct": "The evaluator, which may call a model, judged correctly.",
}
_MAX_IDS = 50
_TOTALS = {
    "selected": "selected",
    "control_passed": "passed again unchanged",
    "recovered": "recovered",
    "confirmed": "confirmed",
    "missing": "missing",
}


@dataclass(frozen=True)
class Factor:
    name: str
    label: str
    n_cases: int
    out_of: int
    scenario_ids: list[str]
    """The first few."""
    experiments: list[str]


@dataclass(frozen=True)
class DiagnosisSummary:
    id: str
    criterion: str
    intervention: str
    totals: dict[str, int]
    counts: dict[str, int]
    """Cases by label."""
    factors: list[Factor]
    assumptions: list[str]


def diagnoses(stored: StoredRun, allowed: Collection[Egress]) -> list[DiagnosisSummary]:
    documents = Store.of_run(stored).documents("diagnosis", run_ids=[stored.run.id])
    return [
        DiagnosisSummary(
            id=document["id"],
            criterion=document["criterion"],
            intervention=document["intervention"]["kind"],
            totals={
                label: document[key]
                for key, label in _TOTALS.items()
                if document.get(key) is not None
            },
            counts={label: count for label, count in document["counts"].items() if count},
            factors=[_factor(found) for found in document["recommendations"]],
            assumptions=[ASSUMPTIONS.get(code, code) for code in document["assumptions"]],
        )
        for document in (
            redact_diagnosis(stored_document, allowed) for stored_document in documents
        )
    ]


def _factor(found: dict[str, Any]) -> Factor:
    experiments = [
        one["kind"] + ("" if one.get("value") is None else f": {jsontext.as_text(one['value'])}")
        for one in found["experiments"]
    ]
    ids = found["scenario_ids"][:_MAX_IDS]
    return Factor(found["factor"], found["label"], found["cases"], found["of"], ids, experiments)
