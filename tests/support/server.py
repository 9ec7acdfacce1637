"""A real HTTP server on a free loopback port, running in a thread of its own.

with Server(lambda call: {"answer": call.json["q"]}) as server:
    ...  # call server.url, then look at server.calls
"""

import asyncio
import inspect
import ipaddress
import json
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Call:
    number: int
    """How many calls came before this one."""
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes
    at: float
    """When it arrived, by `time.monotonic`."""
    request: web.BaseRequest

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Server:
    """`answer`, sync or async, takes a Call and returns an aiohttp response or any JSON value.

    It may also return another such function, which then answers in its place.
    It runs on the server's loop, so it waits with `asyncio.sleep`. What it raises fails the test.
    """

    def __init__(self, answer: Callable[[Call], Any], *, tls: ssl.SSLContext | None = None) -> None:
        self.answer = answer
        self.calls: list[Call] = []
        self.most_in_flight = 0
        self.in_flight = 0
        self._errors: list[Exception] = []
        self._tls = tls
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        if self._errors:
            raise self._errors[0]

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        quiet = logging.Logger("server", logging.CRITICAL)
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, logger=quiet)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, self._socket, ssl_context=self._tls, backlog=512).start()
        await self._stopping.wait()
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = b"" if request.method == "CONNECT" else await request.content.read()
        number, now = len(self.calls), time.monotonic()
        call = Call(number, request.method, request.raw_path, request.headers, body, now, request)
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            answer = self.answer
            while callable(answer):
                answer = answer(call)
                if inspect.isawaitable(answer):
                    answer = await answer
        except Exception as error:
            if not isinstance(error, ConnectionError | web.HTTPException):
                self._errors.append(error)
            raise
        finally:
            self.in_flight -= 1
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


def reply(status: int = 200, body: str | bytes = b"", **headers: str) -> web.Response:
    """A response with exactly this body. `retry_after="2"` gives the header Retry-After."""
    return web.Response(
        status=status,
        body=body.encode() if isinstance(body, str) else body,
        headers={name.replace("_", "-"): value for name, value in headers.items()},
    )


def in_turn(*answers: Callable[[Call], Any]) -> Callable[[Call], Any]:
    """Answer each call with the next of these, and then always with the last."""
    return lambda call: answers[min(call.number, len(answers) - 1)](call)


async def stream(call: Call, *chunks: str | bytes, pause_s: float = 0) -> web.StreamResponse:
    """Send the chunks one by one, as an event stream."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(call.request)
    for chunk in chunks:
        await response.write(chunk.encode() if isinstance(chunk, str) else chunk)
        await asyncio.sleep(pause_s)
    return response


def hang_up(call: Call, after: bytes = b"") -> web.Response:
    """Write these bytes in place of a response, and close the connection."""
    call.request.transport.write(after)
    call.request.transport.close()
    return web.Response()


@contextmanager
def refusing_port() -> Iterator[int]:
    """Hold a loopback port on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def self_signed_tls(folder: Path) -> ssl.SSLContext:
    """Return a server's TLS context for 127.0.0.1, and write its certificate to `ca.pem`."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=loopback"), datetime.now(UTC)
    day = timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return tls
