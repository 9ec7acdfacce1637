"""The keys under `system:` that every kind of system has."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue, field_validator

from oloproof_runner.errors import OptionError
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.values.placeholders import find


def _is_version(text: str) -> str:
    """Reject a placeholder. The model does this so that a decorator's version is checked too."""
    for found in find(text):
        raise ValueError(f"{found.text} is not filled; write the version itself")
    return text


Version = Annotated[str, Field(min_length=1), AfterValidator(_is_version)]
# Filled while the config loads. `system_record` refuses one that still has a placeholder.
VersionTemplate = Annotated[str, Field(min_length=1)]


def strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings_in(part)


class CallOptions(RetryOptions):
    """Keys that can be set under `system` or under the kind's own key, which takes precedence."""

    version: VersionTemplate | None = None
    """Change it when the system changes: results of the same version are reused."""
    # Dumped even when unset, because it is in the config digest of stored runs.
    max_retry_wait_s: float | None = Field(default=None, gt=0)
    """The longest wait for a Retry-After, or for an endpoint that is down. The default is 120."""
    abort_after_errors: int | None = Field(default=None, ge=1)
    """End the run after this many errors in a row."""


class SystemOptions(CallOptions):
    name: str = Field(min_length=1)
    config: dict[str, JsonValue] = {}
    """Part of the system's identity. Not passed to it."""
    code_paths: list[str] = []
    """Globs of further files that are part of the system's identity."""
    timeout_s: float = Field(default=120, gt=0)
    """The time limit for one call."""
    records: list[str] = []
    """The kinds of artifact that the system records."""
    external_server: bool = False
    """Set it if this repository does not build the server that the system calls."""
    priced_as: str | None = Field(default=None, min_length=1, exclude_if=lambda name: not name)
    """The model in `pricing` whose price applies to its tokens. The default is the served one."""

    @field_validator("config")
    @classmethod
    def _reads_no_variable(cls, config: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """Reject ${NAME}, whose value could change unseen. An app's own templates are allowed."""
        for key, value in config.items():
            for text in strings_in(value):
                for found in find(text):
                    if found.is_variable and found.is_certain:
                        advice = (
                            "write the value itself, or put it between {% raw %} and {% endraw %}"
                        )
                        raise OptionError(key, f"{found.text} is not filled; {advice}")
        return config
