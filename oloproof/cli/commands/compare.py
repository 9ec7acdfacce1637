"""`oloproof compare`: compares two stored runs."""

from typing import Annotated

from typer import Argument, Option

from oloproof.cli import options


def compare(
    runs: Annotated[
        list[str] | None,
        Argument(metavar="CANDIDATE BASELINE", help="Two runs. The baseline may be a bundle."),
    ] = None,
    candidate: Annotated[str | None, Option(metavar="RUN", help="Same as CANDIDATE.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN_OR_BUNDLE", help="Same as BASELINE.")
    ] = None,
    criterion: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="Show only this metric. Repeat it for more."),
    ] = None,
    slices: Annotated[bool, Option("--slices", help="Include slices in the text report.")] = False,
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    policy: options.Policy = None,
    base_policy: options.BasePolicy = None,
    enforce_base_policy: options.EnforceBasePolicy = False,
    gatekeeper_url: options.GatekeeperUrl = None,
    json: options.Json = False,
    summary: options.Summary = None,
    summary_file: options.SummaryFile = None,
    junit: options.Junit = None,
    html: options.Html = None,
    include_content: options.IncludeContent = False,
) -> int:
    """Compare two stored runs case by case, and decide the comparison rules."""
    from oloproof.cli.push_targets import workspace_history
    from oloproof.gate.compare_workflow import compare_runs
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.delivery import Delivery
    from oloproof.gate.policy_choice import choose_policy
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(
        config, gatekeeper_url=gatekeeper_url, include_content=include_content, overrides=overrides
    )
    delivery = Delivery(
        context,
        json=json,
        markdown=summary is not None,
        summary_file=summary_file,
        junit=junit,
        html=html,
        html_content=include_content,
    )
    delivery.prepare([policy, base_policy])
    pair = [name for name in (candidate, *(runs or ()), baseline) if name is not None]
    if len(pair) != 2:
        raise ConfigError("name two runs, the candidate first: oloproof compare latest latest~1")
    choice = choose_policy(context, policy, base_policy, enforce_base_policy)
    history = workspace_history(pair[1], context.settings)
    return compare_runs(context, pair, choice, delivery, criterion or [], slices or json, history)
