"""Reads bundles as plain files, and edits them as someone who knows the format would."""

import gzip
import hashlib
import json
from contextlib import contextmanager
from pathlib import Path

from support.workdir import Workdir


def pushed(workdir, subject="latest", to="published"):
    done = workdir.cli("push", subject, "--to", to)
    assert done.code == 0, done.err
    return workdir.path / done.out.strip()


def elsewhere(workdir, name="other"):
    """An empty project beside this one, with a store of its own."""
    folder = workdir.path.parent / name
    folder.mkdir()
    return Workdir(folder)


def read_rows(bundle, name="cases.jsonl"):
    return [json.loads(line) for line in (bundle / name).read_text().splitlines()]


def all_text(folder):
    files = [path for path in sorted(Path(folder).rglob("*")) if path.is_file()]
    unpacked = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in files
    )
    return "\n".join([*map(str, files), *(data.decode() for data in unpacked)])


def reseal(bundle, name, data, **entry):
    """Replace a file and give the manifest its new digest."""
    (bundle / name).write_bytes(data)
    sizes = {"bytes": len(data), "unpacked_bytes": len(data)}
    with editing(bundle, "manifest.json") as manifest:
        manifest["files"].pop(name.removesuffix(".gz"), None)
        manifest["files"][name] = {"sha256": hashlib.sha256(data).hexdigest(), **sizes, **entry}


@contextmanager
def editing(bundle, name):
    """Yield a file's JSON, or its rows, to change in place."""
    is_lines = name.endswith(".jsonl")
    value = read_rows(bundle, name) if is_lines else json.loads((bundle / name).read_text())
    yield value
    data = "".join(json.dumps(one) + "\n" for one in (value if is_lines else [value])).encode()
    if name == "manifest.json":
        (bundle / name).write_bytes(data)
    else:
        reseal(bundle, name, data)
