import subprocess
import sys

from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES, calls_model
from support.workdir import rows

NEW_MODULE = """
from typing import ClassVar, Literal

from oloproof_runner.evaluators.base import Evaluator, output_field


class IsEven(Evaluator):
    type: Literal["is_even"] = "is_even"

    calls_model: ClassVar[bool] = False

    def check(self, case):
        return output_field(case, "answer") % 2 == 0
"""
# Adds the working folder to the package, as if the file had been put among the built-in modules.
WITH_NEW_MODULE = """
import os, sys
from oloproof_runner import evaluators
evaluators.__path__.append(os.path.abspath("new"))
from oloproof.evaluators import IsEven
from oloproof.cli import execute
from oloproof_runner.config.schemas import schema_files
assert '"is_even"' in schema_files()["oloproof.schema.json"]
execute(["run"])
from oloproof_runner.evaluators.plugins import _entry_points
assert _entry_points.cache_info().misses == 0, "a built-in type made it scan for plugins"
"""


def test_a_new_built_in_type_takes_one_file(workdir):
    workdir.project(rows(3), evaluators=[{"type": "is_even", "criterion": "right"}])
    workdir.write("new/is_even.py", NEW_MODULE)
    command = [sys.executable, "-c", WITH_NEW_MODULE]
    done = subprocess.run(command, cwd=workdir.path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    stored = workdir.store.run("latest")
    assert [one.judgments["right"].passed for one in stored.results()] == [True, False, True]
    assert stored.run.evaluators[0].trust == "DETERMINISTIC"


def test_only_judges_python_and_unknown_types_may_call_a_model():
    judges = {name for name, cls in EVALUATOR_TYPES.items() if issubclass(cls, ModelJudge)}
    names = [*EVALUATOR_TYPES, "not_installed"]
    assert set(filter(calls_model, names)) == {*judges, "python", "not_installed"}
