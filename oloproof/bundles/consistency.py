"""Consistency checks on a bundle's records, beyond their types. Every check raises ValueError."""

from oloproof.bundles.format import BundleRun
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus, Trust
from oloproof_runner.records import (
    CallStatus,
    CaseRecord,
    Judgment,
    JudgmentStatus,
    Repeat,
    measurement_series,
)
from oloproof_runner.repeats import judgments_of
from oloproof_runner.run_record import RUN_ID, Run
from oloproof_runner.settings import Settings
from oloproof_runner.store import CaseResult
from oloproof_runner.store.observations import EXECUTION_FIELDS, NUMERIC_FIELDS


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def check_run(bundle_run: BundleRun, settings: Settings) -> None:
    run = bundle_run.run
    _require(
        min(run.n_cases, run.replicates, run.min_slice_support) > 0,
        "n_cases, replicates and min_slice_support must each be at least 1",
    )
    _require(
        run.n_cases * run.replicates <= settings.max_calls,
        f"the run has more than {settings.max_calls:,} calls; OLOPROOF_MAX_CALLS raises the limit",
    )
    _require(
        run.status != RunStatus.RUNNING, "the run was still running when the bundle was written"
    )
    decided = run.status in (RunStatus.DECIDED, RunStatus.DECIDED_EARLY)
    _require(
        decided == (run.completeness == Completeness.COMPLETE),
        f"a run cannot be both {run.status} and {run.completeness}",
    )
    if stopping := run.stopping:
        _require(
            stopping.seed >= 0
            and 0 <= stopping.look < len(stopping.planned)
            and all(0 < size <= run.n_cases for size in stopping.planned),
            "the early-stopping plan does not fit the number of cases",
        )
    criteria = sorted(one.criterion for one in run.evaluators)
    _require(
        criteria == sorted(bundle_run.standings),
        "standings must have exactly one entry for each evaluator",
    )
    for one in run.evaluators:
        _require(
            one.trust == Trust.DETERMINISTIC
            or bundle_run.standings[one.criterion].trust != Trust.DETERMINISTIC,
            f"the evaluator {one.criterion!r} may call a model, but is listed as deterministic",
        )
    for spec in run.metrics:
        _require(
            _is_measurable(spec, criteria),
            f"the metric {spec.id!r} uses data that the run does not record",
        )


def _is_measurable(spec: MetricSpec, criteria: list[str]) -> bool:
    if spec.source in EXECUTION_FIELDS:
        return spec.source in NUMERIC_FIELDS and spec.series == [measurement_series(spec.source)]
    return set(spec.series) <= set(criteria)


class CaseChecker:
    """Checks that the rows are in suite order, with each replicate of each case exactly once.

    The run's repeats are checked after its cases.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._versions = {one.criterion: one.version for one in run.evaluators}
        self._n_rows = 0
        self._positions: dict[int, int] = {}
        self._keys: set[int] = set()
        self._case: CaseRecord | None = None
        self._last_repeat = -1, "", 0

    def check(self, result: CaseResult) -> None:
        case, execution = result.case, result.execution
        position, replicate = divmod(self._n_rows, self._run.replicates)
        self._n_rows += 1
        _require(position < self._run.n_cases, "there are more rows than the run has calls")
        _require(
            (case.position, result.replicate) == (position, replicate),
            f"expected replicate {replicate} of the case at position {position}",
        )
        if replicate:
            _require(case == self._case, "the scenario differs between replicates")
        else:
            self._case = case
            # Only hashes are kept, so that long ids cannot exhaust memory.
            self._positions[hash(case.scenario_id)] = position
            self._keys.add(hash(case.key))
            _require(case.key, "the case has no key")
            is_new = len(self._positions) == len(self._keys) == position + 1
            _require(is_new, "the case appears twice")
        answered = execution is not None and execution.status == CallStatus.OK
        for judgment in result.judgments.values():
            self._check_judgment(judgment, answered)

    def check_repeat(self, repeat: Repeat) -> None:
        _require(
            self._positions.get(hash(repeat.scenario_id)) == repeat.position,
            "the repeat is not of the case at its position",
        )
        if repeat.baseline is None:
            is_later = repeat.replicate >= self._run.replicates
            _require(is_later, "the repeat has the number of one of the run's own calls")
        else:
            is_a_run = RUN_ID.fullmatch(repeat.baseline) and repeat.baseline != self._run.id
            _require(is_a_run, "the repeat's baseline is not the id of another run")
        place = repeat.position, repeat.baseline or "", repeat.replicate
        _require(place > self._last_repeat, "the repeat is out of order, or appears twice")
        self._last_repeat = place
        for judgment in judgments_of(repeat).values():
            self._check_judgment(judgment, repeat.status == CallStatus.OK)

    def _check_judgment(self, judgment: Judgment, answered: bool) -> None:
        _require(
            self._versions.get(judgment.criterion) == judgment.evaluator_version,
            "a judgment comes from an evaluator that the run does not list",
        )
        if judgment.status == JudgmentStatus.OK:
            _require(answered, "a call that gave no answer has a judgment")
            has_result = judgment.passed is not None or judgment.score is not None
            _require(has_result, "a judgment is OK but has no result")
        elif judgment.status == JudgmentStatus.NOT_APPLICABLE:
            _require(judgment.reason, "a case is excluded without a reason")

    def finish(self) -> None:
        expected = self._run.n_cases * self._run.replicates
        _require(
            self._n_rows == expected,
            f"there are {self._n_rows:,} rows, but the run has {expected:,} calls",
        )
