"""`${ENV_NAME}` in a configured text. No message here ever holds a variable's value."""

import re
from collections.abc import Mapping

from oloproof_runner.errors import ConfigError, Problem

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def variables(text: str) -> list[str]:
    """Return the names that a text reads, each once, in order."""
    return list(dict.fromkeys(_VARIABLE.findall(text)))


def is_malformed(text: str) -> bool:
    """Whether a `${` opens something other than a name, as in `${KEY:-default}`."""
    return "${" in _VARIABLE.sub("", text)


def unset(text: str, environ: Mapping[str, str]) -> list[Problem]:
    """An empty variable counts as unset: that is how CI passes a secret that it does not have."""
    return [
        Problem(
            f"the environment variable {name} is {'empty' if name in environ else 'not set'}",
            suggestion=f"Set {name} before running; in CI, pass it from the job's secrets.",
        )
        for name in variables(text)
        if not environ.get(name)
    ]


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Put each variable's value in its place, or raise ConfigError naming the unset ones."""
    if problems := unset(text, environ):
        raise ConfigError(*problems)
    return _VARIABLE.sub(lambda found: environ[found[1]], text)
