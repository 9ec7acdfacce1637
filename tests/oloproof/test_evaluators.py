"""The public module `oloproof.evaluators`."""

import ast
import inspect
import os
import re
import subprocess
import sys

import pytest

from oloproof import evaluators
from support.paths import ROOT
from support.plugins import documented

SOURCES = os.pathsep.join(str(ROOT / part) for part in ("", "runner", "gatekeeper", "server"))
MISTAKES = """\
from oloproof.evaluators import ExactMach, ExactMatch, Regex
ExactMatch(critrion=1)
Regex(criterion="c", pattern=1)
"""
CORRECT = """\
from oloproof.evaluators import *

ExactMatch(criterion="right", field="sum")
JsonSchema(criterion="valid", schema={"type": "object"})
HitRate(k=3)
AgentMaxSteps(max_steps=4)
Groundedness(provider="openai", model="m")
RubricJudge(criterion="good", provider="anthropic", model="m", rubric_text="Be kind.")
"""


def test_a_type_checker_is_told_of_every_name_and_of_no_other():
    imports = [
        (node.module, alias.asname)
        for node in ast.walk(ast.parse(inspect.getsource(evaluators)))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    ]
    assert sorted(name for _, name in imports) == evaluators.__all__
    for module, name in imports:
        assert getattr(evaluators, name) is getattr(sys.modules[module], name)


def test_the_decorator_imports_without_any_dependency():
    code = "from oloproof.evaluators import NotApplicable, evaluator"
    subprocess.run([sys.executable, "-S", "-c", code], env={"PYTHONPATH": SOURCES}, check=True)


@pytest.mark.component
def test_mypy_accepts_the_documented_uses_and_rejects_mistakes(tmp_path):
    files = {
        "mistakes.py": MISTAKES,
        "correct.py": CORRECT,
        "plugin.py": documented("word_limit.py"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    # With no config, as in a user's project: pydantic's mypy plugin is not loaded.
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    environ = os.environ | {"MYPYPATH": SOURCES}
    done = subprocess.run(
        command, cwd=tmp_path, env=environ, capture_output=True, text=True, check=False
    )
    assert re.findall(r"(?m)^(\S+): error: .*\[(.+)\]$", done.stdout) == [
        ("mistakes.py:1", "attr-defined"),
        ("mistakes.py:2", "call-arg"),
        ("mistakes.py:3", "arg-type"),
    ], done.stdout
