"""Fills a chat system's messages and tools for each case."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.models.base import ChatRequest
from oloproof_runner.systems.chat.messages import MAX_DEPTH, as_message, as_tools
from oloproof_runner.systems.chat.options import ChatConfig
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import map_texts
from oloproof_runner.values.templates import JsonTemplate, Template


def entries_of(options: ChatConfig) -> list[Any]:
    """Return the templates of the messages in order. A string stands for a case's messages."""
    first = [{"role": "system", "content": options.system_prompt}] if options.system_prompt else []
    last = [{"role": "user", "content": options.user}] if options.user else []
    return [*first, *options.messages, *last]


class Conversation:
    """Each method raises ValueError for a case that cannot be sent, and quotes no value."""

    def __init__(self, options: ChatConfig, variables: Mapping[str, str] | None = None) -> None:
        """Without `variables`, `${NAME}` stays as it is written."""
        self._options, self._entries = options, entries_of(options)
        self._parse = cache(partial(Template.parse, variables=variables))
        self._tools = JsonTemplate(options.tools or [], variables)

    def request(self, scenario: Scenario) -> ChatRequest:
        options, tools = self._options, self.tools(scenario)
        return ChatRequest(
            self.messages(scenario), options.temperature, options.max_tokens, tools=tools
        )

    def messages(self, scenario: Scenario) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = []
        for entry in self._entries:
            if isinstance(entry, str):
                messages += self._from_case(entry, scenario, _as_messages)
            else:
                # Always as text, so that no value becomes a list of parts.
                filled = map_texts(lambda text: self._parse(text).fill(scenario), entry)
                messages.append(as_message(filled))
        if isinstance(last := self._entries[-1], str):
            _require_question(messages, self._parse(last).fields[0])
        return messages

    def tools(self, scenario: Scenario) -> list[dict[str, Any]]:
        if isinstance(self._options.tools, str):
            return self._from_case(self._options.tools, scenario, as_tools)
        return as_tools(self._tools.fill(scenario))

    def _from_case(
        self, placeholder: str, scenario: Scenario, convert: Callable[[Any], list[dict[str, Any]]]
    ) -> list[dict[str, Any]]:
        template = self._parse(placeholder)
        [value] = template.values(scenario)
        if isinstance(value, str):  # A CSV cell holds its list as JSON.
            with suppress(ValueError):
                value = jsontext.parse(value, MAX_DEPTH)
        try:
            return convert(value)
        except ValueError as error:
            raise ValueError(f"{template.fields[0]}: {error}") from error


def _require_question(messages: list[dict[str, Any]], field: str) -> None:
    """A transcript often ends with the right answer, which the model must not be shown."""
    if not messages or messages[-1]["role"] not in ("user", "tool"):
        raise ValueError(
            f"{field} does not end with a user's message or a tool's result; "
            "move the reply that is expected to `expected`"
        )


def _as_messages(given: Any) -> list[dict[str, Any]]:
    if not isinstance(given, list):
        raise ValueError("is not a list of messages; give a list of {role, content}")
    messages = []
    for number, one in enumerate(given, 1):
        try:
            messages.append(as_message(one))
        except ValueError as error:
            raise ValueError(f"message {number} {error}") from error
    return messages
