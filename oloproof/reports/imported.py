"""What a report says of imported runs: their source, and advice that works for them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from oloproof.decisions.imported import advice_for
from oloproof.reports.model import Report
from oloproof_runner.run_record import Run


def for_imported_runs(report: Report) -> Report:
    """Return the report with a note on each imported run, and with the advice reworded."""
    if not (report.run.imported or (report.baseline and report.baseline.imported)):
        return report
    advice, step = partial(advice_for, report.run), report.next_step
    ours = list(_notes(report.run))
    theirs = [one for one in _notes(report.baseline) if one not in ours]
    return replace(
        report,
        next_step=step and replace(step, text=advice(step.text)),
        groups=[replace(one, note=one.note and advice(one.note)) for one in report.groups],
        notes=[*ours, *(f"Baseline: {one}" for one in theirs), *map(advice, report.notes)],
        withheld_note=report.withheld_note and advice(report.withheld_note),
    )


def _notes(run: Run | None) -> Iterator[str]:
    if run is None or (source := run.imported) is None:
        return
    yield f"Imported from {source.title}."
    if source.selection:
        yield f"It is no evidence for a release, since {source.selection.rstrip('.')}."
    if declared := run.declared_deterministic:
        yield f"Declared with --deterministic, and so not validated: {', '.join(declared)}."
    yield from source.notes
