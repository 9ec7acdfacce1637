"""Masks secrets in what is stored or shown.

An output is evidence, so only values known to be secrets are masked in it. An error message is only
read by people, so anything that may be a secret is masked in it too.
"""

import base64
import contextlib
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from html.entities import codepoint2name
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

from oloproof_runner.values import jsontext

MASK = "[secret]"
# A shorter value, such as a version in a header, would mask ordinary text in an output.
_SHORTEST = 6
# In an error, a shorter value is masked only where it is a word of its own.
_SHORTEST_WITHIN_A_WORD = 4
# Under a name that suggests no key, a shorter value is a setting, such as `v=2` or `stream=true`.
_SHORTEST_UNNAMED = 5
# A shorter value may be an ordinary word, whose parts are in many others.
_SHORTEST_KEY = 12
_LONGEST_MESSAGE = 1000
_KEY_NAME = re.compile(
    r"(?:key|token|secret|pass(?:word|wd|phrase)?|credentials?|auth(?:orization)?|sig(?:nature)?"
    r"|cookie|_pwd|_pat)(?![a-z])(?!.*[_-](?:file|path|dir|sock|url|host)$)",
    re.IGNORECASE,
)
_FLAG_VALUES = ("0", "1", "true", "false", "yes", "no", "on", "off", "none")
_PLAIN_HEADERS = re.compile(r"accept(-.*)?|content-.*|user-agent|host", re.IGNORECASE)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{20,}")
_PARAMETER = re.compile(r"([?&][^?&=#]+)=([^&#]*)")
_ALPHANUMERIC = re.compile(r"[A-Za-z0-9]+")
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4}))"


class Secrets:
    """The values to mask during one run."""

    def __init__(self) -> None:
        self._encoded_forms: list[str] = []
        self._in_errors: dict[str, str] = {}
        """Each value to mask in errors, with its longest part that no escaping changes."""

    def add(self, value: str) -> None:
        """Mask a known secret: in errors, and in outputs unless it is too short."""
        self.add_for_errors(value)
        value = value.strip()
        if len(value) < _SHORTEST:
            return
        in_json, raw = json.dumps(value)[1:-1], value.encode(errors="surrogateescape")
        forms = {value, in_json, in_json.replace("/", "\\/"), html.escape(value)}
        forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
        self._add_forms(forms)

    def found_in(self, text: str) -> list[str]:
        """Return the known secrets in a text, and the long values that only errors mask."""
        return [form for form in self._encoded_forms if form in text] + [
            value
            for value, anchor in self._in_errors.items()
            if len(value) >= _SHORTEST_KEY and anchor in text and re.search(_pattern(value), text)
        ]

    def _add_forms(self, forms: Iterable[str]) -> None:
        self._encoded_forms[:] = sorted({*self._encoded_forms, *forms}, key=len, reverse=True)

    def merge_into(self, other: "Secrets") -> None:
        """Make both mask the same values, including those that either is given later."""
        other._add_forms(self._encoded_forms)
        other._in_errors |= self._in_errors
        self._encoded_forms, self._in_errors = other._encoded_forms, other._in_errors

    def add_for_errors(self, value: str) -> None:
        """Mask a value of any length in errors only. A URL's keys are also masked on their own."""
        value = value.strip()
        if value and value not in self._in_errors:
            self._in_errors[value] = max(_ALPHANUMERIC.findall(value), key=len, default="")
            if "://" in value:
                self.add_url(value)

    def add_setting(self, name: str, value: str) -> None:
        """Mask a named value in errors, if its name suggests a key or the value is not short."""
        if is_key_name(name) or len(value.strip()) >= _SHORTEST_UNNAMED:
            self.add_for_errors(value)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Mask in errors each variable that looks like a key, whether or not any code reads it."""
        for name, value in variables.items():
            if is_key_name(name) and value.lower() not in _FLAG_VALUES:
                self.add_for_errors(value)
            elif "://" in value:
                self.add_url(value)

    def add_url(self, url: str) -> None:
        """Mask in errors a URL's user, password and query values, and any token in its path."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return
        tokens = filter(_TOKEN.fullmatch, parts.path.split("/"))
        # A user with no password is the key itself.
        for written in (parts.password or parts.username or "", *tokens):
            self.add_for_errors(written)
            self.add_for_errors(unquote(written))
        self.add_setting("user", unquote(parts.username or ""))
        for pair in parts.query.split("&"):
            name, equals, written = pair.partition("=")
            written = written if equals else name
            for value in (written, unquote(written), unquote_plus(written)):
                self.add_setting(name, value)

    def add_header(self, name: str, value: str) -> None:
        """Mask in errors a header's value, and each part of it that a server may quote alone."""
        if _PLAIN_HEADERS.fullmatch(name):
            return
        scheme, _, credentials = value.strip().rpartition(" ")
        if name.lower() == "cookie":
            for cookie in value.split(";"):
                self.add_setting(*cookie.strip().partition("=")[::2])
        elif not scheme or not is_key_name(name):
            self.add_setting(name, value)
        else:
            self.add_for_errors(credentials)
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(credentials).decode().partition(":")
                self.add_for_errors(password or user)

    def scrub(self, text: str) -> str:
        """Mask the known secrets in an output, or in a text about one."""
        for form in self._encoded_forms:
            text = text.replace(form, MASK)
        return text

    def scrub_error(self, message: str) -> str:
        """Mask every added value in an error message, however the message escapes it."""
        if not self._in_errors:
            return message
        kept, end = [], 0
        for start, stop in sorted(self._matches(message)):
            if start >= end:
                kept += [message[end:start], MASK]
            end = max(end, stop)
        return "".join([*kept, message[end:]])

    def _matches(self, message: str) -> Iterator[tuple[int, int]]:
        # Match existing masks too, so that masking twice changes nothing.
        patterns = [re.escape(MASK)]
        patterns += (
            _pattern(value) for value, anchor in self._in_errors.items() if anchor in message
        )
        for pattern in patterns:
            yield from (found.span() for found in re.finditer(pattern, message))

    def excerpt(self, message: str) -> str:
        """Mask and then truncate an error message. The other order could leave part of a secret."""
        text = self.scrub_error(message)
        cut = text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."
        return jsontext.storable(cut)

    def scrub_json(self, text: str) -> str:
        """Mask the known secrets in JSON text, keeping it valid. Text with none is not changed."""
        if self.scrub(text) == text:
            return text
        return jsontext.dumps(self._scrub_value(jsontext.loads(text)))

    def _scrub_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.scrub(key): self._scrub_value(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self._scrub_value, value))
        text = jsontext.as_text(value)
        return value if (scrubbed := self.scrub(text)) == text else scrubbed


def is_key_name(name: str) -> bool:
    """Whether the name of a variable, header or parameter suggests a key, such as `X-Api-Key`."""
    return bool(_KEY_NAME.search(name))


def mask_url_keys(url: str) -> str:
    """Mask the tokens in a URL's path and query, and each parameter whose name suggests a key."""
    parts = urlsplit(url)
    path = "/".join(MASK if _TOKEN.fullmatch(one) else one for one in parts.path.split("/"))

    def masked(found: re.Match[str]) -> str:
        name, value = found.groups()
        return f"{name}={MASK}" if is_key_name(name) or _TOKEN.fullmatch(value) else found[0]

    return _PARAMETER.sub(masked, parts._replace(path=path).geturl())


def _pattern(value: str) -> str:
    pattern = "".join(map(_escapes, value))
    if len(value) < _SHORTEST_WITHIN_A_WORD:
        return f"{_WORD_START}{pattern}(?![A-Za-z0-9])"
    return pattern


def _escapes(character: str) -> str:
    """Return a regex for a character, both plain and as URLs, JSON, HTML and `repr` escape it."""
    if _ALPHANUMERIC.match(character):
        return character
    code = ord(character)
    utf8 = character.encode(errors="surrogateescape" if 0xDC80 <= code <= 0xDCFF else "replace")
    utf16 = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    slashes = r"\\{1,4}"
    forms = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(f"{slashes}x{byte:02x}" for byte in utf8),
        "".join(f"{slashes}u{unit}" for unit in utf16),
        f"&#0*{code};|&#x0*{code:x};",
    ]
    if name := "apos" if character == "'" else codepoint2name.get(code):
        forms.append(f"&{name};")
    if character == " ":
        forms.append(r"\+")
    letter = {"\n": "n", "\r": "r", "\t": "t"}.get(character, character)
    return f"(?:(?i:{'|'.join(forms)})|{slashes}{re.escape(letter)}|{re.escape(character)})"
