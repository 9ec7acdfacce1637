"""Serves a simulation on a loopback port: each system at its own path, and the judge."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from typing import Any, Protocol

from oloproof.audit.simulation import Output, Side

_JUDGED_OUTPUT = re.compile(r"^Output:\s*(\{.*\})$", re.MULTILINE)


class Simulated(Protocol):
    def call(self, side: Side, number: int) -> Output | None: ...

    def judge(self, output: Output) -> bool: ...


def _reply(simulation: Simulated, path: str, request: Any) -> tuple[HTTPStatus, Any]:
    if path.endswith("/chat/completions"):
        (shown,) = _JUDGED_OUTPUT.findall(request["messages"][-1]["content"])
        verdict = json.dumps({"pass": simulation.judge(json.loads(shown)), "rationale": "As seen."})
        choice = {"message": {"role": "assistant", "content": verdict}, "finish_reason": "stop"}
        return HTTPStatus.OK, {"model": request["model"], "choices": [choice]}
    side: Any = path.removeprefix("/")
    output = simulation.call(side, request["number"])
    # 400 is not retried, so an error causes no wait.
    return (HTTPStatus.OK, output) if output else (HTTPStatus.BAD_REQUEST, {"error": "simulated"})


@contextmanager
def serve(simulation: Simulated) -> Iterator[str]:
    """Yield the server's address."""
    lock = Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                status, reply = _reply(simulation, self.path, request)
            body = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
