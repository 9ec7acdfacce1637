"""Starts the collector: checks its options, fetches the workspace's public key, and listens."""

import logging
import ssl
from pathlib import Path

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from oloproof.collector.service import Collector
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.review.case_tokens import KEY_PATH, CaseTokenKey
from oloproof_runner.errors import ConfigError
from oloproof_runner.net.urls import as_origin, origin_of
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store
from oloproof_server import server
from oloproof_server.addresses import CannotListenError, listen, url_of
from oloproof_server.loopback import is_loopback


def tls_for(host: str, certfile: Path | None, keyfile: Path | None) -> ssl.SSLContext | None:
    if certfile is None:
        if keyfile:
            raise ConfigError("--keyfile needs --certfile")
        if not is_loopback(host):
            raise ConfigError(
                f"--host {host} would send content to other machines unencrypted\n"
                "    Give --certfile and --keyfile, or leave --host out."
            )
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # Given no password, OpenSSL would wait for one at the terminal.
        context.load_cert_chain(certfile, keyfile, password="")
    except OSError as error:
        raise ConfigError(
            f"cannot use the certificate {certfile}: {error.strerror}\n"
            "    Give it as PEM, and its unencrypted key in the same file or in --keyfile."
        ) from error
    return context


def collector_for(store: Store, settings: Settings, origin: str | None) -> Collector:
    if not store.runs(1):
        raise ConfigError(
            f"there is no run in {store.home}\n"
            "    Start collect in the project that made the runs, or name it with --config."
        )
    client = WorkspaceClient.saved(settings)
    try:
        allowed = as_origin(origin or origin_of(client.url) or "")
    except ValueError as error:
        raise ConfigError(f"--origin: {error}") from error

    def fetch_key() -> Ed25519PublicKey:
        key = client.get(KEY_PATH, CaseTokenKey).public_key
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))

    return Collector(store, allowed, fetch_key)


def serve(collector: Collector, host: str, port: int, tls: ssl.SSLContext | None) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    try:
        listener = listen(host, port, has_token=True)
    except CannotListenError as error:
        raise ConfigError(str(error)) from error
    url = url_of(listener).replace("http", "https", 1) if tls else url_of(listener)

    def announce(_: str) -> None:
        print(f"Serving cases to the reviewers of {collector.origin} on {url}", flush=True)

    with listener:
        web.run_app(
            collector.application(),
            sock=listener,
            ssl_context=tls,
            print=announce,
            access_log=None,
            # That logger leaves out the bytes of malformed requests.
            logger=logging.getLogger(server.__name__),
            shutdown_timeout=1,
        )
