"""The `system:` section."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.errors import OptionError
from oloproof_runner.net.urls import parse_url
from oloproof_runner.values import env_variables
from oloproof_runner.values.code_references import Reference
from oloproof_runner.values.dotted_paths import DottedPath
from oloproof_runner.values.placeholders import find

KINDS = ("callable", "http", "rag", "recorded")
_STAGED_ARTIFACTS = ("retrieval/v1", "context/v1", "citations/v1", "stage_timings/v1")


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


def _is_version(text: str) -> str:
    """Checked here, where a decorator's arguments pass too."""
    for found in find(text):
        raise ValueError(f"{found.text} is not filled; write the version itself")
    return text


def _texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


Version = Annotated[str, Field(min_length=1), AfterValidator(_is_version)]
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


class _Calling(Model):
    """Keys that may stand under `system` or under `system.http`, which wins."""

    version: Version | None = None
    """Change it when the system changes: results of the same version are reused."""
    max_retry_wait_s: float | None = Field(default=None, gt=0)
    """A longer Retry-After ends the attempts at once. The default is 120."""
    abort_after_errors: int | None = Field(default=None, ge=1)
    """End the run after this many errors in a row."""


class HttpConfig(_Calling):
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


class RagConfig(Model):
    """A staged system. Keys left unset come from its `@rag_system`."""

    object: Reference
    """`module:Class`, or an instance, imported from the project's folder."""
    depth: int | None = Field(default=None, ge=1)
    """How many candidates to retrieve."""
    top_k: int | None = Field(default=None, ge=1)
    """How many of them may enter the context."""
    token_budget: int | None = Field(default=None, ge=1)
    """The context ends before the first passage that overruns it."""
    index_version: Version | None = None
    """Change it when an index outside the project changes."""
    citations_path: DottedPath | None = None
    """Where the output lists the ids that it cites. The default is `citations`."""

    @model_validator(mode="after")
    def _keeps_no_more_than_it_retrieves(self) -> Self:
        if self.depth and self.top_k and self.top_k > self.depth:
            raise ValueError(f"top_k is {self.top_k}, but depth is {self.depth}; raise depth too")
        return self


class SystemConfig(_Calling):
    name: str = Field(min_length=1)
    callable: Reference | None = None
    """`module:function`, imported from the project's folder."""
    http: HttpConfig | None = None
    rag: RagConfig | None = None
    recorded: str | None = Field(default=None, min_length=1)
    """A JSONL file of answers given earlier, with rows {case_id, input, output}."""
    config: dict[str, JsonValue] = {}
    """Part of the system's identity. Not passed to it."""
    code_paths: list[str] = []
    """Globs of further files that are part of the system's identity."""
    timeout_s: float = Field(default=120, gt=0)
    """For one call."""
    records: list[str] = []
    """The kinds of artifact that the system records."""
    external_server: bool = False
    """This repository does not build the server that the system calls."""

    @field_validator("config")
    @classmethod
    def _reads_no_variable(cls, config: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """One would hide a change of the system. The app's own templates may stand here."""
        for key, value in config.items():
            for text in _texts(value):
                for found in find(text):
                    if found.is_variable and found.is_certain:
                        advice = (
                            "write the value itself, or put it between {% raw %} and {% endraw %}"
                        )
                        raise OptionError(key, f"{found.text} is not filled; {advice}")
        return config

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"a system has one kind; give it exactly one of {', '.join(KINDS)}")
        if self.http and self.setting("version") is None:
            raise ValueError(
                "an HTTP system needs a version, since nothing else shows that its server "
                "changed; add version: '1'"
            )
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def artifact_kinds(self) -> list[str]:
        own = self.http.artifacts if self.http else _STAGED_ARTIFACTS if self.rag else ()
        return [*self.records, *own]

    def setting(self, key: Literal["version", "max_retry_wait_s", "abort_after_errors"]) -> Any:
        return getattr(self.http, key, None) or getattr(self, key)
