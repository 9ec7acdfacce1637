"""Which content a command may print: all on a person's terminal, else what `egress:` lists."""

from collections.abc import Collection
from typing import TextIO

from oloproof.reports.cases import EVERYTHING
from oloproof.screen import in_ci
from oloproof_runner.egress import Egress


def is_log(stream: TextIO) -> bool:
    """CI keeps what is printed, even through a terminal, and shows it to others."""
    return in_ci() or not stream.isatty()


def printable(
    stream: TextIO, listed: Collection[Egress], include_content: bool
) -> Collection[Egress]:
    return listed if is_log(stream) and not include_content else EVERYTHING
