"""The `samples` and `sampled_cases` tables. A sample is never redrawn or deleted.

The `queue` view has a row for each sampled case, with its label, if any, in the column `human`.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

from oloproof.labels.records import Draw, VerdictPair
from oloproof.workspace.db.database import WorkspaceDatabase, as_json
from oloproof.workspace.errors import NotFoundError
from oloproof.workspace.wire import Principal
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.run_record import EvaluatorRecord, Run

MAX_LISTED = 100
_SKIPS = "SELECT 1 FROM skips WHERE (sample, slot) = (queue.sample, queue.slot)"
_SAMPLES = f"""SELECT id, samples.project, samples.run_id, samples.criterion, samples.version,
    drawn_by, drawn_at, count(*) AS n_cases, count(human) AS n_labelled,
    sum(human IS NULL AND EXISTS ({_SKIPS})) AS n_skipped
    FROM samples JOIN queue ON sample = id"""


class Sample(Model):
    """A sample and its progress. It reveals none of the judge's verdicts, so reviewers see it."""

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


class SampledCase(Model):
    slot: int
    scenario_id: str
    case_key: str
    judgment_key: str | None
    """Lets the collector check that it shows the content that was judged."""


class SampleTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def add(
        self,
        sample_id: str,
        run: Run,
        judge: EvaluatorRecord,
        draw: Draw,
        cases: Iterable[tuple[SampledCase, VerdictPair]],
        by: str,
    ) -> None:
        sample = sample_id, run.project, run.id, judge.criterion, judge.version
        drawn = by, datetime.now(UTC).isoformat(), as_json(draw.model_copy(update={"slots": {}}))
        with self._db.transaction() as tx:
            tx.execute(
                "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?)",
                [*sample, *drawn, run.suite_digest, judge.n_judged_rows or run.n_cases],
            )
            for case, pair in cases:
                keys = sample_id, case.slot, case.scenario_id, case.case_key, case.judgment_key
                tx.execute(
                    "INSERT INTO sampled_cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [*keys, pair.output, pair.judge, pair.served_model, pair.pair_key],
                )

    def submit_if_finished(self, project: str, version: str, sample_id: str) -> None:
        """Once each case of a sample is labelled or skipped, count all of that judge's samples.

        If only this one counted, a sample that was going badly could be abandoned for a better one.
        """
        unanswered = f"""SELECT 1 FROM queue
            WHERE sample = ? AND human IS NULL AND NOT EXISTS ({_SKIPS}) LIMIT 1"""
        with self._db.transaction() as tx:
            if not tx.execute(unanswered, [sample_id]).fetchall():
                query = "UPDATE samples SET weighed = 1 WHERE project = ? AND version = ?"
                tx.execute(query, [project, version])

    def of_project(self, project: str) -> list[Sample]:
        """Return up to MAX_LISTED samples: the unfinished ones first, then the newest."""
        order = f"n_labelled = n_cases, drawn_at DESC LIMIT {MAX_LISTED}"
        return self._select("samples.project = ?", project, order=order)

    def of_run(self, run_id: str) -> dict[str, Sample]:
        """Return the run's samples by criterion."""
        return {one.criterion: one for one in self._select("samples.run_id = ?", run_id)}

    def require(self, project: str, sample_id: str) -> Sample:
        if samples := self._select("samples.project = ? AND id = ?", project, sample_id):
            return samples[0]
        raise NotFoundError(f"{project!r} has no such sample")

    def draws(self, project: str, version: str) -> list[Draw]:
        """Return how each sample of a judge was drawn, oldest first, without its cases."""
        query = "SELECT draw FROM samples WHERE project = ? AND version = ? ORDER BY rowid"
        return [Draw.model_validate_json(row[0]) for row in self._db.rows(query, project, version)]

    def n_unlabelled(self, project: str) -> int:
        query = "SELECT count(DISTINCT output) FROM queue WHERE project = ? AND human IS NULL"
        return int(self._db.rows(query, project)[0][0])

    def open_slots(self, sample: Sample, reviewer: Principal) -> list[int]:
        """Return the slots that have no label and that this reviewer has not skipped."""
        query = f"""SELECT slot FROM queue
            WHERE sample = ? AND human IS NULL AND NOT EXISTS ({_SKIPS} AND token_id = ?)"""
        return [slot for (slot,) in self._db.rows(query, sample.id, reviewer.id)]

    def case(self, sample: Sample, slot: int) -> SampledCase:
        query = """SELECT slot, scenario_id, case_key, judgment_key FROM sampled_cases
            WHERE sample = ? AND slot = ?"""
        [row] = self._db.rows(query, sample.id, slot)
        return SampledCase(**row)

    def output_digest(self, sample: Sample, slot: int) -> str:
        query = "SELECT output FROM sampled_cases WHERE sample = ? AND slot = ?"
        if rows := self._db.rows(query, sample.id, slot):
            return str(rows[0][0])
        raise NotFoundError("this case is not in the sample")

    def runs_with_output(self, project: str, output: str) -> list[str]:
        """Return the runs whose samples hold this output, and so share its label."""
        query = "SELECT run_id FROM queue WHERE output = ? AND project = ?"
        return [run_id for (run_id,) in self._db.rows(query, output, project)]

    def _select(self, condition: str, *keys: str, order: str = "id") -> list[Sample]:
        query = f"{_SAMPLES} WHERE {condition} GROUP BY id ORDER BY {order}"
        return [Sample(**row) for row in self._db.rows(query, *keys)]
