"""Prints docs/commands.md from the commands' own help: `python -m oloproof.cli.reference`."""

import inspect
from collections.abc import Iterator
from typing import Any

from oloproof.cli.app import build_parser

_OPENING = """\
# Commands

Every command that decides uses the same [exit codes](decisions.md#exit-codes), and [JSON](json.md)
describes what `--json` prints. `RUN` is `latest`, `latest~N`, a run id, or a unique prefix or
suffix of one. This page is generated from `--help` by
`python -m oloproof.cli.reference > docs/commands.md`.
"""


def commands(group: Any = None, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each public command with its full name, such as `labels export`."""
    parent: Any = group or build_parser()
    for name, command in parent.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path}{name} ")
        elif not command.hidden:
            yield path + name, command


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _usage(parameter: Any) -> str:
    value = str(parameter.metavar or parameter.name.upper())
    if _is_argument(parameter):
        return value if parameter.required else f"[{value.strip('[]')}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _meaning(parameter: Any) -> str:
    parts = [parameter.help or ""]
    if parameter.required and not _is_argument(parameter):
        parts.append("Required.")
    elif parameter.default not in (None, False, "", ()) and parameter.default is not True:
        parts.append(f"Default: `{parameter.default}`.")
    if parameter.envvar:
        parts.append(f"Or set `{parameter.envvar}`.")
    return " ".join(parts).strip()


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page() -> str:
    lines = [_OPENING]
    for name, command in commands():
        arguments = "".join(f" {_usage(one)}" for one in command.params if _is_argument(one))
        lines += [f"## `{name}{arguments}`\n", f"{inspect.cleandoc(command.help)}\n"]
        rows = [
            _row(f"`{_usage(p)}`", _meaning(p)) for p in command.params if not p.hidden and p.help
        ]
        lines += ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
