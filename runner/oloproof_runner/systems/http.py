"""`system.http`: an endpoint that takes JSON and answers with JSON or server-sent events."""

import asyncio
import contextlib
import io
import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from oloproof_runner import jsontext
from oloproof_runner.artifacts.kinds import Artifacts
from oloproof_runner.config import secrets
from oloproof_runner.config.system import HttpConfig
from oloproof_runner.environment import Environment
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.paths import ABSENT, pick
from oloproof_runner.records import Execution
from oloproof_runner.retry import Attempt, AttemptError, status_error
from oloproof_runner.suite import Scenario
from oloproof_runner.systems import network, responses, template
from oloproof_runner.systems.base import is_voided
from oloproof_runner.systems.events import EventStream
from oloproof_runner.systems.identity import describe
from oloproof_runner.systems.live import Answer, LiveSystem

_NOT_IN_A_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_LONGEST_HEADER = 64 * 1024
# aiohttp warns of a larger one, unless it comes as a file.
_LARGE_BODY = 1024 * 1024

Lookup = Callable[[str], Any]


class HttpSystem(LiveSystem):
    def __init__(self, environment: Environment, http: HttpConfig) -> None:
        super().__init__(environment)
        config = environment.config.system
        self._http, self._settings = http, environment.settings
        self._timeout_s = http.timeout_s
        if "timeout_s" in config.model_fields_set:
            self._timeout_s = min(http.timeout_s, config.timeout_s)
        self._usage_paths = http.usage.model_dump(exclude_none=True) if http.usage else {}
        self.artifact_kinds = list(dict.fromkeys(map(artifact_kind, config.artifact_kinds)))

        url = _parse_url(http.url)
        self._url = url.with_user(None)
        environment.secrets.add_url(http.url.strip())
        self._headers = _headers(environment, http)
        if credentials := network.basic_credentials(url, environment.secrets):
            self._headers.setdefault("Authorization", credentials)
        self._proxy = network.proxy_for(url) if environment.proxied else None
        if self._proxy is not None:
            network.basic_credentials(self._proxy, environment.secrets)

        shape = {"method", "body", "output_path", "artifacts", "usage", "stream"}
        declaration = {
            **http.model_dump(mode="json", include=shape),
            "url": str(self._url),
            # Names only: a value may be a key that was written into the file.
            "headers": sorted(http.headers),
        }
        as_written = [http.headers, url.user]
        self.record = describe(config, environment.root, declaration, undisclosed=as_written)
        self._session = _open_session(url, self._proxy)
        environment.resources.push_async_callback(self._session.close)

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        await self._retried(self._attempt, scenario, execution)

    async def _attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        headers = self._headers
        if self._http.propagate_trace and (parent := attempt.step.traceparent):
            headers = headers.copy()
            headers["traceparent"] = parent
        body = self._body(scenario)
        started = time.perf_counter()
        try:
            # Headers go with the request: those of a session would also be sent to the proxy.
            async with (
                asyncio.timeout(self._timeout_s),
                self._session.request(
                    self._http.method,
                    self._url,
                    data=body if len(body) < _LARGE_BODY else io.BytesIO(body),
                    headers=headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                ) as response,
            ):
                attempt.step.attributes["http.response.status_code"] = response.status
                if not 200 <= response.status < 300:
                    raise await self._refusal(response, attempt)
                if self._is_stream(response):
                    output, lookup = await self._read_stream(response, attempt, execution, started)
                else:
                    output, lookup = await self._read_json(response, attempt)
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            raise self._unreachable(error) from error
        return Answer(jsontext.dumps(output), self._artifacts(scenario, lookup))

    def _body(self, scenario: Scenario) -> bytes:
        if self._http.body is None:
            return jsontext.dumps(scenario.input).encode()
        try:
            return jsontext.dumps(template.fill(self._http.body, scenario.input)).encode()
        except KeyError as error:
            message = f"case {scenario.id!r} has no {error.args[0]}"
            raise ContractError(Problem(message, key="system.http.body")) from error

    def _is_stream(self, response: aiohttp.ClientResponse) -> bool:
        if self._http.stream is None:
            return False
        return self._http.output_path is None or response.content_type != "application/json"

    async def _refusal(self, response: aiohttp.ClientResponse, attempt: Attempt) -> AttemptError:
        body = await responses.read_refusal(response)
        if self._usage_paths:
            with contextlib.suppress(ValueError):
                self._note_usage(attempt, partial(pick, jsontext.parse(body, 100)))
        return responses.refusal(response, body)

    async def _read_json(
        self, response: aiohttp.ClientResponse, attempt: Attempt
    ) -> tuple[Any, Lookup]:
        text = await responses.read_text(response, self._settings.max_response_bytes)
        body = responses.parse(text, self._settings.max_depth)
        lookup = partial(pick, body)
        self._note_usage(attempt, lookup)
        output = lookup(self._http.output_path)
        if output is ABSENT:
            message = f"the response has no {self._http.output_path!r}: {text}"
            raise AttemptError("output_absent", message)
        if is_voided(output, body):
            message = f"the response has an error and an empty {self._http.output_path!r}: {text}"
            raise AttemptError("output_absent", message)
        return output, lookup

    async def _read_stream(
        self,
        response: aiohttp.ClientResponse,
        attempt: Attempt,
        execution: Execution,
        started: float,
    ) -> tuple[str, Lookup]:
        assert self._http.stream is not None
        paths = [*self._usage_paths.values(), *self._http.artifacts.values()]
        stream = EventStream(self._http.stream.delta_path, paths, self._settings.max_depth)
        size, limit = 0, self._settings.max_response_bytes
        try:
            while not stream.done and (chunk := await response.content.readany()):
                if (size := size + len(chunk)) > limit:
                    raise responses.too_large(limit)
                stream.feed(chunk)
                if stream.has_text and execution.first_token_ms is None:
                    execution.first_token_ms = (time.perf_counter() - started) * 1000
            framed = "content-length" in response.headers or "transfer-encoding" in response.headers
            return stream.finish(framed=framed), stream.found.get
        finally:
            self._note_usage(attempt, stream.found.get)

    def _note_usage(self, attempt: Attempt, lookup: Lookup) -> None:
        if self._usage_paths:
            attempt.usage.add(**{name: lookup(path) for name, path in self._usage_paths.items()})

    def _artifacts(self, scenario: Scenario, lookup: Lookup) -> Artifacts:
        artifacts: Artifacts = {}
        for kind, path in self._http.artifacts.items():
            if (value := lookup(path)) is ABSENT:
                message = f"the response to case {scenario.id!r} has no {path!r}"
                raise ContractError(Problem(message, key=f"system.http.artifacts.{kind}"))
            artifacts.setdefault(artifact_kind(kind), []).append(value)
        return artifacts

    def _unreachable(self, error: Exception) -> AttemptError:
        proxy = self._proxy and f"the proxy {self._proxy.host_port_subcomponent}"
        through = f" through {proxy}" if proxy else ""
        if isinstance(error, aiohttp.ClientHttpProxyError):
            refused = status_error(error.status, error.headers or {}, "")
            refused.kind, refused.message = "proxy_error", f"{proxy} answered {refused.message}"
            return refused
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error.strerror or error.os_error
            if isinstance(error, aiohttp.ClientSSLError):
                kind, message = "tls_error", f"no secure connection{through}: {cause}"
            elif proxy:
                kind, message = "proxy_error", f"cannot reach {proxy}: {cause}"
            else:
                host = self._url.host_port_subcomponent
                kind, message = "connection_error", f"cannot connect to {host}: {cause}"
        elif isinstance(error, TimeoutError):
            kind, message = "timeout", f"no whole response within {self._timeout_s:g} s{through}"
        else:
            said = getattr(error, "message", None)
            detail = said if isinstance(said, str) else str(error) or type(error).__name__
            kind = "connection_error"
            message = f"the response{through} was cut off or malformed: {detail}"
        return AttemptError(kind, message, retryable=True)


def _parse_url(text: str) -> URL:
    with contextlib.suppress(ValueError):
        url = URL(text.strip())
        if url.host and url.port:
            url.host.encode("idna")  # as the resolver will
            return url
    raise ConfigError(Problem("does not name a valid host", key="system.http.url"))


def _headers(environment: Environment, http: HttpConfig) -> CIMultiDict[str]:
    headers = CIMultiDict({"Content-Type": "application/json"})
    if http.stream is not None:
        headers["Accept"] = "text/event-stream, application/json"
    problems: list[Problem] = []
    for name, written in http.headers.items():
        key = f"system.http.headers.{name}"
        if unset := secrets.unset(written, environment.variables):
            problems += (replace(problem, key=key) for problem in unset)
            continue
        for variable in secrets.variables(written):
            environment.secrets.add(environment.variables[variable])
        # A key read from a file often ends in a newline.
        headers[name] = secrets.expand(written, environment.variables).strip()
        environment.secrets.add_header(name, headers[name])
        if name.lower() == "authorization":
            environment.secrets.add(headers[name].rpartition(" ")[2])
        if name.lower() in ("content-length", "transfer-encoding"):
            problems.append(Problem("is set for each request", key=key, suggestion="Remove it."))
        elif _NOT_IN_A_HEADER.search(headers[name]):
            problems.append(Problem("the value holds a line break or control character", key=key))
    if problems:
        raise ConfigError(*problems)
    return headers


def _open_session(url: URL, proxy: URL | None) -> aiohttp.ClientSession:
    secure = url.scheme == "https" or (proxy is not None and proxy.scheme == "https")
    session = aiohttp.ClientSession(
        # The engine bounds the calls in flight.
        connector=aiohttp.TCPConnector(limit=0, ssl=network.tls_context() if secure else True),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        max_field_size=_LONGEST_HEADER,
    )
    # aiohttp would repeat a dropped GET or PUT by itself, beyond the attempts and the budget.
    session._retry_connection = False
    return session
