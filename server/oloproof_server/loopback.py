"""The check for a loopback host. Clients use it too, so it imports no server code."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Whether the host is `localhost` or a loopback IP address.

    Other names are never resolved, because anyone can point a name of their own at 127.0.0.1.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
