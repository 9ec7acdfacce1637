"""`system.http.auth`: sends a token with each request, and replaces it when it expires.

A 401 has four causes, which one response cannot tell apart:

- The token has expired, and a new one works.
- Another process got a token, and the server keeps only the newest. Random waits let both go on.
- The endpoint refuses this case, and goes on accepting the token from the others.
- It refuses every token that we can get, and the run must end.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from multidict import CIMultiDict

from oloproof_runner.errors import ConfigError, OloproofError, Problem, ProviderError
from oloproof_runner.net.responses import Response
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.http.auth_options import AuthConfig
from oloproof_runner.systems.http.shared_tokens import SharedToken, shared_tokens
from oloproof_runner.systems.http.token_sources import refusal, token_source

# Fewer might be cases that the endpoint always refuses.
_REFUSED_CASES_TO_STOP = 5
# Fewer might all have been revoked by other processes' tokens before they were used.
_MAX_UNACCEPTED_TOKENS = 5
_MAX_SENDS = 50
# With no request in flight or started for this long, none is coming to test a token.
_IDLE_S = 0.05
_MAX_REFRESH_EARLY_S = 60


@dataclass(eq=False)
class _Token:
    issued: SharedToken
    is_from_another_run: bool = False
    last_accepted: int = 0
    """The number of the latest request that succeeded with it, or 0."""
    is_retired: bool = False

    @property
    def may_have_expired(self) -> bool:
        """Whether it worked for this run, or for another before this one took it over."""
        return bool(self.last_accepted) or (self.is_from_another_run and self.issued.was_accepted)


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
        self._shared = shared_tokens(config, environment)
        self._masked: set[str] = set()
        self._backoff_s = environment.settings.retry_backoff_s
        self._token: _Token | None = None
        self._failure: OloproofError | None = None
        self._refreshing = asyncio.Lock()
        self._news = asyncio.Event()
        self._n_sent = self._n_in_flight = self._n_accepted = 0
        self._n_unaccepted = 0
        """The tokens replaced without a success, since a new token last helped a refused case."""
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
                if n_refusals and _is_success(response):
                    self._n_unaccepted = 0
                return response
            is_repeat = n_refusals > 0 or case_id in self._refused_cases
            if is_repeat and self._n_accepted == n_accepted_before:
                self._refused_in_a_row.add(case_id)
            self._doubts_401s |= is_repeat and not token.is_retired
            if self._doubts_401s and await self._still_works(token):
                break
            if not (token.may_have_expired or token.is_retired):
                if self._n_unaccepted < _MAX_UNACCEPTED_TOKENS:
                    self._n_unaccepted += 1
                elif len(self._refused_in_a_row) >= _REFUSED_CASES_TO_STOP:
                    self._failure = self._refusal(response)
                    raise self._failure
                elif is_repeat:
                    break
            token.is_retired = True
            self._announce()
        self._refused_cases.add(case_id)
        return response

    async def _current(self) -> _Token:
        seen = self._token
        if seen and not seen.is_retired and time.monotonic() < seen.issued.refresh_at:
            return seen
        async with self._refreshing:
            if self._failure:
                raise self._failure
            if self._token is None or self._token is seen:
                self._token = await self._refresh()
            return self._token

    async def _refresh(self) -> _Token:
        if old := self._token:
            if old.is_retired:
                # An app may have seeded the global `random`.
                share = random.SystemRandom().random()
                await asyncio.sleep(share * self._backoff_s * 2**self._n_unaccepted)
            old.is_retired = True
        newest = self._shared.newest
        if newest and not (old and old.issued is newest) and time.monotonic() < newest.refresh_at:
            return _Token(newest, is_from_another_run=True)
        try:
            value, lifetime_s = await self._fetch()
        except OloproofError as error:
            self._failure = error
            raise
        usable_s = lifetime_s - min(lifetime_s / 10, _MAX_REFRESH_EARLY_S)
        self._shared.add(issued := SharedToken(value, time.monotonic() + usable_s))
        return _Token(issued)

    def _mask_new_tokens(self) -> None:
        for value in set(self._shared.values) - self._masked:
            self._secrets.add(value)
            self._masked.add(value)

    async def _send_with(
        self,
        token: _Token,
        headers: Mapping[str, str],
        send: Callable[[Mapping[str, str]], Awaitable[Response]],
    ) -> Response:
        headers = CIMultiDict(headers)
        headers[self._config.header] = f"{self._config.scheme} {token.issued.value}".strip()
        self._n_sent = number = self._n_sent + 1
        self._n_in_flight += 1
        try:
            response = await send(headers)
        finally:
            self._n_in_flight -= 1
            self._mask_new_tokens()
        if _is_success(response):
            token.last_accepted = max(token.last_accepted, number)
            token.issued.was_accepted = True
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


def _is_success(response: Response) -> bool:
    """Whether the token was accepted. A 429 or a 503 may come from a gateway that never read it."""
    return 200 <= (response.status or 0) < 300
