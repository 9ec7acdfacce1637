"""The keys under `system.http`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue, field_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.net.urls import parse_url
from oloproof_runner.systems.options import CallOptions
from oloproof_runner.values import env_variables
from oloproof_runner.values.dotted_paths import DottedPath
from oloproof_runner.values.placeholders import find


def _is_header_name(name: str) -> str:
    if not re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", name):
        raise ValueError("not a header's name; write it like X-Api-Key, with no space or colon")
    return name


def _is_header_value(text: str) -> str:
    if env_variables.is_malformed(text):
        raise ValueError("holds a ${ that names no variable; write ${NAME}, with no default value")
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise ValueError("holds a line break or a control character; write it on one line")
    return text


HeaderName = Annotated[str, AfterValidator(_is_header_name)]
HeaderValue = Annotated[str, AfterValidator(_is_header_value)]


class UsagePaths(Model):
    """Where a response reports what the call used."""

    input_tokens: DottedPath | None = None
    output_tokens: DottedPath | None = None
    cost_usd: DottedPath | None = None


class Stream(Model):
    delta_path: DottedPath
    """Where each server-sent event holds its piece of the text."""


class HttpConfig(CallOptions):
    url: str
    method: Literal["POST", "GET", "PUT"] = "POST"
    headers: dict[HeaderName, HeaderValue] = {}
    """Values may hold ${ENV_NAME}."""
    body: JsonValue = None
    """A JSON template with {{input.field}} placeholders. Unset, the body is the case's input."""
    output_path: DottedPath | None = None
    """Where the response holds the output. Unset, the whole body."""
    artifacts: dict[str, DottedPath] = {}
    """Where the response holds each kind of artifact."""
    usage: UsagePaths | None = None
    stream: Stream | None = None
    timeout_s: float = Field(default=30, gt=0)
    """For one whole request, body included."""
    error_bodies: Literal["missing", "answer"] = "missing"
    """`answer` is for a suite that expects bodies such as {"error": ...}."""
    propagate_trace: bool = False
    """Send a traceparent header."""

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        # The URL may hold a password, so no message repeats it.
        if "${" in url or any(find(url)):
            raise ValueError(
                "nothing is filled into a URL; put secrets in headers and input in body"
            )
        if parse_url(url) is None:
            raise ValueError("not an HTTP URL; write it like http://localhost:8000/answer")
        return url

    @field_validator("headers")
    @classmethod
    def _names_differ(cls, headers: dict[str, str]) -> dict[str, str]:
        if len({name.lower() for name in headers}) < len(headers):
            raise ValueError("two names differ only in letter case; keep one")
        return headers
