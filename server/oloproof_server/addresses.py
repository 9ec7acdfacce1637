"""Listening sockets. A service with no token listens only on loopback."""

import socket

from oloproof_server.loopback import is_loopback
from oloproof_server.wire import TOKEN_VARIABLE


class CannotListenError(Exception):
    pass


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    if not has_token and not is_loopback(host):
        raise CannotListenError(
            f"--host {host} accepts connections from other machines, but no token is set\n"
            f"    Set {TOKEN_VARIABLE} here and on each client, or leave --host out."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise CannotListenError(f"cannot listen on {host} port {port}: {error}") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
