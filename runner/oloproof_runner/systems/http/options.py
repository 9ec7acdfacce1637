"""The keys under `system.http`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_runner.errors import OptionError
from oloproof_runner.net.header_templates import HeaderName, require_distinct_names
from oloproof_runner.net.url_template import UrlTemplate
from oloproof_runner.systems.http.auth_options import AuthConfig
from oloproof_runner.systems.options import CallOptions
from oloproof_runner.values import env_variables
from oloproof_runner.values.dotted_paths import DottedPath

_MALFORMED = "contains a ${ without a valid variable name; write ${NAME}, with no default value"


def _is_header_value(text: str) -> str:
    if env_variables.is_malformed(text):
        raise ValueError(_MALFORMED)
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise ValueError("contains a line break or a control character; write it on one line")
    return text


HeaderValue = Annotated[str, AfterValidator(_is_header_value)]


class UsagePaths(Model):
    """The paths in a response that give the call's tokens and cost."""

    input_tokens: DottedPath | None = None
    output_tokens: DottedPath | None = None
    cost_usd: DottedPath | None = None


class Stream(Model):
    delta_path: DottedPath | None = None
    """The path of the text in each event or line."""
    format: Literal["sse", "ndjson", "text"] | None = Field(default=None, exclude_if=is_unset)
    """The default is ndjson if the response's type says so, and otherwise sse."""
    end_marker: str | None = Field(default=None, min_length=1, exclude_if=is_unset)
    """The text that ends a whole stream of plain text. It is not part of the output."""

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if self.format == "text" and self.delta_path:
            raise OptionError("delta_path", "plain text has no paths; remove it")
        if self.format != "text" and not self.delta_path:
            raise ValueError("add delta_path, or `format: text` for a stream of plain text")
        if self.format != "text" and self.end_marker:
            raise OptionError("end_marker", "applies only to `format: text`; remove it")
        return self


class HttpConfig(CallOptions):
    url: str
    """May contain ${NAME}, and in its path and query {{input.field}}."""
    method: Literal["POST", "GET", "PUT"] = "POST"
    headers: dict[HeaderName, HeaderValue] = {}
    """Values may contain ${NAME} and {{input.field}}."""
    body: JsonValue = None
    """A JSON template with {{input.field}} and ${NAME}. The default is the case's input."""
    auth: AuthConfig | None = None
    """Get a token that expires, from an OAuth2 server or a command."""
    output_path: DottedPath | None = None
    """The path of the output in the response. The default is the whole body."""
    output_format: Literal["json", "text"] = Field(
        default="json", exclude_if=lambda name: name == "json"
    )
    """With `text`, the whole body is the output."""
    artifacts: dict[str, DottedPath] = {}
    """The path of each kind of artifact in the response."""
    usage: UsagePaths | None = None
    model_path: DottedPath | None = Field(default=None, exclude_if=is_unset)
    """The path of the name of the model that served the call."""
    stream: Stream | None = None
    timeout_s: float = Field(default=30, gt=0)
    """The time limit for one request, including reading its response."""
    error_bodies: Literal["missing", "answer"] = "missing"
    """With `answer`, a body such as {"error": ...} is scored instead of counting as missing."""
    propagate_trace: bool = False
    """Send a traceparent header."""

    @property
    def is_text(self) -> bool:
        return self.output_format == "text" or bool(self.stream and self.stream.format == "text")

    @model_validator(mode="after")
    def _text_has_no_paths(self) -> Self:
        if self.output_format == "text" and self.stream and self.stream.format != "text":
            raise OptionError("output_format", "contradicts stream.delta_path; remove one")
        for key in ("output_path", "artifacts", "usage", "model_path") if self.is_text else ():
            if getattr(self, key):
                raise OptionError(key, "a response of plain text has no paths; remove it")
        return self

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        # The URL may hold a password, so no message repeats it.
        if env_variables.is_malformed(url):
            raise ValueError(_MALFORMED)
        UrlTemplate(url)
        return url

    @field_validator("headers")
    @classmethod
    def _names_differ(cls, headers: dict[str, str]) -> dict[str, str]:
        return require_distinct_names(headers)
