"""What a report says of the source of an imported run."""

from collections.abc import Iterator

from oloproof.decisions.result import GateResult
from oloproof_runner.run_record import Run


def import_notes(result: GateResult) -> list[str]:
    ours, theirs = (
        list(_notes(result.candidate.run)),
        _notes(result.baseline.run if result.baseline else None),
    )
    return [*ours, *(f"Baseline: {one}" for one in theirs if one not in ours)]


def _notes(run: Run | None) -> Iterator[str]:
    if run is None or (source := run.imported) is None:
        return
    yield f"Imported from {source.title}."
    if source.selection:
        yield f"It is no evidence for a release, since {source.selection.rstrip('.')}."
    if declared := run.declared_deterministic:
        yield f"Declared with --deterministic, and so not validated: {', '.join(declared)}."
    yield from source.notes
