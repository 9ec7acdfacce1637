"""A URL whose path and query may hold a case's fields, and any part of it variables.

Each value is percent-encoded, so it stays one segment or one parameter's value. The exception is a
variable in the place of the host. A URL may hold a password, so no message repeats it.
"""

import re
import uuid
from collections.abc import Mapping
from urllib.parse import quote

from oloproof_runner.net.urls import parse_url
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.placeholders import pieces
from oloproof_runner.values.templates import SYSTEM_FIELD, FieldError, Row, Template

_PAST_THE_HOST = re.compile(r"[^/?#]*//[^/?#]+[/?#]")
_HAS_USER = re.compile(r"[^/?#]*//[^/?#]*@")
_HOST_PART = re.compile(r"[\w.:\[\]-]+")
# Many servers decode %2F before they resolve a path.
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:$|[/\\;])")


class UrlTemplate:
    def __init__(self, written: str, variables: Mapping[str, str] | None = None) -> None:
        """Raise ValueError for an invalid URL. Without `variables`, each has an example value."""
        self._written, self._variables = written.strip(), variables
        self._marker = uuid.uuid4().hex
        self.text = ""
        """The URL with its variables expanded, and a marker in the place of each field."""
        self._fields: list[str] = []
        self._n_in_path = 0
        for piece, is_raw in pieces(self._written):
            if is_raw:
                self.text += piece
                continue
            for index, part in enumerate(SYSTEM_FIELD.split(piece)):
                (self._add_field if index % 2 else self._add_text)(part)
        if parse_url(self.text) is None:
            names = " and ".join(env_variables.variables(written)) if variables else ""
            problem = f"not an HTTP URL with the value of {names}" if names else "not an HTTP URL"
            raise ValueError(f"{problem}; write it like http://localhost:8000/answer")
        self._template = Template(tuple(self.text.split(self._marker)), tuple(self._fields))

    @property
    def has_fields(self) -> bool:
        return bool(self._fields)

    def spell_as(self, text: str) -> None:
        """Use `self.text` as the HTTP client spells it, or raise ValueError."""
        texts = tuple(text.split(self._marker))
        if len(texts) != len(self._template.texts):
            raise ValueError("a `..` in the path removes a field; write the path without it")
        self._template = Template(texts, self._template.fields)

    def fill(self, row: Row) -> str:
        """Return the URL for a case, or raise FieldError."""
        written = []
        for index, value in enumerate(self._template.values(row)):
            try:
                written.append(_encode(jsontext.as_text(value), in_path=index < self._n_in_path))
            except ValueError as error:
                raise FieldError(self._fields[index], str(error)) from None
        return self._template.join(written)

    def _add_field(self, path: str) -> None:
        if not _PAST_THE_HOST.match(self.text):
            raise ValueError(f"a case may not choose the host; put {{{{{path}}}}} after a / or a ?")
        _, has_query, query = self.text.partition("?")
        if "#" in self.text:
            raise ValueError(f"nothing after # is sent; move {{{{{path}}}}} before it")
        if has_query and "=" not in query.rpartition("&")[2]:
            raise ValueError(f"a case may not name a parameter; write it like ?q={{{{{path}}}}}")
        self._n_in_path += not has_query
        self._fields.append(path)
        self.text += self._marker

    def _add_text(self, text: str) -> None:
        parts = env_variables.VARIABLE.split(text)
        self.text += parts[0]
        for name, following in zip(parts[1::2], parts[2::2], strict=True):
            self.text += self._variable(name, following) + following

    def _variable(self, name: str, following: str) -> str:
        if self._variables is None:
            return "1" if self.text else "http" if following.startswith("://") else "http://host"
        # A value read from a file often ends in a newline.
        value = env_variables.expand(f"${{{name}}}", self._variables).strip()
        if not self.text:
            if self._written != f"${{{name}}}" and re.search("[?#]", value):
                raise ValueError(f"{name} has a query, so nothing can follow it; remove the query")
            return value.rstrip("/") if following.startswith("/") else value
        is_user = "@" not in self.text and _HAS_USER.match(self._written)
        is_past_host = _PAST_THE_HOST.match(self.text)
        if not (is_past_host or is_user):
            if not _HOST_PART.fullmatch(value):
                raise ValueError(
                    f"{name} holds more than a host or a port; "
                    "only a variable that starts the URL may hold a scheme or a path"
                )
            return value
        try:
            return _encode(value, in_path=bool(is_past_host) and "?" not in self.text)
        except ValueError as error:
            raise ValueError(f"has {error} in {name}; give it another value") from None


def _encode(text: str, *, in_path: bool) -> str:
    """Return a value as a URL spells it, or raise ValueError with what it has that none can."""
    if in_path and not text:
        raise ValueError("an empty value, which would change the path,")
    if in_path and _DOT_SEGMENT.search(text):
        raise ValueError("a `.` or `..` segment, which would change the path,")
    try:
        return quote(text, safe="")
    except UnicodeEncodeError:
        raise ValueError("a character that is not valid Unicode") from None
