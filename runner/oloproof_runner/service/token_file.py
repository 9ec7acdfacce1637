"""The token that a runner generates when none is set, and how its user's clients find it.

Each start generates a new token, in a file that is named after the runner's address and locked
while the runner lives. So a client sends it to no other address, and never to a program that takes
over the port later.
"""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from oloproof_runner.errors import ConfigError
from oloproof_runner.privacy.file_modes import make_private_folder, private_opener
from oloproof_runner.settings import config_folder
from oloproof_runner.store.files import is_locked
from oloproof_server.wire import TOKEN_VARIABLE


def token_path(host: str, port: int) -> Path:
    return config_folder() / f"runner-{host}-{port}.token"


@contextmanager
def generated_token(host: str, port: int) -> Iterator[str]:
    """Generate a token and keep it in its file for the length of the block.

    Enter this once the port is bound, which proves that an existing file is a dead runner's.
    """
    token = secrets.token_urlsafe(32)
    with ExitStack() as stack:
        try:
            path = token_path(host, port)
            make_private_folder(path.parent)
            path.unlink(missing_ok=True)
            file = stack.enter_context(open(path, "xb", buffering=0, opener=private_opener))
            stack.callback(path.unlink, missing_ok=True)
            file.write(token.encode())
            fcntl.flock(file, fcntl.LOCK_EX)
        except (OSError, RuntimeError) as error:
            raise ConfigError(
                f"cannot save a token for the runner: {error}\n"
                f"    Set {TOKEN_VARIABLE} here and on each client."
            ) from error
        yield token


def find_token(host: str, port: int) -> tuple[str, str] | None:
    """Return the numeric host and the token of this user's live runner at that address."""
    for numeric in ("127.0.0.1", "::1") if host == "localhost" else (host,):
        # `Path.home` raises RuntimeError for a user who has no home.
        with suppress(OSError, RuntimeError):
            path = token_path(numeric, port)
            if path.stat().st_uid == os.geteuid() and is_locked(path):
                return numeric, path.read_text()
    return None
