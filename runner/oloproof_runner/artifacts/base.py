"""The base class and the field types of all typed artifacts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, Strict

from oloproof_gatekeeper.base_model import Model


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Id = Annotated[str, BeforeValidator(_number_as_text)]
# Strict, because a string for a flag, or a boolean for a number, is a mistake in the app.
Count = Annotated[int, Strict(), Field(ge=0)]
Rank = Annotated[int, Strict(), Field(ge=1)]
Number = Annotated[float, Strict()]
Milliseconds = Annotated[float, Strict(), Field(ge=0)]
Flag = Annotated[bool, Strict()]


class ArtifactModel(Model):
    """Rejects unknown keys, or a misspelt `truncated` would make a trajectory look complete."""
