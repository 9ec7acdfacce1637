"""`system.http.auth`: sends a token with each request, and replaces it when it expires.

A 401 has three causes, which one response cannot tell apart. The token has expired, and a new one
cures it. The endpoint refuses this case, and goes on accepting the token from the others. Or it
refuses every token that we can get, and the run must end.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from multidict import CIMultiDict

from oloproof_runner.errors import ConfigError, OloproofError, Problem, ProviderError
from oloproof_runner.net.responses import Response
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.http.auth_options import AuthConfig
from oloproof_runner.systems.http.token_sources import refusal, token_source

# Fewer might be cases that the endpoint always refuses.
_REFUSED_CASES_TO_STOP = 5
_MAX_SENDS = 20
# With no request in flight or started for this long, none is coming to test a token.
_IDLE_S = 0.05
_MAX_REFRESH_EARLY_S = 60


@dataclass(eq=False)
class _Token:
    header_value: str = field(repr=False)
    refresh_at: float
    last_accepted: int = 0
    """The number of the latest request that succeeded with it, or 0."""
    is_retired: bool = False


class TokenAuth:
    """The token of one system, shared by all its calls."""

    def __init__(
        self,
        config: AuthConfig,
        fixed_headers: Iterable[str],
        environment: Environment,
        max_wait_s: float | None,
    ) -> None:
        """Check the options. No token is fetched until a request needs one."""
        if config.header.lower() in map(str.lower, fixed_headers):
            message = f"sets {config.header}, and so does `headers` or a user in the URL"
            advice = "Remove one, or send the token in another `header`."
            raise ConfigError(Problem(message, key="system.http.auth", suggestion=advice))
        self._config, self._secrets = config, environment.secrets
        self._fetch = token_source(config, environment, max_wait_s)
        self._token: _Token | None = None
        self._failure: OloproofError | None = None
        self._refreshing = asyncio.Lock()
        self._news = asyncio.Event()
        self._n_sent = self._n_in_flight = self._n_accepted = 0
        self._doubts_401s = False
        """Once a refresh has been in vain, a 401 alone no longer shows that a token has expired."""
        self._refused_cases: set[str] = set()
        """The cases that a new token did not cure."""
        self._refused_in_a_row: set[str] = set()

    async def send(
        self,
        case_id: str,
        headers: Mapping[str, str],
        send: Callable[[Mapping[str, str]], Awaitable[Response]],
    ) -> Response:
        """Return the first response that a new token would not change, or raise to end the run."""
        n_accepted_before = self._n_accepted
        for n_refusals in range(_MAX_SENDS):
            token = await self._current()
            response = await self._send_with(token, headers, send)
            if response.status != 401:
                return response
            is_repeat = n_refusals > 0 or case_id in self._refused_cases
            if is_repeat and self._n_accepted == n_accepted_before:
                self._refused_in_a_row.add(case_id)
            self._doubts_401s |= is_repeat and not token.is_retired
            if self._doubts_401s and await self._still_works(token):
                break
            if is_repeat and not (token.last_accepted or token.is_retired):
                if len(self._refused_in_a_row) >= _REFUSED_CASES_TO_STOP:
                    self._failure = self._refusal(response)
                    raise self._failure
                break
            token.is_retired = True
            self._announce()
        self._refused_cases.add(case_id)
        return response

    async def _current(self) -> _Token:
        seen = self._token
        if seen and not seen.is_retired and time.monotonic() < seen.refresh_at:
            return seen
        async with self._refreshing:
            if self._failure:
                raise self._failure
            if self._token is None or self._token is seen:
                self._token = await self._refresh()
            return self._token

    async def _refresh(self) -> _Token:
        if self._token:
            self._token.is_retired = True
        try:
            value, lifetime_s = await self._fetch()
        except OloproofError as error:
            self._failure = error
            raise
        self._secrets.add(value)
        usable_s = lifetime_s - min(lifetime_s / 10, _MAX_REFRESH_EARLY_S)
        return _Token(f"{self._config.scheme} {value}".strip(), time.monotonic() + usable_s)

    async def _send_with(
        self,
        token: _Token,
        headers: Mapping[str, str],
        send: Callable[[Mapping[str, str]], Awaitable[Response]],
    ) -> Response:
        headers = CIMultiDict(headers)
        headers[self._config.header] = token.header_value
        self._n_sent = number = self._n_sent + 1
        self._n_in_flight += 1
        try:
            response = await send(headers)
        finally:
            self._n_in_flight -= 1
        # A 429 or a 503 may come from a gateway that never read the token.
        if 200 <= (response.status or 0) < 300:
            token.last_accepted = max(token.last_accepted, number)
            self._n_accepted += 1
            self._refused_in_a_row.clear()
            self._announce()
        return response

    async def _still_works(self, token: _Token) -> bool:
        """Whether a request that starts from now on succeeds with the token.

        It waits for that, until the token is replaced or no other call is under way.
        """
        n_sent_before = self._n_sent
        while token.last_accepted <= n_sent_before:
            if token.is_retired:
                return False
            state = self._n_sent, self._n_in_flight
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_S):
                    await self._news.wait()
            if state == (self._n_sent, 0):
                return False
        return True

    def _announce(self) -> None:
        """Wake the calls that wait in `_still_works`."""
        self._news.set()
        self._news.clear()

    def _refusal(self, response: Response) -> ProviderError:
        n_cases = len(self._refused_in_a_row)
        said = response.body.decode(errors="replace").strip()
        asked = "scope and audience" if self._config.oauth2 else "what the command prints"
        return refusal(
            f"the system answered HTTP 401 to a new token, for {n_cases} cases in a row",
            f"Check {asked}, and that this caller has access.",
            self._secrets.excerpt(said or response.headers.get("www-authenticate", "")),
            "system",
        )
