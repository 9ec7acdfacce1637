"""Each scenario measures some processes, and yields the targets that it checks."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import EXACT, OURS, PROGRAMS, Bench, Cost


@dataclass(frozen=True)
class Target:
    what: str
    figure: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.at_least or 0) <= self.figure <= (self.at_most or self.figure)


Targets = Iterator[Target]


def _http_run(bench: Bench, n_cases: int, tries: int = 1) -> Cost:
    label = f"{n_cases:,} HTTP cases"
    if label not in bench.costs:
        folder = bench.project(n_cases, bench.url(), 64)
        bench.measure(label, folder, *OURS, "run", tries=tries, afresh=True)
    return bench.costs[label]


def _program(bench: Bench, label: str, n_cases: int, python: Path | str, name: str) -> Cost:
    folder = bench.project(n_cases, bench.url(), 64)
    command = python, PROGRAMS / name, bench.url(), 64
    return bench.measure(f"{n_cases:,} HTTP cases, {label}", folder, *command, tries=3)


def floor(bench: Bench) -> Targets:
    """10,000 and 100,000 HTTP cases beside a bare aiohttp loop."""
    for n_cases in (10_000, 100_000):
        ours = _http_run(bench, n_cases, tries=3)
        bare = _program(bench, "bare aiohttp", n_cases, sys.executable, "bare_loop.py")
        yield Target(f"{n_cases:,} cases: CPU over the bare loop's", ours.cpu_s / bare.cpu_s, 4)
    yield Target("100,000 cases: peak MB", ours.peak_mb, 200)
    yield Target(
        "100,000 cases: CPU over 10,000's", ours.cpu_s / _http_run(bench, 10_000).cpu_s, 11
    )


def intervals(bench: Bench) -> Targets:
    """The slowest interval on 100,000 distinct scores."""
    folder, found = bench.project(1, bench.url(), 1), {}
    for n in (10_000, 100_000):
        command = sys.executable, PROGRAMS / "intervals.py", n
        found[n] = json.loads(bench.measure(f"intervals on {n:,}", folder, *command).output)
        del bench.costs[f"intervals on {n:,}"]
    share = found[100_000][0] / _http_run(bench, 100_000).cpu_s
    yield Target("Slowest interval on 100,000 scores: CPU over the run's", share, 0.25)
    growth = found[100_000][1] / found[10_000][1]
    yield Target("Intervals on 100,000 scores: memory over 10,000's", growth, 12)


def peers(bench: Bench) -> Targets:
    """Beside oloproof 0.1.0a20 and pydantic-evals, each installed for the purpose."""
    ours = _http_run(bench, 10_000, tries=3)
    python = bench.peer("pydantic-evals") / "python"
    other = _program(bench, "pydantic-evals", 10_000, python, "with_pydantic_evals.py")
    yield Target("10,000 cases: pydantic-evals' CPU over ours", other.cpu_s / ours.cpu_s, None, 1)
    tools = {"": OURS, ", 0.1.0a20": [bench.peer("published") / "oloproof"]}
    large, small = (
        {tool: bench.project(n, bench.url(), 64) for tool in tools} for n in (10_000, 30)
    )
    work = [
        ("10,000 HTTP cases", large, ["run"], True, 1, 8),
        ("10,000 cases, all reused", large, ["run"], False, 2, 5),
        ("`gate RUN` on 10,000 cases", large, ["gate", "latest"], False, 3, 5),
        ("30 cases", small, ["run"], True, 5, 2),
        ("`--help`", small, ["--help"], False, 5, 1),
    ]
    for label, folders, arguments, afresh, tries, times in work:
        mine, theirs = (
            bench.measure(
                label + tool, folders[tool], *command, *arguments, tries=tries, afresh=afresh
            )
            for tool, command in tools.items()
        )
        yield Target(f"{label}: 0.1.0a20's CPU over ours", theirs.cpu_s / mine.cpu_s, None, times)


def waiting(bench: Bench) -> Targets:
    """A system, and then a judge, that takes 200 ms. Start-up counts."""
    n_cases = 256 * 150
    folder = bench.project(n_cases, bench.url(200), 256)
    cost = bench.measure(f"{n_cases:,} cases of 200 ms, 256 at once", folder, *OURS, "run")
    yield Target("A 200 ms endpoint: wall time over the ideal", cost.wall_s / (150 * 0.2), 1.1)
    judge = {
        "type": "rubric_judge",
        "criterion": "sound",
        "provider": "openai_compatible",
        "base_url": bench.url(200, kind="judge"),
        "model": "judge",
        "rubric_text": "The answer is sound.",
    }
    folder = bench.project(2000, bench.url(), 32, evaluators=[EXACT, judge])
    cost = bench.measure("2,000 judgments of 200 ms, 32 at once", folder, *OURS, "run")
    yield Target("A 200 ms judge: wall time over the ideal", cost.wall_s / (2000 / 32 * 0.2), 1.15)


def large(bench: Bench) -> Targets:
    """A million cases, and 20,000 outputs of 50 kB."""
    folder = bench.project(20_000, bench.url(padding=50_000), 64)
    for label in ("20,000 outputs of 50 kB", "20,000 outputs of 50 kB, all reused"):
        yield Target(f"{label}: peak MB", bench.measure(label, folder, *OURS, "run").peak_mb, 300)
    yield Target("1,000,000 cases: peak MB", _http_run(bench, 1_000_000).peak_mb, 1000)


def history(bench: Bench) -> Targets:
    """A small run in a store that holds 1,000 runs."""
    folder = bench.project(30, bench.url(), 8)
    empty = bench.measure("30 cases, empty store", folder, *OURS, "gate", tries=5, afresh=True)
    fill = "from oloproof.cli import execute\nassert not any(execute(['gate']) for _ in range(999))"
    bench.measure("Filling a store with 1,000 runs", folder, sys.executable, "-c", fill)
    full = bench.measure("30 cases, 1,000 runs stored", folder, *OURS, "gate", tries=5)
    yield Target(
        "A small run: CPU in a full store over an empty one", full.cpu_s / empty.cpu_s, 1.2
    )


SCENARIOS = {one.__name__: one for one in (floor, intervals, peers, waiting, large, history)}
