"""`oloproof serve`: runs the runner, the gatekeeper, the workspace or a job worker."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof_runner.settings import Settings
    from oloproof_server.routes import Service

Host = Annotated[str, Option("--host", help="A non-loopback address needs OLOPROOF_SERVICE_TOKEN.")]

serve = Typer(help="Run a service until SIGTERM or Ctrl-C.", rich_markup_mode=None)


@serve.command()
def runner(
    port: options.Port,
    data: Annotated[Path, Option(metavar="DIR", help="The folder of the runner's store.")],
    host: Host = options.LOOPBACK,
    allow_project: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            resolve_path=True,
            help="Allow running Python and reading files for projects in or under this folder.",
        ),
    ] = None,
    allow_env: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Let suites read this variable. A glob allows several."),
    ] = None,
    python: options.Python = None,
) -> None:
    """Run cases for `gate --runner-url`. By default it accepts only HTTP suites."""
    from oloproof_runner.hosts.child import find_python
    from oloproof_runner.service.permissions import Permissions
    from oloproof_runner.service.routes import RunnerService
    from oloproof_runner.service.sessions import SessionFactory
    from oloproof_runner.settings import read_settings
    from oloproof_runner.store import Store

    settings, store = read_settings(), Store(data)
    permissions = Permissions(allow_project or [], allow_env or [])
    sessions = SessionFactory(store, settings, permissions, find_python(python))
    # Opening the store now reports an unusable folder, and closes the runs of a killed runner.
    store.open()
    _run_service(RunnerService(sessions), host, port, settings)


@serve.command()
def gatekeeper(port: options.Port, host: Host = options.LOOPBACK) -> None:
    """Decide rules for `gate --gatekeeper-url`. It receives no content and stores nothing."""
    from oloproof.gate.context import import_statistics
    from oloproof_runner.settings import read_settings

    import_statistics()
    from oloproof_gatekeeper.service.routes import GatekeeperService

    _run_service(GatekeeperService(), host, port, read_settings())


@serve.command()
def workspace(
    port: options.Port,
    data: Annotated[Path, Option(metavar="DIR", help="The folder for all its data.")],
    host: Annotated[str, Option("--host", help="The address to listen on.")] = options.LOOPBACK,
) -> None:
    """Store a team's runs and decide them. Needs OLOPROOF_WORKSPACE_ADMIN_TOKEN."""
    from oloproof.gate.context import import_statistics
    from oloproof.workspace.settings import read_workspace_settings
    from oloproof_runner.settings import read_settings

    workspace_settings, settings = read_workspace_settings(), read_settings()
    import_statistics()
    from oloproof.workspace.service import WorkspaceService

    _run_service(WorkspaceService(data, workspace_settings, settings), host, port, settings)


@serve.command()
def worker(
    workspace_url: Annotated[
        str,
        Option(
            envvar="OLOPROOF_WORKSPACE_URL",
            metavar="URL",
            help="The workspace that supplies cases and receives results.",
        ),
    ],
    batches: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="How many batches to run at once.")
    ] = 8,
) -> None:
    """Run batches of managed jobs. Needs OLOPROOF_TEMPORAL_ADDRESS and OLOPROOF_WORKER_TOKEN."""
    import asyncio

    from oloproof.workspace.jobs.settings import read_job_settings, require_temporalio
    from oloproof_runner.errors import ConfigError, Problem
    from oloproof_runner.settings import read_settings

    settings, limits = read_job_settings(), read_settings()
    if not settings.temporal_address:
        hint = "Set it as the workspace has it, such as temporal.internal:7233."
        raise ConfigError(Problem("is not set", key="OLOPROOF_TEMPORAL_ADDRESS", suggestion=hint))
    require_temporalio()
    from oloproof.workspace.jobs.worker import log_in, serve

    client = log_in(workspace_url, settings, limits)

    def announce() -> None:
        print(f"The worker is taking batches from {settings.temporal_address}", flush=True)

    asyncio.run(serve(client, settings, limits, batches, announce))


def _run_service(service: "Service", host: str, port: int, settings: "Settings") -> None:
    from oloproof_runner.service.launch import run_service

    def announce(url: str, token_file: Path | None) -> None:
        if token_file:
            print(f"Your own commands find its token in {token_file}", file=sys.stderr)
        print(f"The {service.name} is listening on {url}", flush=True)

    run_service(service, host, port, settings, announce)
