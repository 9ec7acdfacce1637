import ast
import inspect
import textwrap
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler


class Model(BaseModel):
    """Base of every file and wire model: immutable, finite, and closed to unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        # Most commands use few models, and building them all is a large part of start-up.
        defer_build=True,
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        """Describe each field by its docstring.

        pydantic's `use_attribute_docstrings` would parse the source of every model at start-up.
        """
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, field in cls.model_fields.items():
            owner = next(one for one in cls.__mro__ if name in inspect.get_annotations(one))
            text = _field_docstrings(owner).get(name)
            if text and (key := field.alias or name) in properties:
                properties[key].setdefault("description", text)
        return schema


def is_unset(value: object) -> bool:
    """For `exclude_if`: a key that is left out of dumps while unset changes no identity."""
    return value is None


@cache
def _field_docstrings(model: type) -> dict[str, str]:
    found = {}
    # A model made at run time has no source.
    with suppress(OSError):
        body = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0]
        for pair in pairwise(getattr(body, "body", ())):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
