"""`job` and `credentials`, and the worker that takes a job's batches."""

from typing import Annotated

from typer import Argument, Option, Typer

from oloproof.cli import options

credentials = Typer(help="Keep the keys that managed jobs use.", rich_markup_mode=None)
Name = Annotated[str, Argument(metavar="NAME", help="The variable that a config names.")]


def register(app: Typer) -> None:
    app.command()(job)
    app.add_typer(credentials, name="credentials")


def job(
    job_id: Annotated[str, Argument(metavar="ID", help="What `run --cloud` printed.")],
    follow: Annotated[bool, Option("--follow", help="Wait for the job to end.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Stop it, keeping finished cases.")] = False,
    json: options.Json = False,
) -> int:
    """Report on a managed job, and exit by its gate: 5 while it has not ended."""
    from oloproof.cli.managed_jobs import report_job

    return report_job(job_id, follow=follow, cancel=cancel, as_json=json)


@credentials.command("set")
def set_credential(
    name: Name,
    stdin: Annotated[
        bool, Option("--stdin", help="Read the value from standard input, not the variable NAME.")
    ] = False,
    origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="An origin that it may be sent to; repeat it for more. Default: its provider's, "
            "else those that the config sends it to.",
        ),
    ] = None,
    project: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A project whose jobs may use it. Default: every project."),
    ] = None,
    config: options.Config = options.CONFIG,
) -> None:
    """Store a key in the workspace, encrypted. It is never shown again."""
    from oloproof.cli import managed_credentials

    managed_credentials.store(name, stdin, origin or [], project or None, config)


@credentials.command("list")
def list_credentials(json: options.Json = False) -> None:
    """List the names and where each may be sent, never a value."""
    from oloproof.cli import managed_credentials

    managed_credentials.show(json)


@credentials.command("remove")
def remove_credential(name: Name) -> None:
    """Remove a key from the workspace."""
    from oloproof.cli import managed_credentials

    managed_credentials.remove(name)


def worker(
    workspace_url: Annotated[
        str,
        Option(
            envvar="OLOPROOF_WORKSPACE_URL",
            metavar="URL",
            help="Where cases come from and results go.",
        ),
    ],
    batches: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="How many to run at once.")
    ] = 8,
) -> None:
    """Run batches of managed jobs. Needs OLOPROOF_TEMPORAL_ADDRESS and OLOPROOF_WORKER_TOKEN."""
    from oloproof.cli.managed_jobs import serve_worker

    serve_worker(workspace_url, batches)
