"""`oloproof collect`: serves case content to the browsers of a workspace's reviewers."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oloproof.cli import options


def collect(
    config: options.Config = options.CONFIG,
    host: Annotated[
        str, Option(help="A non-loopback address needs --certfile.")
    ] = options.LOOPBACK,
    port: options.Port = 4318,
    certfile: Annotated[
        Path | None, Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
    ] = None,
    keyfile: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate's private key.")
    ] = None,
    origin: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="The workspace's address in browsers. Default: the one given to `login`.",
        ),
    ] = None,
) -> None:
    """Serve case content to reviewers' browsers, so that the workspace never receives it."""
    from oloproof.collector.server import collector_for, serve, tls_for
    from oloproof.gate.context import ProjectContext

    tls, context = tls_for(host, certfile, keyfile), ProjectContext(config)
    serve(collector_for(context.store, context.settings, origin), host, port, tls)
