"""How the machine reaches a URL: its proxy, and the certificates that it trusts."""

import base64
import ipaddress
import os
import ssl
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.secrets import Secrets

_CA_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: URL) -> URL | None:
    """Apply HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in either letter case."""
    proxies = getproxies_environment()
    scheme = url.scheme if url.scheme in proxies else "all"
    if scheme not in proxies or _is_exempt(url, proxies.get("no", "")):
        return None
    address = proxies[scheme].strip()
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host and proxy.port:
            return proxy
    except ValueError:
        pass
    # The address is not shown, since it may hold a password.
    message = "is not the address of an HTTP proxy, such as http://proxy.example:3128"
    raise ConfigError(Problem(message, key=f"{scheme.upper()}_PROXY"))


def _is_exempt(url: URL, no_proxy: str) -> bool:
    entries = no_proxy.replace(",", " ").split()
    if "*" in entries or any(_network_holds(entry, url.host or "") for entry in entries):
        return True
    names = ",".join(entry.removeprefix("*") for entry in entries)
    return bool(proxy_bypass_environment(f"{url.host_subcomponent}:{url.port}", {"no": names}))


def _network_holds(network: str, host: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def basic_credentials(url: URL, known: Secrets) -> str | None:
    """Return the header for a URL's user and password, which become secrets."""
    if url.user is None and url.password is None:
        return None
    encoded = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    known.add(url.password or "")
    known.add(encoded)
    known.add_header("Authorization", f"Basic {encoded}")
    return f"Basic {encoded}"


def tls_context() -> ssl.SSLContext:
    """Trust what OpenSSL does (SSL_CERT_DIR included), and the bundles that variables name."""
    context = ssl.create_default_context()
    for path, variable in {os.environ.get(name): name for name in _CA_FILES}.items():
        if not path:
            continue
        try:
            context.load_verify_locations(path)
        except OSError as error:
            message = f"cannot read certificates from {path}: {error.strerror}"
            raise ConfigError(Problem(message, key=variable)) from error
    return context
