"""Finds the built-in evaluators: each class in this package that declares its own `type`."""

import inspect
import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from oloproof_runner import evaluators
from oloproof_runner.evaluators.base import Evaluator


def _builtin_classes() -> Iterator[type[Evaluator]]:
    for module in pkgutil.walk_packages(evaluators.__path__, f"{evaluators.__name__}."):
        for cls in list(vars(import_module(module.name)).values()):
            if (
                isinstance(cls, type)
                and cls.__module__ == module.name
                and issubclass(cls, Evaluator)
                and cls is not Evaluator
                and "type" in inspect.get_annotations(cls)
            ):
                yield cls


@cache
def builtin_types() -> dict[str, type[Evaluator]]:
    """Return the classes by type. It imports the whole package, so call it only in a function."""
    found: dict[str, type[Evaluator]] = {}
    for cls in _builtin_classes():
        if (other := found.setdefault(cls.model_fields["type"].default, cls)) is not cls:
            raise TypeError(f"{cls.__name__} and {other.__name__} declare the same type")
    # Messages give the first type as their example.
    return {name: found[name] for name in ("exact_match", *sorted(found))}
