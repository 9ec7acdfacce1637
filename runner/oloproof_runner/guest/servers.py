"""Names the servers, on this machine or its private network, that the user's code connects to."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

_THIS_MACHINE = "localhost"
_NAME_SERVERS_PORT = 53
_PRIVATE_DOMAINS = (".internal", ".local")
_RELAY_VARIABLES = [
    *(f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT" for signal in ("", "TRACES_", "METRICS_", "LOGS_")),
    *(case(f"{to}_proxy") for to in ("http", "https", "all") for case in (str.lower, str.upper)),
]


class LocalServers:
    """Names a socket's peer if it is local. Proxies, span collectors and DNS are left out.

    None of those answers a case.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        # Hosts and ports. The host is None if it was given by a name whose address is unknown.
        self._relays: set[tuple[str | None, int | None]] = set()
        for value in filter(None, map(variables.get, _RELAY_VARIABLES)):
            with contextlib.suppress(ValueError):
                url = urlsplit(value if "://" in value else f"http://{value}")
                host = _local_host(url.hostname or "")
                is_known = host == _THIS_MACHINE or _address(url.hostname or "")
                self._relays.add((host if is_known else None, url.port))

    def name(self, family: int, kind: int, address: Any) -> str | None:
        """Return the server as a normalised `HOST:PORT` or `unix:PATH`, or None to ignore it."""
        # Datagrams carry name lookups, logs and metrics.
        if kind != socket.SOCK_STREAM:
            return None
        if family == socket.AF_UNIX:
            path = os.fsdecode(address if isinstance(address, str) else bytes(address))
            return f"unix:@{path[1:]}" if path[:1] == "\0" else f"unix:{os.path.realpath(path)}"
        if family not in (socket.AF_INET, socket.AF_INET6):
            return None
        host, port = _local_host(os.fsdecode(address[0])), address[1]
        is_relay = (host, port) in self._relays or (
            host != _THIS_MACHINE and (None, port) in self._relays
        )
        return None if host is None or is_relay or port == _NAME_SERVERS_PORT else f"{host}:{port}"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        # inet_aton also reads short forms, such as 127.1.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _local_host(host: str) -> str | None:
    name = host.lower().rstrip(".").partition("%")[0]
    if name in ("", _THIS_MACHINE, socket.gethostname().lower()) or name.endswith(".localhost"):
        return _THIS_MACHINE
    address = _address(name)
    if address is None:
        return name if "." not in name or name.endswith(_PRIVATE_DOMAINS) else None
    if address.is_loopback or address.is_unspecified:
        return _THIS_MACHINE
    # Link-local addresses are a cloud's own services, which hand out credentials.
    if not address.is_private or address.is_link_local:
        return None
    return f"[{address}]" if address.version == 6 else str(address)
