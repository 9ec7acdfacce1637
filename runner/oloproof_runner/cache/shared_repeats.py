"""The repeats that a run takes from another run of the same gate, so that none is paid twice."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from oloproof_runner.cache.answers import SharedAnswers
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.repeats import execution_of, judgments_of
from oloproof_runner.store import StoredRun
from oloproof_runner.store.stored_run import CaseResult


class SharedRepeats(SharedAnswers):
    """A run's repeats of one system, by position in another suite. Close it after use."""

    def __init__(
        self,
        source: StoredRun,
        baseline: str | None,
        suite: Suite,
        root: Path,
        fields: Iterable[str],
    ) -> None:
        """`baseline` is as in `Repeat`, and `fields` are those that its system reads."""
        self._baseline = baseline
        super().__init__(source, suite, root, fields)

    def _sent_fields(self, todays: list[str]) -> Sequence[str]:
        # The source's own system is the candidate, which may read other fields than the baseline.
        return todays

    def _results(self) -> Iterator[CaseResult]:
        positions = {one.position for one in self.source.repeats()}
        cases = {one.case.position: one.case for one in self.source.results(sorted(positions))}
        for one in self.source.repeats():
            if one.baseline == self._baseline:
                case = cases[one.position]
                yield CaseResult(case, one.replicate, execution_of(one), judgments_of(one))
