"""The values of JSON Schema's `format` that are checked.

The library checks most of them only if some optional package happens to be installed, which would
make a verdict depend on the machine.
"""

import ipaddress
import re
from collections.abc import Callable
from datetime import date

_TIME = re.compile(
    r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[-+]([01]\d|2[0-3]):[0-5]\d)", re.ASCII
)
_DURATION = (
    r"P(?:\d+W|(?=.)(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?=.)(?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?)?)"
)
_LABEL = re.compile(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)")
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_MAILBOX = re.compile(rf'{_ATOM}(\.{_ATOM})*|"([^"\\\r\n]|\\.)*"')
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*:"
_IRI_PART = r"(?:[\w.~:/?\[\]@!$&'()*+,;=\u00a0-\U0010ffff-]|%[0-9A-Fa-f]{2})*+"
_IRI_REFERENCE = rf"{_IRI_PART}(?:#{_IRI_PART})?"
_POINTER = r"(?:/(?:[^~/]|~[01])*+)*+"

Check = Callable[[str], object]


def _matching(pattern: str) -> Check:
    return re.compile(pattern, re.ASCII).fullmatch


def _ascii(check: Check) -> Check:
    return lambda text: text.isascii() and check(text)


def _date(text: str) -> object:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", text, re.ASCII) and date.fromisoformat(text)


def _date_time(text: str) -> object:
    return _date(text[:10]) and text[10:11] in ("T", "t") and _TIME.fullmatch(text, 11)


def _hostname(text: str) -> bool:
    name = text.encode("idna").decode()
    return len(name) <= 253 and all(map(_LABEL.fullmatch, name.split(".")))


def _email(text: str) -> object:
    mailbox, _, host = text.rpartition("@")
    if host.startswith("[") and host.endswith("]"):
        return _MAILBOX.fullmatch(mailbox) and ipaddress.ip_address(
            host[1:-1].removeprefix("IPv6:")
        )
    return _MAILBOX.fullmatch(mailbox) and _hostname(host)


_CHECKS: dict[str, Check] = {
    "date": _date,
    "date-time": _date_time,
    "time": _TIME.fullmatch,
    "duration": _matching(_DURATION),
    "email": _ascii(_email),
    "idn-email": _email,
    "hostname": _ascii(_hostname),
    "idn-hostname": _hostname,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": lambda text: not ipaddress.IPv6Address(text).scope_id,
    "uri": _ascii(_matching(_SCHEME + _IRI_REFERENCE)),
    "uri-reference": _ascii(_matching(_IRI_REFERENCE)),
    "iri": _matching(_SCHEME + _IRI_REFERENCE),
    "iri-reference": _matching(_IRI_REFERENCE),
    "uuid": _matching(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "json-pointer": _matching(_POINTER),
    "relative-json-pointer": _matching(rf"(?:0|[1-9]\d*)(?:#|{_POINTER})"),
    "regex": re.compile,
}
CHECKED = tuple(_CHECKS)
# OpenAPI's hints on how to store or show a value.
HINTS = ("int32", "int64", "float", "double", "binary", "password")


def conforms(name: str, value: object) -> bool:
    """A format says nothing about a value that is no text."""
    try:
        return not isinstance(value, str) or bool(_CHECKS[name](value))
    except (ValueError, re.error, OverflowError):
        return False
