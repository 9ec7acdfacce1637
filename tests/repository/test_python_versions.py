"""Every supported Python installs the lock, and the two ends of the range give the same figures."""

import os
import subprocess
import sys
import tomllib

import pytest

from support.gsm8k import gsm8k
from support.paths import ROOT
from support.workdir import Done, Workdir

pytestmark = pytest.mark.component
CLASSIFIERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["classifiers"]
VERSIONS = [one.split()[-1] for one in CLASSIFIERS if ":: Python :: 3." in one]
GSM8K_GATES = [
    "gate",
    "gate --config baseline.yaml",
    "gate --baseline-config baseline.yaml --policy better.yaml",
]


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_the_locks_have_wheels_for_each_version(tmp_path, version):
    options = ["--dry-run", "--require-hashes", "--only-binary=:all:", "--python-platform=linux"]
    places = "--python", sys.executable, "--python-version", version, "--target", tmp_path
    locks = (f"--requirements={path}" for path in ROOT.glob("*.lock"))
    call("uv", "pip", "install", *options, *places, *locks)


def figures(done):
    """Leave out only what names a run, and allow for the last digits of another SciPy."""

    def rounded(value):
        if isinstance(value, dict):
            return {key: rounded(one) for key, one in value.items() if key != "evidence_refs"}
        if isinstance(value, list):
            return [rounded(one) for one in value]
        return round(value, 9) if isinstance(value, float) else value

    assert done.json["decisions"], done.err
    return done.code, rounded([done.json[key] for key in ("headline", "decisions", "differences")])


def gates(folder, run):
    starter, example = Workdir(folder / "starter"), Workdir(folder / "gsm8k")
    starter.path.mkdir(parents=True)
    assert run(starter, "init").code == 0
    found = [figures(run(starter, "gate", "--json"))]
    with gsm8k(example):
        return found + [figures(run(example, *gate.split(), "--json")) for gate in GSM8K_GATES]


def test_a_wheel_on_the_other_end_of_the_range_gives_the_same_figures(tmp_path):
    other = os.environ["TEST_OTHER_PYTHON"]
    versions = (call(one, "--version").split()[1] for one in (sys.executable, other))
    assert {one.rpartition(".")[0] for one in versions} == {VERSIONS[0], VERSIONS[-1]}
    call("uv", "build", "--wheel", "-o", tmp_path, ROOT)
    call("uv", "venv", "--python", other, tmp_path / "venv")
    call("uv", "pip", "install", "--python", tmp_path / "venv/bin/python", *tmp_path.glob("*.whl"))

    def installed(workdir, *arguments):
        command = [tmp_path / "venv/bin/oloproof", *arguments]
        done = subprocess.run(command, cwd=workdir.path, capture_output=True, text=True)
        return Done(done.returncode, done.stdout, done.stderr)

    there = gates(tmp_path / "there", installed)
    assert [code for code, _ in there] == [0, 0, 3, 0]
    assert there == gates(tmp_path / "here", Workdir.cli)
