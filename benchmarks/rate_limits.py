"""Runs a suite against each kind of rate limit and outage, with no setting for it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

from bench import EXACT, OURS, PROGRAMS, Bench
from scenarios import Target, Targets, stored

CONCURRENCY = {"system": 32, "judge": 4}


class Row(NamedTuple):
    label: str
    n_cases: int
    limits: dict[str, Any]
    role: str = "system"

    @property
    def least_s(self) -> float:
        """The least time from the first request to the last answer that the limits allow."""
        limits, n_cases = self.limits, self.n_cases
        at_once, delay_s = limits.get("at_once", CONCURRENCY[self.role]), limits["delay_s"]
        if "per_minute" in limits:
            return (n_cases - limits["burst"]) * 60 / limits["per_minute"] + delay_s
        if "per_window" in limits:
            n_waits, n_last = divmod(n_cases - 1, limits["per_window"])
            return n_waits * limits["window_s"] + (n_last + 1) * delay_s / at_once
        return n_cases * delay_s / at_once + limits.get("down_s", 0)


def _bucket(per_minute: int, **keys: object) -> dict[str, Any]:
    return {"delay_s": 0.2, "per_minute": per_minute, "burst": per_minute // 6, **keys}


_DOWN = {"down_after": 200, "down_s": 30}
ROWS = [
    Row("Token bucket of 600 a minute, with `Retry-After`", 600, _bucket(600, retry_after=True)),
    Row("The same with no header", 600, _bucket(600)),
    Row("Token bucket of 60 a minute", 100, _bucket(60)),
    Row("A fixed window, no header", 600, {"delay_s": 0.2, "per_window": 100, "window_s": 10}),
    Row("At most 8 in flight", 600, {"delay_s": 0.5, "at_once": 8}),
    Row("Down for 30 s in mid-run", 2000, {"delay_s": 0.5, **_DOWN}),
    Row("A bearer token that expires during the run", 600, {"delay_s": 2, "token_s": 15}),
    Row("A judge limited to 120 a minute, no header", 200, _bucket(120), "judge"),
    Row("A judge that is down for 30 s", 400, {"delay_s": 0.2, "hangs_up": True, **_DOWN}, "judge"),
]


def _project(bench: Bench, row: Row, url: str) -> Path:
    keys: dict[str, object] = {}
    if row.role == "judge":
        judge = {"type": "rubric_judge", "criterion": "sound", "rubric_text": "It is sound."}
        model = {"provider": "openai_compatible", "base_url": url, "model": "judge"}
        keys["evaluators"], url = [EXACT, judge | model], bench.url()
    elif "token_s" in row.limits:
        grant = {"token_url": f"{url}/token", "client_id": "b", "client_secret": "${CLIENT_SECRET}"}
        http = {"url": url, "auth": {"oauth2": grant}}
        keys["system"] = {"name": "echo", "version": "1", "http": http}
    return bench.project(row.n_cases, url, CONCURRENCY[row.role], **keys)


def _measure(bench: Bench, port: int, index: int, row: Row) -> tuple[int, float, float]:
    """Return the cases lost, the time over the least, and the share of requests refused."""
    url = f"http://127.0.0.1:{port}/{index}"
    folder = _project(bench, row, url)
    bench.run(folder, [*OURS, "run"])
    criterion = "sound" if row.role == "judge" else "right"
    query = f"SELECT count(*) FROM judgments WHERE passed AND criterion = '{criterion}'"
    with build_opener(ProxyHandler({})).open(f"{url}/counts") as response:
        n_requests, n_refused, busy_s = json.load(response)
    return row.n_cases - int(stored(folder, query)), busy_s / row.least_s, n_refused / n_requests


def limits(bench: Bench) -> Targets:
    """Rate limits, outages and a token that expires. The runs mostly wait, so they run at once."""
    os.environ["CLIENT_SECRET"] = "benchmark-secret"
    described = json.dumps({index: row.limits for index, row in enumerate(ROWS)})
    command = [sys.executable, PROGRAMS / "limited_endpoint.py", described]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as endpoint:
        try:
            measure = partial(_measure, bench, int(endpoint.stdout.readline()))
            with ThreadPoolExecutor(len(ROWS)) as pool:
                results = list(pool.map(measure, range(len(ROWS)), ROWS))
        finally:
            endpoint.kill()
    print("| Endpoint | Cases lost | Least time, s | Time over the least | Requests refused |")
    print("|---|--:|--:|--:|--:|")
    for row, (lost, ratio, refused) in zip(ROWS, results, strict=True):
        cases = f"{lost} of {row.n_cases:,}"
        print(f"| {row.label} | {cases} | {row.least_s:.0f} | {ratio:.2f} | {refused:.1%} |")
    print()
    lost, ratios, shares = zip(*results, strict=True)
    yield Target("Limits and outages: rows that lose no case", lost.count(0), at_least=len(ROWS))
    yield Target("Limits and outages: time over the least, in the worst row", max(ratios), 1.25)
    yield Target("Limits and outages: share refused, in the worst row", max(shares), 0.15)
