import pkgutil
import subprocess
import sys

import pytest

from oloproof.cli import commands
from oloproof.cli.app import COMMANDS


@pytest.mark.parametrize(
    ("arguments", "code"), [("--help", 0), ("--version", 0), ("gate --help", 0), ("", 2)]
)
def test_asking_for_help_is_no_mistake_and_asking_for_nothing_is(workdir, arguments, code):
    done = workdir.cli(*arguments.split())
    assert (done.code, "oloproof" in done.out, "..." in done.out.replace("]...", "")) == (
        code,
        True,
        False,
    )


@pytest.mark.parametrize("command", ["proofs", "evaluators probe"])
def test_an_unknown_command_exits_2_with_a_json_error(workdir, command):
    done = workdir.cli(*command.split(), "latest", "--json")
    assert (done.code, done.json["type"], done.json["exit_code"]) == (2, "error", 2)
    assert done.json["message"].startswith(f"No such command {command.split()[-1]!r}")


def test_every_command_module_is_in_the_table():
    modules = {module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__)}
    assert modules == {*COMMANDS, "action"}


def test_a_command_imports_no_other_command():
    program = (
        "import sys; from oloproof.cli import execute; execute(['gate', '--help']);"
        "print(*(name for name in sys.modules if '.cli.commands.' in name), file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr == "oloproof.cli.commands.gate\n"


def test_help_imports_no_heavy_library():
    heavy = "numpy", "scipy", "duckdb", "aiohttp", "pydantic", "boto3", "httpx", "jinja2"
    program = (
        "import sys; from oloproof.cli import execute; execute(['--help']);"
        f"sys.exit(' '.join(set({heavy}) & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "gate" in done.stdout
