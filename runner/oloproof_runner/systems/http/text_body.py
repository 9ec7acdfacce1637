"""Reads a response of plain text, whole or streamed, and refuses one that is not an answer.

Text has no syntax to show that it is whole or an error, so any doubt makes the case missing.
"""

import contextlib
import re
from email.message import Message
from typing import Any

from oloproof_runner.models import error_bodies
from oloproof_runner.net.responses import NDJSON_TYPES, Response
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.values import jsontext

SCORE_HINT = " (`error_bodies: answer` scores such a reply)"

_PAGE = re.compile(r"\s*(?:<\?xml|<!doctype\s+html|<(?:html|head|body)[\s>])", re.IGNORECASE)
# Flask and Express label any text as HTML, so the label counts only with a tag.
_TAG = re.compile(
    r"\s*<(?:!--|(?:h[1-6]|p|b|br|div|pre|center|title|meta|script)[\s/>])", re.IGNORECASE
)
_EVENT = re.compile(r"^(?:data|event):", re.MULTILINE)
_ERROR_LINE = re.compile(
    r"\[error\b|error:|upstream connect error|(?:[45]\d\d:? )?"
    r"(?:internal server error|bad gateway|service unavailable|gateway time-?out|too many requests"
    r"|no healthy upstream|upstream request timeout)\.?$",
    re.IGNORECASE,
)
# What `str(error)` gives for the providers' SDKs, and what frameworks send in its place.
_WHOLE_ERROR = re.compile(
    r"error code: \d{3}\b.*|[\w.]*(?-i:[a-z](?:Error|Exception))(?:: .*|\(.*\))"
    r"|an (?:unexpected )?error (?:has )?occurred(?:\.?|[:,] .*| \(\w+\) when calling .*)"
    r"|(?:something went wrong|rate limit exceeded|request timed out|connection error)\.?",
    re.IGNORECASE,
)
_TRACEBACK = "Traceback (most recent call last):"


def read_text(
    response: Response, max_depth: int, *, end_marker: str | None, scores_errors: bool
) -> str:
    """Return the text without its end marker, or raise AttemptError."""
    if response.error:
        raise response.error
    text = _decode(response)
    if not scores_errors:
        _require_no_error(text, response, max_depth)
    _require_plain(text, response, max_depth)
    if end_marker:
        text, found, rest = text.rpartition(end_marker)
        if not found or rest.strip():
            raise cut_off("before its end_marker")
        if not scores_errors:
            _require_no_error(text, response, max_depth)
    elif not response.is_framed:
        raise cut_off("or may have been: the response is neither chunked nor of a stated length")
    elif not text.strip() and not scores_errors:
        raise AttemptError("empty_response", f"the response is empty{SCORE_HINT}")
    return text


def first_text_ms(response: Response) -> float | None:
    """Return when the first text arrived. Servers send white space to keep a connection open."""
    return next((arrived_ms for arrived_ms, chunk in response.chunks if chunk.strip()), None)


def cut_off(where: str) -> AttemptError:
    return AttemptError("stream_cut_off", f"the stream was cut off {where}", retryable=True)


def _decode(response: Response) -> str:
    header = Message()
    header["Content-Type"] = response.headers.get("content-type", "")
    charset = header.get_content_charset("utf-8")
    try:
        return response.body.decode(charset).removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        if isinstance(error, UnicodeDecodeError) and error.reason == "unexpected end of data":
            raise cut_off("in the middle of a character") from error
        raise AttemptError("not_text", f"the response is not text in {charset}") from error


def _require_no_error(text: str, response: Response, max_depth: int) -> None:
    if _PAGE.match(text) or (response.content_type == "text/html" and _TAG.match(text)):
        raise AttemptError("html_response", f"the response is HTML{SCORE_HINT}: {text}")
    message = f"the response reports an error{SCORE_HINT}: {text}"
    if error_bodies.is_only_an_error(body := _json_in(text, max_depth)):
        raise error_bodies.attempt_error("error_body", message, body)
    earlier, _, last = text.strip().rpartition("\n")
    # A server that fails in mid-answer may append its error without a line break.
    endings = last.removeprefix("data:"), last[max(last.rfind('{"error"'), 0) :]
    if (
        _ERROR_LINE.match(last.lstrip())
        or (not earlier and _WHOLE_ERROR.fullmatch(last))
        or (_TRACEBACK in earlier and re.match(r"[\w.]+(?:Error|Exception)\b", last))
        or last.lower().endswith("</html>")
        or any(error_bodies.is_only_an_error(_json_in(one, max_depth)) for one in endings)
    ):
        raise AttemptError("error_body", message)


def _require_plain(text: str, response: Response, max_depth: int) -> None:
    """Refuse JSON and events, whose wrapping would be scored as part of the answer."""
    kind = response.content_type
    is_json = kind == "application/json" or kind in NDJSON_TYPES
    first_line = text.lstrip().partition("\n")[0]
    if is_json and any(
        isinstance(_json_in(one, max_depth), dict | list | str) for one in (text, first_line)
    ):
        raise AttemptError("not_text", f"the response is JSON, not plain text: {text}")
    if kind == "text/event-stream" and _EVENT.search(text):
        raise AttemptError("not_text", f"the response has server-sent events: {text}")


def _json_in(text: str, max_depth: int) -> Any:
    with contextlib.suppress(ValueError):
        return jsontext.parse(text, max_depth)
    return None
