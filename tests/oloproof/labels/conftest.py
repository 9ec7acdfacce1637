import shutil
from dataclasses import dataclass
from itertools import count

import pytest

from support.judges import Provider, read_sheet, rubric_judge, write_sheet
from support.server import Server
from support.workdir import Workdir, rows

FLOOR = {"id": "floor", "metric": "good", "min": 0.5}
WRONG_APP = "def answer(case):\n    return {'answer': -1}\n"
_numbers = count()


@dataclass
class Team:
    """A project with one judge, and the steps of validating it. Its labels are synthetic."""

    workdir: Workdir
    server: Server
    provider: Provider

    def configure(self, judge=None, **keys):
        self.workdir.config(evaluators=[rubric_judge(self.server.url, **judge or {})], **keys)

    def policy(self, **keys):
        self.workdir.policy(FLOOR, **keys)

    def export(self, *selector, run="latest"):
        path = self.workdir.path / f"labels-{next(_numbers)}.csv"
        done = self.cli("labels", "export", run, "--criterion", "good", *selector, "--out", path)
        assert done.code == 0, done.err
        return read_sheet(path)

    def hand_in(self, sheet, passed="pass", **dialect):
        """`passed` fills the rows that have no verdict of their own."""
        filled = [row | {"passed": row["passed"] or passed} for row in sheet]
        write_sheet(self.workdir.path / "filled.csv", filled, **dialect)
        return self.cli("labels", "import", "filled.csv", "--by", "synthetic")

    def label(self, size, passed="pass"):
        assert self.hand_in(self.export("--sample", size), passed).code == 0

    def label_failures(self, size=4):
        """Label a run of a system that is always wrong, which the judge sees."""
        app = (self.workdir.path / "app.py").read_text()
        self.provider.fails.add(-1)
        self.workdir.write("app.py", WRONG_APP)
        self.cli("run")
        self.label(size, "fail")
        self.workdir.write("app.py", app)

    def empty_store(self):
        shutil.rmtree(self.workdir.path / ".oloproof")

    def validate(self, *options):
        return self.cli("evaluators", "validate", "good", "--by", "synthetic", *options)

    def gate(self, *arguments):
        """Return the exit code and the rule's reasons."""
        done = self.cli("gate", *arguments, "--json")
        assert "decisions" in done.json, done.err
        return done.code, *done.json["decisions"][0]["reasons"]

    def cli(self, *arguments):
        return self.workdir.cli(*arguments)


@pytest.fixture
def team(workdir):
    """Has 40 cases, which have not been run."""
    provider = Provider()
    with Server(provider) as server:
        made = Team(workdir.project(rows(40)), server, provider)
        made.configure()
        made.policy()
        yield made
