"""`oloproof comment`: posts a run's report on a pull request or a merge request."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from oloproof.cli import options


def comment(
    run: Annotated[
        str | None,
        Argument(metavar="RUN", help="latest, latest~N, a run id, or its prefix or suffix."),
    ] = None,
    key: Annotated[
        str, Option(metavar="TEXT", help="Identifies the comment to update in place.")
    ] = "",
    pr: Annotated[
        int | None,
        Option(min=1, metavar="NUMBER", help="The pull or merge request. Default: the job's."),
    ] = None,
    undecided: Annotated[
        Literal["2", "5"] | None,
        Option(
            metavar="CODE",
            help="Instead of RUN: report that the gate exited 2 or 5 with no verdict.",
        ),
    ] = None,
    config: options.Config = options.CONFIG,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Decide the run again with this policy.")
    ] = None,
    provider: Annotated[
        Literal["github", "gitlab"] | None,
        Option(metavar="NAME", help="github or gitlab. Default: gitlab in its jobs, else github."),
    ] = None,
) -> None:
    """Post a run's report on the pull or merge request, or update the earlier one.

    For GitHub, reads GITHUB_API_URL, GITHUB_REPOSITORY, GITHUB_TOKEN and GITHUB_EVENT_PATH. For
    GitLab, reads CI_API_V4_URL, CI_PROJECT_ID, CI_MERGE_REQUEST_IID and GITLAB_TOKEN.
    """
    from oloproof.ci.comment_subject import OtherCommitError, require_commit_of
    from oloproof.ci.comment_targets import find_target
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.stored_results import find_gated, result_of
    from oloproof.reports.builder import ci_report
    from oloproof.screen import Screen
    from oloproof_gatekeeper.vocabulary import ExitCode
    from oloproof_runner.errors import ConfigError

    if (run is None) == (undecided is None):
        raise ConfigError("give either RUN, such as `latest`, or --undecided CODE")
    if (target := find_target(provider, pr, key)) is None:
        Screen().line("No comment was posted: this job is not about a pull or merge request.")
    elif run is None:
        target.post(ExitCode(int(str(undecided))))
    else:
        context = ProjectContext(config)
        result = result_of(context, find_gated(context, context.require_own_run(run)), policy)
        folder = config.absolute().parent
        try:
            require_commit_of(result.candidate.run, target.number, folder, target.head_commit)
        except OtherCommitError:
            # Otherwise an earlier commit's "OK to merge" would stay.
            if target.is_the_jobs:
                target.post(ExitCode.INCOMPLETE)
            raise
        target.post(ci_report(context.decider.with_stale_note(result)))
