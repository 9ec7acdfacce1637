"""The keys under `system.http.auth`."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.net.urls import parse_url
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.systems.options import strings_in
from oloproof_runner.values import env_variables

_GRANT_FIELDS = {"grant_type", "client_id", "client_secret", "scope", "audience"}


class OAuth2Config(Model):
    """The OAuth2 client credentials grant. Values may contain ${ENV_NAME}."""

    token_url: str
    client_id: str = Field(min_length=1)
    client_secret: str
    """Written as ${ENV_NAME}."""
    send_secret_in: Literal["header", "body"] = "header"
    """`header` is client_secret_basic, and `body` is client_secret_post."""
    scope: str | None = None
    """Scopes, separated by spaces."""
    audience: str | None = None
    parameters: dict[str, str] = {}
    """Further fields of the token request, such as `resource`."""

    @field_validator("token_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not url.startswith("${") and not url.lower().startswith(("http://", "https://")):
            raise ValueError("not an HTTP URL; write it like https://login.example.com/oauth/token")
        if "${" not in url and (problem := token_url_problem(url)):
            raise ValueError(problem)
        return url

    @field_validator("client_secret")
    @classmethod
    def _is_a_variable(cls, text: str) -> str:
        # A config is hashed, and is sent to services and workspaces.
        if [f"${{{name}}}" for name in env_variables.variables(text)] != [text]:
            raise ValueError("must name a variable; write it like ${CLIENT_SECRET}")
        return text

    @field_validator("parameters")
    @classmethod
    def _are_further_fields(cls, parameters: dict[str, str]) -> dict[str, str]:
        for name in sorted(_GRANT_FIELDS & parameters.keys()):
            raise ValueError(f"{name} is set by `oauth2` itself; remove it here")
        return parameters

    def variables(self) -> tuple[str, ...]:
        """Return the variables whose values go to the token endpoint."""
        return _variables_in(self.model_dump())


def _variables_in(options: dict[str, Any]) -> tuple[str, ...]:
    return tuple(name for text in strings_in(options) for name in env_variables.variables(text))


def token_url_problem(url: str) -> str | None:
    if (parts := parse_url(url)) is None:
        return "not an HTTP URL; write it like https://login.example.com/oauth/token"
    if "@" in parts.netloc:
        return "holds a user or a password; use client_id and client_secret"
    return None


class AuthConfig(Model):
    """Where a token that expires comes from, and how it is sent."""

    oauth2: OAuth2Config | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    """A program that prints a token, and its arguments. No shell reads them."""
    header: str = "Authorization"
    """The header that carries the token."""
    scheme: str = "Bearer"
    """The word before the token. With '', the token is sent alone."""
    timeout_s: float = Field(default=30, gt=0)
    """The time limit for one token request, or for the command."""

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError(
                "no shell reads it; write a list, like [gcloud, auth, print-identity-token]"
            )
        return command

    @field_validator("header", "scheme")
    @classmethod
    def _is_one_word(cls, word: str) -> str:
        if not re.fullmatch(r"[\w.-]*", word, re.ASCII):
            raise ValueError("must be one word, with no space or colon")
        return word

    @field_validator("header")
    @classmethod
    def _can_carry_a_token(cls, name: str) -> str:
        if re.fullmatch(r"|(x-forwarded-)?host|content-.*|transfer-encoding", name, re.IGNORECASE):
            raise ValueError("cannot carry a token; write it like X-Api-Token")
        return name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.oauth2 is None) == (self.command is None):
            raise ValueError("needs exactly one of oauth2 and command")
        return self

    def caller(self) -> dict[str, Any]:
        """Return the options that say who calls. Another caller may get other answers."""
        of_the_secret = {"client_secret", "send_secret_in"}
        return self.model_dump(exclude={"timeout_s": True, "oauth2": of_the_secret})

    def caller_variables(self) -> list[str]:
        """Return the variables whose new value ends reuse."""
        secret = env_variables.variables(self.oauth2.client_secret) if self.oauth2 else []
        names = _variables_in(self.caller())
        return [name for name in names if not is_key_name(name) and name not in secret]
