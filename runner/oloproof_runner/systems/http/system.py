"""`system.http`: an endpoint that takes JSON and answers with JSON or server-sent events."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from multidict import CIMultiDict
from yarl import URL

from oloproof_runner.artifacts.kinds import Artifacts
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.models import answer_parts, error_bodies, finish_reasons
from oloproof_runner.net import proxies, responses
from oloproof_runner.net.client import HttpClient, client_url
from oloproof_runner.net.responses import Response
from oloproof_runner.net.retry import Attempt, AttemptError
from oloproof_runner.net.threaded_client import ThreadedClient
from oloproof_runner.privacy.secrets import is_key_name, mask_url_keys
from oloproof_runner.records import Execution
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems import body_template
from oloproof_runner.systems.http.event_stream import EventStream
from oloproof_runner.systems.http.options import HttpConfig
from oloproof_runner.systems.identity import system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick

_NOT_IN_A_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_SCORE_HINT = " (`error_bodies: answer` scores such a reply)"

Lookup = Callable[[str], Any]


class HttpSystem(LiveSystem):
    def __init__(self, kind: SystemKind[HttpConfig], environment: Environment) -> None:
        super().__init__(kind, environment)
        config, http = kind.config, kind.options
        self._http, self._settings = http, environment.settings
        self._scores_errors = http.error_bodies == "answer"
        timeout_s = http.timeout_s
        if "timeout_s" in config.model_fields_set:
            timeout_s = min(http.timeout_s, config.timeout_s)
        self._usage_paths = http.usage.model_dump(exclude_none=True) if http.usage else {}

        url = _client_url(http.url)
        self._url = url.with_user(None)
        environment.secrets.add_url(http.url.strip())
        self._headers = _headers(environment, http)
        if credentials := proxies.basic_credentials(url, environment.secrets):
            self._headers.setdefault("Authorization", credentials)
        proxy = proxies.proxy_for(url) if environment.proxied else None
        if proxy is not None:
            proxies.basic_credentials(proxy, environment.secrets)

        # API keys are left out: they must never be hashed, and rotating one should not end reuse.
        self.variable_names = [
            variable
            for name, written in http.headers.items()
            for variable in env_variables.variables(written)
            if not (is_key_name(name) or is_key_name(variable))
        ]

        disclosed = {
            "method",
            "body",
            "output_path",
            "artifacts",
            "usage",
            "stream",
            "error_bodies",
        }
        declaration = {
            **http.model_dump(mode="json", include=disclosed),
            "url": mask_url_keys(str(self._url)),
            # Names only: a value may be a key that was written into the file.
            "headers": sorted(http.headers),
        }
        as_written = [http.headers, url.user, url.raw_query_string]
        if mask_url_keys(route := str(self._url.with_query(None))) != route:
            as_written.append(url.raw_path)
        self.record = system_record(kind, environment.root, declaration, undisclosed=as_written)
        max_bytes = self._settings.max_response_bytes
        self._client = ThreadedClient(
            HttpClient(self._url, proxy, timeout_s=timeout_s, max_bytes=max_bytes)
        )
        environment.resources.callback(self._client.close)

    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        headers = self._headers
        if self._http.propagate_trace and (parent := attempt.span.traceparent):
            headers = headers.copy()
            headers["traceparent"] = parent
        response = await self._client.send(
            self._http.method, self._url, headers, self._body(scenario)
        )
        execution.latency_ms = response.elapsed_ms
        if response.status is None:
            assert response.error is not None
            raise response.error
        attempt.span.attributes["http.response.status_code"] = response.status
        if not 200 <= response.status < 300 or (response.status == 202 and not self._scores_errors):
            raise self._status_error(response, attempt)
        if self._is_stream(response):
            output, lookup = self._read_stream(response, attempt, execution)
        else:
            output, lookup = self._read_json(response, attempt)
        return Answer(jsontext.dumps(output), self._artifacts(scenario, lookup))

    def _check_answer(self, answer: Answer, scenario: Scenario) -> None:
        """Do nothing: `attempt` has checked the whole response, according to `error_bodies`."""

    def _body(self, scenario: Scenario) -> bytes:
        if self._http.body is None:
            return jsontext.dumps(scenario.input).encode()
        try:
            return jsontext.dumps(body_template.fill(self._http.body, scenario.input)).encode()
        except KeyError as error:
            message = f"case {scenario.id!r} has no {error.args[0]}"
            raise ContractError(Problem(message, key="system.http.body")) from error

    def _is_stream(self, response: Response) -> bool:
        if self._http.stream is None:
            return False
        return self._http.output_path is None or response.content_type != "application/json"

    def _status_error(self, response: Response, attempt: Attempt) -> AttemptError:
        """Return the error for the response's status, even if its body is incomplete."""
        body = response.body.decode(errors="replace")
        if self._usage_paths:
            with contextlib.suppress(ValueError):
                self._add_usage(attempt, partial(pick, jsontext.parse(body, 100)))
        return responses.http_error(response, body)

    def _read_json(self, response: Response, attempt: Attempt) -> tuple[Any, Lookup]:
        if response.error:
            raise response.error
        text = responses.decode(response.body)
        body = responses.parse(text, self._settings.max_depth)
        lookup = partial(pick, body)
        self._add_usage(attempt, lookup)
        path = self._http.output_path
        holders, output = answer_parts.follow_path(body, path)
        finish = finish_reasons.of_output(holders, output, path)
        if finish and (finish.retryable or not self._scores_errors):
            raise finish.error(text, _SCORE_HINT)
        if output is ABSENT:
            message = f"the response has no {path!r} outside its reasoning: {text}"
            if lookup(path) is ABSENT:
                message = f"the response has no {path!r}: {text}"
            raise error_bodies.attempt_error("output_absent", message, body)
        if not self._scores_errors:
            self._require_no_error(body, output, text)
        return output, lookup

    def _require_no_error(self, body: Any, output: Any, text: str) -> None:
        path = self._http.output_path
        if error_bodies.is_empty_with_error(output, body):
            message = f"the response has an error and an empty {path!r}: {text}"
            raise error_bodies.attempt_error("output_absent", message, body)
        # Without an output path, nothing shows that the rest of the body is an answer.
        unexplained = path is None and error_bodies.reports_an_error(body)
        if unexplained or any(map(error_bodies.is_only_an_error, (body, output))):
            message = f"the response reports an error{_SCORE_HINT}: {text}"
            raise error_bodies.attempt_error("error_body", message, body)

    def _read_stream(
        self, response: Response, attempt: Attempt, execution: Execution
    ) -> tuple[str, Lookup]:
        assert self._http.stream is not None
        paths = [*self._usage_paths.values(), *self._http.artifacts.values()]
        stream = EventStream(self._http.stream.delta_path, paths, self._settings.max_depth)
        try:
            for arrived_ms, chunk in response.chunks:
                stream.feed(chunk)
                if stream.has_text and execution.first_token_ms is None:
                    execution.first_token_ms = arrived_ms
            if response.error and not stream.done:
                raise response.error
            framed = "content-length" in response.headers or "transfer-encoding" in response.headers
            stream.finish(framed=framed)
            if stream.finish_reason and not self._scores_errors:
                raise stream.finish_reason.error(stream.quoted(), _SCORE_HINT)
            return stream.output(), stream.found.get
        finally:
            self._add_usage(attempt, stream.found.get)

    def _add_usage(self, attempt: Attempt, lookup: Lookup) -> None:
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


def _client_url(text: str) -> URL:
    try:
        return client_url(text.strip())
    except ValueError:
        raise ConfigError(Problem("does not name a valid host", key="system.http.url")) from None


def _headers(environment: Environment, http: HttpConfig) -> CIMultiDict[str]:
    headers = CIMultiDict({"Content-Type": "application/json"})
    if http.stream is not None:
        headers["Accept"] = "text/event-stream, application/json"
    problems: list[Problem] = []
    for name, written in http.headers.items():
        key = f"system.http.headers.{name}"
        if unset := env_variables.unset(written, environment.variables):
            problems += (replace(problem, key=key) for problem in unset)
            continue
        for variable in env_variables.variables(written):
            environment.secrets.add(environment.variables[variable])
        # A key read from a file often ends in a newline.
        headers[name] = env_variables.expand(written, environment.variables).strip()
        environment.secrets.add_header(name, headers[name])
        if name.lower() == "authorization":
            environment.secrets.add(headers[name].rpartition(" ")[2])
        if name.lower() in ("content-length", "transfer-encoding"):
            problems.append(Problem("is set for each request", key=key, suggestion="Remove it."))
        elif _NOT_IN_A_HEADER.search(headers[name]):
            problems.append(
                Problem("the value contains a line break or control character", key=key)
            )
    if problems:
        raise ConfigError(*problems)
    return headers
