"""A new result format takes one file."""

import os
import shutil
from pathlib import Path

import oloproof

# The recipe in docs/architecture.md.
NEW_FORMAT = """
from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer


def _read(file):
    samples = []
    for number, line in enumerate(file.text.splitlines()[1:], 2):
        verdict, _, name = line.partition(" - ")
        if verdict not in ("ok", "not ok"):
            raise file.error("this is no test line", f"line {number}")
        scores = {"right": Score(value=verdict == "ok")}
        samples.append(Sample(id=name, place=f"line {number}", scores=scores))
    return [Results(name="tap", scorers=[Scorer(name="right", is_plain=True)], samples=samples)]


FORMAT = ResultFormat("tap", "a TAP log", lambda file: file.text.startswith("TAP version"), _read)
"""


def test_one_new_file_adds_a_format_that_can_be_gated(workdir, tmp_path):
    package = shutil.copytree(Path(oloproof.__file__).parent, tmp_path / "copy" / "oloproof")
    (package / "importers" / "formats" / "tap.py").write_text(NEW_FORMAT)
    workdir.write("out.tap", "TAP version 14\n" + "".join(f"ok - t{n}\n" for n in range(40)))
    workdir.policy()
    assert workdir.cli("gate", "--from", "out.tap").code == 2
    extended = os.environ | {"PYTHONPATH": str(package.parent)}
    done = workdir.process("gate", "--from", "out.tap", env=extended)
    assert (done.code, "Imported from a TAP log." in done.out) == (0, True)
