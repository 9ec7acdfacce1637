"""Proxy settings and trusted CA certificates, from the standard environment variables."""

import base64
import ipaddress
import os
import ssl
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.secrets import Secrets

_CA_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: URL) -> URL | None:
    """Return the proxy that HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY give, in any case."""
    proxies = getproxies_environment()
    scheme = url.scheme if url.scheme in proxies else "all"
    if scheme not in proxies or _bypasses_proxy(url, proxies.get("no", "")):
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


def _bypasses_proxy(url: URL, no_proxy: str) -> bool:
    entries = no_proxy.replace(",", " ").split()
    if "*" in entries or any(_network_contains(entry, url.host or "") for entry in entries):
        return True
    names = ",".join(entry.removeprefix("*") for entry in entries)
    return bool(proxy_bypass_environment(f"{url.host_subcomponent}:{url.port}", {"no": names}))


def _network_contains(network: str, host: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def basic_credentials(url: URL, secrets: Secrets) -> str | None:
    """Return the Authorization value for a URL's user and password, and mask them as secrets."""
    if url.user is None and url.password is None:
        return None
    encoded = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    secrets.add(url.password or "")
    secrets.add(encoded)
    secrets.add_header("Authorization", f"Basic {encoded}")
    return f"Basic {encoded}"


def tls_context() -> ssl.SSLContext:
    """Return a context that trusts OpenSSL's defaults, SSL_CERT_DIR and any named CA bundle."""
    context = ssl.create_default_context()
    for path, variable in {os.environ.get(name): name for name in _CA_BUNDLE_VARIABLES}.items():
        if not path:
            continue
        try:
            context.load_verify_locations(path)
        except OSError as error:
            message = f"cannot read certificates from {path}: {error.strerror}"
            raise ConfigError(Problem(message, key=variable)) from error
    return context
