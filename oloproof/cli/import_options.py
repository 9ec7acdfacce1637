"""The options of the commands that read other tools' result files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

From = Annotated[
    list[Path] | None,
    Option(
        "--from",
        metavar="FILE",
        help="Decide another tool's results instead of a new run. Repeat it for a run in "
        "several files.",
    ),
]
BaselineFrom = Annotated[
    list[Path] | None,
    Option("--baseline-from", metavar="FILE", help="Compare with the results in this file."),
]
Format = Annotated[
    str | None,
    Option("--format", metavar="NAME", help="The result files' format. Default: recognise it."),
]
Select = Annotated[
    str | None, Option("--select", metavar="NAME", help="The system, in a file that has several.")
]
BaselineSelect = Annotated[
    str | None,
    Option(
        "--baseline-select",
        metavar="NAME",
        help="The baseline's system. Without --baseline-from, it is in the candidate's file.",
    ),
]
Deterministic = Annotated[
    list[str] | None,
    Option(
        "--deterministic",
        metavar="NAME",
        help="Declare that this imported scorer calls no model. Can be repeated.",
    ),
]
ScoreRange = Annotated[
    list[str] | None,
    Option(
        "--score-range",
        metavar="NAME=LOW,HIGH",
        help="Declare the range of an imported scorer's numbers. Can be repeated.",
    ),
]
PassAt = Annotated[
    list[str] | None,
    Option(
        "--pass-at",
        metavar="NAME=SCORE",
        help="Make an imported scorer a pass rate: this score or more passes. Can be repeated.",
    ),
]
SystemVersion = Annotated[
    str | None,
    Option(
        "--system-version",
        metavar="TEXT",
        help="The version of the imported system, for a change that git and the file do not show.",
    ),
]


def refuse(values: Mapping[str, object], why: str) -> None:
    """Raise ConfigError for the first of these options that was given."""
    from oloproof_runner.errors import ConfigError

    for option, value in values.items():
        if value not in (None, False, []):
            raise ConfigError(f"{option} {why}")
