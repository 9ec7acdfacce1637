"""The way to a service, and the one place where its failures become ours."""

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
_CONNECT_S = 10


class Connection:
    def __init__(
        self,
        service: str,
        url: str,
        settings: Settings,
        *,
        option: str | None = None,
        token_in: str = TOKEN_VARIABLE,
    ) -> None:
        self._service, self._option = service, option or f"--{service}-url"
        if (address := parse_url(url)) is None:
            # The URL may hold a password, so the message does not repeat it.
            advice = f"Write it like http://127.0.0.1:8081, and put the token in {token_in}."
            raise ConfigError(Problem("not a service's URL", key=self._option, suggestion=advice))
        self.name = f"the {service} at {address}"
        self.fell_silent = False
        token = settings.service_token.get_secret_value() if settings.service_token else None
        if service == "runner" and (found := _own_runner(address)):
            address, token = found
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        self.timeout = httpx.Timeout(settings.service_timeout_s, connect=_CONNECT_S)
        self.options: dict[str, Any] = {
            "base_url": address,
            "headers": {"Content-Type": JSON, **bearer},
            "timeout": self.timeout,
            **route_to(address),
        }

    def greet(self) -> None:
        """Find a wrong address, token or release before anything is sent or spent."""
        with self.translating(), httpx.Client(**self.options) as client:
            response = client.get("/v1/about")
        if response.status_code >= 500 or response.status_code in (401, 403, 408, 429):
            self.check(response)
        try:
            about = About.model_validate_json(response.content)
        except ValidationError:
            message = f"no {self._service} is there (HTTP {response.status_code})"
            raise ConfigError(Problem(message, key=self._option)) from None
        if about.service != self._service:
            raise ConfigError(Problem(f"that is the {about.service}'s URL", key=self._option))
        if about.version != own_version():
            message = f"{self.name} is release {about.version}, and this is {own_version()}"
            raise ConfigError(Problem(message, suggestion="Use one release on both sides."))

    def post(self, path: str, body: BaseModel, gives: type[M]) -> M:
        with self.translating(), httpx.Client(**self.options) as client:
            return self.read(client.post(path, content=encode(body)), gives)

    def read(self, response: httpx.Response, gives: type[M]) -> M:
        self.check(response)
        return gives.model_validate(jsontext.loads(response.text))

    def check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        try:
            fault = ErrorBody.model_validate(jsontext.loads(response.text))
        except ValueError:
            # Something in front of the service answered.
            kind = ConfigError if response.status_code in (401, 403, 413) else HarnessError
            raise kind(f"{self.name} answered HTTP {response.status_code}") from None
        raise error_for(fault)

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            advice = f"Start it with `oloproof serve {self._service}`, or correct {self._option}."
            cause = str(error) or "no answer"
            raise HarnessError(f"cannot reach {self.name}: {cause}\n    {advice}") from error
        except httpx.TimeoutException as error:
            self.fell_silent = True
            raise HarnessError(
                f"{self.name} was silent for {self.timeout.read:g} s\n"
                "    OLOPROOF_SERVICE_TIMEOUT_S raises the limit."
            ) from error
        except httpx.HTTPError as error:
            raise HarnessError(f"{self.name} went away before it had answered") from error
        except (ValueError, KeyError, TypeError) as error:
            raise HarnessError(f"{self.name} gave an answer that cannot be read") from error


def _own_runner(address: httpx.URL) -> tuple[httpx.URL, str] | None:
    """`localhost` gives way to the runner's own address, since another user may hold the other."""
    is_direct = address.scheme == "http" and is_loopback(address.host)
    found = find_token(address.host, address.port or 80) if is_direct else None
    return (address.copy_with(host=found[0]), found[1]) if found else None


def encode(body: BaseModel) -> bytes:
    return jsontext.dumps(body.model_dump(mode="json")).encode()


def error_for(fault: ErrorBody) -> OloproofError:
    return (ConfigError if fault.kind == "configuration" else HarnessError)(fault.message)


def parse_url(url: str) -> httpx.URL | None:
    """Return a valid base URL in the form that httpx takes, or else None."""
    try:
        return httpx.URL(url) if parse_base_url(url) else None
    except httpx.InvalidURL:
        return None


def route_to(address: httpx.URL) -> dict[str, Any]:
    """Give httpx the proxy and the certificates that a system at this address would have.

    Left to itself, it misreads a network in NO_PROXY and ignores REQUESTS_CA_BUNDLE.
    """
    from yarl import URL

    from oloproof_runner.net.proxies import proxy_for, tls_context

    # A proxy cannot reach this machine's loopback, and would be handed the token and cases.
    proxy = None if is_loopback(address.host) else proxy_for(URL(str(address)))
    # Loading the certificates is slow, so a plain URL gets a context that trusts none.
    tls = tls_context() if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return {"verify": tls, "proxy": proxy and str(proxy), "trust_env": False}
