"""Recognises JSON that reports an error in place of an answer."""

import re
from contextlib import suppress
from typing import Any

from oloproof_runner.net.retry import AttemptError, is_transient
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_MARKS = frozenset(("error", "errors", "status", "type", "object", "ok", "success"))
# What accompanies an error, whatever its letter case and punctuation.
_ENVELOPE = re.compile(
    r"(?:error|status)?(?:s|code|type|message|msg|description|details?)?"
    r"|(?:request|trace|correlation)?id|retry.*"
    r"|object|ok|success|reason|title|param|path|timestamp|traceback|stacktrace"
)
_MESSAGES = ("message", "msg", "detail", "reason")
_STATUS_PATHS = ("error.code", "error.status", "code", "status", "status_code", "statusCode")
_QUOTA_CODES = {
    "error.type": "insufficient_quota",  # OpenAI
    "error.details.error_code": "enforced_spend_limit_reached",  # Anthropic
}


def is_voided(output: object, record: object) -> bool:
    """A response or a log with fixed fields has an output even when it reports an error."""
    has_an_error = isinstance(record, dict) and (record.get("error") or record.get("errors"))
    return output in (None, "") and bool(has_an_error)


def reports_an_error(body: Any) -> bool:
    """Whether `error` or `errors` is set. A fraction there is a measurement."""
    if not isinstance(body, dict):
        return False
    error = body.get("error") or body.get("errors")
    return bool(error) and not isinstance(error, float)


def is_only_an_error(value: Any) -> bool:
    """Whether the value reports an error, and holds nothing that could be an answer."""
    if isinstance(value, list) and len(value) == 1:  # as Gemini wraps one
        value = value[0]
    if not isinstance(value, dict) or _MARKS.isdisjoint(value):
        return False
    named = "error" in (value.get("status"), value.get("type"), value.get("object"))
    denied = value.get("ok") is False or value.get("success") is False
    if not (reports_an_error(value) or named or (denied and any(map(value.get, _MESSAGES)))):
        return False
    return all(
        part in (None, "", [], {}) or _ENVELOPE.fullmatch(re.sub(r"[\W_]", "", key).lower())
        for key, part in value.items()
    )


def is_unexpected_error(output: Any, expected: Any) -> bool:
    """A case that expects one of an error's fields, such as `error`, is about that error."""
    if not is_only_an_error(output):
        return False
    fields = output[0] if isinstance(output, list) else output
    return not (isinstance(expected, dict) and any(key in expected for key in _filled(fields)))


def _filled(fields: dict[str, Any]) -> list[str]:
    return [key for key, part in fields.items() if part not in (None, "", [], {})]


def failure(kind: str, message: str, body: Any) -> AttemptError:
    """Gateways put the provider's status in a body under 200, and it counts as that status."""
    codes = (pick(body, path) for path in _STATUS_PATHS)
    status = next((code for code in codes if type(code) is int and 400 <= code < 600), 200)
    return AttemptError(kind, message, retryable=is_transient(status), rate_limited=status == 429)


def quota_error_code(text: str) -> str | None:
    """Return the code with which an error's body says that the account's quota is used up."""
    with suppress(ValueError, RecursionError):
        body = jsontext.loads(text)
        return next((code for path, code in _QUOTA_CODES.items() if pick(body, path) == code), None)
    return None
