"""Tells a provider's refusal of every request, which ends the run, from its refusal of one case."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from oloproof_runner.egress import Egress
from oloproof_runner.errors import Detail, Problem, ProviderError, RefusalCause
from oloproof_runner.models.adaptation import words_of
from oloproof_runner.privacy.secrets import mask_url_keys
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.dotted_paths import pick


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Only these are quoted outside `egress:`, since any other code could hold content.
_CODES: dict[str, RefusalCause] = {
    "insufficient_quota": "credit",  # OpenAI
    "billing_hard_limit_reached": "credit",
    "billing_not_active": "credit",
    "billing_error": "credit",  # Anthropic
    "enforced_spend_limit_reached": "credit",
    "budget_exceeded": "credit",  # LiteLLM
    "invalid_api_key": "key",
    "authentication_error": "key",
    "API_KEY_INVALID": "key",  # Gemini, under status 400
    "model_not_found": "model",
    "DeploymentNotFound": "model",  # Azure
    "unsupported_parameter": "parameter",
    "unknown_parameter": "parameter",
}
_CODE_PATHS = ("code", "type", "details.error_code", "details.0.reason", "innererror.code")
_OF_ONE_CASE = _any_of(
    r"context.(length|window|size|limit)|maximum context|too many (input )?tokens|token count",
    r"(?<!tokens is )too.(long|large)|reduce the length|limit was reached|must have less than",
    r"content.?(filter|policy|management)|moderation|flagged|safety (system|filter)|invalid_prompt",
    r"failed_generation|tool_use_failed|\b(messages|input|contents)(\.\d|\[\d)|\bimages?\b",
    r"messages with role|tool_call_id|tool.?result|conversation must",
)
# Narrow enough for status 429, under which a passing limit is also called a quota.
_NO_CREDIT = _any_of(
    r"credit balance|insufficient.(credit|balance|funds|quota)|credits are depleted"
)
_OF_EVERY_CASE: dict[RefusalCause, re.Pattern[str]] = {
    "credit": _any_of(
        _NO_CREDIT.pattern,
        r"(usage|spend(ing)?) limit|key limit exceeded|enable billing|invalid_payment_instrument",
    ),
    "key": _any_of(
        r"api.?key\b.{0,20}(not valid|invalid|expired)|(invalid|incorrect|valid) api.?key",
        r"security token|signature (we calculated|expired)|not authorized to perform",
    ),
    "model": _any_of(
        r"\bmodel\b.{0,200}(not found|does not exist|decommissioned|end of its life)",
        r"(invalid|unknown|not a valid|no such) model|model identifier is invalid",
        r"models/\S+ is not found|on-demand throughput|access to the model",
    ),
}
_NAMES_A_PARAMETER = _any_of(
    r"(unsupported|unknown|unrecognized|invalid|unexpected) (request )?(param|argument|field|name)",
    r"extra (inputs|fields)|extraneous key|api.version|maximum tokens you requested",
    r"(not|n.t) support (tool|function|system|thinking)|tool choice requires",
)
_A_TOOL = _any_of(r"\btools(\.\d|\[\d)|for function|function.?declarations")
_CONTENT_KEYS = frozenset(("messages", "input", "inputs", "instructions", "system", "model"))
# A server may quote the case further on.
_READ_CHARACTERS = 600
_SUMMARIES: dict[RefusalCause, tuple[str, str]] = {
    "credit": ("the account's credit or quota is spent", "Add credit or raise the quota"),
    "key": ("the credentials were not accepted", "Check {key} and the permissions"),
    "model": ("the model or the address is unknown", "Check `model` and `base_url`"),
    "parameter": ("a parameter was rejected", "Change or remove that parameter"),
}


class Refusals:
    """Reads the errors of one model, and raises ProviderError for those that no case can avoid."""

    def __init__(
        self, environment: Environment, role: str, url: str, key: str | None, *, tools_vary: bool
    ) -> None:
        """`key` is what messages call the key that is sent, or None if none is."""
        self._secrets, self._role, self._url = environment.secrets, role, url
        self._key, self._tools_vary = key, tools_vary
        self.has_answered = False
        """Once set, a doubtful refusal is taken for the case's own, since others were accepted."""

    def check(self, status: int, text: str, sent: Any) -> None:
        """`text` is the body of the response, and `sent` is the JSON of the request."""
        error = _error_in(text)
        codes = (one for path in _CODE_PATHS if isinstance(one := pick(error, path), str))
        code = next((one for one in codes if one in _CODES), None)
        evidence = words_of(text).strip()[:_READ_CHARACTERS]
        cause = _CODES[code] if code else self._cause(status, evidence, error, sent)
        if cause is None or (
            cause == "parameter" and self._tools_vary and _A_TOOL.search(evidence)
        ):
            return
        summary, advice = _SUMMARIES[cause]
        if cause == "key" and self._url and not self._key:
            summary, advice = "no key was sent", "Name its variable with api_key_env"
        refused = f"refused the request: {summary} ({code or f'HTTP {status}'})"
        at = f" at {mask_url_keys(self._url)}" if self._url else ""
        where = Detail(Egress.SYSTEM_CONFIG, f"the {self._role}{at} {refused}")
        raise ProviderError(
            cause,
            Problem(f"the {self._role} {refused}", detail=where),
            f"{advice.format(key=self._key or 'the key')}, then run again.",
            self._secrets.excerpt(_message_of(error) or text.strip()),
        )

    def _cause(self, status: int, evidence: str, error: Any, sent: Any) -> RefusalCause | None:
        if status in (401, 402):
            return "key" if status == 401 else "credit"
        if status == 429:
            return "credit" if _NO_CREDIT.search(evidence) else None
        # A firewall's page may be about the case's text.
        is_a_page = status == 403 and error is None and bool(evidence)
        if status not in (400, 403, 404, 405, 422) or is_a_page or _OF_ONE_CASE.search(evidence):
            return None
        for cause, pattern in _OF_EVERY_CASE.items():
            if pattern.search(evidence):
                return cause
        if self.has_answered:
            return None
        if status in (403, 404, 405):
            return "key" if status == 403 else "model"
        return "parameter" if _blames_a_parameter(evidence, error, sent) else None


def unusable_key(
    variable: str | None, key: str, environment: Environment, *, is_needed: bool
) -> ProviderError | None:
    """Return the error for a key that is unset or cannot be sent, which takes no request."""
    if variable and is_needed and not key:
        state = "empty" if variable in environment.variables else "not set"
        problem = Problem(f"the environment variable {variable} is {state}")
        return ProviderError("key", problem, env_variables.unset_advice(variable))
    if not (key.isascii() and key.isprintable()):
        problem = Problem(f"{variable} holds a character that is not valid in an API key")
        return ProviderError("key", problem, "Copy the key again.")
    return None


def _error_in(text: str) -> Any:
    """Return the error object of a response, or None if the response is not JSON."""
    with suppress(ValueError, RecursionError):
        body = jsontext.loads(text)
        body = body[0] if isinstance(body, list) and body else body  # as Gemini wraps one
        return body["error"] if isinstance(pick(body, "error"), dict) else body
    return None


def _message_of(error: Any) -> str:
    # OpenRouter keeps the words of the provider behind it in `metadata.raw`.
    paths = ("message", "Message", "error", "detail", "metadata.raw")
    return " ".join(one for path in paths if isinstance(one := pick(error, path), str)).strip()


def _blames_a_parameter(evidence: str, error: Any, sent: Any) -> bool:
    if isinstance(named := pick(error, "param"), str) and named:
        return named == "model" or re.split(r"\W", named)[0] not in _CONTENT_KEYS
    # A key that is also a plain word, such as `stop`, counts only where it is written as a key.
    patterns = (
        rf"\b{key}\b" if _is_distinctive(key) else rf"[`'\"]{key}[`'\"]|\b{key}(:|\.\w)"
        for key in map(re.escape, _parameter_names(sent))
    )
    return bool(_any_of(_NAMES_A_PARAMETER.pattern, *patterns).search(evidence))


def _is_distinctive(key: str) -> bool:
    return "_" in key or not key.islower() or key in ("temperature", "logprobs", "thinking")


def _parameter_names(sent: Any, depth: int = 2) -> Iterator[str]:
    for key, value in sent.items() if isinstance(sent, Mapping) and depth else ():
        if key not in _CONTENT_KEYS:
            yield key
            yield from _parameter_names(value, depth - 1)
