"""Validates HTTP URLs, and gives their origins.

Every check here uses `urllib.parse`, so reading a config imports no HTTP library. A URL may hold a
password, so a message about one never repeats it.
"""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

from oloproof_server.loopback import is_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443}
_NUMERIC_HOST = re.compile(r"[0-9]+(?:\.[0-9]+)*")
_PLAIN_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]*)?")
# Narrower than what any HTTP library accepts, so that none can find another host in the same text.
_UNAMBIGUOUS_AUTHORITY = re.compile(
    r"(?:[\w.~%!$&'()*+,;=:-]*@)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]{1,5})?", re.ASCII
)


def parse_url(text: str) -> SplitResult | None:
    """Return the parts of an http or https URL with a usable host and port, or else None."""
    try:
        parts = urlsplit(text)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.port == 0:
            return None
        parts.hostname.encode("idna")  # as the resolver will, which refuses an empty or long label
    except ValueError:
        return None
    return parts if text.isprintable() and " " not in parts.netloc else None


def parse_base_url(text: str) -> SplitResult | None:
    """Like `parse_url`, for an API's address, which gets paths appended and a key in a header.

    It must have no user and no query. Its host must be spelled as it is sent, because the host
    decides which key may go there.
    """
    parts = parse_url(text)
    if parts is None or parts.query or text.startswith(" "):
        return None
    is_plain = _PLAIN_HOST_AND_PORT.fullmatch(parts.netloc) and _is_canonical(parts.hostname or "")
    return parts if is_plain else None


def _is_canonical(host: str) -> bool:
    """False for a host that a client would rewrite, such as 127.0.0.01 or full-width letters."""
    try:
        if ":" in host or _NUMERIC_HOST.fullmatch(host):
            ipaddress.ip_address(host)
        elif not host.isascii() or host.startswith("xn--"):
            import idna

            idna.encode(host)
    except ValueError:
        return False
    return True


def is_loopback_url(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def origin_of(url: str) -> str | None:
    """Return `scheme://host[:port]` in lower case and without a default port, for comparing.

    Return None if the URL is invalid, or if HTTP libraries could disagree about its host.
    """
    parts = parse_url(url.strip())
    if parts is None or not _UNAMBIGUOUS_AUTHORITY.fullmatch(parts.netloc):
        return None
    host = f"[{parts.hostname}]" if "[" in parts.netloc else parts.hostname
    port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}"


def as_origin(text: str) -> str:
    """Return the origin that the text names, or raise ValueError.

    A path is refused, because it would seem to narrow what is allowed and would not.
    """
    origin = origin_of(text)
    if origin is None or re.search(r"[/?#@]", text.strip().partition("://")[2].removesuffix("/")):
        raise ValueError("not an origin; write it like https://api.example.com, with no path")
    return origin
