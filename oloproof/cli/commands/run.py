"""`oloproof run`: runs the suite or a part of it, estimates its cost, or submits it as a job."""

import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.estimates import RunEstimate

_NOT_FILE_NAMES = ("md", "text", "json", "html", "junit")


def run(
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    policy: options.Policy = None,
    base_policy: options.BasePolicy = None,
    case: Annotated[
        list[str] | None, Option(metavar="ID", help="Run only this case. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="FIELD=VALUE", help="Run only cases with this value. Repeatable."),
    ] = None,
    failed_in: Annotated[
        str | None,
        Option(metavar="RUN", help="Run only the cases that failed or errored in a run or bundle."),
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, max=10**9, metavar="N", help="Run only the first N cases.")
    ] = None,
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
    summary: Annotated[
        str | None,
        Option(
            metavar="markdown",
            help="Print the report as Markdown. A file name is a --summary-file.",
        ),
    ] = None,
    summary_file: options.SummaryFile = None,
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
    markdown = summary is not None and summary.lower() == "markdown"
    if summary is not None and not markdown:
        if summary_file:
            raise ConfigError("--summary and --summary-file both name a file; give one")
        if summary.lower() in _NOT_FILE_NAMES:
            raise ConfigError(
                f"--summary takes markdown, not {summary}\n"
                "    For others: --json, --html FILE, --junit FILE or --summary-file FILE."
            )
        summary_file = Path(summary)
    reports = {
        "--summary": markdown,
        "--summary-file": summary_file,
        "--junit": junit,
        "--html": html,
    }
    of_a_shard = {
        "--push": push,
        "--baseline": baseline,
        "--baseline-ref": baseline_ref,
        "--baseline-config": baseline_config,
        "--baseline-max-age": baseline_max_age,
        "--base-ref": base_ref,
        "--job-key": job_key,
    }
    if filters := _given(
        {"--case": case, "--where": where, "--failed-in": failed_in, "--limit": limit}
    ):
        from oloproof.gate.case_filters import CaseFilters
        from oloproof.gate.subset_workflow import run_subset

        of_the_suite = {
            "--policy": policy,
            "--base-policy": base_policy,
            "--estimate": estimate,
            "--cloud": cloud,
            "--shard": shard,
        }
        if given := _given({**of_the_suite, **of_a_shard, **reports}):
            raise ConfigError(
                f"{given} cannot be used with {filters}: a part of the suite decides no rule\n"
                "    Run the part alone. Then `oloproof report --html FILE` shows its cases."
            )
        with context.detailed_errors():
            chosen = CaseFilters(case or (), where or (), failed_in, limit)
            code = run_subset(context, chosen, no_cache, max_runtime, json)
        _warn_ci_of_no_gate(filters)
        return code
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
        if given := _given({"--base-policy": base_policy, **reports}):
            raise ConfigError(f"{given} cannot be used with --cloud, which only submits a job")
        _submit(ProjectContext(config, overrides=overrides), policy, max_runtime, json)
        return 0
    if json and markdown:
        raise ConfigError(
            "--json and --summary both print to stdout\n"
            "    Give one, or write the Markdown with --summary-file FILE."
        )
    delivery = Delivery(
        context,
        text_to_stderr=json,
        markdown=markdown,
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


def _warn_ci_of_no_gate(filters: str) -> None:
    """A green job could be taken for a release decision, so say that it is none."""
    from oloproof.ci.github_job import annotate
    from oloproof.screen import Screen, in_ci

    text = (
        f"This step is not a gate. With {filters}, no policy is applied, and the exit code is 0 "
        "even if every case fails. To decide a release: oloproof gate"
    )
    if os.environ.get("GITHUB_ACTIONS"):
        with redirect_stdout(sys.stderr):
            annotate("warning", text)
    elif in_ci():
        Screen(sys.stderr).line(f"Warning: {text}")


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
