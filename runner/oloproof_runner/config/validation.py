"""Builds models from a document part by part, so that one mistake does not hide the others.

It works from the models' own fields, so a new key or type needs no change here.
"""

import math
from collections.abc import Mapping
from difflib import get_close_matches
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Final, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import ErrorDetails

from oloproof_runner.config.document import ConfigDocument, Where
from oloproof_runner.config.messages import explain, reported_place
from oloproof_runner.config.metrics import METRIC_TYPES, Metric
from oloproof_runner.config.unsupported import is_unsupported_key, is_unsupported_type
from oloproof_runner.config.yaml_reader import BOOLEAN_WORDS, EXPONENT, AmbiguousScalar
from oloproof_runner.errors import Problem, did_you_mean, misspelled
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.plugins import PluginError, installed_names, load_plugin
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES

M = TypeVar("M", bound=BaseModel)
# Replaces a value whose problem has been reported.
REPORTED: Final = object()
REGISTRIES: dict[type, Mapping[str, type[BaseModel]]] = {
    Evaluator: EVALUATOR_TYPES,
    Metric: METRIC_TYPES,
}


def alternatives(annotation: Any) -> list[Any]:
    """Flatten a field's type into the plain types that it allows. `Any` stands for free JSON."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is JsonValue:
        return [Any]
    if origin is Annotated:
        return alternatives(arguments[0])
    if origin in (Union, UnionType):
        return [plain for argument in arguments for plain in alternatives(argument)]
    if origin is Literal:
        return [type(argument) for argument in arguments]
    return [annotation]


def models_among(types: list[Any]) -> list[type[BaseModel]]:
    return [t for t in types if isinstance(t, type) and issubclass(t, BaseModel)]


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    """Return a model's keys as files spell them, each with its type."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _maps_with(key: str, types: Mapping[str, Any]) -> list[str]:
    """Return the keys whose value is a map that takes this key."""
    return [
        parent
        for parent, annotation in types.items()
        if any(key in keys_of(model) for model in models_among(alternatives(annotation)))
    ]


class Validator:
    def __init__(self, document: ConfigDocument, problems: list[Problem]) -> None:
        self._document, self._problems = document, problems

    def report(self, where: Where, message: str, advice: str) -> object:
        self._problems.append(self._document.problem(where, message, advice))
        return REPORTED

    def build(
        self, model: type[M], given: Any, where: Where = ()
    ) -> tuple[M | None, dict[str, Any]]:
        """Return the model if it could be built, and in any case the parts that could."""
        if not isinstance(given, Mapping):
            keys = ", ".join(list(keys_of(model))[:4])
            self.report(where, "must be a map", f"Write `key: value` lines, for keys like {keys}.")
            return None, {}
        types = keys_of(model)
        parts = {
            key: self._convert(types[key], value, (*where, key))
            for key, value in given.items()
            if key in types
        }
        unknown = [str(key) for key in given if key not in types]
        meant = [self._report_unknown(key, model, given, where) for key in unknown]
        # A misspelt key must not also be reported as missing, or fall back to its default.
        parts |= {key: REPORTED for key in meant if key}
        try:
            built = model.model_validate(parts)
        except ValidationError as error:
            self._report_errors(error.errors(), parts, where, hide_whole=bool(unknown))
            return None, parts
        return None if _contains_reported(parts) else built, parts

    def _report_unknown(
        self, key: str, model: type[BaseModel], given: Mapping[str, Any], where: Where
    ) -> str | None:
        types = keys_of(model)
        if is_unsupported_key(where, key):
            self.report((*where, key), "this key is not supported", "Remove it.")
            return None
        name, colon, _ = key.partition(":")
        if colon and name in types:
            self.report((*where, key), "unknown key", "Put a plain space after the colon.")
            return None if name in given else name
        if issubclass(model, Evaluator) and (parents := _maps_with(key, types)):
            advice = f"Put it under {' or '.join(parents)}, as in `{parents[0]}: {{{key}: ...}}`."
            self.report((*where, key), "unknown key", advice)
            return None
        free = [known for known in types if known not in given]
        close = get_close_matches(key.lower(), free, n=1)
        self.report((*where, key), "unknown key", did_you_mean(key, close or types))
        return close[0] if close else None

    def _report_errors(
        self, errors: list[ErrorDetails], parts: dict[str, Any], where: Where, *, hide_whole: bool
    ) -> None:
        placed = [(reported_place(error, parts), error) for error in errors]
        # A union gives an error for each branch. Only the deepest, most specific one is kept.
        inner = {place[:length] for place, _ in placed for length in range(len(place))}
        seen: set[Where] = set()
        for place, error in placed:
            if place in seen or place in inner or (hide_whole and not place):
                continue
            seen.add(place)
            if error["type"] == "missing" or not _contains_reported(error["input"]):
                self._problems.append(explain(error, self._document, (*where, *place)))

    def _convert(self, annotation: Any, value: Any, where: Where) -> Any:
        types = alternatives(annotation)
        models = models_among(types)
        if isinstance(value, BaseModel) or value is None:
            return value
        if models and (isinstance(value, Mapping) or len(models) == len(types)):
            return self._nested(models, value, where)
        if isinstance(value, Mapping):
            item = _item_type(types, dict)
            return (
                {k: self._convert(item, v, (*where, k)) for k, v in value.items()}
                if item
                else value
            )
        if isinstance(value, list | tuple):
            item = _item_type(types, list) or _item_type(types, tuple)
            return (
                [self._convert(item, v, (*where, i)) for i, v in enumerate(value)]
                if item
                else value
            )
        return self._scalar(types, value, where)

    def _nested(self, models: list[type[BaseModel]], value: Any, where: Where) -> Any:
        choices = REGISTRIES.get(models[0])
        if choices is None and len(models) > 1:
            choices = {model.model_fields["type"].default: model for model in models}
        if choices is None:
            return self.build(models[0], value, where)[0] or REPORTED
        if not isinstance(value, Mapping):
            example = f"Write it like `type: {next(iter(choices))}`, with its options below."
            return self.report(where, "must be a map", example)
        name, place = value.get("type"), (*where, "type")
        if not isinstance(name, str):
            return self.report(place, "is required", f"Choose from: {', '.join(choices)}.")
        if name in choices:
            return self.build(choices[name], value, where)[0] or REPORTED
        names = list(choices)
        if models[0] is Evaluator:
            try:
                plugin = load_plugin(name)
            except PluginError as error:
                return self.report(place, error.message, error.advice)
            if plugin:
                return self.build(plugin.evaluator_class, value, where)[0] or REPORTED
            names += (one for one in installed_names() if one not in choices)
        if is_unsupported_type(name):
            return self.report(place, f"{name} is not supported", "Remove this entry.")
        meant = misspelled(name, names)
        advice = f"Did you mean {meant!r}?" if meant else f"Choose from: {', '.join(names)}."
        if not meant and models[0] is Evaluator:
            advice += " For any other check, write a function and use `type: python`."
        return self.report(place, f"unknown type {name!r}", advice)

    def _scalar(self, types: list[Any], value: Any, where: Where) -> Any:
        free = Any in types
        numeric = int in types or float in types
        if isinstance(value, AmbiguousScalar):
            text = str(value)
            # Nothing interprets these two keys, so their values are kept as they were typed.
            is_opaque = where[:2] == ("system", "config") or where[:1] == ("export_key",)
            if is_opaque or (str in types and not numeric):
                return text
            if text.lower() in BOOLEAN_WORDS and bool in types:
                return BOOLEAN_WORDS[text.lower()]
            if EXPONENT.fullmatch(text):
                value = float(text)
            elif free or (numeric and text.lower() not in BOOLEAN_WORDS):
                return self.report(where, *_ambiguity_message(text, free))
            else:
                return text
        if isinstance(value, float) and not math.isfinite(value):
            return self.report(where, "must be a finite number", "If it is a string, quote it.")
        if isinstance(value, bool) and numeric and not (free or bool in types):
            return self.report(where, f"must be a number, not {value}".lower(), "Write a number.")
        return value.value if isinstance(value, Enum) else value


def _ambiguity_message(text: str, may_be_text: bool) -> tuple[str, str]:
    if text.lower() in BOOLEAN_WORDS:
        boolean = str(BOOLEAN_WORDS[text.lower()]).lower()
        return f"{text} can be a boolean or a string", f"Write {boolean}, or '{text}' in quotes."
    base = "base 60" if ":" in text else "octal"
    advice = f"Write a plain decimal number{f', or {text!r} in quotes' if may_be_text else ''}."
    return f"YAML may read {text} as a number in {base}", advice


def _item_type(types: list[Any], container: type) -> Any:
    if Any in types or container in types:
        return Any
    for candidate in types:
        if get_origin(candidate) is container:
            return get_args(candidate)[-1 if container is dict else 0]
    return None


def _contains_reported(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_contains_reported, value.values() if isinstance(value, dict) else value))
    return value is REPORTED
