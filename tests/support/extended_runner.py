"""A copy of the runner with one more file, for tests that follow a recipe for extending it."""

import shutil
from pathlib import Path

import oloproof_runner


def runner_with(folder: Path, name: str, source: str) -> dict[str, str]:
    """Return the environment variables that make a new process import the copy."""
    package = shutil.copytree(Path(oloproof_runner.__file__).parent, folder / "oloproof_runner")
    with (package / name).open("x") as file:
        file.write(source)
    return {"PYTHONPATH": str(folder)}
