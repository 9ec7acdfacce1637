"""Keeps resolved secrets out of everything that is stored or shown."""

import json
from urllib.parse import quote

_MASK = "[secret]"
# A shorter value, such as a version in a header, would mask ordinary text.
_SHORTEST = 6


class Secrets:
    def __init__(self) -> None:
        self._spellings: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def add(self, value: str) -> None:
        if len(value) >= _SHORTEST:
            spellings = {*self._spellings, value, json.dumps(value)[1:-1], quote(value, safe="")}
            self._spellings = sorted(spellings, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, _MASK)
        return text

    def scrub_json(self, text: str) -> str:
        """Scrub a JSON text, which stays JSON even where the secret was a number."""
        scrubbed = self.scrub(text)
        if scrubbed != text:
            try:
                json.loads(scrubbed)
            except ValueError:
                return json.dumps(scrubbed)
        return scrubbed
