"""Where a judge is reached, and which key may go there."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator


@dataclass(frozen=True)
class Vendor:
    base_url: str
    key_variable: str

    def serves(self, url: str) -> bool:
        given, own = urlsplit(url), urlsplit(self.base_url)
        return (given.scheme, given.hostname, given.port or 443) == ("https", own.hostname, 443)

    def owns(self, url: str) -> bool:
        """Whether the host is this provider's, such as a regional one, by any scheme and port."""
        host = (urlsplit(url).hostname or "").rstrip(".")
        return f".{host}".endswith(f".{urlsplit(self.base_url).hostname}")


OPENAI = Vendor("https://api.openai.com/v1", "OPENAI_API_KEY")
ANTHROPIC = Vendor("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def portable(url: str) -> str:
    """A loopback port names no model, and differs between a laptop and CI."""
    return f"loopback:{urlsplit(url).path}" if is_loopback(url) else url


def loopback_urls(options: Mapping[str, Any]) -> list[str]:
    """Return what `portable` leaves out of a judge's options, a cascade's stages included."""
    stages = (options, options.get("first") or {}, options.get("then") or {})
    return [url for stage in stages if (url := stage.get("base_url")) and is_loopback(url)]


def refuse_crossed_key(url: str, variable: str | None) -> None:
    for owner, other in ((OPENAI, ANTHROPIC), (ANTHROPIC, OPENAI)):
        if variable == owner.key_variable and other.owns(url):
            raise ValueError(
                f"api_key_env would send {variable} to {other.base_url}; name that provider's key"
            )


def _is_base_url(url: str) -> str:
    # The URL may hold a password, so no message repeats it.
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or " " in url or not url.isprintable() or "${" in url:
        raise ValueError("not an HTTP URL; write it like http://localhost:8080/v1")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise ValueError("holds a user, a query or a fragment; name a key with api_key_env")
    return url.rstrip("/")


def _is_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("not the name of a variable; write the name, like JUDGE_KEY, not the key")
    return name


BaseUrl = Annotated[str, AfterValidator(_is_base_url)]
VariableName = Annotated[str, AfterValidator(_is_variable)]
