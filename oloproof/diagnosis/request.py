"""The options of `diagnose`, validated against the run before any call is made."""

from dataclasses import dataclass

from oloproof_runner.config.experiment import refuse_subset
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.systems.intervention import Intervention
from oloproof_runner.values.code_references import check_reference

_INTERVENTIONS = ("gold-context", "top-k", "reranker")
_RANKINGS = ("hit_rate", "recall", "precision", "average_precision", "mrr", "ndcg")


@dataclass(frozen=True, slots=True)
class DiagnosisRequest:
    parent: StoredRun
    criterion: str
    intervention: Intervention
    control: bool


def read_request(
    store: Store,
    run: str,
    *,
    intervention: str,
    criterion: str,
    control: bool,
    top_k: int | None,
    reranker: str | None,
) -> DiagnosisRequest:
    """Validate the options. A diagnosis's child run, as `latest` often is, means its parent."""
    requested = _intervention(intervention, top_k, reranker)
    parent = store.run(run)
    if parent.run.diagnoses:
        parent = store.run(parent.run.diagnoses)
    refuse_subset(parent.run, store)
    if parent.run.imported:
        raise ConfigError(f"{parent.run.id} was imported, so it has no system to call again")
    _check_criterion(parent.run, criterion)
    depth = parent.run.system.declaration.get("rag", {}).get("depth")
    if top_k and depth and top_k > depth:
        message = f"is {top_k}, but the run retrieved to a depth of {depth}"
        raise _refusal("--top-k", message, "Raise `depth` in the config, then run: oloproof run")
    return DiagnosisRequest(parent, criterion, requested, control)


def _refusal(key: str, message: str, advice: str | None = None) -> ConfigError:
    return ConfigError(Problem(message, key=key, suggestion=advice))


def _intervention(name: str, top_k: int | None, reranker: str | None) -> Intervention:
    name = name.replace("_", "-")
    if name not in _INTERVENTIONS:
        advice = did_you_mean(name, _INTERVENTIONS)
        raise _refusal("--intervention", f"unknown intervention {name!r}", advice)
    for kind, value in (("top-k", top_k), ("reranker", reranker)):
        if (name == kind) != (value is not None):
            raise ConfigError(f"give --{kind} and --intervention {kind} together")
    if top_k is not None:
        if type(top_k) is not int or top_k < 1:
            raise _refusal("--top-k", "must be a whole number, 1 or more")
        return Intervention("top_k", top_k=top_k)
    if reranker is not None:
        try:
            return Intervention("reranker", reranker=check_reference(reranker))
        except ValueError as error:
            raise _refusal("--reranker", str(error)) from error
    return Intervention("gold_context")


def _check_criterion(run: Run, criterion: str) -> None:
    types = {one.criterion: one.type for one in run.evaluators}
    if criterion not in types:
        advice = did_you_mean(criterion, types)
        raise _refusal("--criterion", f"the run has no criterion {criterion!r}", advice)
    advice = "Name an evaluator that passes or fails the answer."
    if types[criterion] in _RANKINGS:
        message = f"{criterion!r} measures the retrieval, which the gold context replaces"
        raise _refusal("--criterion", message, advice)
    if not any(spec.id == criterion and spec.kind.is_rate for spec in run.metrics):
        raise _refusal("--criterion", f"{criterion!r} gives a score, not a pass or a fail", advice)
