"""Which runs may be sampled, and their judged outputs as the workspace knows them: by digest."""

from dataclasses import dataclass

from oloproof.labels.sampler import Output, evaluator_of
from oloproof.workspace.wire import OWN_SIGNER, RunSummary, WorkspaceProject
from oloproof_gatekeeper.vocabulary import Completeness, Trust
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import EvaluatorRecord, Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.judgments import judged_calls
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class Judged:
    output: Output
    key: str | None
    """The judgment's, by which the collector knows the content."""


def judges_of(run: Run) -> list[EvaluatorRecord]:
    """Those that give a pass or a fail, and need people's labels to be trusted."""
    rates = {spec.id for spec in run.metrics if spec.kind.is_rate}
    return [e for e in run.evaluators if e.trust != Trust.DETERMINISTIC and e.criterion in rates]


def judge_of(run: Run, criterion: str) -> EvaluatorRecord:
    evaluator = evaluator_of(run, criterion)
    if evaluator.trust == Trust.DETERMINISTIC:
        raise ConfigError(f"{criterion} is deterministic, and decides without labels")
    return evaluator


def why_not_sampled(project: WorkspaceProject, summary: RunSummary) -> str | None:
    """Labels earn trust for every run, so only runs that the workspace accepts get any."""
    if summary.signed_by == OWN_SIGNER:
        # Its sample could never be labelled, and would count against the judge for good.
        return "No collector has a managed job's cases. Push a local run, and sample that."
    if summary.completeness != Completeness.COMPLETE:
        return "The run is partial, so a sample of it is no random sample of the suite."
    if "workspace_cannot_decide" in summary.verdict.reasons:
        return "The workspace cannot decide this run, so its verdicts cannot measure a judge."
    if project.require_runners and not summary.signed_by:
        return "No registered runner signed this run, so its verdicts cannot measure a judge."
    return None


def judged_outputs(stored: StoredRun, criterion: str) -> dict[int, Judged]:
    """The workspace has no digest of an output, so it knows one by the call that gave it."""
    found, run = {}, stored.run
    for row in judged_calls(stored, criterion):
        position, replicate, name, case, pair_key, key, reused_from, passed, model = row
        slot = position * run.replicates + replicate
        # With the verdict in it, other verdicts on the same outputs get another sample: whoever
        # learned the first could otherwise be honest on those cases alone.
        digest = jsontext.digest([case, key or [reused_from or run.id, replicate], passed])
        output = Output(slot, name, case, digest, passed, model or "", pair_key or "")
        found[slot] = Judged(output, key)
    return found
