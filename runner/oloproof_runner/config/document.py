"""A config file's values and their line numbers, so that a problem can name its line."""

from dataclasses import dataclass, field
from typing import Any

from oloproof_runner.errors import ConfigError, Problem

# Keys and list indexes from the top of a document, such as ("rules", 2, "min").
Where = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class ConfigDocument:
    """A parsed config or policy. One built from Python values has no `name` and no `lines`."""

    value: Any = None
    name: str | None = None
    lines: dict[Where, int] = field(default_factory=dict)
    spellings: dict[Where, str] = field(default_factory=dict)
    """How each unquoted value was typed: 1.10, where the value is 1.1."""

    def problem(self, where: Where, message: str, suggestion: str | None = None) -> Problem:
        """Return a problem at the key's line, or else at that of the nearest enclosing key."""
        enclosing = (where[:length] for length in range(len(where), -1, -1))
        line = next((self.lines[place] for place in enclosing if place in self.lines), None)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where)
        return Problem(message, self.name, line, key.removeprefix(".") or None, suggestion)

    def problem_from_text(self, where: Where, text: str) -> Problem:
        """Return a problem for a validator's message of the form `what is wrong; what to do`."""
        message, _, advice = text.partition("; ")
        advice = advice or "correct the value"
        end = "" if advice.endswith("?") else "."
        return self.problem(where, message, advice[0].upper() + advice[1:] + end)


def raise_if_any(problems: list[Problem]) -> None:
    """Raise one ConfigError with all the problems, ordered by file and line."""
    files = list(dict.fromkeys(problem.file for problem in problems))
    if problems:
        ordered = sorted(dict.fromkeys(problems), key=lambda p: (files.index(p.file), p.line or 0))
        raise ConfigError(*ordered)
