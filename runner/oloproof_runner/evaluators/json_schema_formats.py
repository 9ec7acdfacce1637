"""The values of JSON Schema's `format` that are checked.

`jsonschema` checks most of them only if an optional package is installed, which would make a
verdict depend on the machine.
"""

import base64
import ipaddress
import re
from collections.abc import Callable
from datetime import date
from functools import partial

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
_VARIABLE = r"(?:[\w.]|%[0-9A-Fa-f]{2})++(?::[1-9]\d{0,3}|\*)?"
_TEMPLATE = rf"(?:[^\x00-\x20\"<>\\^`{{|}}]|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*+"
_POINTER = r"(?:/(?:[^~/]|~[01])*+)*+"

Check = Callable[[str], object]


def _matching(pattern: str) -> Check:
    """Return a check that compiles its pattern on first use, to keep start-up fast."""
    return partial(re.fullmatch, pattern, flags=re.ASCII)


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


def _base64(text: str) -> bool:
    base64.b64decode(text, validate=True)
    return True


def _uuid(version: str = "[0-9a-f]") -> Check:
    return _matching(
        r"(?i)H{8}-H{4}-VH{3}-H{4}-H{12}".replace("H", "[0-9a-f]").replace("V", version)
    )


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
    "uuid": _uuid(),
    "uri-template": _matching(_TEMPLATE),
    "json-pointer": _matching(_POINTER),
    "relative-json-pointer": _matching(rf"(?:0|[1-9]\d*)(?:#|{_POINTER})"),
    "regex": re.compile,
    # Formats that OpenAPI and pydantic add.
    "byte": _base64,
    "base64": _base64,
    "ipvanyaddress": ipaddress.ip_address,
    **{f"uuid{version}": _uuid(version) for version in "1345678"},
}
CHECKED = tuple(_CHECKS)
# Formats that only say how to store or show a value. They are accepted and not checked.
HINTS = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in ("", 8, 16, 32, 64)),
    *("float", "double", "decimal", "binary", "password", "path", "file-path", "directory-path"),
)


def conforms(name: str, value: object) -> bool:
    """Whether a value has the named format. Any value that is not a string does."""
    try:
        return not isinstance(value, str) or bool(_CHECKS[name](value))
    except (ValueError, re.error, OverflowError):
        return False
