"""Projects, processes and peers for the benchmarks, and how each process is measured."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
OURS = [sys.executable, "-m", "oloproof"]
PEERS = {"published": ["oloproof==0.1.0a20"], "pydantic-evals": ["pydantic-evals", "aiohttp"]}
EXACT = {"type": "exact_match", "criterion": "right", "field": "answer"}


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    """Of the process and its children."""
    wall_s: float
    peak_mb: float
    store_mb: float
    output: str


@dataclass(frozen=True)
class Work:
    label: str
    folder: Path
    command: Sequence[object]
    empty_store: bool = False
    """Whether each try starts with no store."""


class Bench:
    def __init__(self, scratch: Path, port: int) -> None:
        self._scratch = scratch
        self._port = port
        self.costs: dict[str, Cost] = {}
        self.peer = cache(self._install_peer)

    def url(self, delay_ms: int = 0, padding: int = 0, kind: str = "answer") -> str:
        return f"http://127.0.0.1:{self._port}/{kind}/{delay_ms}/{padding}"

    def project(self, n_cases: int, url: str, concurrency: int, **keys: object) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        with (folder / "cases.jsonl").open("w") as cases:
            for n in range(n_cases):
                text = f"What is the answer to question {n}?"
                row = {"id": f"c{n}", "input": {"q": text}, "expected": {"answer": text}}
                cases.write(json.dumps(row) + "\n")
        config = {
            "project": "benchmark",
            "dataset": "cases.jsonl",
            "system": {"name": "echo", "version": "1", "http": {"url": url}},
            "evaluators": [EXACT],
            "concurrency": {"system": concurrency, "judge": concurrency},
        }
        policy = {"rules": [{"id": "floor", "metric": "right", "min": 0.8}]}
        # A line a key: the published tool adds one to the file.
        for name, values in (("oloproof.yaml", config | keys), ("release.yaml", policy)):
            lines = (f"{key}: {json.dumps(value)}\n" for key, value in values.items())
            (folder / name).write_text("version: 1\n" + "".join(lines))
        return folder

    def measure(self, label: str, folder: Path, *command: object) -> Cost:
        return self.compare(1, Work(label, folder, command))[0]

    def compare(self, tries: int, *works: Work) -> list[Cost]:
        """Interleave the commands, so that load affects all alike, and keep each one's median."""
        rounds = [[self._try(work) for work in works] for _ in range(tries)]
        for work, costs in zip(works, zip(*rounds, strict=True), strict=True):
            self.costs[work.label] = sorted(costs, key=lambda cost: cost.cpu_s)[tries // 2]
            print(f"{work.label}:", *(f"{one.cpu_s:.2f} s" for one in costs), file=sys.stderr)
        return [self.costs[work.label] for work in works]

    def _try(self, work: Work) -> Cost:
        if work.empty_store:
            shutil.rmtree(work.folder / ".oloproof", ignore_errors=True)
        return self.run(work.folder, [str(part) for part in work.command])

    def run(self, folder: Path, command: list[str]) -> Cost:
        variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("OLOPROOF_", "OTEL_"))
        }
        variables |= {"HOME": str(self._scratch), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            log.seek(0)
            output = log.read()
        if process.returncode:
            sys.exit(f"{command} exited {process.returncode}:\n{output}")
        stored = sum(path.stat().st_size for path in folder.glob(".oloproof/**/*"))
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(usage.ru_utime + usage.ru_stime, wall_s, peak / 1e6, stored / 1e6, output)

    def _install_peer(self, name: str) -> Path:
        """Return the `bin` folder of a throwaway environment."""
        environment = self._scratch / name
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-q", *PEERS[name]], check=True)
        return environment / "bin"
