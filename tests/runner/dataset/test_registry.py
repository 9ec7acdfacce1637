"""A new dataset format takes one file."""

import os
import zipfile

import pytest

from oloproof_runner.dataset import registry
from support.extended_runner import runner_with

# The recipe in docs/architecture.md. `.zip` is a suffix that is refused while no format has it.
NEW_FORMAT = """
import tomllib
import zipfile

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetFormat
from oloproof_runner.dataset.problems import UnreadableError
from oloproof_runner.dataset.python_rows import rows_from_objects
from oloproof_runner.errors import Problem


def _objects(path):
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                yield tomllib.loads(archive.read(name).decode())
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise UnreadableError(Problem("not a zip of TOML files", display_path(path))) from error


def read(path, settings, problems, warnings):
    return rows_from_objects(_objects(path), display_path(path), settings, problems)


FORMAT = DatasetFormat((".zip",), read)
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    return os.environ | runner_with(folder, "dataset/formats/zipped_toml.py", NEW_FORMAT)


def write_cases(workdir, texts):
    workdir.project([], dataset="cases.ZIP")
    with zipfile.ZipFile(workdir.path / "cases.ZIP", "w") as archive:
        for number, text in enumerate(texts):
            archive.writestr(f"{number}.toml", text)


def test_one_new_file_adds_a_format_that_can_be_gated(workdir, extended):
    write_cases(workdir, [f"id = 'c{n}'\ninput.q = {n}\nexpected.answer = {n}" for n in range(40)])
    assert "a .zip file cannot be a dataset" in workdir.cli("gate").err
    assert workdir.process("gate", env=extended).code == 0
    ids = [result.case.scenario_id for result in workdir.store.run("latest").results()]
    assert ids == [f"c{n}" for n in range(40)]


def test_its_rows_get_the_usual_checks(workdir, extended):
    write_cases(workdir, ["input = 1\ngroup = 'a'", "id = 'b'", "input = nan", "not TOML"])
    done = workdir.process("gate", env=extended)
    assert done.code == 2
    assert "cases.ZIP:1: group: this key is ignored, and the row has no group_id" in done.err
    assert "cases.ZIP:2: input: the row has no input" in done.err
    assert "cases.ZIP:3: " in done.err
    assert "cases.ZIP: not a zip of TOML files" in done.err


def test_no_two_formats_share_a_suffix():
    suffixes = [suffix for one in registry.FORMATS for suffix in one.suffixes]
    assert sorted(suffixes) == sorted(registry.FORMATS_BY_SUFFIX)
