"""The exceptions that end a command.

OloproofError
├── ConfigError         exit 2: a file, an argument or a setting is wrong
│   ├── ContractError   exit 2: the system or an evaluator broke its contract
│   └── ProviderError   exit 2: a model's provider refuses every request
└── HarnessError        exit 5: the run or the store could not be completed
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.egress import Egress


@dataclass(frozen=True, slots=True)
class Detail:
    """A longer form of a problem's message, which quotes content of one category."""

    category: Egress
    message: str


class RowNumber(int):
    """A place in a file without lines, such as a workbook. It is given where a line would be."""

    __slots__ = ()
    unit = "row"


class ItemNumber(RowNumber):
    __slots__ = ()
    unit = "item"


def place_name(line: int) -> str:
    """Return a place in words, such as `line 3` or `row 3`."""
    return f"{line.unit if isinstance(line, RowNumber) else 'line'} {line}"


@dataclass(frozen=True, slots=True)
class Problem:
    """One mistake in the user's input, where it is, and how to fix it.

    Only `detail` may quote content, so `str(problem)` can be shown anywhere.
    """

    message: str
    file: str | None = None
    line: int | None = None
    key: str | None = None
    suggestion: str | None = None
    detail: Detail | None = None

    def text(self, allowed: Collection[Egress]) -> str:
        """Return the fullest wording that quotes only the allowed categories."""
        detail = self.detail
        message = detail.message if detail and detail.category in allowed else self.message
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        if self.file and isinstance(self.line, RowNumber):
            place = f"{self.file}, {place_name(self.line)}"
        text = ": ".join(part for part in (place, self.key, message) if part)
        return f"{text}\n    {self.suggestion}" if self.suggestion else text

    def __str__(self) -> str:
        return self.text(())


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Suggest the closest choice, or list them when none is close."""
    known = list(choices)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}."


def misspelled(word: str, choices: Collection[str]) -> str | None:
    """Return the choice that a word is a typing slip for, or the start of.

    A name that is merely similar may mean something else, as `not_contains` and `rouge` do.
    """
    word, by_lower = word.lower(), {one.lower(): one for one in choices}
    alike = [one for one in by_lower if abs(len(one) - len(word)) <= 2]
    begun = [one for one in by_lower if one.startswith(word)]
    found = get_close_matches(word, alike, n=1, cutoff=0.75) or begun
    return by_lower[found[0]] if len(found) == 1 else None


class OptionError(ValueError):
    """One option of a system or an evaluator is invalid. The config reader makes it a Problem."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class OloproofError(Exception):
    kind = "harness"
    exit_code = ExitCode.INCOMPLETE

    def text(self, allowed: Collection[Egress]) -> str:
        """Return the fullest wording that quotes only the allowed categories."""
        return str(self)


class ConfigError(OloproofError):
    """The configuration or the invocation is wrong. Nothing was decided."""

    kind = "configuration"
    exit_code = ExitCode.REFUSED

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(p) if isinstance(p, str) else p for p in problems]
        super().__init__("\n".join(map(str, self.problems)))

    def text(self, allowed: Collection[Egress]) -> str:
        return "\n".join(problem.text(allowed) for problem in self.problems)


class ContractError(ConfigError):
    """A system or an evaluator returned something that contradicts its declaration."""


RefusalCause = Literal["credit", "key", "model", "parameter"]


class ProviderError(ConfigError):
    """A model or a system cannot answer any case. `words` are the source's, secrets masked."""

    def __init__(
        self,
        cause: RefusalCause,
        problem: Problem,
        advice: str,
        words: str = "",
        source: str = "provider",
    ) -> None:
        self.cause = cause
        if not words:
            super().__init__(replace(problem, suggestion=advice))
            return
        hidden = f"The {source}'s message is withheld, since `egress:` does not list error_detail."
        said = Detail(Egress.ERROR_DETAIL, f"The {source} says: {' '.join(words.split())}")
        super().__init__(problem, Problem(hidden, suggestion=advice, detail=said))


class HarnessError(OloproofError):
    """The run or the store could not be completed. Says nothing about the system's quality."""
