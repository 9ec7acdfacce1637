"""The commands that decide: `gate`, `run` and `compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oloproof.cli import options


def gate(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Decide this stored run, and call nothing.")
    ] = None,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN_OR_BUNDLE", help="Compare with stored results.")
    ] = None,
    baseline_ref: Annotated[
        str | None, Option(metavar="GIT_REF", help="Compare with the system at this ref.")
    ] = None,
    baseline_config: Annotated[
        Path | None, Option(metavar="FILE", help="Compare with the system in this config.")
    ] = None,
    base_policy: options.BasePolicy = None,
    enforce_base_policy: options.EnforceBasePolicy = False,
    allow_stale: options.AllowStale = False,
    without_comparisons: Annotated[
        bool,
        Option("--without-comparisons", help="With RUN: leave the comparison rules to `compare`."),
    ] = False,
    reuse: Annotated[
        bool, Option("--reuse", help="Reuse earlier calls of an unchanged candidate or baseline.")
    ] = False,
    no_cache: options.NoCache = False,
    max_runtime: options.MaxRuntime = None,
    python: options.Python = None,
    runner_url: options.RunnerUrl = None,
    gatekeeper_url: options.GatekeeperUrl = None,
    json: options.Json = False,
    summary: options.Summary = None,
    summary_file: options.SummaryFile = None,
    junit: options.Junit = None,
    html: options.Html = None,
    include_content: options.IncludeContent = False,
    push: Annotated[
        str | None,
        Option(
            metavar="TARGET", help="Then push redacted evidence to s3://bucket/prefix or a folder."
        ),
    ] = None,
    # The Action's, whose `include-content` must not reach its log.
    html_content: Annotated[bool, Option("--html-content", hidden=True)] = False,
    not_compared: Annotated[str | None, Option("--policy-not-compared", hidden=True)] = None,
) -> int:
    """Run the suite, decide every rule, and exit with the gate's code."""
    from oloproof.cli import jobs
    from oloproof.cli.context import CommandContext
    from oloproof.cli.delivering import Delivery
    from oloproof.cli.policies import choose_policy
    from oloproof.decisions.notes import Note, NoteKind
    from oloproof.decisions.result import Rules
    from oloproof_runner.engine.interface import Reuse
    from oloproof_runner.errors import ConfigError

    context = CommandContext(config, python, runner_url, gatekeeper_url, include_content)
    delivery = Delivery(
        context,
        json=json,
        markdown=summary is not None,
        summary_file=summary_file,
        junit=junit,
        html=html,
        html_content=include_content or html_content,
        push=push,
    )
    delivery.prepare([policy, base_policy], baseline_config)
    source = jobs.BaselineSource(baseline, baseline_ref, baseline_config)
    choice = choose_policy(context, policy, base_policy, enforce_base_policy)
    if not_compared:
        choice.notes.append(Note(kind=NoteKind.POLICY_NOT_COMPARED, text=not_compared))
    if reuse and no_cache:
        raise ConfigError("--reuse and --no-cache contradict each other; give one")
    if without_comparisons and baseline is not None:
        raise ConfigError("--without-comparisons and --baseline contradict each other; give one")
    if run is None and (allow_stale or without_comparisons):
        option = "--allow-stale" if allow_stale else "--without-comparisons"
        raise ConfigError(f"{option} is for a stored run; name one: oloproof gate latest {option}")
    with context.detailed_refusals():
        if run is not None:
            rules: Rules = "run" if without_comparisons else "all"
            return jobs.gate_stored(
                context, run, source, choice, delivery, rules, allow_stale, max_runtime
            )
        # A gate cannot know that the server behind a URL is unchanged.
        allowed = Reuse(calls=reuse, judgments=not no_cache, confirm_judges=not reuse)
        return jobs.gate_afresh(context, source, choice, delivery, allowed, max_runtime)


def run(
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    base_policy: options.BasePolicy = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Say what the run would take, and call nothing.")
    ] = False,
    cloud: Annotated[
        bool, Option("--cloud", help="Submit the suite to the workspace as a job, and exit.")
    ] = False,
    no_cache: options.NoCache = False,
    max_runtime: options.MaxRuntime = None,
    python: options.Python = None,
    json: Annotated[bool, Option("--json", help="Print one JSON event a line.")] = False,
    runner_url: options.RunnerUrl = None,
    gatekeeper_url: options.GatekeeperUrl = None,
    summary_file: Annotated[
        Path | None,
        Option(
            "--summary-file", "--summary", metavar="FILE", help="Also write the report as Markdown."
        ),
    ] = None,
    junit: options.Junit = None,
    html: options.Html = None,
    include_content: options.IncludeContent = False,
    throwaway_key: options.ThrowawayKey = False,
) -> int:
    """Run the suite, reusing earlier results, and decide the rules that need no baseline."""
    from oloproof.cli import jobs
    from oloproof.cli.context import CommandContext
    from oloproof.cli.delivering import Delivery
    from oloproof.cli.policies import choose_policy

    open_context = partial(
        CommandContext, config, python, runner_url, gatekeeper_url, include_content
    )
    if estimate:
        from oloproof.cli.estimating import estimate_run

        return estimate_run(open_context(), policy, no_cache=no_cache or cloud, as_json=json)
    if cloud:
        from oloproof.cli.managed_jobs import submit

        local = {
            "--base-policy": base_policy,
            "--summary-file": summary_file,
            "--junit": junit,
            "--html": html,
        }
        return submit(CommandContext(config), policy, max_runtime, json, local)
    context = open_context()
    delivery = Delivery(
        context,
        text_to_stderr=json,
        summary_file=summary_file,
        junit=junit,
        html=html,
        html_content=include_content,
    )
    delivery.prepare([policy, base_policy])
    choice = choose_policy(context, policy, base_policy, False)
    with context.detailed_refusals():
        return jobs.run_suite(context, choice, delivery, no_cache, max_runtime)


def compare(
    runs: Annotated[
        list[str] | None,
        Argument(metavar="CANDIDATE BASELINE", help="Two runs. The baseline may be a bundle."),
    ] = None,
    candidate: Annotated[str | None, Option(metavar="RUN", help="In place of CANDIDATE.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN_OR_BUNDLE", help="In place of BASELINE.")
    ] = None,
    criterion: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="Show only this metric. Repeat it for more."),
    ] = None,
    slices: Annotated[bool, Option("--slices", help="Show the slices in the text too.")] = False,
    config: options.Config = options.CONFIG,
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
    from oloproof.cli import jobs
    from oloproof.cli.context import CommandContext
    from oloproof.cli.delivering import Delivery
    from oloproof.cli.policies import choose_policy
    from oloproof_runner.errors import ConfigError

    context = CommandContext(config, gatekeeper_url=gatekeeper_url, include_content=include_content)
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
    return jobs.compare_stored(context, pair, choice, delivery, criterion or [], slices or json)
