"""What `labels` does, once its options are read."""

import os
import shlex
from collections import Counter
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import IO

from oloproof.cli.context import CommandContext
from oloproof.cli.options import CONFIG
from oloproof.labels import csv_export
from oloproof.labels.csv_import import holds_no_work, is_jsonl, read_labels
from oloproof.labels.label_store import LabelStore
from oloproof.labels.new_labels import LabelCounts, labeller, record
from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof.reports.figures import plural
from oloproof.screen import Screen
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import private_opener

_SHEET_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson"}


def command(context: CommandContext, *words: object) -> str:
    """Spell a command for the same project."""
    config = () if context.config == CONFIG else ("--config", context.config)
    return shlex.join(map(str, ("oloproof", *words, *config)))


def export_labels(
    context: CommandContext, run: str, criterion: str, selection: LabelSelection, out: Path | None
) -> None:
    picker = OutputSelector(LabelStore(context.store), context.store.run(run), criterion)
    names = map(Path, chain(["labels.csv"], (f"labels-{n}.csv" for n in count(2))))
    out = out or next(name for name in names if not os.path.lexists(name))
    context.output_guard().check(out, "--out", own_suffixes=_SHEET_SUFFIXES)
    replaces = holds_no_work(out, context.store, context.settings)
    try:
        # Opened before the draw, which cannot be taken back.
        file = open(out, "r+b" if replaces else "xb", opener=private_opener)  # noqa: SIM115
    except OSError as error:
        advice = "Name a new file with --out. An export is replaced once its labels are imported."
        problem = Problem(f"cannot write it: {error.strerror}", str(out), suggestion=advice)
        raise ConfigError(problem) from error
    try:
        with file:
            picked = picker.pick(selection)
            rows = list(csv_export.rows_for(picker, selection, picker.to_label(picked, selection)))
            _make_private(file)
            file.write(csv_export.as_jsonl(rows) if is_jsonl(out) else csv_export.as_csv(rows))
            file.truncate()
    except BaseException:
        if not replaces:
            out.unlink()
        raise
    screen = Screen()
    screen.line(f"Wrote {plural(len(rows), 'case')} to {out}.")
    if not selection.is_random:
        screen.line("They were chosen, not drawn at random, so they do not measure the judge.")
    elif len(picked) < (selection.sample or 0):
        screen.line("Every other case with a verdict has a label already.")
    if len(rows) < len(picked):
        screen.line(
            f"Drawn too, and labelled beforehand: {plural(len(picked) - len(rows), 'case')}."
        )
    if selection.is_random and rows:
        screen.line("Label them all: a case that is drawn and skipped counts against the judge.")
    if rows:
        importing = command(context, "labels", "import", out, "--by", "NAME")
        screen.line(f"Write pass or fail under `passed`, then run: {importing}")
    elif picked and picker.evaluator.trust != Trust.DETERMINISTIC:
        screen.line(f"Next: {validate_command(context, criterion)}")


def validate_command(context: CommandContext, criterion: str) -> str:
    return command(context, "evaluators", "validate", criterion, "--by", "NAME")


def export_command(context: CommandContext, criterion: str, run: str, size: int) -> str:
    return command(context, "labels", "export", run, "--criterion", criterion, "--sample", size)


def _make_private(file: IO[bytes]) -> None:
    """An earlier export may be another user's, or on a mount that has no modes."""
    with suppress(OSError):
        os.fchmod(file.fileno(), 0o600)


def import_labels(
    context: CommandContext, path: Path, by: str | None, criterion: str | None
) -> None:
    found = read_labels(path, context.store, context.settings, by and labeller(by), criterion)
    receipt = record(LabelStore(context.store), found.opinions)
    screen = Screen()
    print_receipt(receipt, screen)
    if found.n_blank:
        screen.line(f"Skipped, with no label: {plural(found.n_blank, 'row')}", indent=2)
    if found.n_unmatched:
        screen.line(
            f"No recent run gave the output of {plural(found.n_unmatched, 'row')}. Such a label "
            "counts once a run gives exactly that output, and it is drawn."
        )
    judged = [one for one in found.opinions if one.evaluator.trust != Trust.DETERMINISTIC]
    sizes = Counter((one.evaluator.criterion, one.run.id) for one in judged)
    if receipt.undrawn:
        screen.line("To measure the judge with them, draw a sample. Label any that have no label:")
        for (name, run_id), size in sizes.items():
            screen.line(export_command(context, name, run_id, size), indent=4)
    for name in sorted({name for name, _ in sizes}) if receipt.measuring else ():
        screen.line(f"Next: {validate_command(context, name)}")


def print_receipt(receipt: LabelCounts, screen: Screen) -> None:
    stored = receipt.measuring + receipt.undrawn + receipt.second_opinions + receipt.chosen
    screen.line(f"Stored {plural(stored, 'label')}.")
    for number, meaning in (
        (receipt.measuring, "On cases drawn at random, which measure the judge"),
        (receipt.undrawn, "On outputs that measure it once they are drawn"),
        (receipt.second_opinions, "On outputs whose first label stands"),
        (receipt.chosen, "On chosen cases, which measure nothing"),
        (receipt.repeated, "Stored before"),
    ):
        if number:
            screen.line(f"{meaning}: {number:,}", indent=2)
