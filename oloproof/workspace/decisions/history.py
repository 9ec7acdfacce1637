"""Stored runs as earlier runs: which may be a baseline, and which rules they failed.

A pusher's gate can add a failure to the workspace's own decision, and can take none away.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from oloproof.decisions import run_history
from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import Blocks, HistoryEntry, compared_metrics, emptied_metrics
from oloproof.decisions.store_history import original_run
from oloproof.gate.baseline_choice import why_unusable
from oloproof.gate.earlier_failures import find_earlier_failures
from oloproof.workspace.db.history import HistoryTable
from oloproof.workspace.decisions.findings import execution_problems
from oloproof.workspace.runs import RecordsLostError, RunStorage, WorkspaceRun
from oloproof.workspace.wire import WORKSPACE, RunSummary, WorkspaceProject, run_address
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import FINDING_REASONS, REVIEW_REASONS, Reason
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun

# A comparison of a server with itself says nothing against the run.
_WITHHOLDING = {*FINDING_REASONS, *REVIEW_REASONS} - {Reason.BASELINE_NOT_DISTINCT}


class ProjectHistory:
    def __init__(
        self, table: HistoryTable, runs: RunStorage, decided: Callable[[str, str], RunSummary]
    ) -> None:
        """`decided` takes a project's name and a run's id, and returns the current decision."""
        self._table, self._runs, self._decided = table, runs, decided

    def summary(self, project: WorkspaceProject, run_id: str) -> run_history.RunSummary | None:
        """Summarize a run for the choice of a baseline. None if its records are lost.

        A run that was accepted stays so. Otherwise each new pin or stricter policy would leave
        the project without a baseline, and the next commit would be compared with nothing.
        """
        with suppress(RecordsLostError):
            run, decided = self._load(project, run_id)
            if any(execution_problems(project, run)):
                blocks = Blocks(withheld=[Reason.EXECUTION_NOT_VERIFIED])
                blocks = Blocks.union([blocks, self._blocks(run, decided)])
            else:
                blocks = self._table.accepted_blocks(run_id) or self._blocks(run, decided)
            # A pushed sign-off lifts the pusher's own report, and nothing that we found.
            lifted = set(run.metadata.reported_blocks.signed_off) - {
                *blocks.failed,
                *blocks.withheld,
            }
            found = _summary(
                run, decided, Blocks.union([blocks, Blocks(signed_off=sorted(lifted))])
            )
            # A run that is scored again reuses every call, and no runner signs it.
            is_strict = project.require_runners or project.forbid_reuse
            return found.model_copy(update={"may_be_rescored": not is_strict})
        return None

    def record(self, decided: RunSummary) -> None:
        """Note whether the decision that a pusher or an approver was given accepts the run."""
        with suppress(RecordsLostError):
            blocks = self._blocks(self._runs.load(decided.project, decided.run_id), decided)
            against = blocks.unapproved([*blocks.failed, *blocks.withheld, *blocks.undecided])
            self._table.set_accepted(decided.run_id, None if against else blocks)

    def needs_no_baseline(self, project: WorkspaceProject, run: Run) -> bool:
        """Whether a run is outside a pull request, and no earlier commit has a usable one."""
        provenance, compared = run.provenance, compared_metrics(project.policy)
        if provenance and (provenance.dirty or provenance.pull_request):
            return False
        own = provenance and provenance.commit
        for entry in reversed(self._table.entries(project.name)):
            if found := self.summary(project, entry.run_id):
                on_pull_request = found.run.provenance and found.run.provenance.pull_request
                unusable = why_unusable(found, compared, by_commit=bool(entry.commit))
                if not (on_pull_request or unusable):
                    return entry.run_id == run.id or bool(own and entry.commit == own)
        return True

    def failed_before(self, project: WorkspaceProject, result: GateResult) -> Finding | None:
        """Return the finding for the rules that a run of the same code failed before this one."""
        if not (earlier := list(self._earlier(project, result.candidate.run.id))):
            return None
        return find_earlier_failures(result, {WORKSPACE: _Listed(earlier)}, in_store=False)[0]

    def _earlier(self, project: WorkspaceProject, run_id: str) -> Iterator[run_history.RunSummary]:
        # Oldest first, so that each stale one finds those before it decided.
        for other_id in self._table.may_have_failed_before(project, run_id):
            with suppress(RecordsLostError):
                run, decided = self._load(project, other_id)
                yield _summary(run, decided, self._blocks(run, decided))

    def _load(self, project: WorkspaceProject, run_id: str) -> tuple[WorkspaceRun, RunSummary]:
        return self._runs.load(project.name, run_id), self._decided(project.name, run_id)

    def _blocks(self, run: WorkspaceRun, decided: RunSummary) -> Blocks:
        store = self._runs.store_of(decided.project)
        found = store.runs_among([decided.baseline_run_id]) if decided.baseline_run_id else []
        baseline = original_run(store, found[0].run) if found else None
        blocks = Blocks.of(decided.verdict, run.stored.run, baseline, signed_off=decided.signed_off)
        # With no policy, or on the terms of another, a run is blocked although no rule of ours is.
        reasons = _WITHHOLDING.intersection(() if decided.signed_off else decided.verdict.reasons)
        return Blocks.union([blocks, Blocks(withheld=sorted(reasons))])


def _summary(run: WorkspaceRun, decided: RunSummary, own: Blocks) -> run_history.RunSummary:
    failed = Blocks(failed=run.metadata.reported_blocks.failed)
    return run_history.RunSummary(
        # A run that stopped early by another plan counts as partial here.
        run=redact(run.stored.run, ()).model_copy(update={"completeness": decided.completeness}),
        address=run_address(run.id),
        blocks=Blocks.union([own, failed]),
        emptied=emptied_metrics(decided.metrics),
        lost=run_history.lost_shares(decided.metrics),
    )


class _Listed:
    """The `RunHistory` of runs that are summarized already."""

    address = WORKSPACE

    def __init__(self, summaries: Sequence[run_history.RunSummary]) -> None:
        self._by_id = {one.run.id: one for one in reversed(summaries)}

    def entries(self) -> list[HistoryEntry]:
        return [
            HistoryEntry(run_id=run_id, commit=known.commit, tree=known.tree)
            for run_id, one in self._by_id.items()
            if (known := one.run.provenance)
        ]

    def summary(self, run_id: str) -> run_history.RunSummary | None:
        return self._by_id.get(run_id)

    def fetch(self, run_id: str, store: Store) -> StoredRun:
        return store.run(run_id)
