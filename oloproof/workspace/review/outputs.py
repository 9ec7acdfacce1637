"""Which runs and judges can be sampled, and the judged outputs that a sample is drawn from."""

from dataclasses import dataclass

from oloproof.labels.view import Output, evaluator_of
from oloproof.workspace.db.samples import SampledCase
from oloproof.workspace.wire import MANAGED_JOB_SIGNER, RunSummary, WorkspaceProject
from oloproof_gatekeeper.vocabulary import Completeness, Trust
from oloproof_runner.errors import ConfigError
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.judgments import judged_calls
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class JudgedOutput:
    output: Output
    judgment_key: str | None

    def as_sampled_case(self) -> SampledCase:
        return SampledCase(
            slot=self.output.slot,
            scenario_id=self.output.scenario_id,
            case_key=self.output.case,
            judgment_key=self.judgment_key,
        )


def judges_of(run: Run) -> list[EvaluatorRecord]:
    """Return the pass/fail evaluators that need people's labels to be trusted."""
    rates = {spec.id for spec in run.metrics if spec.kind.is_rate}
    return [e for e in run.evaluators if e.trust != Trust.DETERMINISTIC and e.criterion in rates]


def judge_of(run: Run, criterion: str) -> EvaluatorRecord:
    evaluator = evaluator_of(run, criterion)
    if evaluator.trust == Trust.DETERMINISTIC:
        raise ConfigError(f"{criterion} is deterministic, so it needs no labels")
    return evaluator


def why_not_sampled(project: WorkspaceProject, summary: RunSummary) -> str | None:
    """Return why a run cannot be sampled, or None if it can.

    A sample's labels earn the judge trust in every run, so only accepted runs are sampled.
    """
    if summary.signed_by == MANAGED_JOB_SIGNER:
        # Its sample could never be labelled, and would count against the judge forever.
        return (
            "A managed job cannot be sampled, because no collector has its cases. Push a local "
            "run, and sample that."
        )
    if summary.completeness != Completeness.COMPLETE:
        return "The run is partial, so a sample of it is not a random sample of the suite."
    if "workspace_cannot_decide" in summary.verdict.reasons:
        return "The workspace cannot decide this run, so its verdicts cannot measure a judge."
    if project.require_runners and not summary.signed_by:
        return "No registered runner signed this run, so its verdicts cannot measure a judge."
    return None


def judged_outputs(stored: StoredRun, criterion: str) -> dict[int, JudgedOutput]:
    """Return the outputs that have a verdict, by slot.

    The workspace has no digest of an output's content, so it identifies one by its call.
    """
    outputs, run = {}, stored.run
    judge = evaluator_of(run, criterion)
    for row in judged_calls(stored, criterion):
        position, replicate, name, case, pair_key, key, reused_from, passed, model = row
        if not judge.counts_for_validation(model):
            continue
        slot = position * run.replicates + replicate
        # With the verdict in the digest, other verdicts on the same outputs get another sample.
        # Otherwise someone who saw the first sample could fake every verdict outside it.
        digest = jsontext.digest([case, key or [reused_from or run.id, replicate], passed])
        output = Output(slot, name, case, digest, passed, model or "", pair_key or "")
        outputs[slot] = JudgedOutput(output, key)
    return outputs
