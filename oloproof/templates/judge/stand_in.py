"""Speaks OpenAI's chat protocol in place of a model. It only looks for the expected words."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PORT = 18731


class Judge(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        lines = request["messages"][0]["content"].splitlines()
        step = json.loads(lines[lines.index("Expected:") + 1])["step"]
        passed = step.lower() in json.loads(lines[lines.index("Output:") + 1]).lower()
        verdict = {"rationale": f"It {'names' if passed else 'omits'}: {step}.", "pass": passed}
        reply = {"model": "stand-in-1", "choices": [{"message": {"content": json.dumps(verdict)}}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    # With a baseline, two copies of the app run at once, and each starts one.
    allow_reuse_port = True


def start() -> None:
    server = Server(("127.0.0.1", PORT), Judge)
    threading.Thread(target=server.serve_forever, daemon=True).start()
