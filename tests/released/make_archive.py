"""Makes the fixture of today's formats: `cd tests && python -m released.make_archive FILE.tar.xz`.

Run it once for each new format. An archive that was released is never made again.
"""

import json
import os
import signal
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from support.git import Repository
from support.jobs import MAY_LEAVE, echo, set_credential, submit
from support.judges import Provider, read_sheet, rubric_judge, write_sheet
from support.review import Team
from support.server import Server, reply
from support.workdir import FLOOR, NO_WORSE, NOTHING_BROKE, RIGHT, Workdir, finish, rows
from support.workspace import approve, serving_workspace

GOOD = {"id": "sound", "metric": "good", "min": 0.5}
KILLED_APP = """
    import os, signal
    def answer(case):
        if case["q"] == int(os.environ.get("LAST_CASE", "10")):
            os.kill(os.getppid(), signal.SIGKILL)
            os._exit(1)
        return {"answer": case["q"]}
"""
FLAKY_APP = """
    import os
    def answer(case):
        return {"answer": None if "IS_BROKEN" in os.environ else case["q"]}
"""
REGRESSED_APP = """
    def answer(case):
        return {"answer": case["q"] or None}
    def old(case):
        return {"answer": case["q"]}
"""


def app(call):
    """One output is long enough to be stored in pieces, and the second run retries a call."""
    if call.number == 90:
        return reply(503)
    return (
        echo(call)
        | {"model": "m-1", "tokens": 100}
        | ({"text": "é" * 9000} if call.json["q"] == 5 else {})
    )


def do(workdir, *arguments, codes=(0,)):
    done = workdir.cli(*arguments)
    assert done.code in codes, done.out + done.err
    return done


def fill_store(workdir, url, judge):
    """A baseline, then a run with synthetic labels, a validation and a verdict against it."""
    cases = [row | {"metadata": {"lang": "pt"}} for row in rows(60, wrong=2)]
    usage = {"input_tokens": "tokens", "output_tokens": "tokens"}
    http = {"url": url, "usage": usage, "model_path": "model"}
    usual = {
        "system": {"name": "app", "version": "1", "http": http},
        "evaluators": [RIGHT, rubric_judge(judge)],
        "slices": ["metadata.lang"],
    }
    usual["pricing"] = [{"model": "m-1", "input_per_mtok": 1, "output_per_mtok": 4}]
    usual["metrics"] = [{"id": "cost", "type": "cost"}]
    workdir.project(cases, **usual, egress=MAY_LEAVE).policy(FLOOR, GOOD, NO_WORSE)
    do(workdir, "run", codes=[3])
    do(workdir, "run", "--no-cache", codes=[3])
    sheet = workdir.path / "labels.csv"
    do(workdir, "labels", "export", "latest", "--criterion", "good", "--sample", 20, "--out", sheet)
    write_sheet(sheet, [row | {"passed": "pass"} for row in read_sheet(sheet)])
    do(workdir, "labels", "import", sheet.name, "--by", "synthetic")
    do(workdir, "evaluators", "validate", "good", "--by", "synthetic", "--out", "good.json")
    do(workdir, "gate", "latest", "--baseline", "latest~1")
    do(workdir, "push", "latest", "--to", "../pushed")
    do(workdir, "export", "latest", "--output", "../exported")
    workdir.write("cases.jsonl", cases[1:])
    do(workdir, "gate", "latest", "--push", "../stale", codes=[3])
    workdir.write("cases.jsonl", cases)
    return {"run": workdir.store.run("latest").run.id, "origin": url}


def fill_workspace(workdir, data, url):
    key = {"OLOPROOF_WORKSPACE_KEY_FILE": str(data.with_suffix(".key"))}
    with serving_workspace(data, OLOPROOF_WORKSPACE_ALLOWED_URLS=url, **key) as workspace:
        workspace.log_in()
        do(workdir, "workspace", "policy", "set", "release.yaml")
        run_id = do(workdir, "push", "latest", "--json").json["run_id"]
        do(workdir, "workspace", "project", "pin", "latest")
        team = Team(workdir, workspace, None, "demo")
        team.visitor().label(team.draw(run_id, 20))
        assert set_credential(workdir, "APP_KEY", "not-a-real-key", "--origin", url).code == 0
        (folder := data.with_name("job")).mkdir()
        other = Workdir(folder).project(rows(30), url=url, project="managed", egress=MAY_LEAVE)
        do(other, "job", job_id := submit(other), "--follow")
        history = fill_history(Team(workdir, workspace, None, "gated"), data.with_name("gated"))
        history |= fill_repeats(data.with_name("repeated"))
        return {"job": job_id, "token": workspace.issue("pusher")["token"], **history}


def fill_history(team, folder):
    """A commit whose run failed, and a rerun of it that was approved in the workspace."""
    repository = Repository.init(folder)
    project = Workdir(folder).project(rows(30), app=FLAKY_APP, project=team.name)
    commit, gate = repository.commit(), ("gate", "--push", "workspace", "--json")
    do(project, "workspace", "policy", "set", "release.yaml")
    with mock.patch.dict(os.environ, IS_BROKEN="1"):
        failed = do(project, *gate, codes=[1]).json["run_id"]
    rerun = do(project, *gate, codes=[4]).json["run_id"]
    approve(team, rerun).raise_for_status()
    return {"commit": commit, "failed": failed, "approved": rerun}


def fill_repeats(folder):
    """A signed run with a confirmed regression, in its store, a bundle and the workspace."""
    folder.mkdir()
    project = Workdir(folder).project(rows(12), app=REGRESSED_APP, project="repeated")
    old = {"name": "app", "version": "0", "callable": "app:old"}
    project.config("old.yaml", project="repeated", system=old)
    project.policy(NOTHING_BROKE)
    key = folder.with_name("runner.pem")
    public = do(project, "runner", "keygen", "--out", key).out.strip()
    do(project, "workspace", "policy", "set", "release.yaml")
    do(project, "workspace", "runner", "add", "ci", public)
    pushes = ("--push", "workspace", "--push", "pushed")
    with mock.patch.dict(os.environ, OLOPROOF_RUNNER_KEY=str(key)):
        done = do(project, "gate", "--baseline-config", "old.yaml", *pushes, "--json", codes=[1])
    return {"repeated": done.json["run_id"], "public_key": public}


def fill_reasons(folder):
    """A run whose row has its own checks and a near miss, and a run of imported trials."""
    folder.mkdir()
    cases = [row | {"assert": [{"type": "exact_match", "field": "answer"}]} for row in rows(30)]
    cases[0]["assert"] = [{"type": "exact_match", "field": "answer", "value": "0"}]
    evaluators = [{"type": "assertions", "criterion": "right"}]
    project = Workdir(folder).project(cases, evaluators=evaluators, egress=["failure_reasons"])
    asserted = do(project, "gate", "--push", "asserted", "--json").json["run_id"]
    trials = "".join(f"c{n // 2},{n % 2},{int(n > 0)}\n" for n in range(60))
    project.write("scores.csv", f"case_id,trial,right\n{trials}")
    twice = {"id": "twice", "type": "pass_all_k", "source": "right", "k": 2}
    project.write("trials.yaml", {"project": "trials", "metrics": [twice]})
    source = ("--config", "trials.yaml", "--from", "scores.csv", "--deterministic", "right")
    imported = do(project, "gate", *source, "--push", "imported", "--json").json["run_id"]
    return {"asserted": asserted, "imported": imported}


def main(archive):
    with tempfile.TemporaryDirectory() as name, Server(app) as system, Server(Provider()) as judge:
        root = Path(name)
        os.environ["XDG_CONFIG_HOME"] = str(root / "config")
        for part in ("project", "killed"):
            (root / part).mkdir()
        workdir = Workdir(root / "project")
        facts = fill_store(workdir, system.url, judge.url)
        facts |= fill_workspace(workdir, root / "workspace", system.url)
        facts |= fill_reasons(root / "reasons")
        (root / "facts.json").write_text(json.dumps(facts))
        killed = Workdir(root / "killed")
        killed.project(rows(30), app=KILLED_APP, concurrency={"system": 1})
        assert finish(killed.spawn("run")).code == -signal.SIGKILL
        kept = "project killed repeated reasons pushed exported stale workspace workspace.key"
        with tarfile.open(archive, "x:xz") as tar:
            for part in [*kept.split(), "facts.json"]:
                tar.add(root / part, part, filter=anonymous)


def anonymous(member):
    plain = member.replace(uid=0, gid=0, uname="", gname="", deep=False)
    return None if "__pycache__" in member.name else plain


if __name__ == "__main__":
    main(sys.argv[1])
