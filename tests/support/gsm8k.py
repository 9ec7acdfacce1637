"""The GSM8K example, with its server on a free loopback port."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from support.llama import free_port
from support.workdir import wait_until

REPOSITORY = Path(__file__).parents[2]


@contextmanager
def gsm8k(workdir, *options):
    """SHARED_DATA holds gsm8k/, the folder that the example's README describes."""
    port = free_port()
    shutil.copytree(REPOSITORY / "examples/gsm8k", workdir.path, dirs_exist_ok=True)
    for config in workdir.path.glob("*.yaml"):
        config.write_text(config.read_text().replace("8808", str(port)))
    data = Path(os.environ["SHARED_DATA"], "gsm8k")
    command = [sys.executable, "serve.py", data, "--port", str(port), *options]

    def is_up():
        assert server.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, cwd=workdir.path, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up)
            yield
        finally:
            server.kill()
