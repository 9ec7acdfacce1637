"""Checks JSON against the types of the official `openai` and `anthropic` SDKs.

Importing either SDK takes a second or two, and pydantic neither looks inside an `Iterable` nor
refuses an unknown key there. So this imports only the modules that a type needs, and walks it.
"""

import collections.abc
import importlib
import importlib.util
import sys
import types
import typing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import typing_extensions

_ALIAS = "_types_of_"
_PACKAGES = ("", "types", "types.chat", "types.responses", "types.shared", "types.shared_params")
_SCALARS = {str: (str,), bool: (bool,), int: (int,), float: (int, float), type(None): (type(None),)}
_LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


@dataclass(frozen=True)
class Mismatch:
    kind: typing.Literal["unknown", "missing", "type", "value"]
    path: tuple
    expected: str = ""

    @property
    def dotted(self):
        return ".".join(map(str, self.path))

    @property
    def indexed(self):
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")


@cache
def sdk_type(name):
    """Return a type such as `openai.types.chat.chat_completion.ChatCompletion`."""
    sdk, module, attribute = name.split(".")[0], *name.rsplit(".", 1)
    root = Path(importlib.util.find_spec(sdk).origin).parent
    for package in _PACKAGES:
        # Empty packages under another name, whose `__init__` would import the whole SDK.
        empty = types.ModuleType(f"{_ALIAS}{sdk}.{package}".removesuffix("."))
        empty.__path__ = [str(root.joinpath(*package.split(".")))]
        sys.modules.setdefault(empty.__name__, empty)
    return getattr(importlib.import_module(_ALIAS + module), attribute)


def mismatch(value, type_name):
    """Return the first place where `value` departs from the SDK's type, or None."""
    return _walk(value, sdk_type(type_name), ())


@cache
def _fields(kind):
    """Return each key's type, and the keys that are required."""
    if hasattr(kind, "model_fields"):
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        hints = typing.get_type_hints(kind)
        named = {field.alias or name: hints[name] for name, field in kind.model_fields.items()}
        return named, [name for name, field in fields.items() if field.is_required()]
    hints = typing.get_type_hints(kind, include_extras=True)
    return hints, [name for name, hint in hints.items() if "Required[" in repr(hint)[:30]]


def _walk(value, kind, path):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return _walk(value, kind.__value__, path)
    if origin in (typing.Required, typing.Annotated):
        return _walk(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        return _walk_union(value, arguments, path)
    if origin in (typing.Literal, typing_extensions.Literal):
        fits = any(type(value) is type(each) and value == each for each in arguments)
        return None if fits else Mismatch("value", path, ", ".join(map(repr, arguments)))
    if kind in (object, typing.Any):
        return None
    if kind in _SCALARS:
        return None if type(value) in _SCALARS[kind] else Mismatch("type", path, kind.__name__)
    if origin in _LISTS:
        if not isinstance(value, list):
            return Mismatch("type", path, "list")
        return _first(_walk(item, arguments[0], (*path, at)) for at, item in enumerate(value))
    if not isinstance(value, dict):
        return Mismatch("type", path, "dict")
    if origin is dict:
        return _first(_walk(item, arguments[1], (*path, key)) for key, item in value.items())
    hints, required = _fields(kind)
    return (
        _first(_walk(item, hints[key], (*path, key)) for key, item in value.items() if key in hints)
        or _first(Mismatch("missing", (*path, key)) for key in required if key not in value)
        or _first(Mismatch("unknown", (*path, key)) for key in value if key not in hints)
    )


def _walk_union(value, members, path):
    found = []
    for member in members:
        if (each := _walk(value, member, path)) is None:
            return None
        found.append(each)
    # The member that was meant is the one whose tag fits, and that fits furthest down.
    return max(found, key=lambda each: (not _is_tag(each, path), len(each.path)))


def _is_tag(found, path):
    return found.path[len(path) :] in ((), ("type",), ("role",))


def _first(found):
    return next(filter(None, found), None)
