"""One trial's project, and the promises that are checked after its fault.

The truth comes from the dataset and from the endpoint's own log, never from the store.
"""

import json
import random
import secrets
from collections import Counter
from pathlib import Path
from typing import Any

from scipy.special import betaincinv

from faults.processes import cli, require
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.rows import query_run

FLOOR = 0.7
HOME = Path(".oloproof")
RIGHT = {"type": "exact_match", "criterion": "right", "field": "answer"}


class Trial:
    """One fault trial, with its project in the current folder."""

    def __init__(self, seed: str, url: str, logs: Path, spans: dict[str, float]) -> None:
        self.random = random.Random(seed)
        self.spans = spans
        """How long each stretch of code took when it was last timed."""
        name = secrets.token_hex(8)
        self.url, self._log = f"{url}/{name}", logs / name
        self.n_cases, self.concurrency = 40, self.random.choice([1, 1, 4])
        # Suites that pass, that fail, and that are too close to call.
        self.wrong = set(self.random.sample(range(40), self.random.choice([0, 2, 10, 30])))
        self.config: dict[str, Any] = {}

    def write_project(self, inputs: dict[int, Any] | None = None, **http: Any) -> None:
        """Some outputs are large enough to be stored in pieces."""
        self.write_cases(
            {
                "id": f"c{n}",
                "input": {"q": n, "size": 9000 * (n % 5 == 0), **(inputs or {}).get(n, {})},
                "expected": {"answer": -1 if n in self.wrong else n},
            }
            for n in range(self.n_cases)
        )
        self.config = {
            "project": "faults",
            "dataset": "cases.jsonl",
            "system": {"name": "app", "version": "1", "http": {"url": self.url, **http}},
            "evaluators": [RIGHT],
            "egress": ["raw_outputs"],
            "concurrency": {"system": self.concurrency},
        }
        self.configure()
        rule = {"id": "floor", "metric": "right", "min": FLOOR}
        Path("release.yaml").write_text(json.dumps({"rules": [rule]}))

    def write_cases(self, rows: Any) -> None:
        Path("cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def configure(self, **keys: Any) -> None:
        Path("oloproof.yaml").write_text(json.dumps(self.config | keys))

    def take_calls(self) -> list[int]:
        """Return the cases that reached the endpoint since this was last called."""
        calls = self._log.read_text().split() if self._log.exists() else []
        self._log.unlink(missing_ok=True)
        return list(map(int, calls))

    def code_for(self, judged: set[int], *, complete: bool = True) -> int:
        """The exit code that those cases earn, with the others missing."""

        def least(count: int) -> float:
            return betaincinv(count, self.n_cases - count + 1, 0.025) if count else 0

        if 1 - least(len(judged & self.wrong)) < FLOOR:
            return 1
        return 5 if not complete else 0 if least(len(judged - self.wrong)) >= FLOOR else 3

    @property
    def true_code(self) -> int:
        return self.code_for(set(range(self.n_cases)))

    def audit(self, stored: StoredRun, *, intact: bool = True) -> tuple[set[int], set[int]]:
        """Return the cases that a run answered and those it judged, each right and there once."""
        require(stored.run.status != "RUNNING", "a dead run counts as running")
        for table in ("cases", "executions", "judgments"):
            counts = Counter(
                position for (position,) in query_run(stored, f"SELECT position FROM {table}")
            )
            require(set(counts.values()) <= {1}, f"a case is twice in {table}")
        answered = set()
        for position, text in query_run(
            stored, "SELECT position, output_json FROM executions WHERE status = 'OK'"
        ):
            require(not text or json.loads(text)["answer"] == position, "an output has changed")
            answered.add(position)
        if intact:
            outputs = {one.case.position: one.output for one in stored.results()}
            require(all(outputs.get(n) for n in answered), "an answered case cannot be read")
        verdicts = dict(query_run(stored, "SELECT position, passed FROM judgments"))
        changed = [n for n, passed in verdicts.items() if passed == (n in self.wrong)]
        require(not changed, f"the verdicts of {changed} have changed")
        return answered, set(verdicts)

    def check_gate(self, stored: StoredRun, judged: set[int]) -> None:
        complete = stored.run.completeness == "COMPLETE"
        cli("gate", stored.run.id).expect(self.code_for(judged, complete=complete))

    def check_recovery(self, earlier: int = 0) -> str:
        """After a run was cut short: what it finished is kept, and the next run does the rest."""
        called = set(self.take_calls())
        runs = Store(HOME).runs(99)
        require(len(runs) - earlier in ((1,) if called else (0, 1)), f"{len(runs)} runs are stored")
        answered: set[int] = set()
        state = "no run yet"
        if len(runs) > earlier:
            answered, judged = self.audit(runs[0])
            # A worker asks for its next case only once the one before is finished.
            lost = len(called) - self.concurrency - len(judged)
            require(lost <= 0, f"{lost} finished cases are lost")
            state = runs[0].run.completeness.lower()
            require(
                state == "partial" or len(judged) == self.n_cases, "complete with cases missing"
            )
            self.check_gate(runs[0], judged)
        for stored in runs[len(runs) - earlier :]:
            require(len(self.audit(stored)[1]) == self.n_cases, "an earlier run has lost cases")
        cli("run").expect(self.true_code)
        again = set(self.take_calls())
        require(again == set(range(self.n_cases)) - answered, "the next run did not do the rest")
        require(not any((HOME / "journals").iterdir()), "a journal is left over")
        require((HOME / ".gitignore").read_text() == "*\n", "git would not ignore the store")
        return state

    def fill_store(self, runs: int = 1) -> None:
        """Make whole runs of another version of the system, which later runs cannot reuse."""
        self.write_project()
        self.configure(system=self.config["system"] | {"version": "0"})
        for _ in range(runs):
            cli("gate").expect(self.true_code)
        self.configure()
        self.take_calls()

    def push(self) -> str:
        """Return the bundle's own address, since a prefix passes over a run that failed."""
        cli("push", "--to", "pushed").expect(0)
        [bundle] = Path("pushed").iterdir()
        return f"./{bundle}"

    def check_whole(self, *counts: int) -> list[StoredRun]:
        runs = Store(HOME).runs(99)
        require(len(runs) in counts, f"{len(runs)} runs are stored")
        for stored in runs:
            require(len(self.audit(stored)[1]) == self.n_cases, "a whole run has lost cases")
        return runs
