"""One endpoint of a judge, over httpx."""

import asyncio
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import httpx
from yarl import URL

from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, Detail, Problem
from oloproof_runner.models.addresses import is_loopback
from oloproof_runner.net import proxies
from oloproof_runner.net.retry import AttemptError, status_error
from oloproof_runner.privacy.secrets import mask_url_keys
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_LONGEST_REFUSAL = 64 * 1024
# Uncompressed, so that the limit on a body's size is a limit on memory.
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "User-Agent": "oloproof-gate",
}
_QUOTA_REFUSALS = {
    "error.type": "insufficient_quota",
    "error.details.error_code": "enforced_spend_limit_reached",
}
_parsed = lru_cache(httpx.URL)


class Client:
    """Follows no redirect, and reads neither cookies nor `.netrc`, so a key has one destination.

    Each request in flight has a pool of its own: httpx scans a whole pool at every request.
    """

    def __init__(
        self, environment: Environment, base_url: str, headers: dict[str, str], timeout_s: float
    ) -> None:
        self._base_url, self._headers, self._timeout_s = base_url, _HEADERS | headers, timeout_s
        self._settings, self._resources = environment.settings, environment.resources
        self._idle: list[httpx.AsyncHTTPTransport] = []
        try:
            httpx.URL(base_url)
            # A key that is meant for this machine does not go through a proxy on another.
            direct = is_loopback(base_url) or not environment.proxied
            self._proxy = None if direct else proxies.proxy_for(URL(base_url))
        except (ValueError, httpx.InvalidURL) as error:
            raise ConfigError(f"base_url: {base_url} is not an HTTP URL") from error
        environment.secrets.add_url(base_url)
        if self._proxy:
            proxies.basic_credentials(self._proxy, environment.secrets)

    @cached_property
    def _tls(self) -> Any:
        # Reading the certificates is slow, and plain HTTP never uses them.
        return proxies.tls_context() if self._base_url.lower().startswith("https") else False

    async def request(self, path: str, body: Any = None) -> Any:
        """POST the body, or GET without one. Return the reply's JSON, or raise AttemptError."""
        request = httpx.Request(
            "GET" if body is None else "POST",
            _parsed(self._base_url + path),
            headers=self._headers,
            content=None if body is None else jsontext.dumps(body).encode(),
        )
        transport = self._idle.pop() if self._idle else self._new_transport()
        try:
            async with asyncio.timeout(self._timeout_s):
                response = await transport.handle_async_request(request)
                try:
                    text = await self._read(response)
                finally:
                    await response.aclose()
        except TimeoutError as error:
            message = f"no whole reply within {self._timeout_s:g} s (timeout_s)"
            raise AttemptError("timeout", message, retryable=True) from error
        except (httpx.TransportError, OSError) as error:
            route = f" through the proxy {self._proxy.host}" if self._proxy else ""
            message = f"cannot reach {self._base_url}{route}: {str(error) or type(error).__name__}"
            raise AttemptError("connection", message, retryable=True) from error
        finally:
            self._idle.append(transport)
        # A 202 accepts a job, and holds no verdict.
        if not response.is_success or response.status_code == 202:
            raise self._refusal(response, text)
        try:
            return jsontext.parse(text, self._settings.max_depth)
        except ValueError as error:
            raise AttemptError("not_json", f"the reply is not JSON: {text}") from error

    def _new_transport(self) -> httpx.AsyncHTTPTransport:
        proxy = None if self._proxy is None else str(self._proxy)
        transport = httpx.AsyncHTTPTransport(verify=self._tls, trust_env=False, proxy=proxy)
        self._resources.push_async_callback(transport.aclose)
        return transport

    async def _read(self, response: httpx.Response) -> str:
        limit = self._settings.max_response_bytes if response.is_success else _LONGEST_REFUSAL
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > limit:
                break
        if len(body) > limit and response.is_success:
            message = f"the reply is over {limit:,} bytes; OLOPROOF_MAX_RESPONSE_BYTES raises it"
            raise AttemptError("too_large", message)
        return body.decode("utf-8-sig", errors="replace")

    def _refusal(self, response: httpx.Response, text: str) -> Exception:
        status = response.status_code
        if 300 <= status < 400:
            return AttemptError("redirect", f"HTTP {status} is a redirect, which is never followed")
        if quota := _spent_quota(text):
            where = f"the judge at {mask_url_keys(self._base_url)} refused with {quota}"
            advice = "Raise the account's quota and run again. Finished judgments are reused."
            detail = Detail(Egress.SYSTEM_CONFIG, where)
            return ConfigError(
                Problem(f"the judge refused with {quota}", suggestion=advice, detail=detail)
            )
        error = status_error(status, response.headers, text)
        if status in (401, 403) and not {"Authorization", "x-api-key"} & self._headers.keys():
            error.message = f"no key was sent; name its variable with api_key_env. {error.message}"
        return error


def _spent_quota(text: str) -> str | None:
    with suppress(ValueError, RecursionError):
        body = jsontext.loads(text)
        return next((v for path, v in _QUOTA_REFUSALS.items() if pick(body, path) == v), None)
    return None
