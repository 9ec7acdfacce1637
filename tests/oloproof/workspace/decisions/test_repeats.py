"""The workspace decides a regressions rule from the repeats that were pushed with the run."""

import json

from support.bundles import editing
from support.server import Server
from support.workdir import NOTHING_BROKE, rows


def test_it_decides_as_the_gate_did_and_only_against_the_baseline_that_was_called(
    team, monkeypatch
):
    work, gate = team.workdir, ("gate", "--baseline-config", "old.yaml", "--push", "workspace")
    team.admin("runner", "add", "ci", work.cli("runner", "keygen", "--out", "key.pem").out.strip())
    team.hold_policy(NOTHING_BROKE)
    team.admin("project", "set", "--require-runners")
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", "key.pem")

    def app(call):
        return {"answer": call.json["q"] if call.path == "/old" or call.json["q"] else None}

    with Server(app) as server:
        team.suite(rows(12), url=server.url)
        work.policy(NOTHING_BROKE)
        work.config("old.yaml", url=f"{server.url}/old", project=team.name)
        run_id = team.run(*gate, "--push", "published")
        [bundle] = (work.path / "published").glob("run_*")
        other = team.run("run", "--config", "old.yaml")

    def decision():
        return team.workspace.summary(team.name, run_id)["verdict"]["decisions"][0]

    [local] = json.loads((bundle / "run.json").read_text())["gate"]["verdict"]["decisions"]
    assert (decision(), local["state"]) == (local, "FAIL")

    # The same run without its repeats is another run, and cannot take this one's place.
    (bundle / "repeats.jsonl").unlink()
    with editing(bundle, "manifest.json") as manifest:
        del manifest["files"]["repeats.jsonl"], manifest["signature"]
    with editing(bundle, "run.json") as document:
        del document["repeats_digest"]
    assert team.upload(bundle).status_code == 409

    team.push(other)
    team.admin("project", "set", "--baseline", other)
    found = decision()
    assert (found["reasons"], found["withheld"]) == (["suspects_unresolved"], True)
    assert found["regressions"]["suspects"][0]["reason"] == "needs_baseline_calls"
    assert f"--baseline workspace:{other}" in found["advice"]["line"]
