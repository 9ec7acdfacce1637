"""`labels`, `review` and `evaluators`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.labels.selection import LabelSelection

Criterion = Annotated[str, Option(metavar="NAME", help="The criterion that people are to judge.")]
Sample = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Draw N unlabelled cases at random, without the verdict."),
]
Seed = Annotated[
    int | None,
    Option(min=0, metavar="N", help="Choose the sample by this seed. It then measures nothing."),
]
Cases = Annotated[str | None, Option(metavar="A,B", help="These cases, with the verdict.")]
Failures = Annotated[bool, Option("--failures", help="The cases that the judge failed.")]
# Accepted so that existing scripts keep running. Every sample is drawn here.
Local = Annotated[bool, Option("--local", hidden=True)]
By = Annotated[str, Option(metavar="NAME", help="Who is doing this.")]
Reason = Annotated[
    str | None, Option(metavar="TEXT", help="Why. It is written to the validation file.")
]
Judge = Annotated[str, Argument(metavar="EVALUATOR", help="A criterion, or a version's id.")]
EvidenceFile = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Also write the evidence, for `validations:` to name."),
]


def _selection(
    sample: int | None, seed: int | None, cases: str | None, failures: bool
) -> "LabelSelection":
    from oloproof.labels.selection import LabelSelection

    names = None if cases is None else [name.strip() for name in cases.split(",")]
    return LabelSelection(sample, seed, names, failures)


def export(
    run: options.RunReference,
    criterion: Criterion,
    sample: Sample = None,
    seed: Seed = None,
    cases: Cases = None,
    failures: Failures = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="CSV or JSONL. Default: labels.csv, or labels-2.csv if it exists."
        ),
    ] = None,
    local: Local = False,
    config: options.Config = options.CONFIG,
) -> None:
    """Write cases for people to label. Only a random sample measures a judge."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.trusting import export_labels

    export_labels(
        CommandContext(config), run, criterion, _selection(sample, seed, cases, failures), out
    )


def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="A CSV or JSONL file of labels.")],
    by: Annotated[str | None, Option(metavar="NAME", help="Fills an empty labelled_by.")] = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="Fills an empty criterion.")
    ] = None,
    config: options.Config = options.CONFIG,
) -> None:
    """Store a file's labels: all of them, or none if a row is wrong."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.trusting import import_labels

    import_labels(CommandContext(config), file, by, criterion)


def review(
    run: options.RunReference,
    criterion: Criterion,
    by: By,
    sample: Sample = None,
    seed: Seed = None,
    cases: Cases = None,
    failures: Failures = False,
    against: Annotated[
        str | None, Option(metavar="RUN", help="Label this baseline too, and compare the two.")
    ] = None,
    local: Local = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
) -> int:
    """Label cases in the terminal. With no selector: sample, validate, and decide again."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.reviewing import review_runs

    selects = failures or (sample, seed, cases) != (None, None, None)
    selection = _selection(sample, seed, cases, failures) if selects else None
    runs = [run] if against is None else [run, against]
    return review_runs(CommandContext(config), runs, criterion, by, selection, policy)


def list_(
    criterion: Annotated[
        str | None, Argument(metavar="CRITERION", help="List only this criterion's versions.")
    ] = None,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """List each evaluator version with its status and the failures it caught, newest first."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.evaluators import list_evaluators

    list_evaluators(CommandContext(config), criterion, policy, json)


def validate(
    evaluator: Judge,
    by: By,
    reason: Reason = None,
    out: EvidenceFile = None,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    python: options.Python = None,
) -> None:
    """Measure a judge, as it is today, on every drawn output. Exits 2 if it falls short."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.evaluators import act_of, validate_judge

    validate_judge(CommandContext(config, python), evaluator, act_of(by, reason), policy, out)


def retire(
    evaluator: Judge,
    by: By,
    reason: Reason = None,
    out: EvidenceFile = None,
    config: options.Config = options.CONFIG,
) -> None:
    """End a judge's version for good. Its rules then wait for a person."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.evaluators import act_of, retire_judge

    retire_judge(CommandContext(config), evaluator, act_of(by, reason), out)


def register(app: Typer) -> None:
    labels = Typer(rich_markup_mode=None, help="Export cases for labelling, and import labels.")
    labels.command("export")(export)
    labels.command("import")(import_)
    evaluators = Typer(rich_markup_mode=None, help="List, validate and retire judges.")
    evaluators.command("list")(list_)
    evaluators.command("validate")(validate)
    evaluators.command("retire")(retire)
    app.add_typer(labels, name="labels")
    app.add_typer(evaluators, name="evaluators")
    app.command()(review)
