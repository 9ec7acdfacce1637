"""Installs evaluator plugins as pip would: modules and a dist-info folder in one directory."""

import os
import re
import textwrap
import tomllib
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from support.paths import ROOT

_numbers = count()
_CLASS = """\
import os, re, sys, time
from typing import ClassVar, Literal
from oloproof.evaluators import *


class Plugin({base}):
    type: Literal["{name}"] = "{name}"
{body}
"""


def documented(name):
    """Return the code block of docs/evaluators.md that starts with a file's name."""
    page = (ROOT / "docs/evaluators.md").read_text("utf-8")
    return re.search(rf"```\w+\n(# {re.escape(name)}\n.*?)```", page, re.DOTALL)[1]


@dataclass
class Site:
    """A folder to put on the import path."""

    path: Path

    @classmethod
    def on_path(cls, path, monkeypatch):
        path.mkdir()
        monkeypatch.syspath_prepend(path)
        return cls(path)

    @property
    def environ(self):
        return os.environ | {"PYTHONPATH": str(self.path)}

    def install(self, package, entries, files=None, version="1.0"):
        info = f"{package.replace('-', '_')}.dist-info"
        lines = "".join(f"{name} = {target}\n" for name, target in entries.items())
        files = (files or {}) | {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n",
            f"{info}/entry_points.txt": f"[oloproof.evaluators]\n{lines}",
        }
        files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in files)
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def install_documented(self, version="1.0"):
        project = tomllib.loads(documented("pyproject.toml"))["project"]
        files = {"word_limit.py": documented("word_limit.py")}
        self.install(
            project["name"], project["entry-points"]["oloproof.evaluators"], files, version
        )

    def plugin(self, body, base="Evaluator"):
        """Install a class under a type that this process has not loaded, and return the type."""
        name = f"plugin_{next(_numbers)}"
        indented = textwrap.indent(textwrap.dedent(body), "    ")
        source = _CLASS.format(base=base, name=name, body=indented)
        self.install(name, {name: f"{name}:Plugin"}, {f"{name}.py": source})
        return name
