"""The `system:` section: the common keys, and one key for each kind of system."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model, model_validator

from oloproof_runner.systems.kind import CallSetting, SystemKind
from oloproof_runner.systems.options import SystemOptions
from oloproof_runner.systems.registry import SYSTEM_KINDS

# A type checker does not see the kinds' keys, so code has to go through `SystemConfig.kind`.
if TYPE_CHECKING:
    _WithKindKeys = SystemOptions
else:
    _WithKindKeys = create_model(
        "_WithKindKeys",
        __base__=SystemOptions,
        **{
            key: (kind.options_type | None, Field(default=None, description=kind.description))
            for key, kind in SYSTEM_KINDS.items()
        },
    )


class SystemConfig(_WithKindKeys):
    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if len(self._given_kinds()) != 1:
            keys = ", ".join(SYSTEM_KINDS)
            raise ValueError(f"a system has one kind; give it exactly one of {keys}")
        if self.kind.needs_version and self.setting("version") is None:
            raise ValueError(
                "a system that calls a server needs a version, since nothing else shows that the "
                "server changed; add version: '1'"
            )
        return self

    def _given_kinds(self) -> list[str]:
        return [key for key in SYSTEM_KINDS if getattr(self, key) is not None]

    @property
    def kind(self) -> SystemKind[Any]:
        [key] = self._given_kinds()
        return SYSTEM_KINDS[key](self, getattr(self, key))

    def setting(self, key: CallSetting) -> Any:
        return self.kind.setting(key)
