"""Each scenario measures some processes, and yields the targets that it checks."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench import EXACT, OURS, PROGRAMS, Bench, Work

BARE = "bare_loop.py"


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


def _http(bench: Bench, n_cases: int, suffix: str = "", tool: Sequence[object] = OURS) -> Work:
    folder = bench.project(n_cases, bench.url(), 64)
    return Work(f"{n_cases:,} HTTP cases{suffix}", folder, [*tool, "run"], empty_store=True)


def _program(bench: Bench, n_cases: int, label: str, python: Path | str, name: str) -> Work:
    command = python, PROGRAMS / name, bench.url(), 64
    return replace(_http(bench, n_cases, f", {label}"), command=command)


def floor(bench: Bench) -> Targets:
    """10,000 and 100,000 HTTP cases beside a bare aiohttp loop, and the slowest interval."""
    works = [
        work
        for n in (10_000, 100_000)
        for work in (_http(bench, n), _program(bench, n, "bare aiohttp", sys.executable, BARE))
    ]
    small, small_bare, big, big_bare = bench.compare(3, *works)
    yield Target("10,000 cases: CPU over the bare loop's", small.cpu_s / small_bare.cpu_s, 4)
    yield Target("100,000 cases: CPU over the bare loop's", big.cpu_s / big_bare.cpu_s, 4)
    yield Target("100,000 cases: peak MB", big.peak_mb, 200)
    yield Target("100,000 cases: CPU over 10,000's", big.cpu_s / small.cpu_s, 11)
    (_, few_bytes), (seconds, many_bytes) = (_intervals(bench, n) for n in (10_000, 100_000))
    yield Target(
        "Slowest interval on 100,000 scores: CPU over the run's", seconds / big.cpu_s, 0.25
    )
    yield Target("Intervals on 100,000 scores: memory over 10,000's", many_bytes / few_bytes, 12)


def _intervals(bench: Bench, n_scores: int) -> list[float]:
    bench.measure("intervals", PROGRAMS, sys.executable, "intervals.py", n_scores)
    return json.loads(bench.costs.pop("intervals").output)


def peers(bench: Bench) -> Targets:
    """Beside oloproof 0.1.0a20 and pydantic-evals, each installed for the purpose."""
    tools = {", beside the peers": OURS, ", 0.1.0a20": [bench.peer("published") / "oloproof"]}
    large, small = ([_http(bench, n, *tool) for tool in tools.items()] for n in (10_000, 30))
    python = bench.peer("pydantic-evals") / "python"
    evals = _program(bench, 10_000, "pydantic-evals", python, "with_pydantic_evals.py")
    ours, published, other = bench.compare(3, *large, evals)
    yield Target("10,000 cases: pydantic-evals' CPU over ours", other.cpu_s / ours.cpu_s, None, 1)
    yield Target("10,000 cases: 0.1.0a20's CPU over ours", published.cpu_s / ours.cpu_s, None, 8)
    for label, made, arguments, empty_store, tries, times in (
        ("`gate RUN` on 10,000 cases", large, ["gate", "latest"], False, 5, 5),
        ("10,000 cases, all reused", large, ["run"], False, 3, 5),
        ("30 cases", small, ["run"], True, 5, 2),
        ("`--help`", small, ["--help"], False, 5, 1),
    ):
        works = [
            Work(label + suffix, one.folder, [*tool, *arguments], empty_store)
            for one, suffix, tool in zip(made, ("", ", 0.1.0a20"), tools.values(), strict=True)
        ]
        mine, theirs = bench.compare(tries, *works)
        yield Target(f"{label}: 0.1.0a20's CPU over ours", theirs.cpu_s / mine.cpu_s, None, times)


def waiting(bench: Bench) -> Targets:
    """A system, and then a judge, that takes 200 ms. Start-up counts."""
    n_cases = 256 * 150
    folder = bench.project(n_cases, bench.url(200), 256)
    cost = bench.measure(f"{n_cases:,} cases of 200 ms, 256 at once", folder, *OURS, "run")
    yield from _over_the_ideal("A 200 ms endpoint", folder, cost.wall_s, 150 * 0.2, 1.1)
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
    yield from _over_the_ideal("A 200 ms judge", folder, cost.wall_s, 2000 / 32 * 0.2, 1.15)


def _over_the_ideal(what: str, folder: Path, wall_s: float, ideal_s: float, most: float) -> Targets:
    busy_ns = stored(folder, "SELECT max(end_ns) - min(start_ns) FROM spans WHERE name = 'case'")
    yield Target(f"{what}: wall time over the ideal", wall_s / ideal_s, most)
    yield Target(f"{what}: the same, from first case to last", busy_ns / 1e9 / ideal_s, most)


def stored(folder: Path, query: str) -> float:
    # In a process of its own: a child's peak memory starts at its parent's.
    ask = f"import duckdb; print(duckdb.connect('store.duckdb').execute({query!r}).fetchone()[0])"
    return float(subprocess.check_output([sys.executable, "-c", ask], cwd=folder / ".oloproof"))


def latency(bench: Bench) -> Targets:
    """The latency recorded for a 50 ms endpoint, with and without a slow evaluator."""
    fields = {"id": {"type": "integer"}, "name": {"type": "string"}, "price": {"type": "number"}}
    row = {"type": "object", "properties": fields, "required": list(fields)}
    schema = {"type": "array", "items": row}
    valid = {"type": "json_schema", "criterion": "valid", "field": "rows", "schema": schema}
    medians = []
    for label, evaluators in (("", [EXACT]), (", with `json_schema`", [EXACT, valid])):
        folder = bench.project(600, bench.url(50, 500, "rows"), 32, evaluators=evaluators)
        bench.measure(f"600 answers of 500 rows{label}", folder, *OURS, "run")
        medians.append(stored(folder, "SELECT median(latency_ms) FROM executions"))
    without, beside = medians
    yield Target("Median latency over the endpoint's 50 ms", without / 50, 1.5)
    yield Target("Median latency with `json_schema` over that without", beside / without, 1.5)


def large(bench: Bench) -> Targets:
    """A million cases, and 20,000 outputs of 50 kB."""
    folder = bench.project(20_000, bench.url(padding=50_000), 64)
    for label in ("20,000 outputs of 50 kB", "20,000 outputs of 50 kB, all reused"):
        yield Target(f"{label}: peak MB", bench.measure(label, folder, *OURS, "run").peak_mb, 300)
    [million] = bench.compare(1, _http(bench, 1_000_000))
    yield Target("1,000,000 cases: peak MB", million.peak_mb, 1000)


def history(bench: Bench) -> Targets:
    """A small run in a store that holds 1,000 runs."""
    new, old = (bench.project(30, bench.url(), 8) for _ in range(2))
    fill = (
        "from oloproof.cli import execute\nassert not any(execute(['gate']) for _ in range(1000))"
    )
    bench.measure("Filling a store with 1,000 runs", old, sys.executable, "-c", fill)
    empty, full = bench.compare(
        9,
        Work("30 cases, empty store", new, [*OURS, "gate"], empty_store=True),
        Work("30 cases, 1,000 runs stored", old, [*OURS, "gate"]),
    )
    yield Target(
        "A small run: CPU in a full store over an empty one", full.cpu_s / empty.cpu_s, 1.2
    )


SCENARIOS = {one.__name__: one for one in (floor, peers, waiting, latency, large, history)}
