"""`system.http`: an endpoint that takes JSON and answers with JSON, text or a stream."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from oloproof_runner.artifacts.kinds import Artifacts
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ContractError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.models import answer_parts, error_bodies, finish_reasons
from oloproof_runner.net import responses
from oloproof_runner.net.client import HttpClient
from oloproof_runner.net.responses import Response
from oloproof_runner.net.retry import Attempt, AttemptError, Endpoint
from oloproof_runner.net.threaded_client import ThreadedClient
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.records import Execution
from oloproof_runner.runtime.cached_tokens import cached_tokens
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.http.auth import TokenAuth
from oloproof_runner.systems.http.event_stream import EventStream, LineStream
from oloproof_runner.systems.http.options import HttpConfig
from oloproof_runner.systems.http.request import RequestTemplate
from oloproof_runner.systems.http.text_body import SCORE_HINT, first_text_ms, read_text
from oloproof_runner.systems.identity import system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, ambiguity, pick

Lookup = Callable[[str], Any]


class HttpSystem(LiveSystem):
    def __init__(self, kind: SystemKind[HttpConfig], environment: Environment) -> None:
        super().__init__(kind, environment)
        config, http = kind.config, kind.options
        self._http, self._settings = http, environment.settings
        self._secrets = environment.secrets
        self._scores_errors = http.error_bodies == "answer"
        timeout_s = http.timeout_s
        if "timeout_s" in config.model_fields_set:
            timeout_s = min(http.timeout_s, config.timeout_s)
        self._usage_paths = http.usage.model_dump(exclude_none=True) if http.usage else {}
        self._usage_object = self._usage_paths.get("input_tokens", "").rpartition(".")[0]

        self._request = request = RequestTemplate(http, environment)
        self.variable_names = request.variable_names
        self._auth = None
        if http.auth:
            wait_s = kind.setting("max_retry_wait_s")
            self._auth = TokenAuth(
                http.auth, [*request.headers, *http.headers], environment, wait_s
            )
            self.variable_names += http.auth.caller_variables()
            request.undisclosed.append(http.auth.caller())

        model = http.body.get("model") if isinstance(http.body, dict) else None
        self.endpoint = Endpoint(str(request.server), model if isinstance(model, str) else None)

        disclosed = {
            "method",
            "body",
            "output_path",
            "output_format",
            "model_path",
            "artifacts",
            "usage",
            "stream",
            "error_bodies",
        }
        declaration = {**http.model_dump(mode="json", include=disclosed), **request.declaration}
        self.record = system_record(
            kind, environment.root, declaration, undisclosed=request.undisclosed
        )
        max_bytes = self._settings.max_response_bytes
        self._client = ThreadedClient(
            HttpClient(
                request.server,
                request.proxy,
                timeout_s=timeout_s,
                max_bytes=max_bytes,
                is_text=http.is_text,
            )
        )
        environment.resources.callback(self._client.close)

    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        url, headers, body = self._request.fill(scenario)
        if self._http.propagate_trace and (parent := attempt.span.traceparent):
            headers = headers.copy()
            headers["traceparent"] = parent
        send = partial(self._client.send, self._http.method, url, body=body)
        sending = self._auth.send(scenario.id, headers, send) if self._auth else send(headers)
        response = await sending
        execution.latency_ms = response.elapsed_ms
        if response.status is None:
            assert response.error is not None
            raise response.error
        attempt.span.attributes["http.response.status_code"] = response.status
        if not 200 <= response.status < 300 or (response.status == 202 and not self._scores_errors):
            raise self._status_error(response, attempt)
        if self._http.is_text:
            return Answer(jsontext.dumps(self._read_text(response, execution)), {})
        if self._is_stream(response):
            output, lookup = self._read_stream(response, attempt, execution)
        else:
            output, lookup = self._read_json(response, attempt, execution)
        return Answer(jsontext.dumps(output), self._artifacts(scenario, lookup))

    def _check_answer(self, answer: Answer, scenario: Scenario) -> None:
        """Do nothing: `attempt` has checked the whole response, according to `error_bodies`."""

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

    def _read_text(self, response: Response, execution: Execution) -> str:
        if stream := self._http.stream:
            execution.first_token_ms = first_text_ms(response)
        return read_text(
            response,
            self._settings.max_depth,
            end_marker=stream.end_marker if stream else None,
            scores_errors=self._scores_errors,
        )

    def _read_json(
        self, response: Response, attempt: Attempt, execution: Execution
    ) -> tuple[Any, Lookup]:
        if response.error:
            raise response.error
        text = responses.decode(response.body)
        body = responses.parse(text, self._settings.max_depth)
        lookup = partial(pick, body)
        self._add_usage(attempt, lookup)
        self._set_model(execution, lookup)
        path = self._http.output_path
        holders, output = answer_parts.follow_path(body, path)
        finish = finish_reasons.of_output(holders, output, path)
        if finish and (finish.retryable or not self._scores_errors):
            raise finish.error(text, SCORE_HINT)
        if output is ABSENT:
            message = f"the response has no {path!r} outside its reasoning: {text}"
            if why := path and ambiguity(body, path):
                message = f"{why}: {text}"
            elif lookup(path) is ABSENT:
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
            message = f"the response reports an error{SCORE_HINT}: {text}"
            raise error_bodies.attempt_error("error_body", message, body)

    def _read_stream(
        self, response: Response, attempt: Attempt, execution: Execution
    ) -> tuple[str, Lookup]:
        http = self._http
        assert http.stream and http.stream.delta_path
        paths = [*self._usage_paths.values(), self._usage_object, http.model_path]
        paths += http.artifacts.values()
        reader = LineStream if _has_json_lines(response, http.stream.format) else EventStream
        stream = reader(http.stream.delta_path, filter(None, paths), self._settings.max_depth)
        try:
            for arrived_ms, chunk in response.chunks:
                stream.feed(chunk)
                if stream.has_text and execution.first_token_ms is None:
                    execution.first_token_ms = arrived_ms
            if response.error and not stream.done:
                raise response.error
            stream.finish(framed=response.is_framed)
            if stream.finish_reason and not self._scores_errors:
                raise stream.finish_reason.error(stream.quoted(), SCORE_HINT)
            return stream.output(), stream.found.get
        finally:
            self._add_usage(attempt, stream.found.get)
            self._set_model(execution, stream.found.get)

    def _set_model(self, execution: Execution, lookup: Lookup) -> None:
        if path := self._http.model_path:
            execution.served_model = safe_model_name(lookup(path), self._secrets) or None

    def _add_usage(self, attempt: Attempt, lookup: Lookup) -> None:
        if self._usage_paths:
            attempt.usage.add(**{name: lookup(path) for name, path in self._usage_paths.items()})
        if self._usage_object:
            attempt.usage.cached = cached_tokens(lookup(self._usage_object))

    def _artifacts(self, scenario: Scenario, lookup: Lookup) -> Artifacts:
        artifacts: Artifacts = {}
        for kind, path in self._http.artifacts.items():
            if (value := lookup(path)) is ABSENT:
                message = f"the response to case {scenario.id!r} has no {path!r}"
                if "=" in path:
                    message += ", or several"
                raise ContractError(Problem(message, key=f"system.http.artifacts.{kind}"))
            artifacts.setdefault(artifact_kind(kind), []).append(value)
        return artifacts


def _has_json_lines(response: Response, declared: str | None) -> bool:
    if declared:
        return declared == "ndjson"
    # Some servers give events that type too.
    return response.content_type in responses.NDJSON_TYPES and response.body.lstrip()[:1] in b"{["
