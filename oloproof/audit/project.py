"""A temporary project, driven only by the files and commands that a user has."""

import csv
import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oloproof.audit import repository
from oloproof.audit.endpoint import serve
from oloproof.audit.scenarios import COMPARISONS
from oloproof.audit.simulation import N_CASES, Side, Simulation
from oloproof_gatekeeper.vocabulary import ExitCode

Command = Callable[[list[str]], int]
"""Runs one `oloproof` command in this process, and returns its exit code."""

_VERDICTS = (ExitCode.NOT_BLOCKED, ExitCode.FAIL, ExitCode.INSUFFICIENT_EVIDENCE)
_VALIDATION = "judge.validation.json"
_ANY_ENDING = (*_VERDICTS, ExitCode.MANUAL_REVIEW, ExitCode.INCOMPLETE)
_MAIN, _SHARDS = "evidence/main", "evidence/shards"
_N_SHARDS = 3
# Half of the suite, so that no gate finishes before its first resume.
_BUDGET = {"model_calls": N_CASES // 2}
_MAX_RESUMES = 24
_BY = ("--by", "simulation")


class NoVerdictError(Exception):
    """A command was refused or crashed, so the attempt shows nothing."""


@contextmanager
def open_project(simulation: Simulation, command: Command) -> Iterator["AuditProject"]:
    with (
        TemporaryDirectory(prefix="oloproof-audit-") as folder,
        chdir(folder),
        serve(simulation) as address,
    ):
        yield AuditProject(simulation, command, address)


@dataclass
class AuditProject:
    simulation: Simulation
    command: Command
    address: str
    printed: str = ""
    """The JSON of the last gate."""

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """The last gate's decisions with their figures, without the runs' ids."""
        return [one | {"evidence_refs": None} for one in json.loads(self.printed)["decisions"]]

    def release(self) -> int:
        """Replay the `history` factor, and return the exit code of its last gate."""
        simulation, factors = self.simulation, self.simulation.factors
        self.prepare()
        if factors.execution == "sharded":
            self.run_shards(times=2)
            return self.merge()
        if factors.execution == "resumed":
            return self.resume()
        if factors.history == "none":
            return self.gate()
        if factors.history == "reruns with reuse":
            return [self.gate("--reuse") for _ in range(3)][-1]
        was_flawless, simulation.flawless = simulation.flawless, True
        self.gate()
        simulation.flawless = was_flawless
        if factors.history == "better before":
            return self.gate()
        if not was_flawless:
            self._write_config("oloproof.yaml", "candidate", version="2")
        return self.decide_again()

    def prepare(self) -> None:
        rows = map(self._row, range(N_CASES))
        Path("cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
        rules = [{"id": "any", "metric": "matches", "min": 0}]
        Path("whole.yaml").write_text(json.dumps({"rules": rules}), "utf-8")
        self.write_policy()
        if self.simulation.factors.judge_sees is not None:
            self._validate_the_judge()
        self._write_config("oloproof.yaml", "candidate")
        self._write_config("baseline.yaml", "baseline")
        if self.simulation.factors.needs_git:
            repository.create()
        if self.simulation.factors.baseline == "published":
            self._publish_baselines()

    def gate(self, *flags: str, allowed: tuple[ExitCode, ...] = _VERDICTS) -> int:
        flags += (*self._baseline_flags(), "--json")
        code, self.printed = run_command(self.command, "gate", *flags, allowed=allowed)
        return code

    def run_shards(self, times: int = 1, without: int | None = None) -> None:
        """Run and push each shard, numbered from 1, as separate jobs would."""
        repeats = self.simulation.factors.rule == "regressions"
        for index in range(1, _N_SHARDS + 1):
            for _ in range(0 if index == without else times):
                shard = ("--shard", f"{index}/{_N_SHARDS}", "--push", _SHARDS)
                # A shard finds and repeats its own suspects, so it needs the baseline.
                baseline = self._baseline_flags() if repeats else ()
                run_command(self.command, "run", *shard, *baseline, allowed=_ANY_ENDING)
                shutil.rmtree(".oloproof")

    def merge(self) -> int:
        return self.gate("--merge", _SHARDS, allowed=_ANY_ENDING)

    def resume(self) -> int:
        """Resume under a small budget until there is a verdict. Then try twice more for a pass."""
        self._write_config("oloproof.yaml", "candidate", budget=_BUDGET)
        repository.commit()
        flags = (*self._baseline_flags(), "--resume")
        codes: list[int] = []
        for _ in range(_MAX_RESUMES):
            code, self.printed = run_command(
                self.command, "gate", "--json", *flags, allowed=_ANY_ENDING
            )
            if code != ExitCode.INCOMPLETE:
                codes.append(code)
            if code == ExitCode.NOT_BLOCKED or len(codes) == 3:
                return code
        raise NoVerdictError(f"`gate --resume` had no verdict after {_MAX_RESUMES} tries")

    def _baseline_flags(self) -> tuple[str, ...]:
        factors = self.simulation.factors
        if not factors.compares:
            return ()
        if factors.baseline == "live":
            return "--baseline-config", "baseline.yaml"
        if factors.baseline == "stored":
            return "--baseline", self._run("baseline.yaml")
        # Errors can make main's run unusable.
        fallback = (
            () if factors.baseline_errors == "none" else ("--baseline-config", "baseline.yaml")
        )
        return "--baseline", _MAIN, "--base-ref", "main", *fallback

    def _publish_baselines(self) -> None:
        """Publish main's run, then two that any candidate would match.

        One is of a later commit of main, and one of the pull request's own commit.
        """
        self._write_config("oloproof.yaml", "baseline")
        self._publish()
        repository.git("branch", "change")
        self._write_config("oloproof.yaml", "candidate", version="later")
        self._publish()
        repository.git("checkout", "--quiet", "change")
        self._write_config("oloproof.yaml", "candidate")
        self._publish()

    def _publish(self) -> None:
        repository.commit()
        self._run("oloproof.yaml")
        run_command(self.command, "push", "latest", "--to", _MAIN)
        shutil.rmtree(".oloproof")

    def decide_again(self) -> int:
        return run_command(self.command, "gate", "latest")[0]

    def write_policy(self, **options: Any) -> None:
        factors = self.simulation.factors
        joint = factors.exclusions == "by another criterion"
        rule = {"id": "rule", "metric": "both" if joint else "matches"} | self.simulation.rule
        policy = {"rules": [rule], "early_stopping": factors.early_stopping, **options}
        if factors.early_stopping:
            # By default the order follows the system's address, and the port varies.
            policy["early_stopping_seed"] = 0
        if factors.slices != "none":
            by_metadata = factors.slices == "by metadata"
            scope = "slice/metadata.part=in" if by_metadata else "slice/confidence:0.5=ge_0.5"
            rule["scope"] = scope
        if factors.slices != "none" and factors.rule in COMPARISONS:
            rule["min_support"] = 30
            policy["families"] = [{"id": "slices", "rules": ["rule"]}]
        Path("release.yaml").write_text(json.dumps(policy), "utf-8")

    def _row(self, number: int) -> dict[str, Any]:
        simulation, case = self.simulation, self.simulation.cases[number]
        row: dict[str, Any] = {
            "id": f"case-{number}",
            "input": {"number": number},
            "metadata": {"part": "in" if case.in_slice else "out"},
        }
        if case.has_expected:
            row["expected"] = {"answer": "yes"}
            # The second criterion has no label for just the cases that fail the first.
            if case.candidate or simulation.flawless:
                row["expected"]["format"] = "ok"
        return row

    def _write_config(self, name: str, side: Side, version: str = "1", **keys: Any) -> None:
        factors = self.simulation.factors
        errors = {"on_execution_error": factors.on_execution_error}
        check = {"type": "exact_match", "field": "answer"}
        if factors.judge_sees is not None:
            check = {
                "type": "rubric_judge",
                "provider": "openai_compatible",
                "base_url": f"{self.address}/v1",
                "model": "simulated",
                "rubric_text": "Pass the output if its answer is yes.",
            }
        http = {"url": f"{self.address}/{side}", "usage": {"output_tokens": "tokens"}}
        config: dict[str, Any] = {
            "project": "audit",
            "dataset": "cases.jsonl",
            "system": {"name": side, "version": version, "http": http},
            "evaluators": [{"criterion": "matches", **check, **errors}],
            "metrics": [],
            "replicates": 1 if side == "labelled" else factors.replicates,
            "concurrency": {"system": 2, "judge": 2},
            "validations": [_VALIDATION] if Path(_VALIDATION).exists() else [],
            **keys,
        }
        if factors.rule == "quantile":
            tokens = {"source": "output_tokens", "quantile": self.simulation.quantile}
            tokens["replicates"] = "first"
            config["metrics"].append({"id": "tokens", "type": "quantile", **tokens})
        if factors.exclusions == "by another criterion":
            config["evaluators"].append(
                {"criterion": "tidy", "type": "exact_match", "field": "format"}
            )
            both = {"id": "both", "type": "every_criterion", "criteria": ["matches", "tidy"]}
            config["metrics"].append(both | errors)
        if factors.slices != "none":
            config["slices"] = ["metadata.part", "confidence:0.5"]
        Path(name).write_text(json.dumps(config), "utf-8")

    def _validate_the_judge(self) -> None:
        """Label an earlier system's run, and keep only the file that CI would get."""
        self._write_config("oloproof.yaml", "labelled")
        run_id, csv_file = self._run("oloproof.yaml"), Path("labels.csv")
        sample = ("--criterion", "matches", "--sample", str(N_CASES), "--out", str(csv_file))
        run_command(self.command, "labels", "export", run_id, *sample)
        with csv_file.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            row["passed"] = "pass" if self.simulation.label(json.loads(row["output"])) else "fail"
        with csv_file.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        run_command(self.command, "labels", "import", str(csv_file), *_BY)
        # A judge may rightly be refused.
        validate = ("evaluators", "validate", "matches", "--out", _VALIDATION, *_BY)
        run_command(self.command, *validate, allowed=(ExitCode.NOT_BLOCKED, ExitCode.REFUSED))
        shutil.rmtree(".oloproof")

    def _run(self, config: str) -> str:
        """Run the whole suite with no reuse, and return the run's id."""
        flags = ("--config", config, "--policy", "whole.yaml", "--no-cache", "--json")
        last_event = run_command(self.command, "run", *flags)[1].splitlines()[-1]
        return str(json.loads(last_event)["run_id"])


def run_command(
    command: Command, *arguments: str, allowed: tuple[ExitCode, ...] = _VERDICTS
) -> tuple[int, str]:
    """Return a command's exit code and its output, or raise NoVerdictError."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = command(list(arguments))
    if code not in allowed:
        message = (err.getvalue() or out.getvalue()).strip()
        raise NoVerdictError(f"`{' '.join(arguments)}` exited {code}: {message:.300}")
    return code, out.getvalue()
