"""Draws samples, hands their cases to reviewers, and records the answers."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from oloproof.labels.sampler import Sampler
from oloproof.workspace.db.labels import LabelTable
from oloproof.workspace.db.samples import Sample, SampledCase, SampleTable
from oloproof.workspace.decisions.trust import judge_status
from oloproof.workspace.errors import ConflictError
from oloproof.workspace.review import case_tokens
from oloproof.workspace.review.outputs import judge_of, judged_outputs, why_not_sampled
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import Principal
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.values import jsontext


class SampleRequest(Model):
    run_id: str
    criterion: str
    size: int = Field(ge=1, le=10_000)


class ReviewQueue:
    """The review queue. `draw` and `answer` block, so routes call them in a thread."""

    def __init__(self, workspace: Workspace) -> None:
        self._runs, self._projects = workspace.runs, workspace.projects
        self._decisions = workspace.decisions
        self.samples, self._labels = SampleTable(workspace.db), LabelTable(workspace.db)
        # Never stored, so that a copy of the data folder cannot be used to sign case tokens.
        self._key = Ed25519PrivateKey.generate()

    def draw(self, project_name: str, request: SampleRequest, by: str) -> Sample:
        """Draw the run's only sample. Runs with the same outputs are drawn in the same order."""
        run_id, criterion = request.run_id, request.criterion
        summary = self._decisions.summary(project_name, run_id)
        project = self._projects.require(project_name)
        stored = self._runs.load(project_name, run_id).with_workspace_trust(project)
        judge = judge_of(stored.run, criterion)
        if reason := why_not_sampled(project, summary):
            raise ConflictError(reason)
        if not (judged := judged_outputs(stored, criterion)):
            raise ConflictError(f"{criterion} gave no verdict in {run_id}")
        sample_id = f"smp_{secrets.token_hex(8)}"
        with self._changing_sample(project_name, judge.version, sample_id, [run_id]):
            if criterion in self.samples.of_run(run_id):
                raise ConflictError(f"the sample of {criterion} in {run_id} is already drawn")
            earlier = self.samples.draws(project_name, judge.version)
            outputs = [one.output for one in judged.values()]
            draw, _ = Sampler(stored.run, judge, outputs, earlier).draw(request.size, ())
            cases = [(judged[slot].as_sampled_case(), pair) for slot, pair in draw.slots.items()]
            self.samples.add(sample_id, stored.run, judge, draw, cases, by)
        return self.samples.require(project_name, sample_id)

    def next_case(self, sample: Sample, reviewer: Principal) -> SampledCase | None:
        """Each reviewer gets the cases in a different order, so two seldom label the same one."""
        slots = self.samples.open_slots(sample, reviewer)
        slot = min(slots, key=lambda slot: jsontext.digest([reviewer.id, slot]), default=None)
        return None if slot is None else self.samples.case(sample, slot)

    def answer(self, sample: Sample, slot: int, passed: bool | None, reviewer: Principal) -> None:
        """Label a case, or skip it if `passed` is None."""
        output = self.samples.output_digest(sample, slot)
        run_ids = self.samples.runs_with_output(sample.project, output)
        with self._changing_sample(sample.project, sample.version, sample.id, run_ids):
            if passed is None:
                self._labels.skip(sample, slot, reviewer)
            else:
                self._labels.add(sample, output, passed, reviewer)

    def unskip(self, sample: Sample, reviewer: Principal) -> None:
        self._labels.clear_skips(sample, reviewer)

    def case_token(self, sample: Sample, case: SampledCase) -> str:
        """Return a signed token with which a browser can fetch the case from the collector."""
        token = case_tokens.CaseToken(
            project=sample.project,
            run_id=sample.run_id,
            criterion=sample.criterion,
            slot=case.slot,
            case=case.case_key,
            judged=case.judgment_key,
            expires_at=int(time.time()) + case_tokens.LIFETIME_S,
        )
        return case_tokens.sign(token, self._key)

    def public_key(self) -> case_tokens.CaseTokenKey:
        return case_tokens.CaseTokenKey(public_key=self._key.public_key().public_bytes_raw().hex())

    @contextmanager
    def _changing_sample(
        self, project: str, version: str, sample_id: str, run_ids: list[str]
    ) -> Iterator[None]:
        """Open a transaction that also marks as stale every decision that the change can alter."""
        with self._decisions.invalidating(project, run_ids):
            policy = self._projects.require(project).policy
            before = judge_status(self._labels.pairs_in_transaction(project, version), policy)
            yield
            self.samples.submit_if_finished(project, version, sample_id)
            after = judge_status(self._labels.pairs_in_transaction(project, version), policy)
            # Any label on a validated judge changes its miss rates, which widen all intervals.
            if after != before and (before.validated_models or after.validated_models):
                self._projects.mark_decisions_stale(project)
