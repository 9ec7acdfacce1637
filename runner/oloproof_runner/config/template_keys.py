"""Says which keys of a config are templates, and fills what is known while the config loads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from oloproof_runner.config.document import Where
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.privacy.template_variables import may_be_a_key
from oloproof_runner.systems.registry import SYSTEM_KINDS
from oloproof_runner.values import env_variables
from oloproof_runner.values.placeholders import find

_CASE_KEYS = {
    ("system", key, name) for key, kind in SYSTEM_KINDS.items() for name in kind.input_templates
}
_VARIABLE_KEYS = {
    ("system", key, name) for key, kind in SYSTEM_KINDS.items() for name in kind.variable_templates
}


def is_version(where: Where) -> bool:
    if where[0] != "system" or where[-1] != "version":
        return False
    return len(where) == 2 or (len(where) == 3 and where[1] in SYSTEM_KINDS)


def system_fills_fields(where: Where) -> bool:
    return where[:3] in _CASE_KEYS


def fills_variables(where: Where) -> bool:
    """Whether a system fills variables here."""
    return where[:3] in _VARIABLE_KEYS or is_version(where)


def _judges(value: Any, where: Where = ("evaluators",)) -> Iterator[tuple[Where, BaseModel]]:
    """Yield each evaluator in a list, and each stage or model in one, with its place."""
    if isinstance(value, Evaluator):
        yield where, value
        for name, part in value:
            if isinstance(part, Evaluator | ChatModelConfig):
                yield (*where, name), part
    elif isinstance(value, Sequence):
        for index, part in enumerate(value):
            yield from _judges(part, (*where, index))


def judge_variable_keys(evaluators: Any) -> Iterator[Where]:
    """Yield the place of each option in which a judge fills variables."""
    for where, judge in _judges(evaluators):
        if isinstance(judge, ChatModelConfig):
            yield from ((*where, name) for name in ("headers", "query", "parameters"))


def judge_templates(evaluators: Any) -> Iterator[tuple[Where, str]]:
    """Yield each rubric and question, with its place."""
    for where, judge in _judges(evaluators):
        for name in getattr(judge, "case_templates", ()):
            if text := getattr(judge, name):
                yield (*where, name), text


def replace_texts(value: Any, where: Where, change: Callable[[Where, str], str]) -> Any:
    """Return a model or a JSON value with its strings changed. An unchanged part is not copied."""
    if isinstance(value, str):
        return value if (text := change(where, value)) == value else text
    if isinstance(value, BaseModel | dict):
        parts: dict[Any, Any] = dict(value)
    elif isinstance(value, list):
        parts = dict(enumerate(value))
    else:
        return value
    changed = {
        key: new
        for key, part in parts.items()
        if (new := replace_texts(part, (*where, key), change)) is not part
    }
    if not changed:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    return parts | changed if isinstance(value, dict) else list((parts | changed).values())


def expand_version(text: str, variables: Mapping[str, str]) -> str:
    """Return a version with its variables' values, or as it is if one of them is not set."""
    names = env_variables.variables(text)
    if key := next(filter(may_be_a_key, names), None):
        raise ValueError(f"{key} may hold a key, and every report shows the version; use another")
    if not names or env_variables.unset(text, variables):
        return text
    # A runner service or a workspace loads the config again.
    version = env_variables.expand(text, {name: variables[name].strip() or "\n" for name in names})
    if any(find(version)) or not version.isprintable():
        message = f"the value of {' or '.join(names)} is not a version"
        raise ValueError(f"{message}; give one line of text with no placeholder")
    return version
