"""Advice on a decision may be about imported results, which no command can call again."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
NEEDS_A_SYSTEM = re.compile(r"--baseline-(ref|config)|oloproof gate`? again|oloproof run --case")


def test_only_the_wording_modules_name_an_option_that_calls_a_system():
    paths = [*(ROOT / "gatekeeper").rglob("*.py"), *(ROOT / "oloproof/reports").rglob("*.py")]
    found = {
        str(path.relative_to(ROOT))
        for path in paths
        if re.search("--baseline|again|--case", text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and NEEDS_A_SYSTEM.search(str(node.value))
    }
    assert found == {
        "gatekeeper/oloproof_gatekeeper/planning/wording.py",
        "oloproof/reports/wording.py",
    }
