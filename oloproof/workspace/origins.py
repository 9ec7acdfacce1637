"""Origins, spelled one way so that they can be compared."""

import re

# Narrower than any URL parser, so that none of them can find another host in the same text.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<user>[\w.~%!$&'()*+,;=:-]*@)?"
    r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?(?P<rest>[/?#].*)?",
    re.ASCII | re.IGNORECASE,
)
_USUAL_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str | None:
    found = _URL.fullmatch(url.strip())
    if found is None:
        return None
    scheme = found["scheme"].lower()
    port = int(found["port"] or _USUAL_PORTS[scheme])
    if not 0 < port < 2**16:
        return None
    return f"{scheme}://{found['host'].lower()}{'' if port == _USUAL_PORTS[scheme] else f':{port}'}"


def as_origin(text: str) -> str:
    """Refuse a path, which would seem to narrow what is allowed and would not."""
    found, origin = _URL.fullmatch(text.strip()), origin_of(text)
    if not (found and origin) or found["user"] or found["rest"] not in (None, "/"):
        raise ValueError("not an origin; write it like https://api.example.com, with no path")
    return origin
