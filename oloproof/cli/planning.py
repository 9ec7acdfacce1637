"""The commands about what can be decided: `plan` and `methods`."""

from typing import Annotated

from typer import Argument, Option

from oloproof.cli import options


def plan(
    subject: Annotated[
        str | None, Argument(metavar="[ID]", help="A run or a comparison that left rules open.")
    ] = None,
    # The id itself shows whether it is a run's.
    run: Annotated[bool, Option("--run", hidden=True)] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Say what each rule can decide at this suite size, or what would decide those left open."""
    from oloproof.cli import estimating
    from oloproof.cli.context import CommandContext

    if subject is None:
        estimating.plan_suite(CommandContext(config, python), policy, json)
    else:
        estimating.plan_more(CommandContext(config), subject, policy, json)


def methods(
    audit: Annotated[
        bool, Option("--audit", help="Measure the error rate of each method, and of the gate.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Audit on fewer sizes and draws.")] = False,
    json: options.Json = False,
) -> int:
    """List the interval methods that may decide a rule, and what each assumes."""
    from oloproof.cli.auditing import list_methods, run_audit

    return run_audit(quick, json) if audit or quick else list_methods(json)
