"""The headers and the query that the user adds to each request to a model, and their secrets."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from oloproof_runner.net.header_templates import HeaderName, HeaderTemplates, require_distinct_names
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.privacy import template_variables
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.equality import map_texts
from oloproof_runner.values.templates import fields_in, named_texts

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

# Narrower than the names whose values are masked, since a value left out of an identity must not
# change an answer: `x-portkey-provider`, `prompt_cache_key` and `eos_token` are settings.
_CREDENTIAL = re.compile(
    r"(?:.*[-_])?(?:(?:api)?(?<!cache.)(?<!routing.)(?<!partition.)key|(?<!os_)(?<!stop_)token"
    r"|secret|password|credentials?|auth|authorization|cookie|sig|signature)",
    re.IGNORECASE,
)
# These say who calls, for a bill or a trace.
_CALLER = re.compile(
    r"(?:.*[-_])?(?:(?:org|organization|project|tenant|team|user)(?:[-_]?id)?"
    r"|(?:session|trace|request|run|correlation)[-_]?id|metadata|safety_identifier)",
    re.IGNORECASE,
)
# These would send the request to another site, or change where it ends.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding")


def _number_as_text(value: Any) -> Any:
    return jsontext.dumps(value) if isinstance(value, int) else value


_Text = Annotated[str, BeforeValidator(_number_as_text, json_schema_input_type=str | int | bool)]


class RequestOptions(RetryOptions):
    """An unset key is left out of every dump, so that it changes no identity."""

    headers: dict[HeaderName, _Text] = Field(default={}, exclude_if=lambda value: not value)
    """Added to each request. Values may contain ${NAME}."""
    query: dict[str, _Text] = Field(default={}, exclude_if=lambda value: not value)
    """Added to each request's URL. Values may contain ${NAME}."""

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        if name := next((name for name in headers if name.lower() in _RESERVED_HEADERS), None):
            raise ValueError(f"{name} follows from the request itself; remove it")
        return require_distinct_names(headers)

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        """These options are stored with each run, hashed, and sent with a job."""
        for key, value in self._templates.items():
            for name, text in named_texts(value):
                is_filled = env_variables.variables(text) or fields_in(text)
                if text and _CREDENTIAL.fullmatch(name) and not is_filled:
                    raise ValueError(
                        f"{name} under {key} holds a secret, which would be stored with each run; "
                        "put it in an environment variable, and write ${NAME} in its place"
                    )
        return self

    @property
    def _templates(self) -> dict[str, Any]:
        return {key: getattr(self, key, {}) for key in ("headers", "query", "parameters")}

    @property
    def key_variable(self) -> str | None:
        """The variable whose key is sent, if any."""
        return None

    @property
    def variables(self) -> list[str]:
        """The variables that `${NAME}` reads, which leaves out `key_variable`."""
        texts = (text for _, text in named_texts(self._templates))
        return list(dict.fromkeys(name for text in texts for name in env_variables.variables(text)))

    @property
    def answer_variables(self) -> list[str]:
        """The variables whose new value ends reuse: all that hold no credential."""
        settings = [_settings(part) for part in self._templates.values()]
        return template_variables.answer_variables(settings)

    @property
    def verdict_variables(self) -> list[str]:
        """Like `answer_variables`, without those that only say who calls."""
        settings = [
            {name: value for name, value in _settings(part).items() if not _CALLER.fullmatch(name)}
            for part in self._templates.values()
        ]
        return template_variables.answer_variables(settings)

    @property
    def tools_vary(self) -> bool:
        """Whether the tools come from the case, so that a rejected one only loses that case."""
        return False

    def request_identity(self) -> dict[str, Any]:
        """Return the headers and the query as written, apart from those that hold a credential."""
        headers = {name.lower(): text for name, text in self.headers.items()}
        parts = {"headers": _settings(headers), "query": _settings(self.query)}
        return {key: part for key, part in parts.items() if part}

    def filled_headers(self, environment: "Environment") -> dict[str, str]:
        variables, secrets = environment.variables, environment.secrets
        return HeaderTemplates(self.headers, variables, secrets, "headers").fixed


def _settings(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values that hold no credential. One that reads the case can change an answer."""
    return {
        name: values[name]
        for name in sorted(values)
        if not _CREDENTIAL.fullmatch(name) or fields_in(values[name])
    }


def filled(value: Any, environment: "Environment") -> Any:
    """Return a JSON value with its variables' values, or raise ConfigError if one is not set."""
    template_variables.register(value, environment.variables, environment.secrets)
    return map_texts(lambda text: env_variables.expand(text, environment.variables), value)
