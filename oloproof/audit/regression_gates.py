"""Measures the regressions rule through the real `gate`, on the systems of its simulation."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from oloproof.audit.endpoint import serve
from oloproof.audit.project import Command, NoVerdictError, run_command
from oloproof.audit.simulation import Output, Side
from oloproof_gatekeeper.audit.regression_systems import CHANGES, N_CASES
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.vocabulary import ExitCode


class Target(NamedTuple):
    """What the gate must do with one of `CHANGES`."""

    n_gates: int
    exit_code: ExitCode | None = None
    """The right exit code, if the rule promises one."""
    error_rate: float = 0
    """How often the gate may give another."""


TARGETS = (
    Target(400, ExitCode.NOT_BLOCKED, 0.025),
    Target(100, ExitCode.FAIL, 0.15),
    Target(200, ExitCode.FAIL, 0.15),
    Target(10, ExitCode.NOT_BLOCKED),
    Target(10, ExitCode.FAIL),
    Target(50, ExitCode.FAIL, 0.025),
    Target(200),
)


class GateOutcome(NamedTuple):
    exit_code: int
    n_repeats: int
    """The calls that the endpoint received beyond the first of each case and side."""


class GatedChange(Model):
    """What the gate did with one simulated change."""

    system: str
    change: str
    n_gates: int
    n_failed: int
    extra_calls: float
    """The repeats, as a share of the calls of the two runs."""


class FlakySystems:
    """A baseline and a candidate that pass each case with a chance of their own."""

    def __init__(self, change: int, number: int) -> None:
        self._seed = f"{CHANGES[change][:2]}:{number}"
        random = np.random.default_rng(zlib.crc32(self._seed.encode()))
        self._chances = dict(
            zip(("baseline", "candidate"), CHANGES[change].draw(random), strict=True)
        )
        self.n_calls: Counter[tuple[Side, int]] = Counter()

    def call(self, side: Side, number: int) -> Output:
        self.n_calls[side, number] += 1
        # The draw does not depend on the order in which the cases are called.
        draw = Random(f"{self._seed}:{side}:{number}:{self.n_calls[side, number]}").random()
        return {"answer": "yes" if draw < self._chances[side][number] else "no"}

    def judge(self, output: Output) -> bool:
        return bool(output["answer"] == "yes")


def gate_change(command: Command, change: int, number: int) -> GateOutcome | str:
    """Gate one draw of a change in a new project. Return a message if it gave no verdict."""
    systems = FlakySystems(change, number)
    with (
        TemporaryDirectory(prefix="oloproof-audit-") as folder,
        chdir(folder),
        serve(systems) as address,
    ):
        _write_project(address)
        try:
            code, _ = run_command(command, "gate", "--baseline-config", "baseline.yaml", "--json")
        except NoVerdictError as error:
            return str(error)
    return GateOutcome(code, systems.n_calls.total() - 2 * N_CASES)


def summarize(change: int, outcomes: Sequence[GateOutcome]) -> GatedChange:
    return GatedChange(
        system=CHANGES[change].system,
        change=CHANGES[change].change,
        n_gates=len(outcomes),
        n_failed=sum(one.exit_code == ExitCode.FAIL for one in outcomes),
        extra_calls=sum(one.n_repeats for one in outcomes) / (2 * N_CASES * len(outcomes) or 1),
    )


def _write_project(address: str) -> None:
    rows = (
        {"id": f"case-{number}", "input": {"number": number}, "expected": {"answer": "yes"}}
        for number in range(N_CASES)
    )
    Path("cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
    rule = {"id": "nothing-broke", "metric": "right", "kind": "regressions", "max_regressions": 0}
    Path("release.yaml").write_text(json.dumps({"rules": [rule]}), "utf-8")
    for name, side in (("oloproof.yaml", "candidate"), ("baseline.yaml", "baseline")):
        config = {
            "project": "audit",
            "dataset": "cases.jsonl",
            "system": {"name": side, "version": "1", "http": {"url": f"{address}/{side}"}},
            "evaluators": [{"criterion": "right", "type": "exact_match", "field": "answer"}],
            "concurrency": {"system": 2},
        }
        Path(name).write_text(json.dumps(config), "utf-8")
