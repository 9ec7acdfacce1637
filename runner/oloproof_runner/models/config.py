"""The options that select a model, and the rules for which key may be sent to which address."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.models.registry import CHAT_PROVIDERS, PROVIDERS
from oloproof_runner.net.urls import is_loopback_url, parse_base_url, parse_url


def _check_base_url(url: str) -> str:
    # The URL may hold a password, so no message repeats it.
    parts = parse_url(url)
    if parts and ("@" in parts.netloc or "?" in url or "#" in url):
        raise ValueError("must not have a user, a query or a fragment; give a key with api_key_env")
    if parse_base_url(url) is None or " " in url or "${" in url:
        raise ValueError("not an HTTP URL; write it like http://localhost:8080/v1")
    return url.rstrip("/")


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("not the name of a variable; write the name, like JUDGE_KEY, not the key")
    return name


BaseUrl = Annotated[str, AfterValidator(_check_base_url)]
VariableName = Annotated[str, AfterValidator(_check_variable_name)]

if TYPE_CHECKING:
    ChatProviderName = str
    LogprobsProviderName = str
else:
    ChatProviderName = Literal[tuple(CHAT_PROVIDERS)]
    LogprobsProviderName = Literal[tuple(n for n, p in CHAT_PROVIDERS.items() if p.has_logprobs)]


class ChatModelConfig(Model):
    provider: ChatProviderName
    model: str = Field(min_length=1)
    base_url: BaseUrl | None = None
    """Defaults to the provider's own address."""
    api_key_env: VariableName | None = None
    """The variable that holds the key. The default key is sent only to its provider or loopback."""
    timeout_s: float = Field(default=60, gt=0)
    """The limit for one request, including its response."""

    @model_validator(mode="after")
    def _check_address_and_key(self) -> Self:
        provider = CHAT_PROVIDERS[self.provider]
        if not self.address:
            raise ValueError(f"{provider.name} has no default address; add base_url")
        check_key_destination(self.address, self.api_key_env)
        if self.key_variable is None and self.needs_key:
            raise ValueError(
                f"{provider.key_variable} is sent only to its provider's own address by default; "
                "set api_key_env to the variable that holds the key for this base_url"
            )
        return self

    @property
    def address(self) -> str:
        return self.base_url or CHAT_PROVIDERS[self.provider].default_url or ""

    @property
    def key_variable(self) -> str | None:
        """The variable whose key is sent, if any."""
        provider = CHAT_PROVIDERS[self.provider]
        takes_default = provider.is_default_origin(self.address) or is_loopback_url(self.address)
        return self.api_key_env or (provider.key_variable if takes_default else None)

    @property
    def needs_key(self) -> bool:
        """Whether a call without a key is an error."""
        provider = CHAT_PROVIDERS[self.provider]
        is_optional = provider.key_optional and not provider.is_default_origin(self.address)
        return self.api_key_env is not None or not (is_optional or provider.key_variable is None)


def check_key_destination(url: str, variable: str | None) -> None:
    """Raise ValueError if one provider's key would be sent to another provider."""
    if variable is None or all(one.key_variable != variable for one in PROVIDERS.values()):
        return
    owners = [one for one in PROVIDERS.values() if one.owns_host(url)]
    if owners and all(one.key_variable != variable for one in owners):
        raise ValueError(
            f"api_key_env would send {variable} to {owners[0].default_url}; "
            "name the variable that holds that provider's key"
        )
