"""`oloproof import`: stores another tool's results as a run."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from oloproof.cli import import_options, options


def import_(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="A result file, or the files of one run.")
    ],
    baseline_from: import_options.BaselineFrom = None,
    format_name: import_options.Format = None,
    select: import_options.Select = None,
    baseline_select: import_options.BaselineSelect = None,
    deterministic: import_options.Deterministic = None,
    score_range: import_options.ScoreRange = None,
    pass_at: import_options.PassAt = None,
    system_version: import_options.SystemVersion = None,
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    gatekeeper_url: options.GatekeeperUrl = None,
    json: options.Json = False,
    summary: options.Summary = None,
    summary_file: options.SummaryFile = None,
    html: options.Html = None,
    include_content: options.IncludeContent = False,
) -> int:
    """Store another tool's results as a run, and print its metrics."""
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.delivery import Delivery
    from oloproof.gate.import_workflow import measure_files
    from oloproof.gate.imports import ImportRequest
    from oloproof.importers.criteria import Declarations

    declared = Declarations.parse(deterministic or (), score_range or (), pass_at or ())
    request = ImportRequest(
        files, baseline_from or (), format_name, select, baseline_select, declared, system_version
    )
    context = ProjectContext(
        config, gatekeeper_url=gatekeeper_url, include_content=include_content, overrides=overrides
    )
    delivery = Delivery(
        context,
        json=json,
        markdown=summary is not None,
        summary_file=summary_file,
        html=html,
        html_content=include_content,
    )
    delivery.prepare(request.paths)
    with context.detailed_errors():
        return measure_files(context, request.build(context, request.read(context)), delivery)
