"""Prints a digest of all that an install depends on: the interpreter, the locks and our sources."""

import hashlib
import sys
from pathlib import Path

root = Path(__file__).resolve().parent.parent
sources = [
    path
    for name in ("gatekeeper", "oloproof", "runner", "server")
    for path in (root / name).rglob("*")
]
digest = hashlib.sha256(f"{sys.base_prefix} {sys.version}".encode())
for path in sorted([root / "pyproject.toml", *root.glob("*.lock"), *sources]):
    if path.is_file() and "__pycache__" not in path.parts:
        digest.update(bytes(path.relative_to(root)) + hashlib.sha256(path.read_bytes()).digest())
print(digest.hexdigest()[:24])
