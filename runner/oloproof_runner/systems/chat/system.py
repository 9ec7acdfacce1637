"""`system.chat`: sends each case's conversation to a chat model."""

from typing import Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.hosts.base import LoadedFunction
from oloproof_runner.models.chat import ChatClient
from oloproof_runner.net.retry import Attempt, AttemptError
from oloproof_runner.privacy.secrets import mask_url_keys
from oloproof_runner.privacy.template_variables import answer_variables, register
from oloproof_runner.records import Execution
from oloproof_runner.run_record import SystemRecord
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.chat.address import with_address
from oloproof_runner.systems.chat.conversation import Conversation
from oloproof_runner.systems.chat.extras import ExtrasTemplate
from oloproof_runner.systems.chat.options import EXTRA_KEYS, TEMPLATE_KEYS, ChatConfig
from oloproof_runner.systems.chat.replies import answer_of
from oloproof_runner.systems.function import PythonSystem, module_file
from oloproof_runner.systems.identity import system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.values import jsontext
from oloproof_runner.values.templates import fields_in

_DECLARED = {*TEMPLATE_KEYS, "temperature", "max_tokens", "incomplete_replies"}
# What an HTTP system calls the same errors. Reuse and resume go by those names.
_ERROR_KINDS = {"connection": "connection_error", "bad_reply": "error_body"}


async def open_chat(kind: SystemKind[ChatConfig], environment: Environment) -> LiveSystem:
    if not fields_in([getattr(kind.options, key) for key in TEMPLATE_KEYS]):
        message = "no message reads the case, so every case would get the same request"
        advice = 'Write a field of the case in two pairs of braces: user: "{{input.question}}"'
        raise ConfigError(Problem(message, key="system.chat", suggestion=advice))
    if function := kind.options.function:
        return _PythonChat(kind, environment, await environment.host.load(function, "system"))
    return _HttpChat(kind, environment)


def _declaration(options: ChatConfig) -> dict[str, Any]:
    """Return the options that can change an answer."""
    own = options.model_dump(mode="json", include=_DECLARED, exclude_none=True)
    return options.model_identity() | own


class _Chat(LiveSystem):
    def _connect(self, kind: SystemKind[ChatConfig], environment: Environment) -> None:
        options = with_address(kind.options, environment.variables)
        if "timeout_s" in kind.config.model_fields_set:
            own = options.timeout_s if "timeout_s" in options.model_fields_set else None
            timeout_s = min(filter(None, (own, kind.config.timeout_s)))
            options = options.model_copy(update={"timeout_s": timeout_s})
        self._options = options
        self._client = ChatClient(options, environment, role="system")
        self.endpoint = self._client.endpoint
        self._conversation = Conversation(options, environment.variables)
        reads_case = fields_in([getattr(options, key) for key in EXTRA_KEYS])
        self._extras = ExtrasTemplate(options, environment) if reads_case else None
        templates = {key: getattr(options, key) for key in TEMPLATE_KEYS}
        register(templates, environment.variables, environment.secrets)
        # Not the key's variable, which may have any name.
        self.variable_names = [*answer_variables(templates), *options.answer_variables]
        self.variable_names += answer_variables({"url": kind.options.base_url})

    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        try:
            request = self._conversation.request(scenario)
            if self._extras:
                request = request._replace(extras=self._extras.fill(scenario))
        except ValueError as error:
            message = f"case {scenario.id!r}: {error}"
            raise ContractError(Problem(message, key="system.chat")) from error
        try:
            reply = await self._client.attempt(request, attempt)
        except AttemptError as error:
            error.kind = _ERROR_KINDS.get(error.kind, error.kind)
            raise
        execution.latency_ms, execution.served_model = reply.elapsed_ms, reply.served_model or None
        return answer_of(reply, self._options)


class _HttpChat(_Chat):
    def __init__(self, kind: SystemKind[ChatConfig], environment: Environment) -> None:
        super().__init__(kind, environment)
        self._connect(kind, environment)
        options = kind.options
        # Unlike a judge's, it has a loopback port: two local servers are two systems.
        declaration = _declaration(options) | {"base_url": mask_url_keys(options.address)}
        # The order of a schema's properties can change an answer, and a digest ignores order.
        undisclosed = [options.address, jsontext.dumps(declaration)]
        record = system_record(kind, environment.root, declaration, undisclosed=undisclosed)
        self.record = _marked_if_external(record, kind)


def _marked_if_external(record: SystemRecord, kind: SystemKind[ChatConfig]) -> SystemRecord:
    """Note that no commit can change the server. That is no part of the identity."""
    if not (kind.config.external_server or kind.options.is_hosted):
        return record
    declaration = record.declaration | {"external_server": True}
    return record.model_copy(update={"declaration": declaration})


class _PythonChat(_Chat, PythonSystem):
    """The function's code, and what it reads, are tracked as a callable's are."""

    def __init__(
        self, kind: SystemKind[ChatConfig], environment: Environment, loaded: LoadedFunction
    ) -> None:
        super().__init__(kind, environment, loaded)
        self._connect(kind, environment)
        files = dict(loaded.fingerprint)
        code = files.pop(kind.options.function or "", None)
        declaration = _declaration(kind.options) | {"origin": module_file(environment.root, loaded)}
        undisclosed = [code, jsontext.dumps(declaration)]
        record = system_record(
            kind, environment.root, declaration, files=files, undisclosed=undisclosed
        )
        self.record = record.model_copy(update={"kind": "python_chat"})
