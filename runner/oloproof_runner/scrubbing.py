"""Keeps resolved secrets out of everything that is stored or shown."""

import html
import json
from typing import Any
from urllib.parse import quote, quote_plus

from oloproof_runner import jsontext

_MASK = "[secret]"
# A shorter value, such as a version in a header, would mask ordinary text.
_SHORTEST = 6
_LONGEST_MESSAGE = 1000


class Secrets:
    def __init__(self) -> None:
        self._spellings: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def add(self, value: str) -> None:
        value = value.strip()
        if len(value) < _SHORTEST:
            return
        in_json, raw = json.dumps(value)[1:-1], value.encode(errors="surrogateescape")
        spellings = {value, in_json, in_json.replace("/", "\\/"), html.escape(value)}
        spellings |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
        self._spellings = sorted({*self._spellings, *spellings}, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, _MASK)
        return text

    def excerpt(self, message: str) -> str:
        """Make an error's text fit to store. Cut first, it could keep the start of a secret."""
        text = self.scrub(message)
        cut = text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."
        return jsontext.storable(cut)

    def scrub_json(self, text: str) -> str:
        """Scrub a JSON text, which keeps its shape. Without a secret, it is returned as it is."""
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
