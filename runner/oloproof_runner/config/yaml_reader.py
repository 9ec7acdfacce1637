"""Reads a config or a policy into JSON values with line numbers."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from oloproof_runner.config.document import ConfigDocument, Where
from oloproof_runner.dataset.files import display_path, not_utf8, unreadable
from oloproof_runner.dataset.yaml_builder import YamlBuilder, line_of, parser_problem
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}
EXPONENT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)[eE][-+]?\d+|\.\d+)")
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[\d_]+|\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?)")


class AmbiguousScalar(str):
    """An unquoted value that YAML's versions read differently: `no`, `010`, `1:30` or `1e-3`.

    The validator resolves it by the type of its key, or reports it if that type allows both.
    """

    __slots__ = ()


def read_yaml(path: Path, settings: Settings, problems: list[Problem]) -> ConfigDocument | None:
    """Return the parsed file with any `--set`, or None if it is broken. Errors go to `problems`."""
    try:
        with path.open("rb") as file:
            data = file.read(settings.max_config_bytes + 1)
    except (OSError, ValueError) as error:
        problems.append(unreadable(path, error))
        return None
    if len(data) > settings.max_config_bytes:
        problems.append(_too_large(display_path(path), None, settings))
        return None
    text = data.decode("utf-8-sig", "surrogateescape")
    document = parse_yaml(text, display_path(path), settings, problems)
    try:
        for override in settings.overrides_of(path):
            document = document and document.with_override(override)
    except ConfigError as error:
        problems += error.problems
    return document


def read_keys(path: Path, settings: Settings) -> dict[str, Any]:
    """Return a file's top-level map without validating it, or {} if it cannot be read."""
    document = read_yaml(path, settings, [])
    return document.value if document and isinstance(document.value, dict) else {}


def parse_yaml(
    text: str, name: str, settings: Settings, problems: list[Problem]
) -> ConfigDocument | None:
    try:
        if bad := re.search("[\0\ud800-\udfff]", text):
            raise ConfigError(not_utf8(name, text.count("\n", 0, bad.start()) + 1))
        if len(text.encode()) > settings.max_config_bytes:
            raise ConfigError(_too_large(name, None, settings))
        return _Builder(text, name, settings, problems).document()
    except ConfigError as error:
        problems.extend(error.problems)
    except yaml.YAMLError as error:
        problems.append(parser_problem(error, text, name, settings))
    return None


def _too_large(name: str, line: int | None, settings: Settings) -> Problem:
    what = "the file, with its aliases expanded," if line else "the file"
    message = f"{what} is larger than the limit of {settings.max_config_bytes:,} bytes"
    advice = "Shorten it, or raise the limit with OLOPROOF_MAX_CONFIG_BYTES."
    return Problem(message, name, line, suggestion=advice)


class _Builder(YamlBuilder):
    def __init__(self, text: str, name: str, settings: Settings, problems: list[Problem]) -> None:
        super().__init__(text, name, settings, problems)
        self._locations = ConfigDocument(None, name, {(): 1})

    def document(self) -> ConfigDocument:
        values = [self._value(first, ()) for first in self._roots()]
        if not values:
            raise ConfigError(Problem("the file is empty", self._name, 1, None, "Add its keys."))
        return replace(self._locations, value=values[0])

    def _check_size(self, event: Any) -> None:
        if self._size > self._settings.max_config_bytes:
            raise ConfigError(_too_large(self._name, line_of(event), self._settings))

    def _locate(self, where: Where, event: Any) -> None:
        self._locations.lines[where] = line_of(event)

    def _report(self, where: Where, event: Any, message: str, advice: str) -> None:
        self._problems.append(self._locations.problem(where, message, advice))

    def _quoted(self, noun: str, text: str) -> str:
        return text

    def _unquoted(self, event: Any, where: Where) -> Any:
        text = self._locations.spellings[where] = event.value
        is_boolean = text.lower() in BOOLEAN_WORDS
        if is_boolean or EXPONENT.fullmatch(text) or _OCTAL_OR_BASE_60.fullmatch(text):
            return AmbiguousScalar(text)
        return self._resolved(event)
