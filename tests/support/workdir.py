"""A project in a folder, and the `oloproof` command run on it."""

import io
import json
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import yaml

from oloproof.cli import execute
from oloproof_runner.store import Store

COMMAND = [sys.executable, "-m", "oloproof"]
ECHO_APP = "def answer(case):\n    return {'answer': case['q']}\n"
RIGHT = {"type": "exact_match", "criterion": "right", "field": "answer"}
FLOOR = {"id": "floor", "metric": "right", "min": 0.8}
NO_WORSE = {"id": "no-worse", "metric": "right", "kind": "non_inferiority", "margin": 0.1}
NOTHING_BROKE = {"id": "nothing-broke", "metric": "right", "kind": "regressions"}


def rows(count, wrong=0):
    """Cases that a system passes by echoing `q` as `answer`, but for the first `wrong`."""
    return [
        {"id": f"c{n}", "input": {"q": n}, "expected": {"answer": -1 if n < wrong else n}}
        for n in range(count)
    ]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


@dataclass
class Workdir:
    path: Path

    @property
    def store(self):
        return Store(self.path / ".oloproof")

    def write(self, name, content):
        """A text is dedented, a map becomes YAML, and a list becomes JSONL."""
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        elif isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(textwrap.dedent(content), "utf-8")
        return target

    def config(self, name="oloproof.yaml", *, url=None, **keys):
        """The system is `app:answer`, or the URL."""
        how = {"http": {"url": url}} if url else {"callable": "app:answer"}
        system = {"name": "app", "version": "1", **how}
        usual = {"project": "demo", "dataset": "cases.jsonl", "evaluators": [RIGHT]}
        self.write(name, {**usual, "system": system, **keys})

    def policy(self, *rules, name="release.yaml", **keys):
        self.write(name, {"rules": list(rules) or [FLOOR], **keys})

    def project(self, cases, *, app=ECHO_APP, **config):
        self.write("cases.jsonl", cases)
        self.write("app.py", app)
        self.config(**config)
        self.policy()
        return self

    def copy(self, other):
        """Take another project's files and store, which costs far less than running it again."""
        shutil.copytree(other.path, self.path, dirs_exist_ok=True)
        return self

    def cli(self, *arguments):
        """Run the command in this process, which saves its start-up."""
        out, err = io.StringIO(), io.StringIO()
        with chdir(self.path), redirect_stdout(out), redirect_stderr(err):
            code = execute([str(argument) for argument in arguments])
        assert "bug in oloproof" not in err.getvalue(), err.getvalue()
        return Done(code, out.getvalue(), err.getvalue())

    def spawn(self, *arguments, **options):
        """Start the command as a process of its own, for signals and pipes."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.path, **pipes | options)

    def process(self, *arguments, **options):
        return finish(self.spawn(*arguments, **options))


def finish(process):
    try:
        out, err = process.communicate(timeout=180)
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()
        raise
    assert "Traceback" not in (err or ""), err
    return Done(process.returncode, out, err)
