"""The options that select a model, and the rules for which key may be sent to which address."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from oloproof_gatekeeper.base_model import is_unset
from oloproof_runner.models.addresses import portable_url
from oloproof_runner.models.base import ChatProvider, without_none
from oloproof_runner.models.options import RequestOptions
from oloproof_runner.models.registry import CHAT_PROVIDERS, PROVIDERS
from oloproof_runner.net.urls import is_loopback_url, parse_base_url, parse_url
from oloproof_runner.values.code_references import Reference
from oloproof_runner.values.dotted_paths import ABSENT, pick


def check_base_url(url: str) -> str:
    # The URL may hold a password, so no message repeats it.
    if "${" in url:
        raise ValueError(
            "takes no variable, since a judge is validated at one address; "
            "write the address itself, and give another with --set"
        )
    parts = parse_url(url)
    if parts and ("@" in parts.netloc or "?" in url or "#" in url):
        raise ValueError("must not have a user, a query or a fragment; use api_key_env or query")
    if parse_base_url(url) is None or " " in url:
        raise ValueError("not an HTTP URL; write it like http://localhost:8080/v1")
    return url.rstrip("/")


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("not the name of a variable; write the name, like JUDGE_KEY, not the key")
    return name


BaseUrl = Annotated[str, AfterValidator(check_base_url)]
VariableName = Annotated[str, AfterValidator(_check_variable_name)]

if TYPE_CHECKING:
    ChatProviderName = str
    LogprobsProviderName = str
else:
    ChatProviderName = Literal[tuple(CHAT_PROVIDERS)]
    LogprobsProviderName = Literal[tuple(n for n, p in CHAT_PROVIDERS.items() if p.has_logprobs)]


class ChatModelConfig(RequestOptions):
    provider: ChatProviderName
    model: str = Field(min_length=1)
    base_url: BaseUrl | None = None
    """Defaults to the provider's own address."""
    api_key_env: VariableName | None = None
    """The variable that holds the key. The default key is sent only to its provider or loopback."""
    timeout_s: float = Field(default=60, gt=0)
    """The limit for one request, including its response."""
    parameters: dict[str, JsonValue] = Field(default={}, exclude_if=lambda value: not value)
    """Added to each request's body, in the provider's own terms. Texts may contain ${NAME}."""
    region: str | None = Field(default=None, exclude_if=is_unset)
    """For bedrock. Defaults to that of the model's ARN, then to AWS_REGION, then the profile's."""
    # Dumps have it under `query`. A plugin judge inherits it, and may not have `exclude=True`.
    api_version: str | None = Field(default=None, exclude_if=lambda _: True)
    """For azure_openai: short for `query: {api-version: ...}`."""
    function: Reference | None = Field(default=None, exclude_if=is_unset)
    """For python: `module:name`, imported from the project's folder."""

    @model_validator(mode="before")
    @classmethod
    def _put_api_version_in_query(cls, options: Any) -> Any:
        if not isinstance(options, dict) or not isinstance(options.get("api_version"), str):
            return options
        if not isinstance(query := options.get("query", {}), dict):
            return options
        if query.get("api-version", options["api_version"]) != options["api_version"]:
            raise ValueError("api_version is also set under query; keep one")
        return options | {"query": query | {"api-version": options["api_version"]}}

    @model_validator(mode="after")
    def _check_address_and_key(self) -> Self:
        provider = self.api
        for other in CHAT_PROVIDERS.values():
            for key in other.own_keys:
                if other is not provider and getattr(self, key) is not None:
                    raise ValueError(f"{key} is only for provider: {other.name}; remove it")
        provider.check(self)
        if not self.address and provider.uses_http:
            raise ValueError(f"{provider.name} has no default address; add base_url")
        check_key_destination(self.address, self.api_key_env)
        for name in self.variables:
            check_key_destination(self.address, name, f"${{{name}}}")
        if self.key_variable is None and self.needs_key:
            raise ValueError(
                f"{provider.key_variable} is sent only to its provider's own address by default; "
                "set api_key_env to the variable that holds the key for this base_url"
            )
        return self

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        # Servers written in Go read a key in any letter case.
        reserved = set(map(str.lower, self.api.reserved_keys))
        if key := next((key for key in self.parameters if key.lower() in reserved), None):
            raise ValueError(
                f"parameters cannot set {key}, since it would change which model is asked, "
                "what it is asked or how the reply is read; remove it"
            )
        for name in self.set_by_parameters & self.model_fields_set:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is also set under parameters; keep one")
        return self

    @property
    def api(self) -> ChatProvider:
        return CHAT_PROVIDERS[self.provider]

    @property
    def address(self) -> str:
        return self.api.address(self)

    @property
    def set_by_parameters(self) -> set[str]:
        """Which of `temperature` and `max_tokens` are under `parameters`, by any name."""
        paths = {
            "temperature": [self.api.temperature_path],
            "max_tokens": self.api.max_tokens_paths,
        }
        return {
            name
            for name in paths
            if any(pick(self.parameters, path) is not ABSENT for path in paths[name])
        }

    @property
    def key_variable(self) -> str | None:
        takes_default = self.api.is_default_origin(self.address) or is_loopback_url(self.address)
        takes_default = takes_default and not self._has_key_header
        return self.api_key_env or (self.api.key_variable if takes_default else None)

    @property
    def needs_key(self) -> bool:
        """Whether a call without a key is an error."""
        is_optional = self.api.key_optional and not self.api.is_default_origin(self.address)
        is_optional = is_optional or self.api.key_variable is None or self._has_key_header
        return self.api_key_env is not None or not (is_optional or self.api.signing_variables)

    @property
    def _has_key_header(self) -> bool:
        """Whether `headers` replaces the header that would carry the key."""
        carriers = (name for name, value in self.api.headers("\0").items() if "\0" in value)
        # Azure and Anthropic also take a bearer token in place of their own header.
        names = {"authorization", *map(str.lower, carriers)}
        return not names.isdisjoint(map(str.lower, self.headers))

    def model_identity(self) -> dict[str, Any]:
        """Return the keys of this class that can change an answer, with no secret."""
        chosen = {"provider": self.api.same_as or self.provider, "model": self.model}
        chosen |= without_none(function=self.function)
        added = {"parameters": dict(sorted(self.parameters.items()))} if self.parameters else {}
        # A model's ID names the same model in every region.
        address = portable_url(self.model_copy(update={"region": None}).address)
        return chosen | {"base_url": address} | self.request_identity() | added


def check_key_destination(url: str, variable: str | None, key: str = "api_key_env") -> None:
    """Raise ValueError if one provider's key would be sent to another provider."""
    if variable is None or all(one.key_variable != variable for one in PROVIDERS.values()):
        return
    owners = [one for one in PROVIDERS.values() if one.owns_host(url)]
    if owners and all(one.key_variable != variable for one in owners):
        raise ValueError(
            f"{key} would send {variable} to {owners[0].default_url or owners[0].name}; "
            "name the variable that holds that provider's key"
        )
