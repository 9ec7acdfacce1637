"""Runs the fault harness, and prints its counts as a Markdown table. Needs Linux."""

import argparse
import gc
import io
import os
import resource
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from faults import disks, endpoint, kills, limits, traffic
from faults.processes import BrokenPromiseError, isolated
from faults.trial import Trial
from oloproof.cli import execute


@dataclass(frozen=True)
class Fault:
    name: str
    cause: Callable[[Trial], str]
    """Returns a word on how it turned out, or raises BrokenPromiseError."""
    trials: int = 1
    quick: int = 1


FAULTS = [
    Fault("SIGKILL anywhere in `gate`", kills.anywhere, 40),
    Fault("SIGKILL before the first case", kills.before_the_first_case, 20),
    Fault("SIGKILL among the cases", kills.among_the_cases, 20),
    Fault("SIGKILL in a journal import", kills.in_a_journal_import, 30),
    Fault("SIGKILL in the recovery from a kill", kills.in_a_recovery, 15),
    Fault("SIGKILL in a migration", kills.in_a_migration, 20),
    Fault("SIGKILL in a push to a folder", kills.in_a_push, 20),
    Fault("SIGKILL in the fetch of a baseline", kills.in_a_fetch, 15),
    Fault("SIGKILL in `prune`", kills.in_a_prune, 20),
    Fault("SIGKILL with `?` in the path, or in a shared folder", kills.through_an_alias, 30),
    Fault("Eight runs at once", traffic.eight_at_once, 3, quick=0),
    Fault("Full disk in a run", disks.full_in_a_run, 20),
    Fault("Full disk in `prune`", disks.full_in_a_prune, 5, quick=0),
    Fault("Read-only folder", disks.read_only, 4),
    Fault("Torn journal", disks.torn_journal, 20),
    Fault("Damaged store file", disks.damaged_store, 20),
    Fault("Store from a newer release", disks.newer_store),
    *(
        Fault(f"Endpoint that {kind}", partial(traffic.misbehaving, kind=kind), 5, kind != "stalls")
        for kind in endpoint.MISBEHAVIOURS
    ),
    Fault("Limit: row of 16 MiB", limits.row_size, quick=0),
    Fault("Limit: row of 100 levels", limits.row_depth),
    Fault("Limit: 10,000,000 calls", limits.calls, quick=0),
    Fault("Limit: config of 1 MiB", partial(limits.file_size, name="oloproof.yaml"), quick=0),
    Fault("Limit: policy of 1 MiB", partial(limits.file_size, name="release.yaml"), quick=0),
    Fault("Limit: aliases of 1 MiB", limits.aliases),
    Fault("Limit: response of 32 MiB", partial(limits.response_size, gzip=False), quick=0),
    Fault("Limit: the same, gzipped", partial(limits.response_size, gzip=True), quick=0),
    Fault("Limit: response of 100 levels", limits.response_depth),
    Fault("Limit: evaluator of 60 s", limits.evaluator_time, quick=0),
    Fault("Limit: regex, lowered to 1 s", limits.regex_time, quick=0),
    Fault("Limit: request of 256 MiB", limits.request_size, quick=0),
]


@dataclass
class Harness:
    url: str
    scratch: Path
    spans: dict[str, float]

    def attempt(self, fault: Fault, seed: str) -> tuple[str | None, str]:
        """Return the trial's outcome, or None and what went wrong."""

        def work() -> tuple[str | None, str, dict[str, float]]:
            os.chdir(project)
            trial = Trial(seed, self.url, self.scratch, self.spans)
            try:
                return fault.cause(trial), "", trial.spans
            except BrokenPromiseError as error:
                return None, str(error), trial.spans
            except Exception:
                return None, traceback.format_exc(), trial.spans

        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            # One trial goes on as another user.
            Path(folder).chmod(0o755)
            (project := Path(folder, "project")).mkdir()
            outcome, flaw, self.spans = isolated(work)
        return outcome, flaw

    def warm_up(self) -> None:
        """Have the commands import and build here what every fork would otherwise repeat."""
        quiet = io.StringIO()
        with chdir(self.scratch), redirect_stdout(quiet), redirect_stderr(quiet):
            Trial("", self.url, self.scratch, {}).write_project()
            for command in (
                "gate --push pushed --html report.html",
                "verify pushed",
                "inspect --case c0",
                "prune --keep 1",
            ):
                execute(command.split())
        gc.collect()
        gc.freeze()


def _confine() -> None:
    """Neither the user's settings nor their proxies and exporters reach a trial."""
    for name in list(os.environ):
        if name.startswith(("OLOPROOF_", "OTEL_", "GITHUB_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["OLOPROOF_RETRY_BACKOFF_S"] = "0.001"
    os.umask(0o022)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m faults", description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="run only the faults with these words in their name"
    )
    parser.add_argument("--seed", default="1")
    parser.add_argument("--quick", action="store_true", help="one trial of each cheap fault")
    options = parser.parse_args()
    chosen = [
        (fault, count)
        for fault in FAULTS
        if (count := fault.quick if options.quick else fault.trials)
        and any(word.lower() in fault.name.lower() for word in options.only or [""])
    ]
    if not chosen:
        parser.error("no fault has those words in its name")
    _confine()
    broken = 0
    print("| Fault | Trials | Broke a promise | Outcomes |\n|---|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="faults-") as name, endpoint.serving(Path(name)) as url:
        Path(name).chmod(0o755)
        harness = Harness(url, Path(name), {})
        harness.warm_up()
        for fault, count in chosen:
            outcomes: Counter[str | None] = Counter()
            for number in range(count):
                outcome, flaw = harness.attempt(fault, f"{options.seed}/{fault.name}/{number}")
                outcomes[outcome] += 1
                if flaw:
                    print(f"{fault.name}, trial {number}: {flaw}", file=sys.stderr, flush=True)
            broken += (failed := outcomes.pop(None, 0))
            seen = (f"{n} {word}" if count > 1 else word for word, n in outcomes.most_common())
            print(f"| {fault.name} | {count:d} | {failed} | {', '.join(seen)} |", flush=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"\n{broken} broke a promise. The trials took {used.ru_utime + used.ru_stime:.0f} s of CPU."
    )
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
