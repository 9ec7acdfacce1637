"""Finds an expected value that a row has under a key that no evaluator reads."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from oloproof_runner.dataset.keys import closest_row_key, normalize_key
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.equality import nfc

# What other tools and public datasets call the expected value, without separators.
_COMMON_NAMES = re.compile(
    r"_*expect\w*|assert|groundtruths?|(ideal|gold|golden|reference|correct|true|right|target)?"
    r"(answers?|solution)|(ideal|gold|golden|reference|correct|true|target)"
    r"(s|labels?|outputs?|response|text|value)?"
)
# These may also be a recorded answer or a person's verdict, which a judge must not be shown.
_AMBIGUOUS_NAMES = re.compile(r"labels?|outputs?|response|completion|result|truth|gt|y|ytrue|class")

# The key, the message and the suggestion.
MisnamedKey = tuple[str, str, str]


class MisnamedExpected:
    """Finds misnamed keys. Each is reported once, since it is usually wrong on every row."""

    def __init__(self, evaluators: Sequence[Evaluator]) -> None:
        self._readers = [(one, path) for one in evaluators for path in one.expected_paths]
        self._reads_whole = any(path is None for _, path in self._readers)
        paths = [path.split(".") for _, path in self._readers if path]
        self._read = {part for path in paths for part in path}
        self._reported: set[str] = set()

    def find_in(self, scenario: Scenario, ignored_keys: Collection[str]) -> Iterator[MisnamedKey]:
        """Yield the scenario's misnamed keys that have not been reported yet."""
        for evaluator, path in self._readers:
            if scenario.expected is not None and pick(scenario.expected, path) is not ABSENT:
                continue
            found = self._beside_expected(scenario, ignored_keys, evaluator, path)
            if found is None and path and scenario.expected is not None:
                found = self._inside_expected(scenario.expected, evaluator, path)
            if found and found[0] not in self._reported:
                self._reported.add(found[0])
                yield found

    def _beside_expected(
        self, scenario: Scenario, keys: Collection[str], evaluator: Evaluator, path: str | None
    ) -> MisnamedKey | None:
        for key in keys:
            head = key.partition(".")[0]
            meant = bool(path and _resembles(head, path.partition(".")[0]))
            if scenario.expected is None:
                meant |= _is_common_name(head, evaluator.row_exclusion(scenario) is not None)
            if meant:
                place = f"expected.{path}" if path else "expected"
                message = f"this key is ignored, and {evaluator.criterion!r} finds no {place}"
                advice = f"Put its value in {place}, or move it under metadata."
                mapped = f"{{{path}: {key}}}" if path else key
                if "." not in (path or ""):
                    advice += f" Or add to the config: columns: {{expected: {mapped}}}"
                return key, message, advice
        return None

    def _inside_expected(
        self, expected: Any, evaluator: Evaluator, path: str
    ) -> MisnamedKey | None:
        place, parts = "expected", path.split(".")
        while (inner := pick(expected, parts[0])) is not ABSENT:
            place, expected = f"{place}.{parts.pop(0)}", inner
        not_found = f"{evaluator.criterion!r} finds no expected.{path}"
        if not isinstance(expected, dict):
            is_read = self._reads_whole or (isinstance(expected, list) and parts[0].isdigit())
            if place != "expected" or is_read or expected in ("", []):
                return None
            return place, f"is not a map, so {not_found}", f"Put the value in expected.{path}."
        # If no key of the map is read, one with a common name probably has the expected value.
        unread = not self._reads_whole and self._read.isdisjoint(expected)
        for key, value in expected.items():
            if key in self._read or value is None:
                continue
            if _resembles(key, parts[0]) or (unread and _is_common_name(key, True)):
                advice = f"Rename it to {parts[0]}, or move it under metadata."
                return f"{place}.{key}", f"no evaluator names this key, and {not_found}", advice
        return None


@lru_cache(maxsize=1024)
def _is_common_name(key: str, excludes: bool) -> bool:
    plain = normalize_key(key)
    if _COMMON_NAMES.fullmatch(plain) or closest_row_key(key, 0.8) == "expected":
        return True
    return excludes and bool(_AMBIGUOUS_NAMES.fullmatch(plain))


@lru_cache(maxsize=1024)
def _resembles(key: str, wanted: str) -> bool:
    ours, theirs = normalize_key(nfc(key)), normalize_key(nfc(wanted))
    if re.findall(r"\d+", ours) != re.findall(r"\d+", theirs):
        return False
    longer = ours in (f"expected{theirs}", f"{theirs}ids", f"{theirs}docs", f"{theirs}names")
    return longer or SequenceMatcher(None, ours, theirs).ratio() > 0.82
