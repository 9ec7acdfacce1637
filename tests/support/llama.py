"""A real model behind llama.cpp's server, on loopback."""

import os
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from support.workdir import wait_until

KEY = "llama-test-key"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


@contextmanager
def llama_server(*flags):
    """Yield the base URL. TEST_MODEL_GGUF names a small instruction-tuned model."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"--alias smol --host 127.0.0.1 --port {port} --offline --no-ui -c 4096 -np 2 -t 1"
    command = ["llama-server", "-m", os.environ["TEST_MODEL_GGUF"], "--api-key", KEY]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def is_up():
        assert server.poll() is None, "llama-server ended"
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True

    with subprocess.Popen([*command, *options.split(), *flags], **quiet) as server:
        try:
            wait_until(is_up, 120)
            yield url
        finally:
            server.kill()
