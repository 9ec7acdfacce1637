"""`oloproof labels`: exports cases for labelling, and imports the labels."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oloproof.cli import options

labels = Typer(help="Export cases for labelling, and import labels.", rich_markup_mode=None)


@labels.command()
def export(
    run: options.RunReference,
    criterion: options.Criterion,
    sample: options.Sample = None,
    seed: options.Seed = None,
    cases: options.Cases = None,
    failures: options.Failures = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="CSV or JSONL. Default: labels.csv, or labels-2.csv if it exists."
        ),
    ] = None,
    local: options.Local = False,
    config: options.Config = options.CONFIG,
) -> None:
    """Write cases to a file for labelling. Only a random sample can validate a judge."""
    from oloproof.cli.label_output import command_line, validate_command
    from oloproof.gate.context import ProjectContext
    from oloproof.labels import export_file
    from oloproof.labels.label_store import LabelStore
    from oloproof.labels.selection import LabelSelection, OutputSelector
    from oloproof.screen import Screen
    from oloproof_gatekeeper.text import plural
    from oloproof_gatekeeper.vocabulary import Trust

    context = ProjectContext(config)
    selection = LabelSelection(sample, seed, options.case_ids(cases), failures)
    selector = OutputSelector(LabelStore(context.store), context.store.run(run), criterion)
    out = out or export_file.default_path()
    context.output_guard().check(out, "--out", own_suffixes=export_file.SUFFIXES)
    counts = export_file.write_export(out, selector, selection, context.settings)
    screen = Screen()
    screen.line(f"Wrote {plural(counts.written, 'case')} to {out}.")
    if not selection.is_random:
        screen.line("They are not a random sample, so they cannot validate the judge.")
    elif counts.selected < (selection.sample or 0):
        screen.line("Every other case with a verdict has a label already.")
    if n_labelled := counts.selected - counts.written:
        screen.line(f"Sampled but already labelled: {plural(n_labelled, 'case')}.")
    if selection.is_random and counts.written:
        screen.line("Label them all: a sampled case with no label counts against the judge.")
    if counts.written:
        import_command = command_line(context, "labels", "import", out, "--by", "NAME")
        screen.line(f"Write pass or fail under `passed`, then run: {import_command}")
    elif counts.selected and selector.evaluator.trust != Trust.DETERMINISTIC:
        screen.line(f"Next: {validate_command(context, criterion)}")


@labels.command("import")
def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="A CSV or JSONL file of labels.")],
    by: Annotated[str | None, Option(metavar="NAME", help="For rows with no labelled_by.")] = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="For rows with no criterion.")
    ] = None,
    config: options.Config = options.CONFIG,
) -> None:
    """Import the labels in a file. If any row is invalid, none is stored."""
    from oloproof.cli.label_output import export_command, print_label_counts, validate_command
    from oloproof.gate.context import ProjectContext
    from oloproof.labels.csv_import import read_labels
    from oloproof.labels.label_store import LabelStore
    from oloproof.labels.new_labels import labeller, record
    from oloproof.screen import Screen
    from oloproof_gatekeeper.text import plural
    from oloproof_gatekeeper.vocabulary import Trust

    context = ProjectContext(config)
    imported = read_labels(file, context.store, context.settings, by and labeller(by), criterion)
    counts = record(LabelStore(context.store), imported.labels)
    screen = Screen()
    print_label_counts(counts, screen)
    if imported.n_blank:
        screen.line(f"Skipped, with no label: {plural(imported.n_blank, 'row')}", indent=2)
    if imported.n_unmatched:
        screen.line(
            f"No recent run gave the output of {plural(imported.n_unmatched, 'row')}. Such a label "
            "counts once a run gives exactly that output, and it is sampled."
        )
    judged = [one for one in imported.labels if one.evaluator.trust != Trust.DETERMINISTIC]
    sizes = Counter((one.evaluator.criterion, one.run.id) for one in judged)
    if counts.undrawn:
        screen.line("To measure the judge with them, draw a sample. Label any that are unlabelled:")
        for (name, run_id), size in sizes.items():
            screen.line(export_command(context, name, run_id, size), indent=4)
    for name in sorted({name for name, _ in sizes}) if counts.measuring else ():
        screen.line(f"Next: {validate_command(context, name)}")
