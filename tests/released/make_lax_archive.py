"""Made `lax-1.tar.xz`: what the release of format 1 let pass, or let leave, and today's does not.

It runs on that release alone: `cd tests && python -m released.make_lax_archive FILE.tar.xz`.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from released.make_archive import anonymous, do
from support.judges import Provider, read_sheet, rubric_judge, write_sheet
from support.server import Server
from support.workdir import NO_WORSE, Workdir, rows
from support.workspace import serving_workspace

HALF_WRONG = "def answer(case):\n    return {'answer': case['q'] if case['q'] >= 60 else -5}\n"


def pass_by_errors(workdir):
    toxic = {"type": "regex", "criterion": "toxic", "pattern": "idiot"}
    app = "def answer(case):\n    raise ValueError('down')\n"
    workdir.project(rows(100), app=app, evaluators=[toxic | {"on_execution_error": "fail"}])
    workdir.policy({"id": "polite", "metric": "toxic", "max": 0.05})
    do(workdir, "gate", "--push", "pushed")


def pass_by_a_judge_that_never_saw_a_failure(workdir):
    with Server(Provider()) as judge:
        workdir.project(rows(60), evaluators=[rubric_judge(judge.url)])
        workdir.policy({"id": "sound", "metric": "good", "min": 0.5})
        do(workdir, "run", codes=[3])
        sheet = workdir.path / "labels.csv"
        drawn = ["--criterion", "good", "--sample", 20, "--out", sheet]
        do(workdir, "labels", "export", "latest", *drawn)
        write_sheet(sheet, [row | {"passed": "pass"} for row in read_sheet(sheet)])
        do(workdir, "labels", "import", sheet.name, "--by", "synthetic")
        do(workdir, "evaluators", "validate", "good", "--by", "synthetic")
        workdir.write("app.py", "def answer(case):\n    return {'answer': 'other'}\n")
        do(workdir, "gate", "--push", "pushed")


def pass_by_new_metadata(workdir):
    """60 of 120 cases regress. One row is long enough to be stored in pieces."""
    cases = rows(120)
    cases[0]["input"]["text"] = "é" * 9000
    do(workdir.project(cases), "gate", "--push", "baseline")
    tagged = [row | {"metadata": {"new": 1}} for row in cases[:60]] + cases[60:]
    workdir.project(tagged, app=HALF_WRONG).policy(NO_WORSE)
    do(workdir, "gate", "--baseline", "latest", "--push", "pushed")
    do(workdir, "export", "latest", "--output", "exported")


def sign_and_pin_a_suite_of_groups(workdir):
    workdir.project([row | {"group_id": f"user{n // 2}"} for n, row in enumerate(rows(60))])
    workdir.policy({"id": "floor", "metric": "right", "min": 0.5}, max_cluster_size=2)
    public = do(workdir, "runner", "keygen", "--out", "key.pem").out.strip()
    with patch.dict(os.environ, OLOPROOF_RUNNER_KEY="key.pem"):
        do(workdir, "gate", "--push", "pushed")
    (workdir.path / "key.pem").unlink()
    with serving_workspace(workdir.path / "workspace") as workspace:
        workspace.log_in()
        do(workdir, "workspace", "policy", "set", "release.yaml")
        do(workdir, "workspace", "runner", "add", "ci", public)
        do(workdir, "push", "latest", "--gate")
        do(workdir, "workspace", "project", "pin", "latest")


def main(archive):
    makers = {
        "errors": pass_by_errors,
        "judge": pass_by_a_judge_that_never_saw_a_failure,
        "metadata": pass_by_new_metadata,
        "groups": sign_and_pin_a_suite_of_groups,
    }
    with tempfile.TemporaryDirectory() as name, tarfile.open(archive, "x:xz") as tar:
        os.environ["XDG_CONFIG_HOME"] = str(Path(name, "config"))
        for part, make in makers.items():
            Path(name, part).mkdir()
            make(Workdir(Path(name, part)))
        for part in ("errors/pushed", "judge/pushed", "metadata", "groups"):
            tar.add(Path(name, part), part, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
