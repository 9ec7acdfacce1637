import subprocess
import sys
from pathlib import Path

import pytest

from faults.targets import TARGETS

# It dies at a set case: a kill on a timer can land before any case is there to be lost.
SABOTAGE = """
import runpy
from faults import kills
from oloproof_runner.store import journal_import
kills.kill = lambda trial, *_: kills.kill_at_case(trial, 30)
read = journal_import.read_line
journal_import.read_line = lambda line, at: None if b" judgments " in line else read(line, at)
runpy.run_module("faults", run_name="__main__")
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's timers and mounts")


def python(*arguments):
    """A process of its own, since the harness forks and this one has threads."""
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


@linux
def test_no_cheap_fault_breaks_a_promise():
    done = python("-m", "faults", "--quick")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count(" | 1 | 0 | ") == 20


@linux
def test_the_harness_notices_a_store_that_loses_records():
    done = python("-c", SABOTAGE, "--quick", "among the cases")
    assert done.returncode == 1 and "finished cases are lost" in done.stderr


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_each_fuzz_target_holds_on_its_kept_inputs(target):
    for data in TARGETS[target]:
        target(data)
