"""A config file's values and their line numbers, so that a problem can name its line."""

from dataclasses import dataclass, field, replace
from typing import Any

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Override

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
    overridden: tuple[Where, ...] = ()
    """The places whose values come from `--set`."""

    def with_override(self, override: Override) -> "ConfigDocument":
        """Return a copy with one value set, or raise ConfigError if there is no such place."""
        value, where = _set(self.value, override, 0)
        spellings = {k: v for k, v in self.spellings.items() if k[: len(where)] != where}
        spellings[where] = override.typed
        return replace(self, value=value, spellings=spellings, overridden=(*self.overridden, where))

    def problem(self, where: Where, message: str, suggestion: str | None = None) -> Problem:
        """Return a problem at the key's line, or else at that of the nearest enclosing key."""
        enclosing = (where[:length] for length in range(len(where), -1, -1))
        line = next((self.lines[place] for place in enclosing if place in self.lines), None)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where)
        is_set = any(where[: len(one)] == one for one in self.overridden)
        if is_set or (
            where not in self.lines and any(one[: len(where)] == where for one in self.overridden)
        ):
            return Problem(message, "--set", None, key.removeprefix("."), suggestion)
        return Problem(message, self.name, line, key.removeprefix(".") or None, suggestion)

    def problem_from_text(self, where: Where, text: str) -> Problem:
        """Return a problem for a validator's message of the form `what is wrong; what to do`."""
        message, _, advice = text.partition("; ")
        advice = advice or "correct the value"
        end = "" if advice.endswith("?") else "."
        return self.problem(where, message, advice[0].upper() + advice[1:] + end)


def _set(holder: Any, override: Override, depth: int) -> tuple[Any, Where]:
    """Return a changed copy, since a YAML alias may share the original, and the place set."""
    if depth == len(override.where):
        return override.value, ()
    part = override.where[depth]
    if isinstance(holder, list) and isinstance(part, int) and part < len(holder):
        value, rest = _set(holder[part], override, depth + 1)
        return [*holder[:part], value, *holder[part + 1 :]], (part, *rest)
    if isinstance(holder, dict) or (holder is None and isinstance(part, str)):
        key, entries = str(part), holder or {}
        value, rest = _set(entries.get(key), override, depth + 1)
        return {**entries, key: value}, (key, *rest)
    above = ".".join(map(str, override.where[:depth])) or "the config"
    if isinstance(holder, list):
        message = f"{above} is a list of {len(holder)}, whose items are numbered from 0"
    else:
        message = f"{above} has no part {part!r}"
    key = ".".join(map(str, override.where))
    raise ConfigError(
        Problem(message, "--set", None, key, f"Correct the key, or set all of {above}.")
    )


def raise_if_any(problems: list[Problem]) -> None:
    """Raise one ConfigError with all the problems, ordered by file and line."""
    files = list(dict.fromkeys(problem.file for problem in problems))
    if problems:
        ordered = sorted(dict.fromkeys(problems), key=lambda p: (files.index(p.file), p.line or 0))
        raise ConfigError(*ordered)
