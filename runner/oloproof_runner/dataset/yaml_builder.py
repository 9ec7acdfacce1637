"""Builds JSON values from YAML, for configs and datasets, within limits on size and depth.

The values are built from the parser's events, because the library's own loader drops duplicate
keys and line numbers, and can be made to nest or expand without bound before anything checks it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import yaml

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

_TAG = "tag:yaml.org,2002:"
_SCALAR_TAGS = ("null", "bool", "int", "float")
Where = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class _Anchored:
    value: Any
    size: int
    height: int


def line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def parser_problem(error: yaml.YAMLError, text: str, name: str, settings: Settings) -> Problem:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.encode().count(b"\n", 0, error.position) + 1
        return Problem("this line contains a control character", name, line, None, "Remove it.")
    assert isinstance(error, yaml.MarkedYAMLError)
    problem = _syntax_problem(error, text, name)
    # The parser reads ahead, and can reach its own, higher limit before we reach ours.
    too_deep = "nesting depth" in problem.message
    return _too_deep(name, problem.line, settings) if too_deep else problem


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


class YamlBuilder(ABC):
    """Its methods raise ConfigError for what ends the reading, and YAMLError for bad syntax."""

    def __init__(self, text: str, name: str, settings: Settings, problems: list[Problem]) -> None:
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self._scalars = yaml.SafeLoader("")
        self._settings, self._problems = settings, problems
        self._name = name
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0
        self._deepest = 0

    @abstractmethod
    def _check_size(self, event: Any) -> None:
        """Raise if `_size`, which counts an alias as its expansion, is past the limit."""

    @abstractmethod
    def _locate(self, where: Where, event: Any) -> None:
        """Note where a key or an item starts."""

    @abstractmethod
    def _report(self, where: Where, event: Any, message: str, advice: str) -> None:
        """Report a problem that reading can go on from."""

    @abstractmethod
    def _quoted(self, noun: str, text: str) -> str:
        """Return the file's text if a message may quote it, or else the noun."""

    @abstractmethod
    def _unquoted(self, event: Any, where: Where) -> Any:
        """Return the value of a scalar with neither quotes nor a tag."""

    def _roots(self) -> Iterator[Any]:
        """Yield the first event of the one document that is not empty."""
        is_first = True
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                if isinstance(first, yaml.ScalarEvent) and not first.value:
                    continue
                if not is_first:
                    self._stop(event, "a second document starts here", "Remove the `---` line.")
                is_first = False
                yield first

    def _stop(self, event: Any, message: str, advice: str) -> NoReturn:
        raise ConfigError(Problem(message, self._name, line_of(event), None, advice))

    def _count_size(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        self._check_size(event)
        if depth > self._settings.max_depth:
            raise ConfigError(_too_deep(self._name, line_of(event), self._settings))

    def _value(self, event: Any, where: Where) -> Any:
        if isinstance(event, yaml.AliasEvent):
            anchored = self._anchors.get(event.anchor or "")
            if anchored is None:
                alias = self._quoted("an alias", f"*{event.anchor}")
                message = f"{alias} does not refer to a complete &anchor above it"
                self._stop(event, message, "If it is a string, put it in quotes.")
            self._count_size(event, anchored.size, len(where) + anchored.height)
            return anchored.value
        if event.tag and event.tag.removeprefix(_TAG) not in (*_SCALAR_TAGS, "str", "map", "seq"):
            tag = self._quoted("a tag", f"the tag {event.tag.replace(_TAG, '!!')}")
            message = f"{tag} is not supported"
            self._report(
                where, event, message, "Remove it, or put a string that starts with ! in quotes."
            )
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
            self._locate(place, event)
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
            self._locate(place, event)
            if key in lines:
                self._report(
                    place, event, f"is already set on line {lines[key]}", "Keep one of the two."
                )
            lines[key] = line_of(event)
            value = self._value(next(self._events), place)
            if key == "<<" and not event.style:
                merged = self._merged(value, place, event)
            else:
                own[key] = value
        return merged | own

    def _merged(self, value: Any, where: Where, event: Any) -> dict[str, Any]:
        maps = value if isinstance(value, list) else [value]
        if not all(isinstance(entry, dict) for entry in maps):
            self._report(where, event, "only maps can be merged", "Write it like `<<: *defaults`.")
            return {}
        return {key: item for entry in reversed(maps) for key, item in entry.items()}

    def _scalar(self, event: Any, where: Where) -> Any:
        text: str = event.value
        if event.style == '"' and "\b" in text:
            message = r"between double quotes, \b is a backspace and not a word boundary"
            self._report(where, event, message, "Use single quotes.")
        if not event.tag and not event.style:
            return self._unquoted(event, where)
        return self._resolved(event)

    def _resolved(self, event: Any) -> Any:
        text: str = event.value
        tag = event.tag or self._scalars.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
        if tag.removeprefix(_TAG) not in _SCALAR_TAGS:
            return text
        try:
            return self._scalars.construct_object(yaml.ScalarNode(tag, text))
        except (ValueError, LookupError):
            self._stop(
                event, f"this cannot be read as {tag.removeprefix(_TAG)}", "Put it in quotes."
            )
