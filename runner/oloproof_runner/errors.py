"""The exceptions that end a command.

OloproofError
├── ConfigError         exit 2: a file, an argument or a setting is wrong
│   └── ContractError   exit 2: the system or an evaluator broke its contract
└── HarnessError        exit 5: the machinery could not finish
"""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from oloproof_gatekeeper.vocabulary import ExitCode


@dataclass(frozen=True, slots=True)
class Problem:
    """One mistake, where it is, and how to mend it."""

    message: str
    file: str | None = None
    line: int | None = None
    key: str | None = None
    suggestion: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        text = ": ".join(part for part in (place, self.key, self.message) if part)
        return f"{text}\n    {self.suggestion}" if self.suggestion else text


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Suggest the closest choice, or list them when none is close."""
    known = list(choices)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}."


class OloproofError(Exception):
    kind = "harness"
    exit_code = ExitCode.INCOMPLETE


class ConfigError(OloproofError):
    """The configuration or the invocation is wrong. Nothing was decided."""

    kind = "configuration"
    exit_code = ExitCode.REFUSED

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(p) if isinstance(p, str) else p for p in problems]
        super().__init__("\n".join(map(str, self.problems)))


class ContractError(ConfigError):
    """A system or an evaluator returned something that its declaration rules out."""


class HarnessError(OloproofError):
    """The run or the store could not be completed. Says nothing about the system's quality."""
