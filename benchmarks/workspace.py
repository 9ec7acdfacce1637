"""The workspace under many pushes at once, and its runs page as the runs pile up."""

import json
import os
import secrets
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from bench import OURS, Bench
from scenarios import Target, Targets

_N_CLIENTS, _N_CASES = 20, 1000
_RUNS = "/v1/projects/benchmark/runs"


@contextmanager
def _serving(data: Path, token: str) -> Iterator[httpx.Client]:
    """Ends with SIGKILL, so that the next start finds only what was on the disk."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("OLOPROOF_", "OTEL_"))}
    variables["OLOPROOF_WORKSPACE_ADMIN_TOKEN"] = token
    command = [*OURS, "serve", "workspace", "--port", "0", "--data", str(data)]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, bearer = server.stdout.readline().split()[-1], {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=bearer, timeout=300, trust_env=False) as client:
                yield client
        finally:
            server.kill()


def _push_at_once(folder: Path, url: str, token: str) -> list[str]:
    """Each client is an `oloproof push` process. Return the runs that were acknowledged."""
    variables = {"XDG_CONFIG_HOME": str(folder / "config"), "PATH": os.environ["PATH"]}

    def command(*arguments: str, typed: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*OURS, *arguments],
            cwd=folder,
            env=variables,
            input=typed,
            text=True,
            stdout=subprocess.PIPE,
        )

    command("login", "--url", url, "--token-stdin", typed=token).check_returncode()
    command("workspace", "policy", "set", "release.yaml").check_returncode()
    started = time.perf_counter()
    with ThreadPoolExecutor(_N_CLIENTS) as pool:
        done = list(pool.map(lambda n: command("push", f"latest~{n}", "--json"), range(_N_CLIENTS)))
    print(f"{_N_CLIENTS} pushes at once: {time.perf_counter() - started:.2f} s", file=sys.stderr)
    return [json.loads(one.stdout)["run_id"] for one in done if one.returncode == 0]


def _count_whole(client: httpx.Client, run_ids: list[str]) -> int:
    """A changed setting makes the workspace decide each run again, from its records."""
    client.patch("/v1/projects/benchmark", json={"require_runners": True}).raise_for_status()
    found = (client.get(f"{_RUNS}/{run_id}") for run_id in set(run_ids))
    return sum(
        one.is_success and one.json()["metrics"][0]["n_observed"] == _N_CASES for one in found
    )


def _fill(data: Path, n_runs: int) -> None:
    """Copy a pushed run's row under new ids. The page reads these rows, and no run's records."""
    with closing(sqlite3.connect(data / "workspace.sqlite")) as db, db:
        [(held,)] = db.execute("SELECT count(*) FROM runs")
        db.executemany(
            """INSERT INTO runs (id, project, epoch, receipt, summary)
            SELECT ?1, project, epoch, replace(receipt, id, ?1), replace(summary, id, ?1)
            FROM runs WHERE number = 1""",
            ([f"run_{number:026}"] for number in range(held, n_runs)),
        )


def _page_seconds(client: httpx.Client) -> float:
    def once() -> float:
        return client.get("/projects/benchmark").raise_for_status().elapsed.total_seconds()

    return min(once() for _ in range(20))


def workspace(bench: Bench) -> Targets:
    """20 pushes of 1,000 cases at once, and the runs page with 1,000 and 10,000 runs."""
    folder, token = bench.project(_N_CASES, bench.url(), 64), secrets.token_hex(16)
    runs = "from oloproof.cli import execute\n" + "assert not execute(['run'])\n" * _N_CLIENTS
    bench.measure(f"Making {_N_CLIENTS} runs to push", folder, sys.executable, "-c", runs)
    data = folder / "workspace"
    with _serving(data, token) as client:
        acknowledged = _push_at_once(folder, str(client.base_url), token)
    with _serving(data, token) as client:
        whole = _count_whole(client, acknowledged)
        seconds = {}
        for n_runs in (1000, 10_000):
            _fill(data, n_runs)
            seconds[n_runs] = _page_seconds(client)
            print(f"The runs page, {n_runs:,} runs: {seconds[n_runs]:.4f} s", file=sys.stderr)
    yield Target("20 pushes at once: runs that are whole after SIGKILL", whole, None, _N_CLIENTS)
    yield Target(
        "The runs page: time with 10,000 runs over 1,000", seconds[10_000] / seconds[1000], 2
    )
