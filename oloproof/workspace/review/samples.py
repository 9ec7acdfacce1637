"""Samples and labels in the workspace's database. Neither is ever changed or removed."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from oloproof.labels.judge_status import JudgeStatus
from oloproof.labels.records import Draw
from oloproof.labels.sampler import Sampler
from oloproof.workspace.core import Workspace
from oloproof.workspace.db.database import as_json
from oloproof.workspace.errors import (
    ConflictError,
    NotFoundError,
)
from oloproof.workspace.review.outputs import judge_of, judged_outputs, why_not_sampled
from oloproof.workspace.review.trust import standing_of
from oloproof.workspace.wire import Principal, WorkspaceProject
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.values import jsontext

# A label is on one call's output, so runs that reused the call share it. The first one stands.
_SKIPPED = "EXISTS (SELECT 1 FROM skips WHERE (sample, slot) = (queue.sample, queue.slot){})"
_SAMPLES = f"""SELECT id, samples.project, samples.run_id, samples.criterion, samples.version,
    drawn_by, drawn_at, count(*) AS n_cases, count(human) AS n_labelled,
    sum(human IS NULL AND {_SKIPPED.format("")}) AS n_skipped
    FROM samples JOIN queue ON sample = id"""
MOST_LISTED = 100


class Sample(Model):
    """It tells nothing of the judge's verdicts, so any role may see it."""

    id: str
    project: str
    run_id: str
    criterion: str
    version: str
    drawn_by: str
    drawn_at: datetime
    n_cases: int
    n_labelled: int
    n_skipped: int


class Waiting(Model):
    """A case with no label."""

    slot: int
    scenario_id: str
    case_key: str
    judgment_key: str | None


class SampleBook:
    """`draw`, `answer` and `standing` block."""

    def __init__(self, workspace: Workspace) -> None:
        self._db, self._runs, self._projects = workspace.db, workspace.runs, workspace.projects

    def listed(self, project: str) -> list[Sample]:
        """Unfinished ones first, then the newest."""
        order = f"n_labelled = n_cases, drawn_at DESC LIMIT {MOST_LISTED}"
        return self._samples("samples.project = ?", project, order=order)

    def of_run(self, run_id: str) -> dict[str, Sample]:
        return {one.criterion: one for one in self._samples("samples.run_id = ?", run_id)}

    def require(self, project: str, sample_id: str) -> Sample:
        for sample in self._samples("samples.project = ? AND id = ?", project, sample_id):
            return sample
        raise NotFoundError(f"{project!r} has no such sample")

    def n_waiting(self, project: str) -> int:
        query = "SELECT count(DISTINCT output) FROM queue WHERE project = ? AND human IS NULL"
        return int(self._db.rows(query, project)[0][0])

    def next_for(self, sample: Sample, reviewer: Principal) -> Waiting | None:
        """Each reviewer has an order of their own, so two seldom meet on one case."""
        rows = self._db.rows(
            f"""SELECT slot, scenario_id, case_key, judgment_key FROM queue WHERE sample = ?
            AND human IS NULL AND NOT {_SKIPPED.format(" AND token_id = ?")}""",
            sample.id,
            reviewer.id,
        )
        first = min(rows, key=lambda row: jsontext.digest([reviewer.id, row[0]]), default=None)
        return None if first is None else Waiting(**first)

    def standing(self, project: WorkspaceProject, version: str) -> JudgeStatus:
        return standing_of(self._db.rows, project, version)

    def draw(self, project: str, run_id: str, criterion: str, size: int, by: str) -> Sample:
        """A run is drawn from once. One with the same outputs is drawn from in the same order."""
        summary, stored = self._runs.summary(project, run_id), self._runs.stored(project, run_id)
        judge = judge_of(stored.run, criterion)
        version = judge.version
        if reason := why_not_sampled(self._projects.require(project), summary):
            raise ConflictError(reason)
        if not (judged := judged_outputs(stored, criterion)):
            raise ConflictError(f"{criterion} gave no verdict in {run_id}")
        sample_id = f"smp_{secrets.token_hex(8)}"
        with self._changing(project, version, sample_id, [run_id]) as tx:
            if criterion in self.of_run(run_id):
                raise ConflictError(f"the sample of {criterion} in {run_id} is already drawn")
            query = "SELECT draw FROM samples WHERE project = ? AND version = ? ORDER BY rowid"
            earlier = [
                Draw.model_validate_json(d) for (d,) in tx.execute(query, [project, version])
            ]
            outputs = [one.output for one in judged.values()]
            draw, _ = Sampler(stored.run, judge, outputs, earlier).draw(size, ())
            order = as_json(draw.model_copy(update={"slots": {}}))
            suite = stored.run.suite_digest, stored.run.n_cases
            tx.execute(
                "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?)",
                [sample_id, project, run_id, criterion, version, by, _now(), order, *suite],
            )
            for slot, pair in draw.slots.items():
                case = sample_id, slot, judged[slot].output.scenario_id, pair.case, judged[slot].key
                tx.execute(
                    "INSERT INTO sampled_cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [*case, pair.output, pair.judge, pair.served_model, pair.pair_key],
                )
        return self.require(project, sample_id)

    def answer(self, sample: Sample, slot: int, passed: bool | None, reviewer: Principal) -> None:
        """Label a case, or with None skip it."""
        query = "SELECT output FROM sampled_cases WHERE sample = ? AND slot = ?"
        if not (found := self._db.rows(query, sample.id, slot)):
            raise NotFoundError("this case is not in the sample")
        output = found[0][0]
        query = "SELECT run_id FROM queue WHERE output = ? AND project = ?"
        sharing = [run_id for (run_id,) in self._db.rows(query, output, sample.project)]
        with self._changing(sample.project, sample.version, sample.id, sharing) as tx:
            if passed is None:
                skip = sample.id, slot, reviewer.id
                tx.execute("INSERT OR IGNORE INTO skips VALUES (?, ?, ?)", skip)
            else:
                label = sample.project, sample.version, output, passed
                tx.execute(
                    "INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?)",
                    [*label, reviewer.id, reviewer.name, _now()],
                )

    def unskip(self, sample: Sample, reviewer: Principal) -> None:
        with self._db.transaction() as tx:
            query = "DELETE FROM skips WHERE sample = ? AND token_id = ?"
            tx.execute(query, [sample.id, reviewer.id])

    @contextmanager
    def _changing(
        self, name: str, version: str, sample_id: str, run_ids: list[str]
    ) -> Iterator[sqlite3.Connection]:
        """One transaction holds the change and marks the decisions that it could alter."""
        with self._runs.revising(name, run_ids) as tx:

            def rows(query: str, *parameters: object) -> list[sqlite3.Row]:
                return tx.execute(query, parameters).fetchall()

            project = self._projects.require(name)
            before = standing_of(rows, project, version)
            yield tx
            unseen = f"sample = ? AND human IS NULL AND NOT {_SKIPPED.format('')}"
            if not rows(f"SELECT 1 FROM queue WHERE {unseen} LIMIT 1", sample_id):
                # All of them, or a sample that went badly could be left for a better one.
                query = "UPDATE samples SET weighed = 1 WHERE project = ? AND version = ?"
                tx.execute(query, [name, version])
            after = standing_of(rows, project, version)
            # Every label of a validated judge bears on the misses that widen its intervals.
            if after != before and (before.validated_models or after.validated_models):
                self._projects.outdate(name)

    def _samples(self, condition: str, *keys: str, order: str = "id") -> list[Sample]:
        query = f"{_SAMPLES} WHERE {condition} GROUP BY id ORDER BY {order}"
        return [Sample(**row) for row in self._db.rows(query, *keys)]


def _now() -> str:
    return datetime.now(UTC).isoformat()
