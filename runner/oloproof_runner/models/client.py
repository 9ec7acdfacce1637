"""The HTTP client for one model's API: its key, its retries and its errors."""

import re
import string
from collections.abc import Awaitable, Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlsplit

from yarl import URL

from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, Detail, Problem
from oloproof_runner.models import error_bodies
from oloproof_runner.models.base import Provider
from oloproof_runner.net import proxies, responses
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Retry
from oloproof_runner.net.urls import is_loopback_url
from oloproof_runner.privacy.secrets import mask_url_keys
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.net.client import HttpClient

_HEADERS = {
    "Accept": "application/json",
    # Uncompressed, so that the limit on a body's size also limits memory.
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "User-Agent": "oloproof-gate",
}
_MODEL_NAME = re.compile(r"[\w./:@+=,()\\-]{1,200}", re.ASCII)
_SAFE_IN_A_PATH = "".join(set(string.punctuation) - set('"#<>?`{}'))

Answer = TypeVar("Answer")


class ModelClient:
    """Sends JSON to one model's API.

    It runs on the caller's event loop. In the SDK, a connection made from another thread would be
    recorded as a dependency of the system under test.
    """

    def __init__(
        self,
        environment: Environment,
        provider: Provider,
        base_url: str,
        *,
        key_variable: str | None,
        needs_key: bool,
        timeout_s: float,
        role: str,
    ) -> None:
        """`role` is what messages call the model, such as "judge"."""
        key = environment.variables.get(key_variable, "").strip() if key_variable else ""
        environment.secrets.add(key)
        environment.secrets.add_url(base_url)
        self._environment, self._retry = environment, Retry(environment)
        self._base_url, self._timeout_s, self._role = base_url, timeout_s, role
        self._headers, self._has_key = _HEADERS | provider.headers(key), bool(key)
        self._proxy = _proxy_for(base_url, environment)
        self._key_problem = None
        if needs_key and not key:
            self._key_problem = f"the environment variable {key_variable} is not set"
        elif not (key.isascii() and key.isprintable()):
            self._key_problem = f"{key_variable} holds a character that is not valid in an API key"

    async def with_retries(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], totals: AttemptTotals
    ) -> Answer:
        """Return the first answer, or raise AttemptError. Without a usable key, nothing is sent."""
        if self._key_problem:
            raise AttemptError("key_unset", self._key_problem)
        return await self._retry.run(attempt, totals)

    async def request(self, path: str, body: Any = None) -> Any:
        """POST the body, or GET without one. Return the response's JSON, or raise AttemptError."""
        method, content = ("GET", None) if body is None else ("POST", jsontext.dumps(body).encode())
        url = _request_url(self._base_url + path)
        response = await self._http.send(method, url, self._headers, content)
        if response.error:
            raise _network_error(response.error)
        assert response.status is not None
        # A 202 only accepts a job, and holds no answer.
        if not 200 <= response.status < 300 or response.status == 202:
            raise self._http_error(response)
        try:
            text = responses.decode(response.body)
            return responses.parse(text, self._environment.settings.max_depth)
        except AttemptError as error:
            raise AttemptError("not_json", error.message) from error

    def safe_model_name(self, reported: Any) -> str:
        """Return a reported model name, or its digest if it could hold content or a secret.

        The name leaves the machine with every push, whatever `egress:` lists.
        """
        if not isinstance(reported, str) or not reported:
            return ""
        is_plain = _MODEL_NAME.fullmatch(reported)
        if is_plain and self._environment.secrets.scrub(reported) == reported:
            return reported
        return jsontext.digest(reported)[:23]

    @cached_property
    def _http(self) -> "HttpClient":
        """Created on first use, so that a run that reuses every result does not import aiohttp."""
        from oloproof_runner.net.client import HttpClient

        client = HttpClient(
            _request_url(self._base_url),
            self._proxy,
            timeout_s=self._timeout_s,
            max_bytes=self._environment.settings.max_response_bytes,
            decompress=False,
        )
        self._environment.resources.push_async_callback(client.close)
        return client

    def _http_error(self, response: responses.Response) -> Exception:
        text = response.body.decode("utf-8-sig", errors="replace")
        error = responses.http_error(response, text)
        if error.kind != "redirect" and (code := error_bodies.quota_error_code(text)):
            refused = f"refused the request with {code}"
            where = f"the {self._role} at {mask_url_keys(self._base_url)} {refused}"
            return ConfigError(
                Problem(
                    f"the {self._role} {refused}",
                    suggestion="Raise the account's quota and run again. Finished work is reused.",
                    detail=Detail(Egress.SYSTEM_CONFIG, where),
                )
            )
        if response.status in (401, 403) and not self._has_key:
            error.message = f"no key was sent; name its variable with api_key_env. {error.message}"
        return error


@lru_cache
def _request_url(text: str) -> URL:
    """Return the URL for aiohttp, keeping the path's percent-escapes, which yarl would undo."""
    parts = urlsplit(text)
    target = URL.build(
        path=quote(parts.path, _SAFE_IN_A_PATH), query_string=parts.query, encoded=True
    )
    return URL(text).origin().join(target)


def _proxy_for(base_url: str, environment: Environment) -> URL | None:
    # A key that is meant for this machine must not go through a proxy on another.
    if is_loopback_url(base_url) or not environment.proxied:
        return None
    try:
        proxy = proxies.proxy_for(_request_url(base_url))
    except ValueError as error:
        raise ConfigError(Problem("not an HTTP URL", key="base_url")) from error
    if proxy:
        proxies.basic_credentials(proxy, environment.secrets)
    return proxy


def _network_error(error: AttemptError) -> AttemptError:
    """Give one kind to every failure of a connection, a proxy or TLS, and retry them all."""
    if error.kind == "timeout":
        error.message += " (timeout_s)"
    if error.kind in ("timeout", "too_large"):
        return error
    return AttemptError("connection", error.message, retryable=True)
