"""The index under a prefix: one empty file for each bundle, named after its project and commit.

A listing of it finds a commit's runs without a read of every bundle. It is only a shortcut: a
bundle that it lacks is still found, and what a bundle says of itself always wins.
"""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oloproof.bundles.format import PUSHED_NAME
from oloproof.bundles.locations import Location
from oloproof_runner.errors import OloproofError
from oloproof_runner.run_record import Run
from oloproof_runner.values import jsontext

INDEX = ".index"
_OBJECT_ID = "[0-9a-f]{40,64}"
_ENTRY = re.compile(rf"([0-9a-f]{{16}})\.({_OBJECT_ID})\.({_OBJECT_ID})?\.({PUSHED_NAME.pattern})")


class IndexEntry(NamedTuple):
    project_key: str
    commit: str
    tree: str | None


def project_key(project: str) -> str:
    """Return a project's name in a form that any file name can hold."""
    return jsontext.digest(project).removeprefix("sha256:")[:16]


def add_to_index(prefix: Location, bundle_name: str, run: Run, scratch: Path) -> None:
    """Index a pushed bundle, if its run has a commit. `scratch` is a temporary folder."""
    if not (run.provenance and run.provenance.commit):
        return
    parts = [project_key(run.project), run.provenance.commit, run.provenance.tree or ""]
    if _ENTRY.fullmatch(name := ".".join([*parts, bundle_name])):
        with suppress(OloproofError, OSError):
            (scratch / name).touch()
            prefix.child(INDEX).put(scratch / name)


def read_index(prefix: Location) -> dict[str, IndexEntry]:
    """Return the entries by the name of their bundle. One with two entries has to be read."""
    found = list(filter(None, map(_ENTRY.fullmatch, prefix.child(INDEX).names())))
    counts = Counter(one[4] for one in found)
    return {one[4]: IndexEntry(one[1], one[2], one[3]) for one in found if counts[one[4]] == 1}
