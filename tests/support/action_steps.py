"""Runs the Action's steps in this process, with the variables that action.yml gives them."""

import json
import re
import sys
import tempfile
from pathlib import Path

from support.github import PULL, write_event


def start_job(github, monkeypatch, path, name, base, head):
    """Make the job that of an event, whose file is at `path`."""
    github.open_pull(head)
    monkeypatch.setenv("GITHUB_EVENT_NAME", name)
    monkeypatch.setenv("GITHUB_SHA", head)
    write_event(path, base, head)
    if name == "merge_group":
        ref = f"refs/heads/gh-readonly-queue/main/pr-{PULL}-{base}"
        path.write_text(json.dumps({"merge_group": {"base_sha": base, "head_ref": ref}}))
    elif name == "push":
        github.merge(head)
        path.write_text(json.dumps({"ref": "refs/heads/main", "before": base}))


class Steps:
    def __init__(self, workdir, monkeypatch, folder):
        self.workdir, self._patch, self._folder = workdir, monkeypatch, folder

    def prepare(self, **inputs):
        self.folder = Path(tempfile.mkdtemp(prefix="oloproof-", dir=self._folder))
        for name, value in {"folder": self.folder, "python": sys.executable, **inputs}.items():
            self._patch.setenv(f"OLOPROOF_ACTION_{name.upper()}", str(value))
        self._patch.setenv("GITHUB_ACTIONS", "true")
        self._patch.setenv("GITHUB_WORKSPACE", str(self.workdir.path))
        self._patch.setenv("GITHUB_OUTPUT", str(self.folder / "outputs"))

    def run(self, **inputs):
        self.prepare(**inputs)
        assert self.workdir.cli("action-reviews").code == 0
        done = self.workdir.cli("action-gate")
        self.commented = self.workdir.cli("action-comment")
        assert (self.commented.code, self.outputs["exit-code"]) == (0, str(done.code))
        return done

    @property
    def outputs(self):
        text = (self.folder / "outputs").read_text()
        return {name: value for name, _, value in re.findall(r"(.+)<<(\w+)\n(.*)\n\2\n", text)}
