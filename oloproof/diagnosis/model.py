"""A diagnosis, as it is stored and exported. It holds ids and counts, and no content."""

from enum import StrEnum
from typing import Literal

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import Store

KIND = "diagnosis"
Role = Literal["intervention", "control", "replay"]
Strength = Literal["intervention_recovery", "replay_confirmed", "intervention_non_recovery", "none"]


class FactorLabel(StrEnum):
    RETRIEVAL_MISS = "RETRIEVAL_MISS"
    RANKED_OUT = "RANKED_OUT"
    CONTEXT_ASSEMBLY_LOSS = "CONTEXT_ASSEMBLY_LOSS"
    GENERATION_FAILURE = "GENERATION_FAILURE"
    UNRESOLVED = "UNRESOLVED"


class RequestedIntervention(Model):
    kind: Literal["gold_context", "top_k", "reranker"]
    params: dict[str, int | str]


class DiagnosisExclusion(Model):
    reason: str
    count: int


class DiagnosisSelection(Model):
    scenario_ids: list[str]
    excluded: list[DiagnosisExclusion]


class ChildRun(Model):
    run_id: str
    role: Role
    """`intervention` ran with the gold context, and `replay` with the new top_k or reranker."""


class DiagnosedCase(Model):
    scenario_id: str
    label: FactorLabel
    reason: str
    strength: Strength
    best_relevant_position: int | None


class NextExperiment(Model):
    kind: str
    value: int | None = None


class Recommendation(Model):
    factor: str
    label: FactorLabel
    cases: int
    of: int
    among: Literal["recovered", "selected"]
    scenario_ids: list[str]
    experiments: list[NextExperiment]


class Diagnosis(Model):
    id: str
    parent_run_id: str
    criterion: str
    intervention: RequestedIntervention
    control: Literal["fresh_sample", "none"]
    selection: DiagnosisSelection
    child_runs: list[ChildRun]
    selected: int
    control_passed: int
    recovered: int
    """Cases that passed under the requested intervention, and not under the control."""
    confirmed: int
    """Cases that had lost their relevant passages, and also passed under the replay."""
    missing: int
    """Cases that had no verdict in some child run."""
    counts: dict[FactorLabel, int]
    cases: list[DiagnosedCase]
    recommendations: list[Recommendation]
    assumptions: list[str]


def diagnoses_of(store: Store, run_id: str) -> list[Diagnosis]:
    return [Diagnosis.model_validate(body) for body in store.documents(KIND, run_ids=[run_id])]


def find_diagnosis(store: Store, reference: str) -> Diagnosis | None:
    """Find a diagnosis by a unique prefix of its id."""
    start = reference.removeprefix("sha256:")
    found = store.documents(KIND, id_start=f"sha256:{start}") if start else []
    if len(found) > 1:
        raise ConfigError(f"{reference!r} matches several diagnoses; give more of the id")
    return Diagnosis.model_validate(found[0]) if found else None
