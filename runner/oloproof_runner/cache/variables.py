"""The environment variables that results rest on, and which changes to them count."""

import re
from collections.abc import Iterable, Mapping

from oloproof_runner.guest.variables import ALL
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.records import VariableRead
from oloproof_runner.values import jsontext

# Names that no variable has. Each stands for the rest of what a process gives a result: its
# interpreter and libraries, and in the SDK the values in its memory.
SYSTEM_STATE, RETRIEVER_STATE, EVALUATOR_STATE = STATES = "=system", "=retriever", "=evaluators"

# What a shell, a terminal or a test runner keeps for itself. A copy of these is no read.
_OF_THE_SHELL = re.compile(
    r"_|SHLVL|(OLD)?PWD|PS[0-4]|PROMPT_COMMAND|COLUMNS|LINES|(COLOR)?TERM|WINDOWID|STY|GPG_TTY"
    r"|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PYTEST_CURRENT_TEST"
    r"|(OLOPROOF|TERM|ITERM|TMUX|SSH|VSCODE|KITTY|WEZTERM|KONSOLE|GNOME_TERMINAL|WT|XDG_SESSION"
    r"|DBUS|JPY|PYTEST_XDIST|STARSHIP|ATUIN|DIRENV)(_.*)?"
)
# What also differs between two machines or CI steps, whatever the app is.
_OF_THE_MACHINE = re.compile(
    r"CI|PATH|HOME|USER|LOGNAME|SHELL|HOSTNAME|TMPDIR|TE?MP|LANG(UAGE)?|DISPLAY|EDITOR|PAGER"
    r"|LS_COLORS|(NO|FORCE)_COLOR|LD_LIBRARY_PATH|PKG_CONFIG_PATH|Image(OS|Version)|TF_BUILD"
    r"|(?i:python.*|(https?|all|no)_proxy)|VIRTUAL_ENV.*"
    r"|(LC|XDG|CONDA|UV|PIP|PYTEST|COVERAGE|AWS|OTEL|GITHUB|GH|RUNNER|ACTIONS|INPUT|STATE|CI|GITLAB"
    r"|BUILDKITE|CIRCLE|JENKINS|BUILD|BITBUCKET|TEAMCITY|AGENT_JOB|SYSTEM_(TASK|JOB)\w*)(_.*)?"
)


def is_ambient(name: str) -> bool:
    return bool(_OF_THE_SHELL.fullmatch(name) or _OF_THE_MACHINE.fullmatch(name))


def copied_names(variables: Mapping[str, str]) -> list[str]:
    """Return the names that a copy of the environment counts as reading."""
    return sorted(name for name in variables if not _OF_THE_SHELL.fullmatch(name))


def variable_digest(name: str, variables: Mapping[str, str]) -> str:
    """An unset variable has one too, since it may be set later."""
    value = copied_names(variables) if name == ALL else variables.get(name)
    return jsontext.short_key(jsontext.dumps([name, value]))


def counts_as_read(name: str, *, by_name: bool) -> bool:
    """Libraries ask for the terminal's width, which changes no answer."""
    return by_name or not _OF_THE_SHELL.fullmatch(name)


def changed_since(reads: Iterable[VariableRead], variables: Mapping[str, str]) -> list[str]:
    """Return the variables whose change makes evidence stale. Reuse ends with fewer changes.

    The step that decides or pushes a run need not hold the keys of the step that made it.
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
