"""Runs: their records in each project's store, and their decisions in SQLite.

A run exists once its row does. Its records are written first, so a crash leaves none without them.
"""

import sqlite3
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from oloproof.bundles.digests import RunFacts, collect_facts
from oloproof.bundles.format import SliceCounts
from oloproof.bundles.signatures import Signature
from oloproof.decisions.result import GateResult
from oloproof.workspace.db.database import WorkspaceDatabase, as_json
from oloproof.workspace.db.findings import FindingBook
from oloproof.workspace.db.projects import ProjectBook
from oloproof.workspace.decisions import (
    RunMetadata,
    Standings,
    WorkspaceDecider,
    WorkspaceRun,
    lacking,
    unreadable,
)
from oloproof.workspace.definitions import definition_of
from oloproof.workspace.errors import (
    ConflictError,
    InvalidRequestError,
    NotFoundError,
)
from oloproof.workspace.wire import Definition, RunPage, RunSummary, WorkspaceProject
from oloproof_gatekeeper.policy import GLOBAL, ReleasePolicy
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.egress import Egress
from oloproof_runner.errors import OloproofError
from oloproof_runner.records import Record, Run
from oloproof_runner.store import NoSuchRunError, Store, StoredRun
from oloproof_runner.values import jsontext

_DECIDED_AT_ONCE = 10
_BEYOND_ANY_NUMBER = 2**63 - 1


class _LostError(NotFoundError):
    """A run has its row and no records, as when only part of the data folder was restored."""


@dataclass(frozen=True)
class IncomingRun:
    """A run on its way in."""

    run: Run
    records: Callable[[], Iterable[Record]]
    """Yields them in a bundle's order. It is called twice."""
    withheld: Collection[Egress] = ()
    signature: Signature | None = None
    ran_here: bool = False
    """It is a managed job's, and needs no signature."""
    labelled_elsewhere: Sequence[str] = ()
    tallies: Mapping[str, SliceCounts | None] = field(default_factory=dict)


class RunBook:
    def __init__(
        self, db: WorkspaceDatabase, projects: ProjectBook, folder: Path, standings: Standings
    ) -> None:
        self._db, self._projects, self._folder, self._standings = db, projects, folder, standings
        self._findings = FindingBook(db)
        self._stores: dict[str, Store] = {}
        self._storing = threading.Lock()
        self._deciding: dict[str, threading.RLock] = {}
        self.has_stale = threading.Event()
        """Set when `catch_up` has work."""

    def store(
        self,
        project: str,
        candidate: IncomingRun,
        baseline: IncomingRun | None = None,
        *,
        by: str,
        findings: Sequence[Finding] = (),
    ) -> RunSummary:
        """Keep a run and decide it. Safe to repeat. Whatever is refused changes nothing."""
        sides = [(one, _examine(project, one)) for one in (baseline, candidate) if one]
        with self._storing:
            known = [self._known(project, one.run.id, found) for one, found in sides]
            self._projects.ensure(project)
            kept = [
                receipt if receipt and self._has_records(project, one.run) else None
                for (one, _), receipt in zip(sides, known, strict=True)
            ]
            receipts = [
                _signed(receipt or self._adopt(project, one, found, by), one.signature)
                for (one, found), receipt in zip(sides, kept, strict=True)
            ]
            if baseline:
                pair = {"baseline_run_id": baseline.run.id, "tallies": dict(candidate.tallies)}
                receipts[-1] = receipts[-1].model_copy(update=pair)
            # Other runs may have as their baseline one that is newly signed, or is whole again.
            outdates = kept != known or any(
                old and old.signers != new.signers for old, new in zip(known, receipts, strict=True)
            )
            with self._turn(project), self._db.transaction() as tx:
                for receipt, before in zip(receipts, known, strict=True):
                    self._enter(project, receipt, before)
                if baseline and self._findings.add(candidate.run.id, baseline.run.id, findings):
                    outdates = True
                if outdates:
                    self._projects.outdate(project)
                # Due for a decision from here on, even if the process is killed.
                due = "UPDATE runs SET epoch = -1 WHERE id = ? AND epoch IS NULL"
                tx.execute(due, [candidate.run.id])
        if outdates:
            self.has_stale.set()
        return self.summary(project, candidate.run.id)

    @contextmanager
    def revising(self, project: str, run_ids: Sequence[str]) -> Iterator[sqlite3.Connection]:
        """A transaction after which those runs, and those compared with them, are decided again."""
        with self._turn(project), self._db.transaction() as tx:
            yield tx
            tx.execute(
                """UPDATE runs SET epoch = -1 WHERE project = ? AND epoch >= 0 AND EXISTS (
                SELECT 1 FROM json_each(?)
                WHERE value IN (runs.id, json_extract(summary, '$.baseline_run_id')))""",
                [project, jsontext.dumps(run_ids)],
            )
        self.has_stale.set()

    def catch_up(self, project: str) -> None:
        """Call after a change to the project, which has marked its decisions as stale."""
        self.has_stale.set()
        for summary in self.page(project, limit=_DECIDED_AT_ONCE).runs:
            # The change stands, so it is not reported as refused. The run stays stale.
            with suppress(OloproofError):
                self.summary(project, summary.run_id)

    def stale(self, project: WorkspaceProject) -> list[str]:
        query = "SELECT id FROM runs WHERE project = ? AND epoch < ? ORDER BY +number DESC"
        return [run_id for (run_id,) in self._db.rows(query, project.name, project.epoch)]

    def page(self, project: str, *, before: int | None = None, limit: int = 50) -> RunPage:
        """The newest runs numbered below `before`. Its cost does not grow with the project.

        A run that waits for its decision is listed as withheld.
        """
        terms = self._projects.require(project)
        rows = self._db.rows(
            """SELECT summary, epoch FROM runs WHERE project = ? AND summary IS NOT NULL
            AND number < ? ORDER BY number DESC LIMIT ?""",
            project,
            _BEYOND_ANY_NUMBER if before is None else max(0, min(before, _BEYOND_ANY_NUMBER)),
            limit + 1,
        )
        runs = [
            _awaiting(_parse(summary), terms.policy) if epoch < terms.epoch else _parse(summary)
            for summary, epoch in rows[:limit]
        ]
        return RunPage(runs=runs, next_before=runs[-1].number if len(rows) > limit else None)

    def summary(self, project: str, run_id: str) -> RunSummary:
        """Never stale: a run that waits for its decision is decided first."""
        with self._turn(project):
            terms, (number, epoch, _, summary) = (
                self._projects.require(project),
                self._row(project, run_id),
            )
            if summary and epoch == terms.epoch:
                return _parse(summary)
            try:
                hearing = self._hearing(terms, run_id)
                decided = _summarise(number, hearing, hearing.outcome())
            except _LostError:
                if summary is None:
                    raise
                decided = unreadable(_parse(summary), terms.policy)
            # Asking about a run that came only as a baseline does not list it.
            with self._db.transaction() as tx:
                tx.execute(
                    "UPDATE runs SET summary = ?, epoch = ? WHERE id = ? AND epoch IS NOT NULL",
                    [as_json(decided), terms.epoch, run_id],
                )
            return decided

    def outcome(self, project: str, run_id: str, baseline_run_id: str | None = None) -> GateResult:
        """Decide a run for a report, beside its own baseline or another. Nothing is kept."""
        return self._hearing(self._projects.require(project), run_id, baseline_run_id).outcome()

    def decided_by(self, project: str, run_id: str, policy: ReleasePolicy) -> RunSummary:
        """Decide a run as if its project had that policy. Nothing is kept."""
        terms = self._projects.require(project).model_copy(update={"policy": policy})
        hearing = self._hearing(terms, run_id)
        return _summarise(self._row(project, run_id)[0], hearing, hearing.outcome())

    def stored(self, project: str, run_id: str) -> StoredRun:
        """The records. Each evaluator has the workspace's trust, and not the one it claimed."""
        return self._held(project, run_id).believed(self._projects.require(project))

    def receipt(self, project: str, run_id: str) -> RunMetadata:
        return _receipt(self._row(project, run_id)[2])

    def store_of(self, project: str) -> Store:
        """No push can write a document to it, so a part may keep its own there."""
        folder = self._folder / str(self._projects.number(project))
        return self._stores.setdefault(project, Store(folder))

    def _turn(self, project: str) -> threading.RLock:
        return self._deciding.setdefault(project, threading.RLock())

    def _enter(self, project: str, receipt: RunMetadata, before: RunMetadata | None) -> None:
        row = as_json(receipt), receipt.definition.run_id, project
        with self._db.transaction() as tx:
            if before is None:
                tx.execute("INSERT INTO runs (receipt, id, project) VALUES (?, ?, ?)", row)
            elif receipt != before:
                # The least of NULL and anything is NULL, so a mere baseline stays unlisted.
                changed = "receipt = ?, epoch = min(epoch, -1)"
                tx.execute(f"UPDATE runs SET {changed} WHERE id = ? AND project = ?", row)

    def _row(self, project: str, run_id: str) -> tuple[int, int | None, str, str | None]:
        query = "SELECT number, epoch, receipt, summary FROM runs WHERE id = ? AND project = ?"
        for number, epoch, receipt, summary in self._db.rows(query, run_id, project):
            return number, epoch, receipt, summary
        raise NotFoundError(f"no run {run_id[:60]!r} in {project!r}; push it first")

    def _held(self, project: str, run_id: str) -> WorkspaceRun:
        receipt = self.receipt(project, run_id)
        try:
            return WorkspaceRun(self.store_of(project).run(run_id), receipt)
        except NoSuchRunError:
            raise _LostError(lacking(run_id)) from None

    def _has_records(self, project: str, run: Run) -> bool:
        try:
            here = self.store_of(project).run(run.id).run
        except NoSuchRunError:
            return False
        # One whose writing was cut short has another ending.
        return (here.status, here.finished_at) == (run.status, run.finished_at)

    def _hearing(
        self, project: WorkspaceProject, run_id: str, against: str | None = None
    ) -> WorkspaceDecider:
        candidate = self._held(project.name, run_id)
        against = against or project.baseline_run_id or candidate.receipt.baseline_run_id
        baseline = lost = None
        try:
            baseline = self._held(project.name, against) if against and against != run_id else None
        except _LostError:
            lost = against
        findings = self._findings.between(run_id, baseline.stored.run.id) if baseline else []
        previous = self._previous(run_id)
        return WorkspaceDecider(
            project, candidate, baseline, previous, self._standings, lost, findings
        )

    def _previous(self, run_id: str) -> Definition | None:
        found = self._db.rows(
            """SELECT earlier.receipt FROM runs AS this JOIN runs AS earlier USING (project)
            WHERE this.id = ? AND earlier.number < this.number AND earlier.summary IS NOT NULL
            ORDER BY earlier.number DESC LIMIT 1""",
            run_id,
        )
        return _receipt(found[0][0]).definition if found else None

    def _known(self, project: str, run_id: str, found: RunFacts) -> RunMetadata | None:
        for owner, text in self._db.rows("SELECT project, receipt FROM runs WHERE id = ?", run_id):
            receipt = _receipt(text)
            if owner != project or receipt.survey.digests.records != found.digests.records:
                raise ConflictError(f"{run_id} is the id of other evidence, which stays")
            return receipt
        return None

    def _adopt(self, project: str, arrival: IncomingRun, found: RunFacts, by: str) -> RunMetadata:
        store, run = self.store_of(project), arrival.run
        with suppress(NoSuchRunError):
            # If it is there, a push that was cut short left it, and was never acknowledged.
            store.delete([store.run(run.id).run.id])
        store.import_run(run, arrival.records())
        # The next start drops the store's log, so no acknowledged run may be only there.
        store.checkpoint()
        return RunMetadata(
            survey=found,
            definition=definition_of(run, found),
            pushed_at=datetime.now(UTC),
            pushed_by=by,
            withheld=sorted(arrival.withheld),
            ran_here=arrival.ran_here,
            labelled_elsewhere=list(arrival.labelled_elsewhere),
        )


def _examine(project: str, arrival: IncomingRun) -> RunFacts:
    run = arrival.run
    refuse_as_evidence(run)
    if run.project != project:
        raise InvalidRequestError(f"{run.id} is a run of {run.project[:200]!r}, not of {project!r}")
    if len({spec.id for spec in run.metrics}) < len(run.metrics):
        raise InvalidRequestError(f"{run.id} defines a metric twice")
    found = collect_facts(run, arrival.records())
    if run.completeness == Completeness.COMPLETE and found.n_unfinished:
        raise InvalidRequestError(
            f"{run.id} is marked COMPLETE, but {found.n_unfinished:,} of its cases lack a call or "
            "a judgment; run the suite again",
        )
    return found


def _signed(receipt: RunMetadata, signature: Signature | None) -> RunMetadata:
    """A signature is checked against the records that are stored, not those it came with."""
    if signature is None or not (proven := signature.verified_claims(receipt.survey.digests)):
        return receipt
    claims = sorted({*proven, *receipt.signers.get(signature.public_key, ())})
    return receipt.model_copy(update={"signers": receipt.signers | {signature.public_key: claims}})


def _receipt(text: str) -> RunMetadata:
    return RunMetadata.model_validate(jsontext.loads(text))


def _parse(text: str) -> RunSummary:
    return RunSummary.model_validate(jsontext.loads(text))


def _awaiting(before: RunSummary, policy: ReleasePolicy | None) -> RunSummary:
    """The metrics stay for the charts, which mark them as stale."""
    notes = ["The run waits to be decided again."]
    verdict = unreadable(before, policy).verdict
    return before.model_copy(update={"stale": True, "verdict": verdict, "notes": notes})


def _summarise(number: int, hearing: WorkspaceDecider, outcome: GateResult) -> RunSummary:
    run, receipt = outcome.candidate.run, hearing.candidate.receipt
    assert outcome.verdict is not None
    return RunSummary(
        number=number,
        project=hearing.project.name,
        run_id=run.id,
        baseline_run_id=outcome.baseline and outcome.baseline.run.id,
        created_at=run.created_at,
        pushed_at=receipt.pushed_at,
        pushed_by=receipt.pushed_by,
        system=run.system.name,
        system_version=run.system.version,
        n_cases=run.n_cases,
        status=run.status,
        completeness=run.completeness,
        withheld=receipt.withheld,
        signed_by=hearing.candidate.signer(hearing.project),
        verdict=outcome.verdict,
        metrics=[one for one in outcome.assessment.metrics if one.scope == GLOBAL],
        differences=[one for one in outcome.assessment.differences if one.scope == GLOBAL],
        notes=[note.text for note in outcome.notes],
    )
