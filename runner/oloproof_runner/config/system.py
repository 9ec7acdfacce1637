"""The `system:` section."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from oloproof_gatekeeper.model import Model
from oloproof_runner.paths import DottedPath
from oloproof_runner.references import Reference

DEFAULT_MAX_RETRY_WAIT_S = 120.0
KINDS = ("callable", "http", "recorded")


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

    version: str | None = Field(default=None, min_length=1)
    """Change it when the system changes: results of the same version are reused."""
    max_retry_wait_s: float | None = Field(default=None, gt=0)
    """A longer Retry-After ends the attempts at once. The default is 120."""
    abort_after_errors: int | None = Field(default=None, ge=1)
    """End the run after this many errors in a row."""


class HttpConfig(_Calling):
    url: str
    method: Literal["POST", "GET", "PUT"] = "POST"
    headers: dict[str, str] = {}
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
    propagate_trace: bool = False
    """Send a traceparent header."""


class SystemConfig(_Calling):
    name: str = Field(min_length=1)
    callable: Reference | None = None
    """`module:function`, imported from the project's folder."""
    http: HttpConfig | None = None
    recorded: str | None = None
    """A JSONL file of answers given earlier, with rows {case_id, input, output}."""
    config: dict[str, JsonValue] = {}
    """Part of the system's identity. Not passed to it."""
    code_paths: list[str] = []
    """Globs of further files that are part of the system's identity."""
    timeout_s: float = Field(default=120, gt=0)
    """For one call."""
    records: list[str] = []
    """The kinds of artifact that the system records."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"a system has exactly one of {', '.join(KINDS)}")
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
        return [*self.records, *(self.http.artifacts if self.http else ())]

    def setting(self, key: Literal["version", "max_retry_wait_s", "abort_after_errors"]) -> Any:
        return getattr(self.http, key, None) or getattr(self, key)
