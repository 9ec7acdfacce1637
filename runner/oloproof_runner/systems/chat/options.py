"""The keys under `system.chat`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.registry import CHAT_PROVIDERS
from oloproof_runner.systems.chat.address import BaseUrlTemplate
from oloproof_runner.systems.chat.messages import MESSAGE_KEYS, as_message, as_tools
from oloproof_runner.values.templates import SYSTEM_FIELD, fields_in

TEMPLATE_KEYS = ("system_prompt", "messages", "user", "tools")
EXTRA_KEYS = ("headers", "query", "parameters")
_Text = Annotated[str, Field(pattern=r"\S")]
_FileName = Annotated[str, Field(min_length=1)]


def _check_message(entry: JsonValue) -> JsonValue:
    if isinstance(entry, str):
        if not SYSTEM_FIELD.fullmatch(entry):
            raise ValueError(
                'is not a message; write {role: user, content: ...}, or "{{input.history}}" for '
                "the messages of a case"
            )
        return entry
    as_message(entry)
    if isinstance(entry, dict) and (unknown := sorted(entry.keys() - MESSAGE_KEYS)):
        raise ValueError(f"has the unknown key {unknown[0]}; use {', '.join(MESSAGE_KEYS)}")
    return entry


class ChatConfig(ChatModelConfig):
    base_url: BaseUrlTemplate | None = None
    """Defaults to the provider's own address. It may contain ${NAME}."""
    system_prompt: _Text | None = None
    """A template for the system message."""
    system_prompt_file: _FileName | None = None
    """A UTF-8 file that holds `system_prompt`, relative to the config."""
    messages: list[Annotated[JsonValue, AfterValidator(_check_message)]] | str = []
    """Sent before `user`. An entry such as "{{input.history}}" stands for a case's messages."""
    user: _Text | None = None
    """A template for the last message, such as "{{input.question}}"."""
    tools: list[JsonValue] | str | None = None
    """The functions that the model may call, or a field of the case that lists them."""
    tools_file: _FileName | None = None
    """A JSON file that holds `tools`, relative to the config."""
    temperature: float | None = Field(default=None, ge=0)
    """Defaults to the provider's own."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Defaults to the provider's own."""
    timeout_s: float = Field(default=120, gt=0)
    """The limit for one request, including its response."""
    incomplete_replies: Literal["missing", "answer"] = "missing"
    """With `answer`, the text of a refusal, a cut-off reply or a tool call is scored as it is."""

    @field_validator("messages", mode="before")
    @classmethod
    def _as_list(cls, messages: Any) -> Any:
        return [messages] if isinstance(messages, str) else messages

    @field_validator("tools")
    @classmethod
    def _check_tools(cls, tools: Any) -> Any:
        if tools is not None and not (isinstance(tools, str) and SYSTEM_FIELD.fullmatch(tools)):
            as_tools(tools)
        return tools

    @model_validator(mode="after")
    def _check_conversation(self) -> Self:
        for key in ("system_prompt", "tools"):
            if getattr(self, key) is not None and getattr(self, f"{key}_file"):
                raise ValueError(f"has both {key} and {key}_file; keep one")
        if not (self.user or self.messages):
            raise ValueError('has no message to send; add user: "{{input.question}}", or messages')
        return self

    @property
    def has_tools(self) -> bool:
        return self.tools is not None or self.tools_file is not None

    @property
    def tools_vary(self) -> bool:
        return bool(fields_in(self.tools))

    @property
    def is_hosted(self) -> bool:
        """Whether the address is a provider's own service, which no repository builds."""
        return any(provider.owns_host(self.address) for provider in CHAT_PROVIDERS.values())
