"""`system.chat`: a prompt that is sent to a chat model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from oloproof_runner.errors import OptionError
from oloproof_runner.net.urls import is_loopback_url
from oloproof_runner.systems.chat.options import EXTRA_KEYS, TEMPLATE_KEYS, ChatConfig
from oloproof_runner.systems.kind import AnswerSource, SystemKind

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention


@dataclass(frozen=True)
class ChatKind(SystemKind[ChatConfig]):
    key = "chat"
    options_type = ChatConfig
    confined = True
    input_templates = (*TEMPLATE_KEYS, *EXTRA_KEYS)
    variable_templates = (*input_templates, "base_url")
    artifacts_key = "system.chat.tools"

    def __post_init__(self) -> None:
        if not self.options.api.uses_http:
            vars(self)["source"] = AnswerSource.PYTHON

    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        from oloproof_runner.systems.chat.system import open_chat

        return await open_chat(self, environment)

    @property
    def needs_version(self) -> bool:
        return False

    @property
    def artifact_kinds(self) -> list[str]:
        trajectory = ["agent_trajectory/v1"] if self.options.has_tools else []
        return [*self.config.records, "reasoning/v1", *trajectory]

    @property
    def requested_model(self) -> str | None:
        return self.config.priced_as or self.options.model

    def with_files(self, read: Callable[[str], str]) -> ChatConfig:
        from oloproof_runner.systems.chat.files import READERS

        options = self.options
        for key, parse in READERS.items():
            if name := getattr(options, f"{key}_file"):
                try:
                    value = parse(name, read(name))
                except ValueError as error:
                    raise OptionError(f"{key}_file", str(error)) from error
                options = options.model_copy(update={key: value, f"{key}_file": None})
        return options

    def field_checks(self) -> Iterator[tuple[str, Callable[[Any], object]]]:
        from oloproof_runner.systems.chat.conversation import Conversation
        from oloproof_runner.systems.chat.extras import value_checks

        yield from value_checks(self.options)
        conversation = Conversation(self.options)
        if self.options.messages:
            yield "messages", conversation.messages
        if self.options.tools:
            yield "tools", conversation.tools

    def variables(self) -> list[str]:
        key = self.options.key_variable if self.options.needs_key else None
        return [*super().variables(), *filter(None, [key])]

    def target(self, root: Path) -> object:
        folder = root if self.source is AnswerSource.PYTHON else None
        return self._request(), folder

    def may_send_same_request(self, other: SystemKind[Any]) -> bool:
        """No repository builds a provider's own service, so an unchanged prompt can be compared."""
        if self.options.is_hosted:
            return False
        if isinstance(other, ChatKind):
            return self._request() == other._request()
        return super().may_send_same_request(other)

    def _request(self) -> tuple[object, ...]:
        """Return what is sent and where, whichever keys it is written with."""
        from oloproof_runner.systems.chat.conversation import entries_of

        options = self.options
        port = urlsplit(options.address).port if is_loopback_url(options.address) else None
        settings = options.tools, options.temperature, options.max_tokens
        return options.model_identity(), port, entries_of(options), settings


KIND = ChatKind
