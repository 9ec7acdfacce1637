"""Expands `${ENV_NAME}` in configured text. No message here includes a variable's value."""

import re
from collections.abc import Mapping

from oloproof_runner.errors import ConfigError, Problem

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def variables(text: str) -> list[str]:
    """Return the variables that a text refers to, each once, in order."""
    return list(dict.fromkeys(_VARIABLE.findall(text)))


def is_malformed(text: str) -> bool:
    """Whether a `${` opens something other than a name, as in `${KEY:-default}`."""
    return "${" in _VARIABLE.sub("", text)


def unset(text: str, environ: Mapping[str, str]) -> list[Problem]:
    """Return a problem for each variable in the text that is not set.

    An empty variable counts as unset, since that is how CI passes a secret that it does not have.
    """
    return [
        Problem(
            f"the environment variable {name} is {'empty' if name in environ else 'not set'}",
            suggestion=f"Set {name} before running; in CI, pass it from the job's secrets.",
        )
        for name in variables(text)
        if not environ.get(name)
    ]


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace each variable with its value, or raise ConfigError naming the unset ones."""
    if problems := unset(text, environ):
        raise ConfigError(*problems)
    return _VARIABLE.sub(lambda found: environ[found[1]], text)
