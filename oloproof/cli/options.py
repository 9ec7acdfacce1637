"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

CONFIG = Path("oloproof.yaml")

Config = Annotated[Path, Option("--config", metavar="FILE", help="The project's config file.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a config key, such as system.version=v2. Can be repeated.",
    ),
]
Policy = Annotated[
    Path | None,
    Option("--policy", metavar="FILE", help="The policy. Default: release.yaml beside the config."),
]
Baseline = Annotated[
    str | None,
    Option(
        metavar="RUN_OR_BUNDLE",
        help="Compare with a stored run, a bundle, or an ancestor's run under a prefix or "
        "in `workspace`.",
    ),
]
BaselineRef = Annotated[
    str | None,
    Option(
        metavar="GIT_REF",
        help="Compare with the system at this ref. Beside --baseline, it is the fallback.",
    ),
]
BaselineConfig = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Compare with the system in this config. Beside --baseline, it is the fallback.",
    ),
]
BaselineMaxAge = Annotated[
    str | None,
    Option(metavar="AGE", help="Refuse an older stored baseline, such as 7d or 12h."),
]
BaseRef = Annotated[
    str | None,
    Option(
        "--base-ref",
        metavar="GIT_REF",
        help="The branch that this change merges into. Its terms must be met too.",
    ),
]
BasePolicy = Annotated[
    Path | None,
    Option(
        "--base-policy", metavar="FILE", help="Report where the policy is weaker than this one."
    ),
]
EnforceBasePolicy = Annotated[
    bool, Option("--enforce-base-policy", help="Apply the base policy instead.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Python = Annotated[
    str | None,
    Option(
        "--python",
        metavar="PATH",
        envvar="OLOPROOF_PYTHON",
        help="The interpreter for callables and Python evaluators. Default: the active "
        "virtual environment's, else oloproof's own.",
    ),
]
JobKey = Annotated[
    str | None,
    Option(
        "--job-key",
        metavar="TEXT",
        help="Tells apart jobs that differ only by variables. Only runs with the same key are "
        "merged or resumed.",
    ),
]
NoCache = Annotated[bool, Option("--no-cache", help="Do not reuse cached calls or judgments.")]
MaxRuntime = Annotated[
    float | None,
    Option("--max-runtime", min=0.001, metavar="SECONDS", help="Cancel the run after this long."),
]
# Accepted so that existing workflows keep running. It has no effect.
ThrowawayKey = Annotated[bool, Option("--throwaway-key", hidden=True)]
RunReference = Annotated[
    str, Argument(metavar="RUN", help="latest, latest~N, a run id, or its prefix or suffix.")
]
RunnerUrl = Annotated[
    str | None,
    Option(
        "--runner-url",
        metavar="URL",
        envvar="OLOPROOF_RUNNER_URL",
        help="Run the cases on this runner service.",
    ),
]
GatekeeperUrl = Annotated[
    str | None,
    Option(
        "--gatekeeper-url",
        metavar="URL",
        envvar="OLOPROOF_GATEKEEPER_URL",
        help="Decide the rules on this gatekeeper service.",
    ),
]
Summary = Annotated[
    Literal["markdown"] | None,
    Option("--summary", metavar="markdown", help="Print the report as Markdown."),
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
    bool, Option("--allow-stale", help="Accept a stored run even if the project has changed.")
]
Subject = Annotated[str, Argument(metavar="ID", help="A run or a comparison.")]

LOOPBACK = "127.0.0.1"
Port = Annotated[int, Option("--port", min=0, max=65535, help="The port. 0 picks a free one.")]

Criterion = Annotated[str, Option(metavar="NAME", help="The criterion to label.")]
Sample = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Sample N unlabelled cases at random, hiding the verdicts."),
]
Seed = Annotated[
    int | None,
    Option(min=0, metavar="N", help="Seed the sample. It then cannot validate a judge."),
]
Cases = Annotated[
    str | None, Option(metavar="A,B", help="Select these cases, showing the verdicts.")
]
Failures = Annotated[bool, Option("--failures", help="Select the cases that the judge failed.")]
# Accepted so that existing scripts keep running. Every sample is drawn locally.
Local = Annotated[bool, Option("--local", hidden=True)]
By = Annotated[str, Option(metavar="NAME", help="Your name, which is recorded.")]


def without_values(overrides: list[str] | None) -> list[str]:
    """Return the values of `--set` for a suggested command, which a report or a log may show."""
    return [f"{one.partition('=')[0]}=..." for one in overrides or ()]


def case_ids(cases: str | None) -> list[str] | None:
    """Split the value of `--cases`."""
    return None if cases is None else [name.strip() for name in cases.split(",")]
