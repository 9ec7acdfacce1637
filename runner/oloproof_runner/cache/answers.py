"""The calls that a new run takes from one named run, to score them with its own evaluators.

The cache picks among all runs and takes only successes. This takes errors too, so that no case
gets a second chance, and it trusts its caller that both runs test one system.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from oloproof_runner.cache.case_fields import case_fields, field_values
from oloproof_runner.cache.changes import changed_judging_files
from oloproof_runner.cache.earlier import withheld_content
from oloproof_runner.cache.results import CachedResults
from oloproof_runner.dataset.suite import Scenario, Suite, pair_key
from oloproof_runner.egress import Egress
from oloproof_runner.records import CallStatus, Execution, Judgment
from oloproof_runner.store import StoredRun
from oloproof_runner.store.stored_run import CaseResult
from oloproof_runner.store.tables import EXECUTIONS, JUDGMENTS
from oloproof_runner.values import jsontext


class _CaseKeys(NamedTuple):
    position: int
    row: str
    id: str
    input: str | None
    """A digest of all that the system is sent. None for a row that was withheld from a bundle."""
    pair: str | None


# Tried in order. Unless a template sends the id, a row keeps its call when its id changes, as a
# generated id does with any edit.
_MATCHES: tuple[Callable[[_CaseKeys], Hashable], ...] = (
    lambda case: (case.row, case.input),
    lambda case: (case.id, case.input),
    lambda case: case.input,
)


class SharedAnswers:
    """A stored run's calls and judgments, by position in another suite. Close it after use."""

    def __init__(
        self, source: StoredRun, suite: Suite, root: Path, fields: Iterable[str] = ()
    ) -> None:
        """`root` is the folder of the evaluators that are to score the calls.

        `fields` are those that today's system reads. They stand in for the stored system's own if
        a bundle has withheld its config.
        """
        self.source = source
        sent = self._sent_fields([f for f in fields if not f.startswith("input")])
        self._executions = CachedResults(EXECUTIONS)
        self._judgments = CachedResults(JUDGMENTS)
        self._versions = _unchanged_versions(source, root)
        self._redacted: set[str] = set()
        self._without_artifacts: set[str] = set()
        theirs: dict[int, _CaseKeys] = {}
        for result in self._results():
            if self._add(result) and result.case.position not in theirs:
                theirs[result.case.position] = _stored_keys(result, sent)
        ours = [_keys(position, scenario, sent) for position, scenario in enumerate(suite)]
        self._matched, self._n_cases = _match(ours, list(theirs.values())), len(ours)
        self._edited = {at for at, case in self._matched.items() if case.row != ours[at].row}
        self._needed: list[str] | None = []

    def _sent_fields(self, todays: list[str]) -> Sequence[str]:
        system = self.source.run.system
        return case_fields(system) if system.declaration else todays

    def _results(self) -> Iterable[CaseResult]:
        return self.source.results()

    def drop_judgments(self) -> None:
        """Take only the calls, since the evaluators now have other variables."""
        self._judgments.close()
        self._judgments = CachedResults(JUDGMENTS)

    def scored_by(
        self, versions: list[str], *, reads_artifacts: bool, reads_call_slices: bool
    ) -> None:
        """Name the new run's evaluators. A redacted call serves only if they have judged it."""
        self._needed = None if reads_call_slices else versions
        lacks_artifacts = Egress.ARTIFACTS in withheld_content(self.source)
        if lacks_artifacts and (reads_artifacts or reads_call_slices):
            self._redacted |= self._without_artifacts

    def _serves(self, position: int, replicate: int) -> bool:
        case = self._matched.get(position)
        if case is None or (slot := f"{case.position} {replicate}") not in self._executions:
            return False
        if slot not in self._redacted:
            return True
        if self._needed is None or position in self._edited:
            return False
        return all(f"{slot} {version}" in self._judgments for version in self._needed)

    def _add(self, result: CaseResult) -> bool:
        execution, run_id = result.execution, self.source.run.id
        if execution is None:
            return False
        slot = f"{execution.position} {execution.replicate}"
        if execution.status == CallStatus.OK and not execution.output_json:
            self._redacted.add(slot)
        elif execution.status == CallStatus.OK and not execution.artifacts_json:
            self._without_artifacts.add(slot)
        execution.reused_from = execution.reused_from or run_id
        self._executions.add(slot, execution)
        for judgment in result.judgments.values():
            if judgment.evaluator_version in self._versions:
                judgment.reused_from = judgment.reused_from or run_id
                self._judgments.add(f"{slot} {judgment.evaluator_version}", judgment)
        return True

    def covers(self, position: int, replicates: int) -> bool:
        """Whether there is a call for every replicate of a case."""
        return all(self._serves(position, replicate) for replicate in range(replicates))

    def covers_all(self, replicates: int) -> bool:
        return all(self.covers(position, replicates) for position in range(self._n_cases))

    def execution(self, scenario: Scenario, position: int, replicate: int) -> Execution | None:
        if not self._serves(position, replicate):
            return None
        found = self._executions.get(f"{self._matched[position].position} {replicate}")
        assert found is not None
        found.position, found.scenario_id, found.scopes = position, scenario.id, []
        return found

    def judgment(self, version: str, scenario: Scenario, execution: Execution) -> Judgment | None:
        """Return the judgment of a call, if neither the evaluator nor the row has changed."""
        case = self._matched.get(execution.position)
        if case is None or case.row != scenario.key:
            return None
        return self._judgments.get(f"{case.position} {execution.replicate} {version}")

    def close(self) -> None:
        self._executions.close()
        self._judgments.close()


def _unchanged_versions(source: StoredRun, root: Path) -> set[str]:
    """Return the versions whose judgments still hold. A file read while judging is in none."""
    if not source.run.scores_final_answers:
        return set()
    same_files = not changed_judging_files(source, root)
    return {one.version for one in source.run.evaluators if same_files or one.type != "python"}


def _keys(position: int, scenario: Scenario, fields: Sequence[str]) -> _CaseKeys:
    # Not canonical: the order of an input's keys can change a prompt.
    given = jsontext.short_key(jsontext.dumps([scenario.input, *field_values(fields, scenario)]))
    # A pair key need not cover these fields, so then only the whole row will do.
    pair = scenario.key if fields else pair_key(scenario.id, scenario.input, scenario.expected)
    return _CaseKeys(position, scenario.key, scenario.id, given, pair)


def _stored_keys(result: CaseResult, fields: Sequence[str]) -> _CaseKeys:
    case = result.case
    if case.row_json is None:
        return _CaseKeys(case.position, case.key, case.scenario_id, None, case.pair_key)
    return _keys(case.position, result.scenario, fields)


def _match(ours: Sequence[_CaseKeys], theirs: Sequence[_CaseKeys]) -> dict[int, _CaseKeys]:
    """Match our positions with their cases one to one, so that no call counts as two."""
    matched: dict[int, _CaseKeys] = {}
    withheld = [case for case in theirs if case.input is None]
    whole = [case for case in theirs if case.input is not None]
    for key_of in _MATCHES:
        whole = _match_by(key_of, ours, whole, matched)
    withheld = _match_by(lambda case: case.row, ours, withheld, matched)
    _match_by(lambda case: case.pair, ours, withheld, matched)
    return matched


def _match_by(
    key_of: Callable[[_CaseKeys], Hashable],
    ours: Sequence[_CaseKeys],
    theirs: Sequence[_CaseKeys],
    matched: dict[int, _CaseKeys],
) -> list[_CaseKeys]:
    """Add the cases with equal keys to `matched`, and return those of theirs that are left."""
    free: dict[Hashable, deque[_CaseKeys]] = defaultdict(deque)
    for case in theirs:
        free[key_of(case)].append(case)
    for case in ours if free else ():
        if case.position not in matched and (same := free.get(key_of(case))):
            matched[case.position] = same.popleft()
    return [case for left in free.values() for case in left]
