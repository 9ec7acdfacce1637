"""`oloproof report`: writes the reports of a stored run or comparison."""

from typing import Annotated

from typer import Argument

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
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.delivery import Delivery
    from oloproof.gate.stored_results import find_reported, result_of
    from oloproof.screen import Screen
    from oloproof_gatekeeper.vocabulary import ExitCode
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(config)
    delivery = Delivery(
        context, summary_file=summary_file, junit=junit, html=html, html_content=include_content
    )
    delivery.prepare([policy])
    if not delivery.files:
        raise ConfigError("name a file to write: --html FILE, --summary-file FILE or --junit FILE")
    if include_content and html is None:
        raise ConfigError(
            "--include-content needs --html FILE\n"
            "    Markdown and JUnit hold the content that `egress:` lists."
        )
    found = result_of(context, find_reported(context, subject), policy)
    result = context.decider.with_stale_note(found)
    if delivery.write(result).undelivered != result.undelivered:
        return ExitCode.INCOMPLETE
    for path in delivery.files.values():
        Screen().line(f"Wrote {path}")
    return 0
