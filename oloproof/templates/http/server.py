"""A chat endpoint that converts units, standing in for yours: python3 server.py [PORT]"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FACTORS = {("km", "m"): 1000, ("kg", "g"): 1000, ("hours", "minutes"): 60, ("weeks", "days"): 7}


def reply(question: str) -> str:
    asked = re.search(r"(\d+) (\w+) in (\w+)", question)
    if asked and (factor := FACTORS.get((asked[2], asked[3]))):
        return f"{int(asked[1]) * factor} {asked[3]}"
    return "I cannot convert that."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = request["messages"][-1]["content"]
        answer = reply(question)
        usage = {"prompt_tokens": len(question.split()), "completion_tokens": len(answer.split())}
        body = json.dumps({"choices": [{"message": {"content": answer}}], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Keep the terminal for the report."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8731), Handler)
    print(f"Listening on http://127.0.0.1:{server.server_port}/chat", flush=True)
    server.serve_forever()
