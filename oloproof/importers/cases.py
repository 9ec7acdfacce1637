"""Groups imported samples into cases, in an order that does not depend on the file's."""

from dataclasses import dataclass
from itertools import count, islice

from oloproof.decisions.absent_cases import UNKNOWN_CASE
from oloproof.importers.reading import Source
from oloproof.importers.results import Sample
from oloproof.importers.values import as_json
from oloproof_runner.dataset.suite import Scenario, encode, row_key
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

_AS_ESCAPES = {code: f"\\x{code:02x}" for code in range(0x20)}
# Each absent call is stored too, so a small file could otherwise fill the memory.
_MAX_ABSENT = 100_000


@dataclass(frozen=True, slots=True)
class ImportedCase:
    scenario: Scenario
    samples: dict[int, Sample]
    """By replicate. Empty for a case that the source planned and does not hold."""


def cases_of(source: Source, settings: Settings) -> tuple[list[ImportedCase], int]:
    """Return the cases and the number of replicates, or raise ConfigError."""
    results, by_id = source.results, _by_id(source)
    replicates = max(results.n_planned_replicates or 1, *(max(one) + 1 for one in by_id.values()))
    n_cases = max(results.n_planned_cases or 0, len(by_id))
    _require_within_limits(source, n_cases * replicates, settings)
    cases = [
        ImportedCase(_scenario(source, name, by_id[name], settings), by_id[name])
        for name in sorted(by_id, key=lambda one: (len(one) if one.isdigit() else 0, one))
    ]
    grouped = {one.scenario.group_id is not None: one for one in cases}
    if len(grouped) == 2:
        place = next(iter(grouped[False].samples.values())).place
        message = "this case has no group, but others have one"
        raise source.error(message, place, "Give a group on every row or on none.")
    unused = (name for number in count(1) if (name := f"{UNKNOWN_CASE}{number}") not in by_id)
    for name in islice(unused, n_cases - len(by_id)):
        cases.append(
            ImportedCase(Scenario(name, None, group_id=name if True in grouped else None), {})
        )
    for case in cases:
        case.scenario.key = row_key(case.scenario)
    return cases, replicates


def _require_within_limits(source: Source, n_calls: int, settings: Settings) -> None:
    limits = {"CALLS": settings.max_calls, "IMPORTED_RESULTS": settings.max_imported_results}
    for name, limit in limits.items():
        if n_calls > limit:
            message = f"cases times replicates is more than the limit of {limit:,}"
            raise source.error(message, advice=f"Raise the limit with OLOPROOF_MAX_{name}.")
    n_held = len(source.results.samples)
    if n_calls - n_held > max(_MAX_ABSENT, 10 * n_held):
        message = f"it plans {n_calls:,} calls and holds only {n_held:,}"
        raise source.error(message, advice="Let the tool finish its run.")


def _by_id(source: Source) -> dict[str, dict[int, Sample]]:
    by_id: dict[str, dict[int, Sample]] = {}
    for sample in source.results.samples:
        if not sample.id.strip() or sample.replicate < 0:
            raise source.error("the case has no id, or a negative replicate", sample.place)
        samples = by_id.setdefault(jsontext.storable(sample.id).translate(_AS_ESCAPES), {})
        if (first := samples.setdefault(sample.replicate, sample)) is not sample:
            message = f"it has the same id and replicate as {first.place or 'an earlier sample'}"
            advice = "Give each case an id of its own."
            if len(source.files) > 1:
                advice = "Each file must hold other cases. To compare two, use --baseline-from."
            raise source.error(message, sample.place, advice)
    return by_id


def _scenario(
    source: Source, name: str, samples: dict[int, Sample], settings: Settings
) -> Scenario:
    # A call that failed may have been logged without its input.
    first = min(samples.values(), key=lambda one: (one.input is None, one.replicate))
    if len({one.group_id for one in samples.values()}) > 1:
        raise source.error("the replicates of this case are in different groups", first.place)
    given, expected, metadata = as_json([first.input, first.expected, first.metadata])
    scenario = Scenario(name, given, expected, metadata, first.group_id)
    text = jsontext.readable(encode(scenario))
    if len(text.encode(errors="surrogatepass")) > settings.max_row_bytes:
        message = f"the case is larger than the limit of {settings.max_row_bytes:,} bytes"
        raise source.error(message, first.place, "Raise the limit with OLOPROOF_MAX_ROW_BYTES.")
    return scenario
