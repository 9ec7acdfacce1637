"""Finds the class behind an evaluator's `type`: a built-in one, or else an installed plugin.

To add a built-in type, put a module in this package with an `Evaluator` subclass that declares its
own `type`. Every module here is imported at start-up, so import heavy libraries in functions.
"""

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators import plugins
from oloproof_runner.evaluators.base import Evaluator, PreparedEvaluator
from oloproof_runner.evaluators.discovery import builtin_types
from oloproof_runner.runtime.environment import Environment

EVALUATOR_TYPES = builtin_types()
"""The built-in types. No plugin can replace one."""


def is_builtin(evaluator: Evaluator) -> bool:
    return type(evaluator) is EVALUATOR_TYPES.get(evaluator.type)


def _usable_plugin(name: str) -> plugins.Plugin | None:
    try:
        return plugins.load_plugin(name)
    except plugins.PluginError:
        return None


def recorded_class(name: str) -> type[Evaluator] | None:
    """Return the class of a type that a stored run names, or None if it cannot be loaded here."""
    if name in EVALUATOR_TYPES:
        return EVALUATOR_TYPES[name]
    plugin = _usable_plugin(name)
    return plugin.evaluator_class if plugin else None


def plugin_has_changed(name: str, version: str) -> bool:
    """Whether a stored evaluator is a plugin that has since been changed or uninstalled."""
    if name in EVALUATOR_TYPES:
        return False
    plugin = _usable_plugin(name)
    return plugin is None or not plugin.made(version)


def calls_model(name: str) -> bool:
    """Whether evaluators of a type may call a model. A type that is not installed may."""
    cls = recorded_class(name)
    return cls is None or cls.calls_model


def shown_artifacts(name: str) -> tuple[str, ...] | None:
    """Return the kinds of artifact that a labeller must see, or None for all that were recorded.

    A plugin must declare them itself, since it may read more than the class that it extends.
    """
    cls = recorded_class(name)
    if cls and (name in EVALUATOR_TYPES or "shown_artifacts" in vars(cls)):
        return cls.shown_artifacts
    return None


async def prepare_evaluator(evaluator: Evaluator, environment: Environment) -> PreparedEvaluator:
    """Make an evaluator ready for a run, or raise ConfigError."""
    if is_builtin(evaluator):
        return await evaluator.prepare(environment)
    plugin = None if evaluator.type in EVALUATOR_TYPES else plugins.load_plugin(evaluator.type)
    # The SDK can be given any subclass, and nothing would tie its version to its code.
    if plugin is None or plugin.evaluator_class is not type(evaluator):
        message = f"{type(evaluator).__name__} is neither built in nor an installed plugin"
        advice = (
            f"Give it a `type` of its own and list it under the entry point group {plugins.GROUP}, "
            "or write it as a function with @evaluator."
        )
        raise ConfigError(Problem(message, key="evaluators", suggestion=advice))
    return await plugin.prepare(evaluator, environment)
