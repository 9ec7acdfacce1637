"""`oloproof gate`: runs the suite and decides every rule."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oloproof.cli import import_options, options


def gate(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Decide this stored run instead of a new one.")
    ] = None,
    files: import_options.From = None,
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
    policy: options.Policy = None,
    baseline: options.Baseline = None,
    baseline_ref: options.BaselineRef = None,
    baseline_config: options.BaselineConfig = None,
    baseline_max_age: options.BaselineMaxAge = None,
    base_ref: options.BaseRef = None,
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
    resume: Annotated[
        str | None,
        Option(
            metavar="[ADDRESS]",
            help="Call only what this commit's last run lacks. It is found in the store, under "
            "ADDRESS or under --push.",
        ),
    ] = None,
    merge: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Decide this commit's shards there as one run."),
    ] = None,
    cloud: Annotated[
        bool,
        Option(
            "--cloud", help="Run it as a job in the workspace. A rerun of a commit attaches to it."
        ),
    ] = False,
    job_key: options.JobKey = None,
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
        list[str] | None,
        Option(
            metavar="TARGET",
            help="Push a redacted bundle to s3://bucket/prefix or a folder. `workspace`, alone or "
            "in a second --push, also applies the workspace's decision.",
        ),
    ] = None,
    # For the Action, whose `include-content` applies to the HTML report but not to its log.
    html_content: Annotated[bool, Option("--html-content", hidden=True)] = False,
    not_compared: Annotated[str | None, Option("--policy-not-compared", hidden=True)] = None,
    reviews: Annotated[Path | None, Option("--reviews", hidden=True)] = None,
) -> int:
    """Run the suite, decide every rule, and exit with the gate's code."""
    from oloproof.cli.continuing import gate_start
    from oloproof.cli.push_targets import with_push_targets, workspace_history
    from oloproof.decisions.notes import Note, NoteKind
    from oloproof.decisions.result import Rules
    from oloproof.gate import workflow
    from oloproof.gate.baseline_source import BaselineSource
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.delivery import Delivery
    from oloproof.gate.policy_choice import choose_policy
    from oloproof_runner.engine.interface import Reuse
    from oloproof_runner.errors import ConfigError

    of_files = {
        "--baseline-from": baseline_from,
        "--format": format_name,
        "--select": select,
        "--baseline-select": baseline_select,
        "--deterministic": deterministic,
        "--score-range": score_range,
        "--pass-at": pass_at,
        "--system-version": system_version,
    }
    of_calls = {
        "--baseline-ref": baseline_ref,
        "--baseline-config": baseline_config,
        "--allow-stale": allow_stale,
        "--reuse": reuse,
        "--resume": resume,
        "--merge": merge,
        "--cloud": cloud,
        "--no-cache": no_cache,
    }
    request = None
    if files:
        from oloproof.gate.imports import ImportRequest
        from oloproof.importers.criteria import Declarations

        declared = Declarations.parse(deterministic or (), score_range or (), pass_at or ())
        request = ImportRequest(
            files,
            baseline_from or (),
            format_name,
            select,
            baseline_select,
            declared,
            system_version,
        )
    context = ProjectContext(
        config, python, runner_url, gatekeeper_url, include_content, overrides=overrides
    )
    if cloud and not request:
        from oloproof.workspace.jobs.cloud_gate import CloudContext, refuse_with_cloud, with_jobs

        local = {"reuse": reuse, "python": python, "runner_url": runner_url}
        refuse_with_cloud(run=run, resume=resume, merge=merge, **local)
        context = CloudContext(
            config, gatekeeper_url, include_content, max_runtime, overrides=overrides
        )
        # A job's run is the next baseline only if the workspace's own policy accepts it.
        push = [*(push or ()), "workspace"] if baseline == "workspace" else push
    delivery = Delivery(
        context,
        json=json,
        markdown=summary is not None,
        summary_file=summary_file,
        junit=junit,
        html=html,
        html_content=include_content or html_content,
    )
    delivery = with_push_targets(delivery, push or [])
    delivery.prepare([policy, base_policy, *(request.paths if request else ())], baseline_config)
    if request is None:
        import_options.refuse(of_files, "applies only to a result file; add --from FILE")
    else:
        import_options.refuse(of_calls, "cannot be used with --from, which calls no system")
        one_run = "cannot be used with --from. For several files, repeat --from or quote a pattern"
        import_options.refuse({"RUN": run}, one_run)
        others = {"--baseline": baseline, "--without-comparisons": without_comparisons}
        if request.has_baseline:
            import_options.refuse(others, "cannot be used with a baseline from a file")
    is_imported = request or (
        run and base_ref and context.store.run(context.require_own_run(run)).run.imported
    )
    choice = choose_policy(
        context, policy, base_policy, enforce_base_policy, base_ref, needs_config=not is_imported
    )
    source = BaselineSource(
        baseline, baseline_ref, baseline_config, baseline_max_age, choice.base_commit, push or ()
    )
    history = workspace_history(baseline, context.settings)
    source = replace(source, history=history, job_key=job_key, is_new_project=choice.is_new_project)
    if reviews:
        from oloproof.gate.review_choice import load_reviews

        delivery = replace(delivery, reviews=load_reviews(reviews, context, choice, source))
    if not_compared:
        choice.notes.append(Note(kind=NoteKind.POLICY_NOT_COMPARED, text=not_compared))
    if reuse and no_cache:
        raise ConfigError("--reuse and --no-cache cannot be used together")
    if without_comparisons and baseline is not None:
        raise ConfigError("--without-comparisons and --baseline cannot be used together")
    rules: Rules = "run" if without_comparisons else "all"
    if request:
        from oloproof.gate.import_workflow import gate_files

        with context.detailed_errors():
            runs = request.build(context, request.read(context))
            return gate_files(context, request, runs, source, choice, delivery, rules, max_runtime)
    if run is None and (allow_stale or without_comparisons):
        option = "--allow-stale" if allow_stale else "--without-comparisons"
        raise ConfigError(f"{option} needs a stored run, as in: oloproof gate latest {option}")
    if run is not None and (resume is not None or merge is not None):
        raise ConfigError("--resume and --merge find this commit's runs themselves; leave RUN out")
    if run is not None and job_key is not None:
        raise ConfigError("--job-key is recorded with a new run; leave RUN out")
    if merge is not None and runner_url:
        raise ConfigError("--merge reads bundles on this machine; leave out --runner-url")
    repeated = {
        "--config": config != options.CONFIG and config,
        "--set": options.without_values(overrides),
        "--policy": policy,
        "--baseline": baseline,
        "--baseline-ref": baseline_ref,
        "--baseline-config": baseline_config,
        "--baseline-max-age": baseline_max_age,
        "--base-ref": base_ref,
        "--base-policy": base_policy,
        "--enforce-base-policy": enforce_base_policy,
        "--job-key": job_key,
        "--reuse": reuse,
        "--no-cache": no_cache,
        "--python": python,
    }
    start = gate_start(
        resume, merge, push or (), job_key, None if runner_url or cloud else repeated
    )
    delivery = replace(delivery, continued_from=resume or merge)
    delivery = with_jobs(delivery) if cloud else delivery
    with context.detailed_errors():
        if run is not None:
            return workflow.gate_stored_run(
                context, run, source, choice, delivery, rules, allow_stale, max_runtime
            )
        # Calls are reused only on request: the server behind a URL may have changed.
        allowed = Reuse(calls=reuse, judgments=not no_cache, confirm_judges=not reuse)
        return workflow.gate_new_run(context, source, choice, delivery, allowed, max_runtime, start)
