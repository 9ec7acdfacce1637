"""Templates: text or JSON with `{{input.x}}`, `{{metadata.x}}`, `{{case.id}}` and `${NAME}`.

A template is parsed once and filled for each case. What is filled in is never parsed, so no value
is expanded again. `{{file:PATH}}` is gone by then: config/included_files.py replaces it.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel

from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.placeholders import VARIABLE_FORM, literal, pieces

_FIELD = r"\{\{\s*(?P<field>case\.id|(?:%s)(?:\.[^{}\s.|]+)*)\s*\}\}"
# Only a judge's pattern has `expected`, so no system's template can ever read it.
SYSTEM_FIELD = re.compile(_FIELD % "input|metadata")
JUDGE_FIELD = re.compile(_FIELD % "input|metadata|expected")


class Row(Protocol):
    """The parts of a case that a template can read."""

    id: str
    input: Any
    expected: Any
    metadata: dict[str, Any]


class FieldError(ValueError):
    """A case lacks a field, or its value cannot be sent. The message quotes no value."""

    def __init__(self, path: str, found: str | None = None) -> None:
        """`found` is what the value has that cannot be sent, such as `a line break`."""
        super().__init__(f"has {found} in {path}" if found else f"has no {path}")
        self.path, self.found = path, found


def lookup(path: str, row: Row) -> Any:
    """Return the value at a path such as `metadata.lang`, or ABSENT."""
    if path == "case.id":
        return row.id
    part, _, rest = path.partition(".")
    return pick(getattr(row, part), rest or None)


@dataclass(frozen=True, slots=True)
class Template:
    """A text, split into literal texts and the fields of a case that go between them."""

    texts: tuple[str, ...]
    fields: tuple[str, ...]

    @classmethod
    def parse(
        cls,
        text: str,
        variables: Mapping[str, str] | None = None,
        field: re.Pattern[str] = SYSTEM_FIELD,
    ) -> "Template":
        """Parse a text, or raise ConfigError for an unset variable.

        Without `variables`, `${NAME}` stays as it is written.
        """
        texts, fields = [""], []
        for piece, is_raw in pieces(text):
            for index, part in enumerate([piece] if is_raw else field.split(piece)):
                if index % 2:
                    fields.append(part)
                    texts.append("")
                elif is_raw or variables is None:
                    texts[-1] += part
                else:
                    texts[-1] += env_variables.expand(part, variables)
        return cls(tuple(texts), tuple(fields))

    def values(self, row: Row) -> list[Any]:
        """Return the value of each field, or raise FieldError."""
        found = [lookup(path, row) for path in self.fields]
        if ABSENT in found:
            raise FieldError(self.fields[found.index(ABSENT)])
        return found

    def join(self, written: list[str]) -> str:
        """Return the text with one string in the place of each field."""
        return "".join(map(str.__add__, self.texts, [*written, ""]))

    def fill(self, row: Row, write: Callable[[Any], str] = jsontext.as_text) -> str:
        """Return the text for a case, or raise FieldError."""
        return self.join(list(map(write, self.values(row)))) if self.fields else self.texts[0]


class JsonTemplate:
    """A JSON value whose strings are templates. No case can change its keys or its shape.

    A string that is exactly one field becomes the value, with its type. Inside a longer string,
    the value is inserted as text.
    """

    def __init__(self, value: Any, variables: Mapping[str, str] | None = None) -> None:
        self.fill: Callable[[Row], Any] = _filler(value, variables)
        """Return the value for a case, or raise FieldError."""


def _filler(value: Any, variables: Mapping[str, str] | None) -> Callable[[Row], Any]:
    if isinstance(value, dict):
        entries = [(literal(key), _filler(part, variables)) for key, part in value.items()]
        return lambda row: {key: fill(row) for key, fill in entries}
    if isinstance(value, list):
        items = [_filler(part, variables) for part in value]
        return lambda row: [fill(row) for fill in items]
    if not isinstance(value, str):
        return lambda _: value
    template = Template.parse(value, variables)
    return (lambda row: template.values(row)[0]) if SYSTEM_FIELD.fullmatch(value) else template.fill


def file_as_template(text: str) -> str:
    """Return a file's text as a template. It may read a case, but never a variable.

    Otherwise a README that mentions ${OPENAI_API_KEY} would send the key to the system.
    """
    raw = "{% raw %}", "{% endraw %}"
    return "".join(
        piece.join(raw) if is_raw else VARIABLE_FORM.sub(lambda found: found[0].join(raw), piece)
        for piece, is_raw in pieces(text)
    )


def named_texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in a JSON value or a model, after the nearest key above it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | BaseModel):
        for key, part in dict(value).items():
            yield from named_texts(part, key)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from named_texts(part, name)


def fields_in(value: Any) -> list[str]:
    """Return the fields that a system's templates read, such as `input.question`, each once."""
    texts = (text for _, text in named_texts(value))
    return list(dict.fromkeys(path for text in texts for path in Template.parse(text).fields))
