"""Reads YAML into JSON values with line numbers, and reports duplicate keys and size limits.

The values are built from the parser's events, because the library's own loader drops duplicate
keys and line numbers, and can be made to nest or expand without bound before anything checks it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from oloproof_runner.config.document import ConfigDocument, Where
from oloproof_runner.dataset.files import display_path, not_utf8, unreadable
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

_TAG = "tag:yaml.org,2002:"
_SCALAR_TAGS = ("null", "bool", "int", "float")
BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}
EXPONENT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)[eE][-+]?\d+|\.\d+)")
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[\d_]+|\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?)")


class AmbiguousScalar(str):
    """An unquoted value that YAML's versions read differently: `no`, `010`, `1:30` or `1e-3`.

    The validator resolves it by the type of its key, or reports it if that type allows both.
    """

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class _Anchored:
    value: Any
    size: int
    height: int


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
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        problems.append(
            Problem("this line contains a control character", name, line, None, "Remove it.")
        )
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(error, text, name)
        # The parser reads ahead, and can reach its own, higher limit before we reach ours.
        too_deep = "nesting depth" in problem.message
        problems.append(_too_deep(name, problem.line, settings) if too_deep else problem)
    return None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _too_large(name: str, line: int | None, settings: Settings) -> Problem:
    what = "the file, with its aliases expanded," if line else "the file"
    message = f"{what} is larger than the limit of {settings.max_config_bytes:,} bytes"
    advice = "Shorten it, or raise the limit with OLOPROOF_MAX_CONFIG_BYTES."
    return Problem(message, name, line, suggestion=advice)


def _too_deep(name: str, line: int | None, settings: Settings) -> Problem:
    advice = "Flatten it, or raise the limit with OLOPROOF_MAX_DEPTH."
    return Problem(f"nested more than {settings.max_depth} levels deep", name, line, None, advice)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, name: str) -> Problem:
    lines = text.splitlines() or [""]
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    message = f"not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 < line:
        message += f" {error.context} that starts on line {error.context_mark.line + 1}"
    if re.match(r" *\t", lines[line - 1]):
        advice = "Indent with spaces, not tabs."
    elif lines[line - 1].startswith("```"):
        advice = "Remove the Markdown fence."
    elif re.search(r"(^|[:-]) *\u00a0", "\n".join(lines[max(line - 2, 0) : line]), re.MULTILINE):
        advice = "Replace the no-break space, here or on the line above, with a plain space."
    elif "escape" in message or "hexdecimal" in message:
        advice = "Use single quotes: between double quotes a backslash starts an escape."
    else:
        advice = "Check the indentation, and quote a value that holds ': ' or one of {}[]*&%@."
    return Problem(message, name, line, suggestion=advice)


class _Builder:
    def __init__(self, text: str, name: str, settings: Settings, problems: list[Problem]) -> None:
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self._scalars = yaml.SafeLoader("")
        self._settings, self._problems = settings, problems
        self._name = name
        self._locations = ConfigDocument(None, name)
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0
        self._deepest = 0

    def document(self) -> ConfigDocument:
        values: list[Any] = []
        self._locations.lines[()] = 1
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                if isinstance(first, yaml.ScalarEvent) and not first.value:
                    continue
                if values:
                    self._stop(event, "a second document starts here", "Remove the `---` line.")
                values.append(self._value(first, ()))
        if not values:
            raise ConfigError(Problem("the file is empty", self._name, 1, None, "Add its keys."))
        return ConfigDocument(
            values[0], self._name, self._locations.lines, self._locations.spellings
        )

    def _stop(self, event: Any, message: str, advice: str) -> NoReturn:
        raise ConfigError(Problem(message, self._name, _line(event), None, advice))

    def _report(self, where: Where, message: str, advice: str) -> None:
        self._problems.append(self._locations.problem(where, message, advice))

    def _count_size(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > self._settings.max_config_bytes:
            raise ConfigError(_too_large(self._name, _line(event), self._settings))
        if depth > self._settings.max_depth:
            raise ConfigError(_too_deep(self._name, _line(event), self._settings))

    def _value(self, event: Any, where: Where) -> Any:
        if isinstance(event, yaml.AliasEvent):
            anchored = self._anchors.get(event.anchor or "")
            if anchored is None:
                message = f"*{event.anchor} does not refer to a complete &anchor above it"
                self._stop(event, message, "If it is a string, put it in quotes.")
            self._count_size(event, anchored.size, len(where) + anchored.height)
            return anchored.value
        if event.tag and event.tag.removeprefix(_TAG) not in (*_SCALAR_TAGS, "str", "map", "seq"):
            message = f"the tag {event.tag.replace(_TAG, '!!')} is not supported"
            self._report(where, message, "Remove it, or put a string that starts with ! in quotes.")
        size, deepest, self._deepest = self._size, self._deepest, 0
        if isinstance(event, yaml.ScalarEvent):
            self._count_size(event, len(event.value.encode()) + 1, len(where))
            value = self._scalar(event, where)
        else:
            self._count_size(event, 1, len(where) + 1)
            value = (
                self._map(where) if isinstance(event, yaml.MappingStartEvent) else self._list(where)
            )
        if event.anchor:
            height = self._deepest - len(where)
            self._anchors[event.anchor] = _Anchored(value, self._size - size, height)
        self._deepest = max(deepest, self._deepest)
        return value

    def _list(self, where: Where) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            place = (*where, len(items))
            self._locations.lines[place] = _line(event)
            items.append(self._value(event, place))
        return items

    def _map(self, where: Where) -> dict[str, Any]:
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                advice = 'Put a placeholder in quotes: "{{input.question}}".'
                self._stop(event, "a key must be a plain string", advice)
            key, place = event.value, (*where, event.value)
            self._count_size(event, len(key.encode()), len(where))
            self._locations.lines[place] = _line(event)
            if key in lines:
                self._report(place, f"is already set on line {lines[key]}", "Keep one of the two.")
            lines[key] = self._locations.lines[place]
            value = self._value(next(self._events), place)
            if key == "<<" and not event.style:
                merged = self._merged(value, place)
            else:
                own[key] = value
        return merged | own

    def _merged(self, value: Any, where: Where) -> dict[str, Any]:
        maps = value if isinstance(value, list) else [value]
        if not all(isinstance(entry, dict) for entry in maps):
            self._report(where, "only maps can be merged", "Write it like `<<: *defaults`.")
            return {}
        return {key: item for entry in reversed(maps) for key, item in entry.items()}

    def _scalar(self, event: Any, where: Where) -> Any:
        text: str = event.value
        if event.style == '"' and "\b" in text:
            message = r"between double quotes, \b is a backspace and not a word boundary"
            self._report(where, message, "Use single quotes.")
        if not event.tag and not event.style:
            self._locations.spellings[where] = text
            is_boolean = text.lower() in BOOLEAN_WORDS
            if is_boolean or EXPONENT.fullmatch(text) or _OCTAL_OR_BASE_60.fullmatch(text):
                return AmbiguousScalar(text)
        tag = event.tag or self._scalars.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
        if tag.removeprefix(_TAG) not in _SCALAR_TAGS:
            return text
        try:
            return self._scalars.construct_object(yaml.ScalarNode(tag, text))
        except (ValueError, LookupError):
            self._stop(
                event, f"this cannot be read as {tag.removeprefix(_TAG)}", "Put it in quotes."
            )
