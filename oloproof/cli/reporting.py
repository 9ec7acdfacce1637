"""`report`: writes the reports of a stored run or comparison."""

from typing import Annotated

from typer import Argument, Typer

from oloproof.cli import options


def report(
    subject: Annotated[str, Argument(metavar="RUN", help="A run or a comparison.")] = "latest",
    html: options.Html = None,
    summary_file: options.SummaryFile = None,
    junit: options.Junit = None,
    include_content: options.IncludeContent = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
) -> int:
    """Write a stored run's report as HTML, Markdown or JUnit. Exits 0 whatever its verdict."""
    from oloproof.cli.context import Context
    from oloproof.cli.delivering import Delivery
    from oloproof.cli.showing import ending_of, find_subject
    from oloproof.reports.screen import Screen
    from oloproof_gatekeeper.vocabulary import ExitCode
    from oloproof_runner.errors import ConfigError

    delivery = Delivery(
        summary_file=summary_file, junit=junit, html=html, include_content=include_content
    )
    if not delivery.files:
        raise ConfigError("name a file to write: --html FILE, --summary-file FILE or --junit FILE")
    context = Context(config)
    found = find_subject(context, subject)
    ending = ending_of(context, found, policy).beside(config, context.settings)
    written = delivery.write(ending.outcome, ending.notes, ending.relaxations)
    if written.undelivered != ending.outcome.undelivered:
        return ExitCode.INCOMPLETE
    for path in delivery.files.values():
        Screen().line(f"Wrote {path}")
    return 0


def register(app: Typer) -> None:
    app.command()(report)
