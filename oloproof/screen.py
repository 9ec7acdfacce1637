"""Console output that escapes user text, so that it cannot act as a terminal or CI command."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from oloproof.stdout import LOG_COMMAND

# Control characters, characters that XML forbids, bidirectional overrides and line separators.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LOG_WIDTH = 160
Part = str | tuple[str, str]


def visible(text: str, keep: str = "") -> str:
    """Replace control characters with escapes such as `\\x1b`, except those in `keep`."""
    return _UNSAFE.sub(lambda hit: hit[0] if hit[0] in keep else ascii(hit[0])[1:-1], text)


def plain(text: str) -> str:
    """Return the text as one line with no terminal escape sequence and no CI workflow command."""
    text = LOG_COMMAND.sub("## ", visible(text))
    # A command starts a line with `::`, and wrapping can move any `::` to a line's start.
    commands = r":(?=:)" if os.environ.get("GITHUB_ACTIONS") else r"(?<!\S):(?=:)"
    return re.sub(commands, ": ", text)


# Azure Pipelines, TeamCity and CodeBuild do not set CI.
_CI_VARIABLES = ("CI", "TF_BUILD", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")


def in_ci() -> bool:
    return any(map(os.environ.get, _CI_VARIABLES))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit 1, which means that a rule failed. Keep the verdict's exit code.
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Screen:
    def __init__(self, file: TextIO | None = None) -> None:
        file = file or sys.stdout
        self.console = _Console(file=file, width=None if file.isatty() else _LOG_WIDTH)

    def line(self, *parts: Part, indent: int = 0) -> None:
        """Print one line. A part is a text, or a text and its style."""
        if not self.console.is_terminal:
            self.console.print(_text([" " * indent, *parts]), soft_wrap=True)
        else:
            self.console.print(Padding.indent(_text(parts), indent))

    def lines(self, text: str, indent: int = 0) -> None:
        for line in text.split("\n"):
            self.line(line, indent=indent)

    def heading(self, title: str) -> None:
        self.line()
        self.line((title, "bold"))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 2) -> None:
        table = Table(box=None, pad_edge=False, show_header=any(header), header_style="dim")
        for title in header:
            table.add_column(_text([title]), overflow="fold")
        for row in rows:
            table.add_row(*(_text([cell]) for cell in row))
        self.console.print(Padding.indent(table, indent))


def _text(parts: Sequence[Part]) -> Text:
    return Text.assemble(*(plain(p) if isinstance(p, str) else (plain(p[0]), p[1]) for p in parts))
