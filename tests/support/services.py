"""The services as real processes on free loopback ports."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from support.workdir import COMMAND

TOKEN = "canary-token-43"


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    client: httpx.Client
    """Carries the token."""


@contextmanager
def serving(name, *options, token=TOKEN, **variables):
    """A traceback in the service's log fails the test."""
    command = [*COMMAND, "serve", name, "--port", "0", *map(str, options)]
    settings = {"OLOPROOF_SERVICE_TOKEN": token or "", "OLOPROOF_RETRY_BACKOFF_S": "0.001"}
    with tempfile.TemporaryFile("w+") as log:
        pipes = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen(command, env=os.environ | settings | variables, **pipes) as process:
            try:
                url = process.stdout.readline().rpartition(" ")[2].strip()
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                if url:
                    with httpx.Client(base_url=url, headers=headers, timeout=120) as client:
                        yield Served(process, url, client)
            finally:
                process.kill()
        log.seek(0)
        said = log.read()
    assert url, said
    assert "Traceback" not in said, said
