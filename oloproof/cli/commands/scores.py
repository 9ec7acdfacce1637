"""`oloproof scores import`: reads one or two files of scores, the baseline first."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oloproof.cli import import_options, options

scores = Typer(help="Import another tool's scores, one file a system.", rich_markup_mode=None)


@scores.command("import")
def import_(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[BASELINE] CANDIDATE", help="One file for each system."),
    ] = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Same as BASELINE.")] = None,
    candidate: Annotated[Path | None, Option(metavar="FILE", help="Same as CANDIDATE.")] = None,
    tool: Annotated[
        str | None, Option(metavar="NAME", help="The tool that gave the scores.")
    ] = None,
    name: Annotated[
        list[str] | None, Option("--name", metavar="NAME", help="Each file's system, in order.")
    ] = None,
    policy: Annotated[
        Path | None,
        Option(metavar="FILE", help="Gate one file, or decide the comparison rules for two."),
    ] = None,
    answers: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Each file's case_id, input, expected and output, in order."),
    ] = None,
    format_name: Annotated[
        str | None,
        Option("--from", "--format", metavar="NAME", help="The format. Default: recognise it."),
    ] = None,
    scale: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The range of each score that the file leaves open."),
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="The model that judged, if the file names none.")
    ] = None,
    deterministic: import_options.Deterministic = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
    summary: options.Summary = None,
) -> int:
    """Store one or two files of scores as runs, and compare or gate them."""
    from dataclasses import replace

    from oloproof.gate.baseline_source import BaselineSource
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.delivery import Delivery
    from oloproof.gate.import_workflow import gate_files, measure_files
    from oloproof.gate.imports import ImportRequest
    from oloproof.gate.policy_choice import PolicyChoice
    from oloproof.importers.answers import add_answers
    from oloproof.importers.criteria import Declarations, checked_range
    from oloproof_runner.errors import ConfigError

    paths = [one for one in (baseline, *(files or ()), candidate) if one]
    if len(paths) not in (1, 2) or (baseline and len(paths) == 1):
        raise ConfigError("name one file, or the baseline's and then the candidate's")
    for option, values in (("--name", name), ("--answers", answers)):
        if values and len(values) != len(paths):
            raise ConfigError(f"give {option} once for each file")
    declared = Declarations(
        deterministic or (), default_range=scale and checked_range(*scale, "--scale")
    )
    request = ImportRequest(paths[-1:], paths[:-1], format_name, declared=declared)
    context = ProjectContext(config)
    delivery = Delivery(context, json=json, markdown=summary is not None)
    delivery.prepare()
    with context.detailed_errors():
        sides = request.read(context)
        said = {key: value for key, value in (("tool", tool), ("judge", judge)) if value}
        for index, results in enumerate(side.results for side in reversed(sides)):
            results.name = name[index] if name else results.name
            results.scorers = [
                one if one.is_plain else replace(one, definition=said | one.definition)
                for one in results.scorers
            ]
            if answers:
                add_answers(results, answers[index], context.settings)
        runs = request.build(context, sides)
        if policy is None:
            return measure_files(context, runs, delivery)
        choice = PolicyChoice(policy, [])
        if len(runs) == 2:
            return gate_files(
                context, request, runs, BaselineSource(), choice, delivery, "comparison"
            )
        return gate_files(context, request, runs, BaselineSource(), choice, delivery)
