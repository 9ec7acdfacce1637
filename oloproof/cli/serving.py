"""`serve`: the runner, the gatekeeper and the workspace as services."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from oloproof.cli import managed, options

if TYPE_CHECKING:
    from oloproof_runner.settings import Settings
    from oloproof_server.routes import Service

LOOPBACK = "127.0.0.1"
Port = Annotated[int, Option("--port", min=0, max=65535, help="0 picks a free port.")]
Host = Annotated[
    str, Option("--host", help="Any address but loopback needs OLOPROOF_SERVICE_TOKEN.")
]

serve = Typer(help="Run a service until SIGTERM or Ctrl-C.", rich_markup_mode=None)


def register(app: Typer) -> None:
    app.add_typer(serve, name="serve")


@serve.command()
def runner(
    port: Port,
    data: Annotated[Path, Option(metavar="DIR", help="The folder of the runner's store.")],
    host: Host = LOOPBACK,
    allow_project: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            resolve_path=True,
            help="Run the Python, and read the files, of projects at or under this folder.",
        ),
    ] = None,
    allow_env: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Let suites read this variable. A glob allows several."),
    ] = None,
    python: options.Python = None,
) -> None:
    """Run cases for `gate --runner-url`. Unless more is allowed, only HTTP suites."""
    from oloproof_runner.hosts.child import find_python
    from oloproof_runner.service.permissions import Permissions
    from oloproof_runner.service.routes import RunnerService
    from oloproof_runner.service.sessions import SessionFactory
    from oloproof_runner.settings import read_settings
    from oloproof_runner.store import Store

    settings, store = read_settings(), Store(data)
    allowance = Permissions(allow_project or [], allow_env or [])
    workshop = SessionFactory(store, settings, allowance, find_python(python))
    # Finds an unusable folder now, and closes the runs of a runner that was killed.
    store.open()
    run_service(RunnerService(workshop), host, port, settings)


@serve.command()
def gatekeeper(port: Port, host: Host = LOOPBACK) -> None:
    """Decide rules for `gate --gatekeeper-url`. It is sent no content and keeps nothing."""
    from oloproof.cli.context import import_statistics
    from oloproof_runner.settings import read_settings

    import_statistics()
    from oloproof_gatekeeper.service.routes import GatekeeperService

    run_service(GatekeeperService(), host, port, read_settings())


@serve.command()
def workspace(
    port: Port,
    data: Annotated[Path, Option(metavar="DIR", help="The folder that holds everything.")],
    host: Annotated[str, Option("--host", help="The address to listen on.")] = LOOPBACK,
) -> None:
    """Hold a team's runs and decide them. Needs OLOPROOF_WORKSPACE_ADMIN_TOKEN."""
    from oloproof.cli.context import import_statistics
    from oloproof.workspace.settings import read_workspace_settings
    from oloproof_runner.settings import read_settings

    own, settings = read_workspace_settings(), read_settings()
    import_statistics()
    from oloproof.workspace.service import WorkspaceService

    run_service(WorkspaceService(data, own, settings), host, port, settings)


serve.command()(managed.worker)


def run_service(service: "Service", host: str, port: int, settings: "Settings") -> None:
    import asyncio
    import sys
    from contextlib import ExitStack

    from oloproof_runner.errors import ConfigError
    from oloproof_runner.service.token_file import made_token, token_path
    from oloproof_server.addresses import CannotListenError, listen, url_of
    from oloproof_server.server import Server, ServerOptions

    token = settings.service_token.get_secret_value() if settings.service_token else None
    try:
        listener = listen(host, port, has_token=bool(token) or service.has_own_tokens)
    except CannotListenError as error:
        raise ConfigError(str(error)) from error

    def announce() -> None:
        print(f"The {service.name} is listening on {url_of(listener)}", flush=True)

    with listener, ExitStack() as stack:
        if service.needs_token and not token:
            address = listener.getsockname()[:2]
            token = stack.enter_context(made_token(*address))
            print(f"Your own commands find its token in {token_path(*address)}", file=sys.stderr)
        server = Server(service, ServerOptions(token, settings.max_request_bytes, settings.drain_s))
        asyncio.run(server.serve(listener, announce))
