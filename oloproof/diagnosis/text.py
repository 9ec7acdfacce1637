"""The wording of a diagnosis. It describes what was observed, and never claims a cause."""

import shlex

from oloproof.diagnosis.model import Diagnosis, NextExperiment

REASONS = {
    "relevant_not_retrieved": "no relevant passage was retrieved",
    "relevant_ranked_below_top_k": "the relevant passages ranked below top_k",
    "relevant_dropped_from_context": "the relevant passages did not fit in the token budget",
    "fails_with_gold_context": "still failed with the gold context",
    "intervention_unsupported": "the system is not a @rag_system, so nothing was run",
    "intervention_evidence_missing": "a rerun gave no verdict, or the stages were not recorded",
    "unstable_under_control": "passed when rerun unchanged",
    "no_relevance_labels": "recovered, but the row has no expected.relevant",
    "relevance_unit_mismatch": "recovered, but its labels name chunks and the passages do not",
    "recovered_with_relevant_in_context": "recovered, but already had a relevant passage",
}
_EXPERIMENTS = {
    "depth": "a greater depth",
    "index_configuration": "another index configuration",
    "reranker": "a reranker",
    "smaller_chunks": "smaller chunks",
    "prompt_or_model": "another prompt or model",
}


def experiment_text(experiment: NextExperiment) -> str:
    return _EXPERIMENTS.get(experiment.kind) or f"{experiment.kind} {experiment.value}"


def intervention_text(diagnosis: Diagnosis) -> str:
    given = [f"{name} {value}" for name, value in diagnosis.intervention.params.items()]
    return given[0] if given else "the gold context"


def next_experiment(diagnosis: Diagnosis) -> str | None:
    """Suggest applying a confirmed intervention, or else what to try for the largest factor."""
    if diagnosis.confirmed:
        return f"apply {intervention_text(diagnosis)} to the system, then run `oloproof gate`"
    if not diagnosis.recommendations:
        return None
    experiments = diagnosis.recommendations[0].experiments
    command = ["oloproof", "diagnose", diagnosis.parent_run_id, "--criterion", diagnosis.criterion]
    for one in experiments:
        if one.kind == "top_k" and diagnosis.intervention.params.get("top_k") != one.value:
            return shlex.join([*command, "--intervention", "top-k", "--top-k", str(one.value)])
    return f"try {experiment_text(experiments[0])}, then run `oloproof gate`"
