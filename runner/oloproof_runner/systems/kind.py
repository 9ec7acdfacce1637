"""The base class of a kind of system, such as `http` or `callable`.

Code outside this package asks the kind what it needs to know. Every default here is the cautious
answer, so a kind that overrides nothing is never trusted more than it should be.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from pydantic_core import to_jsonable_python

from oloproof_runner.privacy.template_variables import answer_variables
from oloproof_runner.systems.options import CallOptions, SystemOptions, strings_in
from oloproof_runner.values import env_variables
from oloproof_runner.values.templates import Row, fields_in

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention

Options = TypeVar("Options")
CallSetting = Literal["version", "max_retry_wait_s", "rate_limit", "abort_after_errors"]
# A path of keys below the kind's own key.
OptionPath = tuple[str, ...]


class AnswerSource(Enum):
    SERVER = auto()
    """Something outside the project, which can change without our seeing it."""
    PYTHON = auto()
    """The project's Python, run by a host that tracks what it reads."""
    RECORDING = auto()
    """A file of answers that were given earlier."""


@dataclass(frozen=True)
class SystemKind(ABC, Generic[Options]):
    """A subclass defines a kind. An instance is one `system:` section of that kind."""

    config: SystemOptions
    options: Options
    """The value of the kind's own key."""

    key: ClassVar[str]
    """The key under `system:`."""
    options_type: ClassVar[Any]
    """The type that validates the key's value, usually a Model."""
    description: ClassVar[str | None] = None
    """The key's description in the JSON Schema."""
    source: ClassVar[AnswerSource] = AnswerSource.SERVER
    confined: ClassVar[bool] = False
    """Whether it reaches files, Python and variables only through the Environment.

    That is how a runner service enforces its operator's limits, so it refuses other kinds.
    """
    input_templates: ClassVar[tuple[str, ...]] = ()
    """The options in which it fills a case's fields and `{{file:PATH}}`."""
    variable_templates: ClassVar[tuple[str, ...]] = ()
    """The options in which it fills `${NAME}`. Elsewhere that is a config error."""
    artifacts_key: ClassVar[str] = "system.records"
    """Where a user declares an artifact."""
    decorator_declares_artifacts: ClassVar[bool] = False
    """Whether the artifacts are known only after the user's code is imported."""

    @abstractmethod
    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        """Return the system, ready for calls, or raise ConfigError.

        Register whatever must be closed with `environment.resources`.
        """

    def setting(self, key: CallSetting) -> Any:
        own = getattr(self.options, key) if isinstance(self.options, CallOptions) else None
        return own or getattr(self.config, key)

    @property
    def needs_version(self) -> bool:
        return self.source is AnswerSource.SERVER

    @property
    def artifact_kinds(self) -> list[str]:
        return self.config.records

    @property
    def command_key(self) -> str | None:
        """The key of a command that it runs, which services and managed jobs refuse."""
        return None

    def files(self) -> dict[OptionPath, str]:
        """Return the files that the options name, which must exist."""
        return {}

    @property
    def requested_model(self) -> str | None:
        """The model whose price applies to its tokens. Without a price, the served one's does."""
        return self.config.priced_as

    @property
    def reports_model(self) -> bool:
        """Whether a call may record the model that served it."""
        return True

    def unreported_usage(self) -> set[str]:
        """Return the measurements, such as `cost_usd`, that its `usage` option leaves unset."""
        return set()

    def with_files(self, read: Callable[[str], str]) -> Options:
        """Return the options with the files that they name read in, or raise OptionError.

        `read` returns a file's text, or raises ValueError for one that a system may not see.
        """
        return self.options

    def fields(self) -> dict[str, str]:
        """Map each field that its templates read in a case to an option that reads it."""
        options = self.input_templates
        return {path: name for name in options for path in fields_in(getattr(self.options, name))}

    def field_checks(self) -> Iterator[tuple[str, Callable[[Row], object]]]:
        """Yield each option that cannot take every value, with a check that raises ValueError."""
        return iter(())

    def answer_variables(self) -> list[str]:
        """Return the variables that are neither credentials nor in a header."""
        names = (name for name in self.variable_templates if name != "headers")
        return answer_variables({name: getattr(self.options, name) for name in names})

    def variable_texts(self) -> Iterator[tuple[OptionPath, str]]:
        """Yield each text of the `variable_templates`, with its place."""
        for name in self.variable_templates:
            value = to_jsonable_python(getattr(self.options, name))
            if isinstance(value, dict):
                yield from (((name, k), text) for k in value for text in strings_in(value[k]))
            else:
                yield from (((name,), text) for text in strings_in(value))

    def variables(self) -> list[str]:
        """Return the names of the environment variables that the options read."""
        return [name for _, text in self.variable_texts() for name in env_variables.variables(text)]

    def target(self, root: Path) -> object:
        """Return a value that is equal for two configs if the same thing would answer both.

        A baseline with the candidate's target is refused, so leave out every option that cannot
        change an answer.
        """
        options = to_jsonable_python(self.options, exclude={*CallOptions.model_fields, "timeout_s"})
        return self.key, options, None if self.source is AnswerSource.SERVER else root

    def may_send_same_request(self, other: "SystemKind[Any]") -> bool:
        """Whether both might send the same request to one server."""
        return self.source is other.source is AnswerSource.SERVER
