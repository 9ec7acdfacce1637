"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

CONFIG = Path("oloproof.yaml")

Config = Annotated[Path, Option("--config", metavar="FILE", help="The project's config file.")]
Policy = Annotated[
    Path | None,
    Option("--policy", metavar="FILE", help="The policy. Default: release.yaml beside the config."),
]
BasePolicy = Annotated[
    Path | None,
    Option("--base-policy", metavar="FILE", help="Name every way the policy relaxes this one."),
]
EnforceBasePolicy = Annotated[
    bool, Option("--enforce-base-policy", help="Decide by the base policy instead.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of the text.")]
Python = Annotated[
    str | None,
    Option(
        "--python",
        metavar="PATH",
        envvar="OLOPROOF_PYTHON",
        help="The interpreter for callables and Python evaluators. Default: the active "
        "virtual environment's, else ours.",
    ),
]
NoCache = Annotated[bool, Option("--no-cache", help="Reuse no earlier call or judgment.")]
MaxRuntime = Annotated[
    float | None,
    Option("--max-runtime", min=0.001, metavar="SECONDS", help="Cancel the run after this long."),
]
# Accepted so that existing workflows keep running. There is no export key here.
ThrowawayKey = Annotated[bool, Option("--throwaway-key", hidden=True)]
RunReference = Annotated[
    str, Argument(metavar="RUN", help="latest, latest~N, an id, or a unique start or end of one.")
]
RunnerUrl = Annotated[
    str | None,
    Option(
        "--runner-url",
        metavar="URL",
        envvar="OLOPROOF_RUNNER_URL",
        help="Run the cases on this service.",
    ),
]
GatekeeperUrl = Annotated[
    str | None,
    Option(
        "--gatekeeper-url",
        metavar="URL",
        envvar="OLOPROOF_GATEKEEPER_URL",
        help="Decide on this service.",
    ),
]
Summary = Annotated[
    Literal["markdown"] | None,
    Option("--summary", metavar="markdown", help="Print this instead of the text."),
]
SummaryFile = Annotated[
    Path | None, Option("--summary-file", metavar="FILE", help="Also write the report as Markdown.")
]
Junit = Annotated[
    Path | None, Option("--junit", metavar="FILE", help="Also write the rules as JUnit XML.")
]
Html = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Also write the report as one HTML file.")
]
IncludeContent = Annotated[
    bool,
    Option(
        "--include-content",
        help="Put inputs, outputs and errors in the HTML file, and print them even in a log.",
    ),
]
AllowStale = Annotated[
    bool, Option("--allow-stale", help="Decide a stored run even if the project has changed since.")
]
Subject = Annotated[str, Argument(metavar="ID", help="A run or a comparison.")]

LOOPBACK = "127.0.0.1"
Port = Annotated[int, Option("--port", min=0, max=65535, help="0 picks a free port.")]

Criterion = Annotated[str, Option(metavar="NAME", help="The criterion that people are to judge.")]
Sample = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Draw N unlabelled cases at random, without the verdict."),
]
Seed = Annotated[
    int | None,
    Option(min=0, metavar="N", help="Choose the sample by this seed. It then measures nothing."),
]
Cases = Annotated[str | None, Option(metavar="A,B", help="These cases, with the verdict.")]
Failures = Annotated[bool, Option("--failures", help="The cases that the judge failed.")]
# Accepted so that existing scripts keep running. Every sample is drawn locally.
Local = Annotated[bool, Option("--local", hidden=True)]
By = Annotated[str, Option(metavar="NAME", help="Who is doing this.")]


def case_ids(cases: str | None) -> list[str] | None:
    """Split the value of `--cases`."""
    return None if cases is None else [name.strip() for name in cases.split(",")]
