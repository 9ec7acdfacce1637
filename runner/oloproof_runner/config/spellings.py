"""Warns of group or slice values that differ only in spelling, such as `en` and `EN`."""

import unicodedata
from collections.abc import Callable, Iterable

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.egress import Egress
from oloproof_runner.errors import Detail, Problem, place_name

_MAX_REMEMBERED = 50_000


class SpellingCheck:
    def __init__(
        self, key: str, noun: str, read: Callable[[Scenario], Iterable[str | None]]
    ) -> None:
        self._key, self._noun, self._read = key, noun, read
        self._first: dict[str, tuple[str, str, int | None]] = {}
        self.warning: Problem | None = None

    def observe(self, file: str, line: int | None, scenario: Scenario) -> None:
        for text in self._read(scenario):
            if text is not None and not self.warning:
                self._compare(file, line, text)

    def _compare(self, file: str, line: int | None, text: str) -> None:
        normalized = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        if len(self._first) < _MAX_REMEMBERED:
            self._first.setdefault(normalized, (text, file, line))
        first, first_file, first_line = self._first.get(normalized, (text, file, line))
        if first != text:
            earlier = f"that of {place_name(first_line)}" if first_line else "an earlier one"
            earlier += f" of {first_file}" * (first_file != file)
            message = f"this value and {earlier} are spelled differently, and make two {self._noun}"
            quoted = f"{text!a} and the earlier {first!a} make two {self._noun}"
            advice = "If they mean the same, spell them alike."
            detail = Detail(Egress.RAW_INPUTS, quoted)
            self.warning = Problem(message, file, line, self._key, advice, detail)
