"""The `check` command."""

from typing import Annotated

from typer import Option

from oloproof.cli import options


def check(
    case: Annotated[str | None, Option(metavar="ID", help="Try this case, not the first.")] = None,
    no_call: Annotated[bool, Option("--no-call", help="Only read and import.")] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    python: options.Python = None,
    json: options.Json = False,
    include_content: Annotated[
        bool, Option("--include-content", help="Print the answer and errors even in a log.")
    ] = False,
    throwaway_key: options.ThrowawayKey = False,
) -> int:
    """Check the files and try one case. Stores nothing, and exits 0 or 2."""
    from oloproof.cli.context import CommandContext
    from oloproof.cli.preflight import preflight

    context = CommandContext(config, python, include_content=include_content)
    with context.detailed_refusals():
        return preflight(context, policy, case, call=not no_call, as_json=json)
