"""The commands that read the store: `inspect` and `runs`."""

from typing import Annotated

from typer import Argument, Option

from oloproof.cli import options


def inspect(
    subject: Annotated[
        str, Argument(metavar="ID", help="A run, comparison or diagnosis.")
    ] = "latest",
    failures: Annotated[
        bool, Option("--failures", help="List the cases that failed, then those that errored.")
    ] = False,
    case: Annotated[
        str | None, Option(metavar="ID", help="Show one case, with its attempts and spans.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="The most cases to list.")] = 50,
    show_judge: Annotated[bool, Option("--show-judge", help="List judges' reasons too.")] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """Show a stored run or comparison. Exits 0 whatever its verdict."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.showing import CaseFilter, show

    show(
        CommandContext(config), subject, policy, CaseFilter(failures, case, limit, show_judge), json
    )


def runs(
    limit: Annotated[
        int, Option(min=1, max=10**9, metavar="N", help="The most runs to list.")
    ] = 20,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """List the stored runs, newest first."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.showing import list_runs

    list_runs(CommandContext(config), limit, json)
