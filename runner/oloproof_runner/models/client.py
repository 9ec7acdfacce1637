"""The HTTP client for one model's API: its key, its retries and its errors."""

import string
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from yarl import URL

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.models.base import Provider, RequestExtras, Sign
from oloproof_runner.models.options import RequestOptions, filled
from oloproof_runner.models.refusals import Refusals, unusable_key
from oloproof_runner.net import proxies, responses
from oloproof_runner.net.attempts import Retry
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Endpoint
from oloproof_runner.net.urls import is_loopback_url
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.net.client import HttpClient
    from oloproof_runner.net.threaded_client import ThreadedClient

_HEADERS = {
    "Accept": "application/json",
    # Uncompressed, so that the limit on a body's size also limits memory.
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "User-Agent": "oloproof-gate",
}
_SAFE_IN_A_PATH = "".join(set(string.punctuation) - set('"#<>?`{}'))

Answer = TypeVar("Answer")


class StatusError(AttemptError):
    """A response with a failing status. `body` is its whole text, with no secret masked."""

    def __init__(self, error: AttemptError, status: int, body: str) -> None:
        super().__init__(error.kind, error.message)
        vars(self).update(vars(error))
        self.status, self.body = status, body


class ModelClient:
    """Sends JSON to one model's API.

    A judge's runs on the caller's event loop. In the SDK, a connection made from another thread
    would be recorded as a dependency of the system under test.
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
        options: RequestOptions | None = None,
        model: str | None = None,
        sign: Sign | None = None,
    ) -> None:
        """`role` is what messages call the model: "judge" or "system"."""
        options = options or RequestOptions()
        key = environment.variables.get(key_variable, "").strip() if key_variable else ""
        environment.secrets.add(key)
        environment.secrets.add_url(base_url)
        self.endpoint = Endpoint(base_url, model) if base_url else None
        self._environment, self._retry = environment, Retry(environment, options, self.endpoint)
        self._base_url, self._timeout_s, self._role, self._sign = base_url, timeout_s, role, sign
        headers, query = options.filled_headers(environment), filled(options.query, environment)
        replaced = set(map(str.lower, options.headers))
        ours = (_HEADERS | provider.headers(key)).items()
        self._headers = {n: v for n, v in ours if n.lower() not in replaced} | headers
        self._query = urlencode(query, quote_via=quote)
        self._proxy = _proxy_for(base_url, environment) if base_url else None
        self._pools: dict[float, HttpClient | ThreadedClient] = {}
        has_key = bool(key or sign or any(map(is_key_name, options.headers | query)))
        sent_key = key_variable if key else "the credentials" if has_key else None
        self._refusals = Refusals(
            environment, role, base_url, sent_key, tools_vary=options.tools_vary
        )
        self._sent: Any = None
        self._key_error = unusable_key(key_variable, key, environment, is_needed=needs_key)
        if self._key_error:
            environment.unusable_keys.append(self._key_error)

    async def with_retries(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], totals: AttemptTotals
    ) -> Answer:
        """Return the first answer, or raise AttemptError. Without a usable key, nothing is sent."""
        self.require_key()
        return await self._retry.run(lambda one: self.unless_fatal(attempt(one)), totals)

    def require_key(self) -> None:
        if self._key_error:
            raise self._key_error

    async def unless_fatal(self, attempt: Awaitable[Answer]) -> Answer:
        """Await one attempt. Raise ProviderError for a refusal that every later call would get."""
        try:
            answer = await attempt
        except StatusError as error:
            self._refusals.check(error.status, error.body, self._sent)
            raise
        self._refusals.has_answered = True
        return answer

    async def request(self, path: str, body: Any = None) -> Any:
        """POST the body, or GET without one. Return the response's JSON, or raise AttemptError."""
        return (await self.timed_request(path, body))[0]

    async def timed_request(
        self,
        path: str,
        body: Any,
        timeout_s: float | None = None,
        extras: RequestExtras | None = None,
    ) -> tuple[Any, float]:
        """Like `request`, and also return the milliseconds that it took."""
        method, content = ("GET", None) if body is None else ("POST", jsontext.dumps(body).encode())
        headers, query = self._headers, self._query
        if extras:
            headers, query = {**headers, **extras.headers}, urlencode(extras.query, quote_via=quote)
        url = _request_url(self._base_url + path, query)
        self._sent = body
        if self._sign:
            headers = await self._sign(method, str(url), dict(headers), content)
        pool = self._pool(timeout_s or self._timeout_s)
        response = await pool.send(method, url, headers, content)
        if response.error:
            raise _network_error(response.error)
        assert response.status is not None
        # A 202 only accepts a job, and holds no answer.
        if not 200 <= response.status < 300 or response.status == 202:
            raise self._status_error(response)
        try:
            text = responses.decode(response.body)
            return responses.parse(text, self._environment.settings.max_depth), response.elapsed_ms
        except AttemptError as error:
            raise AttemptError("not_json", error.message) from error

    def _pool(self, timeout_s: float) -> "HttpClient | ThreadedClient":
        """Created on first use, so that a run that reuses every result does not import aiohttp."""
        if timeout_s in self._pools:
            return self._pools[timeout_s]
        from oloproof_runner.net.client import HttpClient

        self._pools[timeout_s] = client = HttpClient(
            _request_url(self._base_url),
            self._proxy,
            timeout_s=timeout_s,
            max_bytes=self._environment.settings.max_response_bytes,
            decompress=False,
        )
        if self._role == "system":
            # Evaluators on the same event loop would be timed as the system's latency.
            from oloproof_runner.net.threaded_client import ThreadedClient

            self._pools[timeout_s] = threaded = ThreadedClient(client)
            self._environment.resources.callback(threaded.close)
        else:
            self._environment.resources.push_async_callback(client.close)
        return self._pools[timeout_s]

    def _status_error(self, response: responses.Response) -> StatusError:
        assert response.status is not None
        text = response.body.decode("utf-8-sig", errors="replace")
        return StatusError(responses.http_error(response, text), response.status, text)


@lru_cache
def _request_url(text: str, query: str = "") -> URL:
    """Return the URL for aiohttp, keeping the path's percent-escapes, which yarl would undo."""
    parts = urlsplit(text)
    query = "&".join(filter(None, (parts.query, query)))
    target = URL.build(path=quote(parts.path, _SAFE_IN_A_PATH), query_string=query, encoded=True)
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
    return AttemptError("connection", error.message, retryable=True, unreachable=error.unreachable)
