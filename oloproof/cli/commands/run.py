"""`oloproof run`: runs the suite, estimates its cost, or submits it to the workspace."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.estimates import RunEstimate


def run(
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    policy: options.Policy = None,
    base_policy: options.BasePolicy = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Estimate calls, time and cost without running.")
    ] = False,
    cloud: Annotated[
        bool, Option("--cloud", help="Submit the suite to the workspace as a job, and exit.")
    ] = False,
    shard: Annotated[
        str | None,
        Option(metavar="K/N", help="Run part K of N, for `gate --merge`. Nothing is decided."),
    ] = None,
    push: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="With --shard: the s3://bucket/prefix or folder for it."),
    ] = None,
    baseline: options.Baseline = None,
    baseline_ref: options.BaselineRef = None,
    baseline_config: options.BaselineConfig = None,
    baseline_max_age: options.BaselineMaxAge = None,
    base_ref: options.BaseRef = None,
    job_key: options.JobKey = None,
    no_cache: options.NoCache = False,
    max_runtime: options.MaxRuntime = None,
    python: options.Python = None,
    json: Annotated[bool, Option("--json", help="Print events as JSON Lines.")] = False,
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
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.delivery import Delivery
    from oloproof.gate.policy_choice import choose_policy
    from oloproof.gate.run_workflow import run_suite
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(
        config, python, runner_url, gatekeeper_url, include_content, overrides=overrides
    )
    of_a_shard = {
        "--push": push,
        "--baseline": baseline,
        "--baseline-ref": baseline_ref,
        "--baseline-config": baseline_config,
        "--baseline-max-age": baseline_max_age,
        "--base-ref": base_ref,
        "--job-key": job_key,
    }
    if shard is None and (given := _given(of_a_shard)):
        raise ConfigError(f"`run` takes {given} only with --shard. For a whole run, use `gate`.")
    if shard is not None:
        from oloproof.cli.continuing import gate_command
        from oloproof.cli.push_targets import workspace_history
        from oloproof.gate.baseline_source import BaselineSource
        from oloproof.gate.resume import check_address
        from oloproof.gate.shard_workflow import run_shard
        from oloproof.gate.shards import parse_shard

        part = parse_shard(shard)
        if push is None:
            raise ConfigError("--shard needs --push ADDRESS, from which `gate --merge` reads it")
        check_address(push, "--push")
        if given := _given({"--estimate": estimate, "--cloud": cloud, "--runner-url": runner_url}):
            raise ConfigError(f"{given} cannot be used with --shard")
        reports = {"--summary-file": summary_file, "--junit": junit, "--html": html}
        if given := _given({**reports, "--base-policy": base_policy}):
            raise ConfigError(f"a shard decides nothing; give {given} to `gate --merge`")
        delivery = Delivery(context, text_to_stderr=json, push=push)
        delivery.prepare([policy], baseline_config)
        choice = choose_policy(context, policy, None, False, base_ref)
        history = workspace_history(baseline, context.settings)
        source = BaselineSource(
            baseline,
            baseline_ref,
            baseline_config,
            baseline_max_age,
            choice.base_commit,
            [push],
            history,
            job_key,
            choice.is_new_project,
        )
        files: dict[str, object] = {
            "--config": config != options.CONFIG and config,
            "--policy": policy,
        }
        files["--set"] = options.without_values(overrides)
        merge = gate_command({"--merge": push, **files, **of_a_shard, "--python": python}.items())
        with context.detailed_errors():
            return run_shard(
                context, part, source, choice, delivery, no_cache, max_runtime, merge, job_key
            )
    if estimate:
        from oloproof.gate.estimates import estimate_run

        _print_estimate(estimate_run(context, policy, no_cache=no_cache or cloud), json)
        return 0
    if cloud:
        local_options = {
            "--base-policy": base_policy,
            "--summary-file": summary_file,
            "--junit": junit,
            "--html": html,
        }
        if given := _given(local_options):
            raise ConfigError(f"{given} cannot be used with --cloud, which only submits a job")
        _submit(ProjectContext(config, overrides=overrides), policy, max_runtime, json)
        return 0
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
    with context.detailed_errors():
        return run_suite(context, choice, delivery, no_cache, max_runtime)


def _given(values: Mapping[str, object]) -> str:
    return " and ".join(option for option, value in values.items() if value not in (None, False))


def _print_estimate(estimate: "RunEstimate", as_json: bool) -> None:
    from oloproof.gate.estimates import outlook_lines
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_gatekeeper.text import plural

    cost, decidable = estimate.cost, outlook_lines(estimate.outlook)
    if as_json:
        print_json(
            {
                "type": "estimate",
                "cases": estimate.n_cases,
                "calls": estimate.n_calls,
                "reused": estimate.n_reused,
                "decidable": decidable,
                "from_run_id": estimate.from_run_id,
                "price": cost and cost.model_dump(),
            }
        )
        return
    screen = Screen()
    calls = ("at most " if estimate.may_stop_early else "") + plural(estimate.n_calls, "call")
    screen.line(f"The run would make {calls} and reuse {estimate.n_reused:,}.")
    if cost:
        screen.line(
            f"That is about {cost.words()}, {estimate.concurrency} at a time, "
            f"based on {estimate.from_run_id}."
        )
    else:
        screen.line("There is no earlier run to estimate the time and cost from.")
    screen.lines("\n".join([*decidable, "Nothing was called."]))


def _submit(
    context: "ProjectContext", policy: Path | None, max_runtime: float | None, as_json: bool
) -> None:
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof.workspace.client import WorkspaceClient
    from oloproof.workspace.jobs.restrictions import check_job_config
    from oloproof.workspace.jobs.submission import submit_job
    from oloproof_gatekeeper.text import plural

    with context.project(policy, calls=False) as project:
        check_job_config(project.config)
        client = WorkspaceClient.saved(context.settings)
        job = submit_job(client, project, max_runtime)
    if project.config.validations:
        Screen(sys.stderr).line("Warning: a job uses only the workspace's validations.")
    if as_json:
        print_json({"type": "job_submitted", **job.model_dump(mode="json")})
    else:
        Screen().line(f"Submitted {job.job_id}: {plural(job.n_cases, 'case')}, to {client.url}")
        Screen().line(f"Nothing is decided yet. To wait: oloproof job {job.job_id} --follow")
