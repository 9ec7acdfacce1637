"""Checks an incoming run, stores it, and has it decided.

A run exists once its row in SQLite does. Its records are written first, so a crash never leaves a
row without records.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from oloproof.bundles.digests import RunFacts, collect_facts
from oloproof.bundles.format import SliceCounts
from oloproof.bundles.signatures import Signature
from oloproof.decisions.base_terms import BaseTerms
from oloproof.decisions.run_history import Blocks
from oloproof.workspace.db.database import WorkspaceDatabase
from oloproof.workspace.db.findings import FindingTable
from oloproof.workspace.db.projects import ProjectTable
from oloproof.workspace.db.runs import RunMetadata, RunTable
from oloproof.workspace.decisions.cache import DecisionCache
from oloproof.workspace.decisions.history import ProjectHistory
from oloproof.workspace.definitions import definition_of
from oloproof.workspace.errors import ConflictError, InvalidRequestError
from oloproof.workspace.runs import RunStorage
from oloproof.workspace.wire import RunSummary
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.egress import Egress
from oloproof_runner.records import Record
from oloproof_runner.run_record import Run


@dataclass(frozen=True)
class IncomingRun:
    """A pushed run, or a managed job's, that is not stored yet."""

    run: Run
    records: Callable[[], Iterable[Record]]
    """Yields the records in a bundle's order. It is called twice."""
    withheld: Collection[Egress] = ()
    signature: Signature | None = None
    ran_here: bool = False
    """True for a managed job, which needs no signature."""
    is_listed: bool = True
    """False for a job that only serves another job's gate, and so gets no decision of its own."""
    labelled_elsewhere: Sequence[str] = ()
    slice_counts: Mapping[str, SliceCounts | None] = field(default_factory=dict)
    reported_blocks: Blocks = field(default_factory=Blocks)
    base_terms: BaseTerms | None = None
    claims_first_run: bool = False
    """Whether its gate found no baseline, and publishes it as the first."""


class RunIntake:
    def __init__(
        self,
        db: WorkspaceDatabase,
        runs: RunStorage,
        decisions: DecisionCache,
        history: ProjectHistory,
    ) -> None:
        self._db, self._runs, self._decisions = db, runs, decisions
        self._table, self._projects = RunTable(db), ProjectTable(db)
        self._findings, self._history = FindingTable(db), history
        self._lock = threading.Lock()

    def store(
        self,
        project: str,
        candidate: IncomingRun,
        baseline: IncomingRun | None = None,
        *,
        by: str,
        findings: Sequence[Finding] = (),
    ) -> RunSummary:
        """Store a run and return its decision. Safe to repeat. A refused run changes nothing."""
        checked = [(one, _check(project, one)) for one in (baseline, candidate) if one]
        with self._lock:
            before = [self._existing(project, one.run.id, facts) for one, facts in checked]
            settings = self._projects.ensure(project)
            intact = [
                metadata if metadata and self._runs.has_records(project, one.run) else None
                for (one, _), metadata in zip(checked, before, strict=True)
            ]
            after = [
                _with_signature(metadata or self._write(project, one, facts, by), one.signature)
                for (one, facts), metadata in zip(checked, intact, strict=True)
            ]
            after = [_with_history(new, old) for old, new in zip(before, after, strict=True)]
            after[-1] = _as_pushed(after[-1], candidate, by)
            if candidate.claims_first_run and self._history.needs_no_baseline(
                settings, candidate.run
            ):
                after[-1] = after[-1].model_copy(update={"is_first_run": True})
            if baseline or after[-1].baseline_run_id is None:
                after[-1] = _with_baseline(
                    after[-1], candidate, baseline.run.id if baseline else None
                )
            # A run that is newly signed, or has its records back, may be other runs' baseline.
            affects_others = intact != before or any(
                old and old.signers != new.signers for old, new in zip(before, after, strict=True)
            )
            with self._decisions.lock(project), self._db.transaction():
                for (one, _), old, new in zip(checked, before, after, strict=True):
                    if old is None:
                        self._table.add(project, new, one.run.provenance)
                    elif new != old:
                        self._table.update_metadata(project, new)
                if baseline and self._findings.add(candidate.run.id, baseline.run.id, findings):
                    affects_others = True
                if self._findings.add_for_review(candidate.run.id, findings):
                    self._table.mark_stale(project, [candidate.run.id])
                if affects_others:
                    self._projects.mark_decisions_stale(project)
                # In this transaction, so that the run gets decided even if the process is killed.
                if candidate.is_listed:
                    self._table.mark_as_candidate(candidate.run.id)
                self._table.mark_reruns_stale(project)
        self._decisions.has_stale.set()
        summary = self._decisions.summary(project, candidate.run.id)
        self._history.record(summary)
        return summary

    def _existing(self, project: str, run_id: str, facts: RunFacts) -> RunMetadata | None:
        """Return the metadata of the same run if it is stored already."""
        if (found := self._table.find(run_id)) is None:
            return None
        owner, metadata = found
        if owner != project or metadata.survey.digests.records != facts.digests.records:
            raise ConflictError(
                f"a different run with the id {run_id} is already stored, and cannot be replaced"
            )
        return metadata

    def _write(self, project: str, incoming: IncomingRun, facts: RunFacts, by: str) -> RunMetadata:
        self._runs.write_records(project, incoming.run, incoming.records())
        return RunMetadata(
            survey=facts,
            definition=definition_of(incoming.run, facts),
            pushed_at=datetime.now(UTC),
            pushed_by=by,
            withheld=sorted(incoming.withheld),
            ran_here=incoming.ran_here,
            labelled_elsewhere=list(incoming.labelled_elsewhere),
        )


def _check(project: str, incoming: IncomingRun) -> RunFacts:
    """Return what the run's records show, or raise if the run cannot be evidence here."""
    run = incoming.run
    refuse_as_evidence(run)
    if run.project != project:
        raise InvalidRequestError(f"{run.id} is a run of {run.project[:200]!r}, not of {project!r}")
    if len({spec.id for spec in run.metrics}) < len(run.metrics):
        raise InvalidRequestError(f"{run.id} defines a metric twice")
    facts = collect_facts(run, incoming.records())
    if run.completeness == Completeness.COMPLETE and facts.n_unfinished:
        raise InvalidRequestError(
            f"{run.id} is marked COMPLETE, but {facts.n_unfinished:,} of its cases lack a call or "
            "a judgment; run the suite again",
        )
    return facts


def _as_pushed(metadata: RunMetadata, incoming: IncomingRun, by: str) -> RunMetadata:
    """Add a candidate's pusher, who may not approve it, and what blocked that pusher's gate."""
    also = metadata.also_pushed_by + [by] * (not metadata.was_pushed_by(by))
    blocks = Blocks.union([metadata.reported_blocks, incoming.reported_blocks])
    # A finding stays, and so does what explains it.
    given = [one for one in (incoming.base_terms, metadata.base_terms) if one]
    terms = max(given, key=lambda one: bool(one.finding), default=None)
    return metadata.model_copy(
        update={"also_pushed_by": also, "reported_blocks": blocks, "base_terms": terms}
    )


def _with_baseline(
    metadata: RunMetadata, incoming: IncomingRun, baseline_id: str | None
) -> RunMetadata:
    """A push from a redacted copy lacks counts that an earlier push of the pair had."""
    earlier = metadata.tallies if metadata.baseline_run_id == baseline_id else {}
    tallies = earlier | {
        scope: counts or earlier.get(scope) for scope, counts in incoming.slice_counts.items()
    }
    return metadata.model_copy(update={"baseline_run_id": baseline_id, "tallies": tallies})


def _with_history(metadata: RunMetadata, earlier: RunMetadata | None) -> RunMetadata:
    """Keep what earlier pushes said of a run when its lost records are pushed again."""
    if earlier is None:
        return metadata
    kept = ("pushed_by", "also_pushed_by", "reported_blocks", "base_terms", "is_first_run")
    return metadata.model_copy(update={name: getattr(earlier, name) for name in kept})


def _with_signature(metadata: RunMetadata, signature: Signature | None) -> RunMetadata:
    """Add the claims that a signature proves of the stored records, not of those it came with."""
    if signature is None or not (verified := signature.verified_claims(metadata.survey.digests)):
        return metadata
    key = signature.public_key
    claims = sorted({*verified, *metadata.signers.get(key, ())})
    return metadata.model_copy(update={"signers": metadata.signers | {key: claims}})
