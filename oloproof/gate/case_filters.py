"""Selects the cases for `run --case`, `--where`, `--failed-in` and `--limit`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.slices import RowSlice, as_json_boolean, row_slices
from oloproof_runner.dataset.suite import Scenario, Suite
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, Detail, Problem
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.cases import errored_positions, failed_positions
from oloproof_runner.store.queries.runs import last_whole_run
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick
from oloproof_runner.values.excerpts import truncate

_MAX_LISTED, _MAX_COMPARED, _MAX_QUOTED = 5, 10_000, 60
_PARTS = ("metadata", "input", "expected")


@dataclass(frozen=True)
class CaseFilters:
    """The options as they were given. A case must match each kind that was."""

    ids: Sequence[str] = ()
    where: Sequence[str] = ()
    failed_in: str | None = None
    limit: int | None = None


@dataclass(frozen=True)
class Selection:
    positions: list[int]
    notes: list[str]
    """What the user should know about the selection. They quote no content."""


def select_cases(suite: Suite, filters: CaseFilters, failed_in: StoredRun | None) -> Selection:
    """Return the selected positions in the suite's order, or raise ConfigError if none is."""
    found: list[Collection[int]] = []
    notes: list[str] = []
    if filters.ids:
        found.append(_with_ids(suite, filters.ids))
    for field, values in _conditions(filters.where).items():
        found.append(_with_values(suite, field, values))
    if failed_in:
        found.append(_not_passed(suite, failed_in, notes.append))
    matching = (at for at in range(len(suite)) if all(at in one for one in found))
    if not (positions := list(islice(matching, filters.limit))):
        advice = "Each of them matches some case alone. Leave one out."
        raise ConfigError(Problem("no case matches all of the filters", suggestion=advice))
    return Selection(positions, notes)


def _with_ids(suite: Suite, ids: Sequence[str]) -> set[int]:
    positions = {case.id: at for at, case in enumerate(suite)}
    if unknown := [one for one in dict.fromkeys(ids) if one not in positions]:
        raise ConfigError(
            *(
                Problem(f"no case {one!r}", key="--case", suggestion=_closest(one, positions))
                for one in unknown[:_MAX_LISTED]
            )
        )
    return {positions[one] for one in ids}


def _conditions(where: Sequence[str]) -> dict[str, set[str]]:
    """Return the values that each field may have, spelled as a slice's are."""
    wanted = defaultdict(set)
    for condition in where:
        field, equals, value = condition.partition("=")
        if not (equals and field.split(".")[0] in _PARTS and all(field.split("."))):
            advice = "Write it as: --where metadata.tag=refund"
            message = "takes FIELD=VALUE, for a field of metadata, input or expected"
            raise ConfigError(Problem(message, key="--where", suggestion=advice))
        wanted[field].add(as_json_boolean(value))
    return wanted


def _by_field(field: str) -> RowSlice:
    part, _, path = field.partition(".")
    by_path = RowSlice(lambda row: pick(getattr(row, part), path or None))
    return row_slices([field]).get(field, by_path)


def _with_values(suite: Suite, field: str, values: set[str]) -> set[int]:
    by_field = _by_field(field)
    positions, unused = set(), set(values)
    for at, case in enumerate(suite):
        if matched := values.intersection(by_field.names(case)):
            positions.add(at)
            unused -= matched
    if unused:
        raise ConfigError(_no_such_value(suite, field, by_field, min(unused)))
    return positions


def _no_such_value(suite: Suite, field: str, by_field: RowSlice, value: str) -> Problem:
    """The field, the value and what the rows have in their place are all content."""
    if values := dict.fromkeys(name for case in suite for name in by_field.names(case)):
        message = "no case has that value"
        quoted = f"no case has {field}={value}. {_closest(value, values)}"
    else:
        part = field.partition(".")[0]
        fields = dict.fromkeys(path for case in suite for path in _paths(part, getattr(case, part)))
        message = "no case has that field"
        hint = _closest(field, fields) if fields else f"The cases have no {part}."
        quoted = f"no case has {field}. {hint}"
    unquoted = f"{message}\n    Check its spelling. --include-content shows what the cases have."
    return Problem(unquoted, key="--where", detail=Detail(Egress.RAW_INPUTS, quoted))


def _paths(path: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(f"{path}.{key}", inner)
    elif value not in (None, []):
        yield path


def _closest(word: str, choices: Collection[str]) -> str:
    """Like `did_you_mean`, for choices that may be too many or too long to list."""
    known = [truncate(one, _MAX_QUOTED) for one in islice(choices, _MAX_COMPARED)]
    if close := get_close_matches(word[:_MAX_QUOTED], known, n=1):
        return f"Did you mean {close[0]!r}?"
    more = len(choices) - _MAX_LISTED
    listed = ", ".join(map(repr, known[:_MAX_LISTED]))
    return f"The cases have {listed}{f' and {more:,} more' if more > 0 else ''}."


def _not_passed(suite: Suite, stored: StoredRun, note: Callable[[str], None]) -> set[int]:
    """Return today's positions of the cases that failed or errored in a run."""
    run, failed = stored.run, set(failed_positions(stored))
    groups = {"failed": failed, "errored": set(errored_positions(stored)) - failed}
    if run.subset and run.completeness != Completeness.COMPLETE:
        # Otherwise Ctrl-C would drop cases from the next `--failed-in latest`.
        left = {r.case.position for r in stored.results() if len(r.judgments) < len(run.evaluators)}
        groups["did not finish"] = left.difference(*groups.values())
    if not (wanted := sorted(set().union(*groups.values()))):
        raise ConfigError(_nothing_failed(stored))
    counts = " and ".join(f"{len(found):,} {what}" for what, found in groups.items() if found)
    note(f"In {run.id}{', a part of the suite' if run.subset else ''}, {counts}.")
    stopped_early = run.stopping and run.stopping.planned[run.stopping.look] < run.n_cases
    if stopped_early or (run.completeness != Completeness.COMPLETE and not run.subset):
        note("That run did not reach every case, so others may fail too.")
    earlier = (one.scenario for one in stored.results(wanted) if one.replicate == 0)
    positions, n_edited, n_gone = _as_they_are_today(suite, earlier)
    if not positions:
        message = f"the dataset no longer has any case that failed in {run.id}"
        advice = "Run the whole suite again: oloproof run"
        raise ConfigError(Problem(message, key="--failed-in", suggestion=advice))
    if n_edited:
        note(f"Edited since, and run as in today's dataset: {plural(n_edited, 'case')}.")
    if n_gone:
        note(f"No longer in the dataset, and left out: {plural(n_gone, 'case')}.")
    return positions


def _as_they_are_today(suite: Suite, earlier: Iterator[Scenario]) -> tuple[set[int], int, int]:
    """Return the cases' positions, how many were edited, and how many are gone.

    A case whose id is gone is found by its input, since editing a row changes a generated id.
    """
    wanted = {one.id: (one.key, jsontext.digest(one.input)) for one in earlier}
    positions, n_edited = set(), 0
    for at, case in enumerate(suite):
        if found := wanted.pop(case.id, None):
            positions.add(at)
            n_edited += found[0] != case.key
    inputs, renamed = {given for _, given in wanted.values()}, set()
    for at, case in enumerate(suite if inputs else ()):
        if at not in positions and (given := jsontext.digest(case.input)) in inputs:
            positions.add(at)
            renamed.add(given)
            n_edited += 1
    return positions, n_edited, sum(given not in renamed for _, given in wanted.values())


def _nothing_failed(stored: StoredRun) -> Problem:
    run, advice = stored.run, "To run the whole suite: oloproof gate"
    whole = last_whole_run(Store.of_run(stored), run.project) if run.subset else None
    if whole:
        advice += f"\n    For the failures of the last whole run: --failed-in {whole.id}"
    message = f"no case failed or errored in {run.id}, so there is nothing to run"
    return Problem(message, key="--failed-in", suggestion=advice)
