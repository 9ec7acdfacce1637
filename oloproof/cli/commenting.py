"""`comment`, and the hidden commands that are the steps of the GitHub Action."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from oloproof.cli import options


def comment(
    run: Annotated[
        str | None,
        Argument(metavar="RUN", help="latest, latest~N, an id, or a unique start or end of one."),
    ] = None,
    key: Annotated[
        str, Option(metavar="TEXT", help="Each key has one comment, updated in place.")
    ] = "",
    pr: Annotated[
        int | None, Option(min=1, metavar="NUMBER", help="The pull request. Default: the event's.")
    ] = None,
    undecided: Annotated[
        Literal["2", "5"] | None,
        Option(
            metavar="CODE",
            help="In place of RUN: say that the gate exited 2 or 5 with no verdict.",
        ),
    ] = None,
    config: options.Config = options.CONFIG,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Decide the run again, by this policy.")
    ] = None,
) -> None:
    """Post a run's report on the pull request, or update the earlier one.

    Reads GITHUB_API_URL, GITHUB_REPOSITORY, GITHUB_TOKEN and GITHUB_EVENT_PATH.
    """
    from oloproof.ci import comment_body
    from oloproof.ci.comments import publish
    from oloproof.ci.github_job import GitHubJob, annotate
    from oloproof.cli.context import CommandContext
    from oloproof.cli.showing import find_subject, outcome_of
    from oloproof.reports.builder import shareable_report
    from oloproof.reports.model import Report
    from oloproof.screen import Screen
    from oloproof_gatekeeper.vocabulary import ExitCode
    from oloproof_runner.errors import ConfigError

    job = GitHubJob()
    ended: Report | ExitCode
    if run is not None and undecided is None:
        context = CommandContext(config)
        result = outcome_of(context, find_subject(context, context.require_own(run)), policy)
        ended = shareable_report(context.decider.with_changes(result))
    elif run is None and undecided is not None:
        ended = ExitCode(int(undecided))
    else:
        raise ConfigError("give either RUN, such as `latest`, or --undecided CODE")
    if number := pr or job.event.number:
        if not publish(job, number, key, comment_body.body(ended, job, key)):
            try:
                job.add_summary(comment_body.summary(ended, job, key))
            except OSError as error:
                annotate("warning", f"The job summary could not be written either: {error}")
    elif job.event_path:
        Screen().line("No comment was posted: this event is not about a pull request.")
    else:
        raise ConfigError("name the pull request with --pr NUMBER, or set GITHUB_EVENT_PATH")


def action_gate() -> int:
    from oloproof.ci.action import gate_step
    from oloproof.ci.github_job import GitHubJob
    from oloproof.ci.inputs import ActionInstance

    return gate_step(ActionInstance(), GitHubJob())


def action_stop() -> None:
    from oloproof.ci.inputs import ActionInstance
    from oloproof.ci.services import remove_containers

    remove_containers(ActionInstance())


def action_comment() -> None:
    """A comment that cannot be posted is a warning: the Action ends with the gate's code."""
    from oloproof.ci import comment_body
    from oloproof.ci.comments import publish
    from oloproof.ci.github_job import GitHubJob, annotate
    from oloproof.ci.inputs import ActionInstance
    from oloproof_gatekeeper.vocabulary import ExitCode
    from oloproof_runner.errors import OloproofError

    use, job = ActionInstance(), GitHubJob()
    key = use.key(job)
    if use.comment_file.exists():
        markdown = use.comment_file.read_text("utf-8")
    else:
        markdown = comment_body.body(ExitCode.INCOMPLETE, job, key)  # the gate step was killed
    try:
        if number := job.event.number:
            publish(job, number, key, markdown)
    except OloproofError as error:
        annotate("warning", f"No comment was posted, and an earlier one is out of date: {error}")


def register(app: Typer) -> None:
    app.command()(comment)
    for step in (action_gate, action_stop, action_comment):
        app.command(hidden=True)(step)
