"""The environment variables that results depend on, and which changes to them count."""

import re
from collections.abc import Iterable, Mapping

from oloproof_runner.guest.variables import ALL
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.records import VariableRead
from oloproof_runner.values import jsontext

# Pseudo-variables, with names that no real variable can have. Each holds a digest of the rest of a
# process's state: its interpreter, its libraries and, in the SDK, the values in its memory.
SYSTEM_STATE, RETRIEVER_STATE, EVALUATOR_STATE = STATES = "=system", "=retriever", "=evaluators"
# The key in a system's declaration that names the variables in its URL and its body.
VARIABLE_NAMES = "variables"

# Variables that a shell, a terminal or a test runner sets. Copying these is not a read.
_SHELL_VARIABLES = re.compile(
    r"_|SHLVL|(OLD)?PWD|PS[0-4]|PROMPT_COMMAND|COLUMNS|LINES|(COLOR)?TERM|WINDOWID|STY|GPG_TTY"
    r"|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PYTEST_CURRENT_TEST"
    r"|(OLOPROOF|TERM|ITERM|TMUX|SSH|VSCODE|KITTY|WEZTERM|KONSOLE|GNOME_TERMINAL|WT|XDG_SESSION"
    r"|DBUS|JPY|PYTEST_XDIST|STARSHIP|ATUIN|DIRENV)(_.*)?"
)
# Variables that differ between two machines or CI steps, whatever the app is.
_MACHINE_VARIABLES = re.compile(
    r"CI|PATH|HOME|USER|LOGNAME|SHELL|HOSTNAME|TMPDIR|TE?MP|LANG(UAGE)?|DISPLAY|EDITOR|PAGER"
    r"|LS_COLORS|(NO|FORCE)_COLOR|LD_LIBRARY_PATH|PKG_CONFIG_PATH|Image(OS|Version)|TF_BUILD"
    r"|(?i:python.*|(https?|all|no)_proxy)|VIRTUAL_ENV.*"
    r"|(LC|XDG|CONDA|UV|PIP|PYTEST|COVERAGE|AWS|OTEL|GITHUB|GH|RUNNER|ACTIONS|INPUT|STATE|CI|GITLAB"
    r"|BUILDKITE|CIRCLE|JENKINS|BUILD|BITBUCKET|TEAMCITY|AGENT_JOB|SYSTEM_(TASK|JOB)\w*)(_.*)?"
)


def is_ambient(name: str) -> bool:
    """Whether the variable describes the shell or the machine, and not the app."""
    return bool(_SHELL_VARIABLES.fullmatch(name) or _MACHINE_VARIABLES.fullmatch(name))


def copied_names(variables: Mapping[str, str]) -> list[str]:
    """Return the variables that count as read when code copies the whole environment."""
    return sorted(name for name in variables if not _SHELL_VARIABLES.fullmatch(name))


def variable_digest(name: str, variables: Mapping[str, str]) -> str:
    """Return the digest of a variable. An unset one has a digest too, as it may be set later."""
    value = copied_names(variables) if name == ALL else variables.get(name)
    return jsontext.short_key(jsontext.dumps([name, value]))


def counts_as_read(name: str, *, by_name: bool) -> bool:
    """Whether a read is recorded as a dependency.

    A library's read of a shell variable, such as the terminal's width, changes no answer.
    """
    return by_name or not _SHELL_VARIABLES.fullmatch(name)


def changed_since(reads: Iterable[VariableRead], variables: Mapping[str, str]) -> list[str]:
    """Return the changed variables that make a run stale.

    This is more lenient than reuse, because the CI step that decides or pushes a run need not have
    the API keys of the step that made it.
    """
    reads = [read for read in reads if read.name not in STATES]
    known = {read.name for read in reads}
    asked = {read.name for read in reads if read.by_name}
    changed = {r.name for r in reads if r.digest != variable_digest(r.name, variables)} - {ALL}
    if ALL in known:
        changed |= set(variables) - known

    def counts(name: str) -> bool:
        if name in asked:
            return name in variables or not is_key_name(name)
        return not (is_ambient(name) or is_key_name(name))

    return sorted(filter(counts, changed))
