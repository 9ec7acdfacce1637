"""Starts any of the services with the operator's settings and token."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from oloproof_runner.errors import ConfigError
from oloproof_runner.service.token_file import generated_token, token_path
from oloproof_runner.settings import Settings
from oloproof_server.addresses import CannotListenError, listen, url_of
from oloproof_server.routes import Service
from oloproof_server.server import Server, ServerOptions


def run_service(
    service: Service,
    host: str,
    port: int,
    settings: Settings,
    on_ready: Callable[[str, Path | None], None],
) -> None:
    """Serve until SIGTERM or Ctrl-C. `on_ready` gets the URL, and the file of a generated token."""
    token = settings.service_token.get_secret_value() if settings.service_token else None
    try:
        listener = listen(host, port, has_token=bool(token) or service.has_own_tokens)
    except CannotListenError as error:
        raise ConfigError(str(error)) from error
    with listener, ExitStack() as stack:
        token_file = None
        if service.needs_token and not token:
            address = listener.getsockname()[:2]
            token, token_file = stack.enter_context(generated_token(*address)), token_path(*address)
        server = Server(service, ServerOptions(token, settings.max_request_bytes, settings.drain_s))
        asyncio.run(server.serve(listener, lambda: on_ready(url_of(listener), token_file)))
