"""Expands `${ENV_NAME}` in configured text. No message here includes a variable's value."""

import re
from collections.abc import Mapping

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.values.placeholders import pieces

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def variables(text: str) -> list[str]:
    """Return the variables that a text refers to, each once, in order."""
    return list(
        dict.fromkeys(name for part in _outside_raw(text) for name in VARIABLE.findall(part))
    )


def _outside_raw(text: str) -> list[str]:
    return [piece for piece, is_raw in pieces(text) if not is_raw]


def is_malformed(text: str) -> bool:
    """Whether a `${` opens something other than a name, as in `${KEY:-default}`."""
    return any(re.search(r"\$\{(?!\{)", VARIABLE.sub("", part)) for part in _outside_raw(text))


def unset_advice(name: str) -> str:
    return (
        f"Set {name} before running, or in the file that `env_file: .env` names; "
        "in CI, pass it from the job's secrets."
    )


def unset(text: str, environ: Mapping[str, str]) -> list[Problem]:
    """Return a problem for each variable in the text that is not set.

    An empty variable counts as unset, since that is how CI passes a secret that it does not have.
    """
    return [
        Problem(
            f"the environment variable {name} is {'empty' if name in environ else 'not set'}",
            suggestion=unset_advice(name),
        )
        for name in variables(text)
        if not environ.get(name)
    ]


def expand_known(text: str, environ: Mapping[str, str]) -> str:
    """Like `expand`, but a text with an unset variable is returned as it is."""
    return text if unset(text, environ) else expand(text, environ)


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace each variable with its value, or raise ConfigError naming the unset ones."""
    if problems := unset(text, environ):
        raise ConfigError(*problems)
    return "".join(
        piece if is_raw else VARIABLE.sub(lambda found: environ[found[1]], piece)
        for piece, is_raw in pieces(text)
    )
