"""The headers and the query that the user adds to each request to a model."""

import re
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.values import env_variables

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# These would send the request to another site, or change where it ends.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding")


class RequestOptions(RetryOptions):
    """An unset key is left out of every dump, so that it changes no identity."""

    headers: dict[str, str] = Field(default={}, exclude_if=lambda value: not value)
    """Added to each request. Values may contain ${NAME}."""
    query: dict[str, str] = Field(default={}, exclude_if=lambda value: not value)
    """Added to each request's URL. Values may contain ${NAME}."""

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        if name := next((name for name in headers if name.lower() in _RESERVED_HEADERS), None):
            raise ValueError(f"{name} follows from the request itself; remove it")
        return headers

    def request_identity(self) -> dict[str, Any]:
        """Return the headers and the query as written, apart from those that carry a key."""
        parts = {
            "headers": {name.lower(): text for name, text in self.headers.items()},
            "query": self.query,
        }
        kept = {
            key: {name: part[name] for name in sorted(part) if not is_key_name(name)}
            for key, part in parts.items()
        }
        return {key: part for key, part in kept.items() if part}

    def filled_headers(self, environment: "Environment") -> dict[str, str]:
        headers = {name: fill(text, environment).strip() for name, text in self.headers.items()}
        for name, value in headers.items():
            environment.secrets.add_header(name, value)
            if _CONTROL.search(value):
                message = "contains a line break or a control character"
                raise ConfigError(Problem(message, key=f"headers.{name}"))
        return headers

    def filled_query(self, environment: "Environment") -> dict[str, str]:
        query = {name: fill(text, environment) for name, text in self.query.items()}
        for name, value in query.items():
            if is_key_name(name):
                environment.secrets.add_for_errors(value)
        return query


def fill(text: str, environment: "Environment") -> str:
    """Return the text with its variables' values, which are masked from then on."""
    filled = env_variables.expand(text, environment.variables)
    for name in env_variables.variables(text):
        environment.secrets.add(environment.variables[name])
    return filled
