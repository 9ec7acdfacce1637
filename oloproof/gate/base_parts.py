"""Keeps and continues the parts of a run on the base's terms: its shards, or what was cut short.

They are pushed under `base-terms/`, where nothing that looks for a commit's own run finds them.
"""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from oloproof.decisions.result import GateResult
from oloproof.gate.baseline_job import BaselineJob
from oloproof.gate.context import ProjectContext
from oloproof.gate.continuation import Continuation
from oloproof.gate.launch import launch
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.screen import Screen
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import rules_to_repeat
from oloproof_runner.cache.selection_bias import lost_results
from oloproof_runner.config.project import Part, Project
from oloproof_runner.engine.setup import set_up
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.run_record import Shard
from oloproof_runner.store import StoredRun

_KIND = "base_part"
_FOLDER = "base-terms"


class _Kept(Model):
    base_commit: str
    run_id: str
    baseline_run_id: str | None


@dataclass
class BaseParts:
    job: BaselineJob
    project: Project
    """The change's own."""
    base_commit: str
    push: str | None
    addresses: Sequence[str] = ()
    """Where the earlier parts are looked for, besides the store."""
    own: Continuation = field(default_factory=Continuation)
    """What the run on the change's own terms took over."""
    shard: Shard | None = None
    owner: str | None = None
    """The run to keep the part under, if that is not the one whose calls it scores."""
    was_pushed: bool = True
    """False once a push has failed."""

    def run(self, pipeline: Pipeline, own: GateResult, *, same_measurement: bool) -> GateResult:
        """Run the pipeline from where earlier parts left off, and keep what a later job needs."""
        context, deadline = self.job.context, self.job.deadline
        if self.own.complete and self.own.complete.stored.run.id == own.candidate.run.id:
            # An earlier command paid for that run, so this one has its whole budget.
            pipeline = _with_planned(pipeline, shares_budget=False)
        if self.shard:
            from oloproof.gate.shards import split

            part = Part(shard=split(pipeline.candidate.project, self.shard)[1])
            pipeline = _with_planned(pipeline, part=part)
        # With early stopping, the change's own shards hold cases that its merged run left out.
        is_the_same = same_measurement and self.own.is_merge
        earlier = self.own if is_the_same else self._earlier(pipeline.candidate.project)
        pipeline = earlier.applied_to(context, pipeline)
        try:
            launch(pipeline, deadline and deadline - time.monotonic())
        except ConfigError:
            if self.own.is_merge or self.own.complete:
                self._require_system()
            raise
        result = pipeline.decide()
        # A dirty run is continued and not decided again, so its base's terms are not restored.
        known = own.candidate.run.provenance
        runs = filter(None, (result.candidate, result.baseline))
        had_outage = any(lost_results(one).incidental for one in runs)
        if result.cut_short or had_outage or (known and known.dirty):
            self._keep(result, own)
        return result

    def _require_system(self) -> None:
        """Raise HarnessError if the fault is this job's, which has not loaded the system so far."""

        async def load() -> None:
            async with set_up(self.project, self.job.context.runner_context):
                pass

        try:
            asyncio.run(load())
        except ConfigError as error:
            raise HarnessError(
                f"it needs the system and the evaluators, and this job cannot load them:\n{error}"
            ) from error

    def _earlier(self, project: Project) -> Continuation:
        complete = [self.own.complete.stored] if self.own.complete else []
        owners = list(dict.fromkeys(one.run.id for one in (*self.own.runs, *complete)))
        if not owners:
            return Continuation()
        from oloproof.gate.earlier_runs import difference
        from oloproof.gate.merge import fewest_missing

        found = {
            run.run.id: (run, baseline)
            for run, baseline in (*self._stored(owners), *self._pushed(owners, project))
            if not difference(run.run, project) and not _lacks_ruled_slices(run, project)
        }
        runs = [run for run, _ in found.values()]
        earlier = Continuation(runs, [one for _, one in found.values() if one])
        earlier.after_outage = self.own.after_outage
        shards = [one.run for one in runs if one.run.shard]
        if self.own.is_merge:
            is_whole = len(shards) == len(runs) > 0 and not fewest_missing(shards)[1]
            is_alike = len({one.code_versions for one in shards}) == 1
            earlier.is_merge, earlier.is_proven = True, self.own.is_proven and is_whole and is_alike
        return earlier

    def _stored(self, owners: list[str]) -> Iterator[tuple[StoredRun, StoredRun | None]]:
        from oloproof.gate.pushed_runs import is_trusted

        context = self.job.context
        for kept in map(_Kept.model_validate, context.store.documents(_KIND, run_ids=owners)):
            ids = [one for one in (kept.run_id, kept.baseline_run_id) if one]
            self.job.run_locks.enter_context(context.store.in_use(ids))
            stored = context.store.runs_among(one for one in ids if is_trusted(context, one))
            by_id = {one.run.id: one for one in stored}
            if kept.base_commit == self.base_commit and kept.run_id in by_id:
                yield by_id[kept.run_id], by_id.get(kept.baseline_run_id or "")

    def _pushed(
        self, owners: list[str], project: Project
    ) -> Iterator[tuple[StoredRun, StoredRun | None]]:
        from oloproof.bundles.catalog import Catalog
        from oloproof.gate.pushed_files import CheckoutFiles
        from oloproof.gate.pushed_runs import RunImporter, is_trusted, is_trusted_bundle

        context = self.job.context
        importer = RunImporter(context, CheckoutFiles(project), self.job.run_locks)
        for address in (self._folder(one, owner) for one in self.addresses for owner in owners):
            catalog = Catalog(address, None, self.job.deadline)
            pushes = (push for entry in catalog.entries() for push in catalog.bundles(entry.run_id))
            for push in (one for one in pushes if is_trusted_bundle(context, one)):
                run, baseline = importer.import_runs(push)
                yield run, baseline if baseline and is_trusted(context, baseline.run.id) else None

    def _folder(self, address: str, owner: str) -> str:
        return f"{address.rstrip('/')}/{_FOLDER}/{owner}.{self.base_commit}"

    def _keep(self, result: GateResult, own: GateResult) -> None:
        context, run_id = self.job.context, result.candidate.run.id
        owner = self.owner or own.candidate.run.id
        kept = _Kept(
            base_commit=self.base_commit,
            run_id=run_id,
            baseline_run_id=result.baseline and result.baseline.run.id,
        )
        context.store.put(_KIND, run_id, owner, kept.model_dump(mode="json"))
        _sign_like_their_sources(context, result)
        if self.push is None:
            return
        from oloproof.bundles.push import push

        try:
            push(result, self._folder(self.push, owner))
        except HarnessError as error:
            self.was_pushed = False
            cause = error.__cause__ or error
            Screen(sys.stderr).lines(f"The part on the base's terms was not pushed: {cause}")


def _with_planned(pipeline: Pipeline, **changes: object) -> Pipeline:
    def changed(planned: PlannedRun) -> PlannedRun:
        return replace(planned, **changes)  # type: ignore[arg-type]

    baseline = pipeline.baseline
    if isinstance(baseline, PlannedRun):
        baseline = changed(baseline)
    elif "part" in changes and not rules_to_repeat(pipeline.candidate.project.policy):
        baseline = None  # A stored baseline is the merge's business.
    return replace(pipeline, candidate=changed(pipeline.candidate), baseline=baseline)


def _lacks_ruled_slices(stored: StoredRun, project: Project) -> bool:
    from oloproof_runner.cache.earlier import lacks_call_slices, withheld_content
    from oloproof_runner.engine.call_slices import ruled_call_slices

    return bool(ruled_call_slices(project)) and lacks_call_slices(withheld_content(stored))


def _sign_like_their_sources(context: ProjectContext, result: GateResult) -> None:
    """Sign each run that scored a signed run's calls. The pipeline signs no such run itself."""
    if (key_file := context.settings.runner_key) is None:
        return
    from oloproof.bundles.signatures import load_key, sign
    from oloproof.gate.pushed_runs import is_trusted

    for run in (one.run for one in (result.candidate, result.baseline) if one):
        if run.rescores and is_trusted(context, run.rescores):
            sign(context.store, run.id, load_key(key_file))
