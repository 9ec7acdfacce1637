"""The HTTP connection to a service, which turns its failures into our own errors."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from oloproof_runner.errors import ConfigError, HarnessError, OloproofError, Problem
from oloproof_runner.net.urls import parse_base_url
from oloproof_runner.service.token_file import find_token
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext
from oloproof_server.loopback import is_loopback
from oloproof_server.wire import JSON, TOKEN_VARIABLE, About, ErrorBody, own_version

M = TypeVar("M", bound=BaseModel)
_CONNECT_TIMEOUT_S = 10


class Connection:
    def __init__(
        self,
        service: str,
        url: str,
        settings: Settings,
        *,
        option: str | None = None,
        token_source: str = TOKEN_VARIABLE,
    ) -> None:
        """`option` and `token_source` tell messages where the URL and the token are given."""
        self._service, self._option = service, option or f"--{service}-url"
        if (address := parse_url(url)) is None:
            # The URL may hold a password, so the message does not repeat it.
            advice = f"Write it like http://127.0.0.1:8081, and put the token in {token_source}."
            raise ConfigError(
                Problem("not a valid service URL", key=self._option, suggestion=advice)
            )
        self.name = f"the {service} at {address}"
        self.timed_out = False
        token = settings.service_token.get_secret_value() if settings.service_token else None
        if service == "runner" and (found := _local_runner(address)):
            address, token = found
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        self.timeout = httpx.Timeout(settings.service_timeout_s, connect=_CONNECT_TIMEOUT_S)
        self.options: dict[str, Any] = {
            "base_url": address,
            "headers": {"Content-Type": JSON, **bearer},
            "timeout": self.timeout,
            **network_options(address),
        }

    def handshake(self) -> None:
        """Check the address, the token and the version before any data is sent or money spent."""
        with self.translate_errors(), httpx.Client(**self.options) as client:
            response = client.get("/v1/about")
        if response.status_code >= 500 or response.status_code in (401, 403, 408, 429):
            self.raise_for_status(response)
        try:
            about = About.model_validate_json(response.content)
        except ValidationError:
            message = f"no {self._service} is running at this URL (HTTP {response.status_code})"
            raise ConfigError(Problem(message, key=self._option)) from None
        if about.service != self._service:
            raise ConfigError(Problem(f"this is the URL of the {about.service}", key=self._option))
        if about.version != own_version():
            message = f"{self.name} is version {about.version}, but this client is {own_version()}"
            raise ConfigError(Problem(message, suggestion="Install the same version on both."))

    def post(self, path: str, body: BaseModel, response_type: type[M]) -> M:
        with self.translate_errors(), httpx.Client(**self.options) as client:
            return self.parse(client.post(path, content=encode(body)), response_type)

    def parse(self, response: httpx.Response, response_type: type[M]) -> M:
        self.raise_for_status(response)
        return response_type.model_validate(jsontext.loads(response.text))

    def raise_for_status(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        try:
            body = ErrorBody.model_validate(jsontext.loads(response.text))
        except ValueError:
            # A proxy or gateway in front of the service answered.
            kind = ConfigError if response.status_code in (401, 403, 413) else HarnessError
            raise kind(f"{self.name} answered HTTP {response.status_code}") from None
        raise error_for(body)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            advice = f"Start it with `oloproof serve {self._service}`, or correct {self._option}."
            cause = str(error) or "no response"
            raise HarnessError(f"cannot reach {self.name}: {cause}\n    {advice}") from error
        except httpx.TimeoutException as error:
            self.timed_out = True
            raise HarnessError(
                f"{self.name} timed out after {self.timeout.read:g} s\n"
                "    OLOPROOF_SERVICE_TIMEOUT_S raises the limit."
            ) from error
        except httpx.HTTPError as error:
            raise HarnessError(
                f"{self.name} closed the connection before it had answered"
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise HarnessError(f"{self.name} sent an invalid response") from error


def _local_runner(address: httpx.URL) -> tuple[httpx.URL, str] | None:
    """Return the address and token of this user's runner, if it is the one at the address.

    `localhost` is replaced by the IP address that the runner listens on. The name has an IPv4 and
    an IPv6 address, and another user may be listening on the other one.
    """
    is_direct = address.scheme == "http" and is_loopback(address.host)
    found = find_token(address.host, address.port or 80) if is_direct else None
    return (address.copy_with(host=found[0]), found[1]) if found else None


def encode(body: BaseModel) -> bytes:
    return jsontext.dumps(body.model_dump(mode="json")).encode()


def error_for(body: ErrorBody) -> OloproofError:
    return (ConfigError if body.kind == "configuration" else HarnessError)(body.message)


def parse_url(url: str) -> httpx.URL | None:
    """Return a valid base URL in the form that httpx takes, or else None."""
    try:
        return httpx.URL(url) if parse_base_url(url) else None
    except httpx.InvalidURL:
        return None


def network_options(address: httpx.URL) -> dict[str, Any]:
    """Return httpx's options for the proxy and certificates that a system at this URL would get.

    By default, httpx misreads a network in NO_PROXY and ignores REQUESTS_CA_BUNDLE.
    """
    from yarl import URL

    from oloproof_runner.net.proxies import proxy_for, tls_context

    # A proxy cannot reach this machine's loopback, and would be handed the token and cases.
    proxy = None if is_loopback(address.host) else proxy_for(URL(str(address)))
    # Loading the certificates is slow, so an http URL gets a context that trusts none.
    tls = tls_context() if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return {"verify": tls, "proxy": proxy and str(proxy), "trust_env": False}
