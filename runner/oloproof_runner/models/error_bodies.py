"""Recognises JSON that reports an error in place of an answer."""

import re
from typing import Any

from oloproof_runner.net.retry import AttemptError, is_transient
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_ERROR_KEYS = frozenset(("error", "errors", "status", "type", "object", "ok", "success"))
# The keys that accompany an error, in lower case and without punctuation.
_ERROR_DETAIL_KEY = re.compile(
    r"(?:error|status)?(?:s|code|type|message|msg|description|details?)?"
    r"|(?:request|trace|correlation)?id|retry.*"
    r"|object|ok|success|reason|title|param|path|timestamp|traceback|stacktrace"
)
_MESSAGE_KEYS = ("message", "msg", "detail", "reason")
_STATUS_PATHS = ("error.code", "error.status", "code", "status", "status_code", "statusCode")
_MODEL_OUTPUT_KEYS = ("message", "delta", "content", "output")


def is_empty_with_error(output: object, record: object) -> bool:
    """Whether the output is empty and its record has an error.

    A response or a log with fixed fields has an output field even when the call failed.
    """
    has_an_error = isinstance(record, dict) and (record.get("error") or record.get("errors"))
    return output in (None, "") and bool(has_an_error)


def reports_an_error(body: Any) -> bool:
    """Whether `error` or `errors` is set. A float there is a measurement, not an error."""
    if not isinstance(body, dict):
        return False
    error = body.get("error") or body.get("errors")
    return bool(error) and not isinstance(error, float)


def is_only_an_error(value: Any) -> bool:
    """Whether the value reports an error, and holds nothing that could be an answer."""
    if isinstance(value, list) and len(value) == 1:  # as Gemini wraps one
        value = value[0]
    if not isinstance(value, dict) or _ERROR_KEYS.isdisjoint(value):
        return False
    is_typed_error = "error" in (value.get("status"), value.get("type"), value.get("object"))
    is_not_ok = value.get("ok") is False or value.get("success") is False
    if not (
        reports_an_error(value)
        or is_typed_error
        or (is_not_ok and any(map(value.get, _MESSAGE_KEYS)))
    ):
        return False
    return all(
        part in (None, "", [], {}) or _ERROR_DETAIL_KEY.fullmatch(re.sub(r"[\W_]", "", key).lower())
        for key, part in value.items()
    )


def is_unexpected_error(output: Any, expected: Any) -> bool:
    """Whether the output is only an error, and the case expects none of that error's fields."""
    if not is_only_an_error(output):
        return False
    fields = output[0] if isinstance(output, list) else output
    return not (
        isinstance(expected, dict) and any(key in expected for key in _non_empty_keys(fields))
    )


def _non_empty_keys(fields: dict[str, Any]) -> list[str]:
    return [key for key, part in fields.items() if part not in (None, "", [], {})]


def attempt_error(kind: str, message: str, body: Any) -> AttemptError:
    """Return the error for a body, which is retried if the body holds a transient HTTP status.

    Gateways answer 200 and put the provider's status in the body.
    """
    codes = (pick(body, path) for path in _STATUS_PATHS)
    status = next((code for code in codes if type(code) is int and 400 <= code < 600), 200)
    return AttemptError(kind, message, retryable=is_transient(status), rate_limited=status == 429)


def quoted(body: Any) -> str:
    """Return a chat reply for an error's message, without what the model wrote.

    That may hold reasoning and tool calls, which `error_detail` does not let leave.
    """
    return jsontext.readable(_without_messages(body))


def _without_messages(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_messages, value))
    if not isinstance(value, dict):
        return value
    shown = {key: _without_messages(part) for key, part in value.items()}
    messages = (key for key in _MODEL_OUTPUT_KEYS if isinstance(value.get(key), dict | list))
    return shown | dict.fromkeys(messages, "...")
