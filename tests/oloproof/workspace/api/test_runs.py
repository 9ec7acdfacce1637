"""Bad requests change nothing, and a push that was acknowledged stays."""

import gzip
import io
import tarfile
from concurrent.futures import ThreadPoolExecutor

from oloproof.workspace.wire import TAR, project_path
from oloproof_runner.store import Store
from support.bundles import editing, pushed
from support.workdir import FLOOR, rows
from support.workspace import ADMIN_TOKEN, archive_of, serving_workspace

MIB = 1024 * 1024


def tar_with(name, kind=tarfile.REGTYPE):
    body, member = io.BytesIO(), tarfile.TarInfo(name)
    member.type, member.linkname = kind, "other" if kind == tarfile.SYMTYPE else ""
    with tarfile.open(fileobj=body, mode="w") as tar:
        tar.addfile(member, io.BytesIO())
    return body.getvalue()


def test_bad_requests_get_a_4xx_and_change_nothing(team, workspace, data):
    team.run()
    good = archive_of(team.bundle())
    runs, project = project_path(team.name, "runs"), project_path(team.name)
    tar, json = {"Content-Type": TAR}, {"Content-Type": "application/json"}
    zipped = {"Content-Encoding": "gzip"}
    requests = [
        (415, "POST", runs, json, good),
        (400, "POST", runs, tar, b""),
        (400, "POST", runs, tar, good[:1500]),
        (400, "POST", runs, tar, gzip.compress(good)),
        (413, "POST", runs, tar, bytes(5 * MIB)),
        (413, "POST", runs, tar, iter([bytes(MIB)] * 5)),
        (413, "POST", runs, tar | zipped, gzip.compress(bytes(5 * MIB))),
        (422, "POST", runs, tar, tar_with("../run.json")),
        (422, "POST", runs, tar, tar_with("run.json", tarfile.SYMTYPE)),
        (422, "POST", runs, tar, tar_with("manifest.json")),
        (422, "POST", project_path(f"not {team.name}", "runs"), tar, good),
        (422, "PUT", f"{project}/policy", json, b'{"rules": []}'),
        (422, "PUT", f"{project}/policy", json, b"[" * 100_000),
        (422, "PUT", f"{project}/policy", json, b"\xff"),
        (413, "PUT", f"{project}/policy", json, bytes(3 * MIB)),
        (413, "PUT", f"{project}/policy", json | zipped, gzip.compress(bytes(3 * MIB))),
        (422, "PATCH", project, json, b'{"quota": {"max_spend_usd": NaN}}'),
        (422, "PATCH", project, json, b'{"epoch": 0}'),
        (422, "PATCH", "/v1/projects/a%00b", json, b"{}"),
        (404, "PATCH", project, json, b'{"baseline_run_id": "run_"}'),
        (422, "PUT", f"{project}/pin", json, b'{"run_id": 3}'),
        (422, "PUT", f"{project}/runners/ci", json, b'{"public_key": "ed25519:00"}'),
        (404, "DELETE", f"{project}/runners/ci", json, b""),
        (
            422,
            "POST",
            "/v1/tokens",
            json,
            b'{"name": "\\ud800", "role": "admin", "projects": null}',
        ),
        (422, "POST", "/v1/tokens", json, b'{"name": "x", "role": "admin"}'),
        (422, "GET", f"{runs}?before=x", {}, b""),
    ]
    before = [workspace.client.get(path).json() for path in ("/v1/projects", "/v1/tokens")]
    for number, (status, method, path, headers, body) in enumerate(requests):
        answer = workspace.client.request(method, path, headers=headers, content=body)
        assert answer.status_code == status, (number, answer.text)
    assert [workspace.client.get(path).json() for path in ("/v1/projects", "/v1/tokens")] == before
    assert list((data / "workspace.tmp").iterdir()) == []


def test_a_run_is_not_complete_because_it_says_so(team):
    team.run()
    losses = [{"execution": None, "judgments": {}}, {"judgments": {}}]
    for lost, bundle in zip(losses, team.copies(2), strict=True):
        with editing(bundle, "cases.jsonl") as cases:
            cases[5] |= lost
        answer = team.upload(bundle)
        assert answer.status_code == 422
        assert "marked COMPLETE" in answer.json()["message"]


def test_absurd_figures_are_withheld_and_spoil_no_later_push(team):
    team.hold_policy(FLOOR)
    team.run()
    metrics = [
        ({"kind": "quantile", "quantile": 7}, "workspace_cannot_decide"),
        ({"kind": "mean", "range": [1e308, -1e308]}, "workspace_cannot_decide"),
        ({"kind": "mean", "range": [-1e308, 1e308]}, "interval_overlaps_threshold"),
        ({"kind": "roc_auc"}, "workspace_cannot_decide"),
    ]
    for (metric, reason), bundle in zip(metrics, team.copies(4), strict=True):
        with editing(bundle, "run.json") as document:
            document["run"]["metrics"][0] |= metric
            document["run"]["system"]["name"] = "\ud800\x00"
        with editing(bundle, "cases.jsonl") as cases:
            cases[0]["execution"]["attempts"] = 2**62
        summary = team.upload(bundle).raise_for_status().json()
        [decision] = summary["verdict"]["decisions"]
        assert (summary["verdict"]["exit_code"], decision["reasons"]) == (3, [reason]), metric
        assert len(set(summary["notes"])) == len(summary["notes"])
    assert team.push()["exit_code"] == 0


def test_a_record_with_a_lone_surrogate_is_refused(team):
    team.run()
    bundle = team.bundle()
    with editing(bundle, "cases.jsonl") as cases:
        cases[0]["execution"]["error_kind"] = "\ud800"
    answer = team.upload(bundle)
    assert answer.status_code == 422
    assert answer.json()["message"].startswith("the bundle/cases.jsonl:1: Invalid JSON")


def test_an_id_replaces_neither_other_evidence_nor_another_projects(team, workspace):
    team.suite(rows(40, wrong=20))
    team.hold_policy(FLOOR)
    team.run()
    first, bundle = team.push(), team.bundle()
    with editing(bundle, "cases.jsonl") as cases:
        for case in cases:
            case["judgments"]["right"]["passed"] = True
    assert team.upload(bundle).status_code == 409
    with editing(bundle, "run.json") as document:
        document["run"]["project"] = other = workspace.new_project()
    assert workspace.upload(other, archive_of(bundle)).status_code == 409
    assert workspace.client.get(project_path(other)).status_code == 404
    assert team.push() == first


def test_content_arrives_only_if_egress_lists_it(team, data):
    team.name = "a/b {c} ?#%2F é"
    cases = [{"id": "c", "input": {"q": "canary-in"}, "expected": {"answer": "canary-in"}}]
    team.suite(cases, app="def answer(_):\n    return {'answer': 'canary-out'}\n")
    team.run()
    assert team.push()["project"] == team.name
    team.suite(
        cases, app="def answer(_):\n    return {'answer': 'let-out'}\n", egress=["raw_outputs"]
    )
    team.run()
    team.push()
    records = [
        record
        for home in (data / "projects").iterdir()
        for stored in Store(home).runs(2)
        if stored.run.project == team.name
        for record in (stored.run, *stored.records())
    ]
    assert "let-out" in repr(records)
    assert "canary" not in repr(records)


def test_one_run_pushed_by_many_at_once_is_stored_once(team, workspace):
    team.run()
    body = archive_of(team.bundle())
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: workspace.upload(team.name, body).json(), range(6)))
    assert answers == [answers[0]] * 6
    assert workspace.client.get(project_path(team.name, "runs")).json()["runs"] == answers[:1]


def test_what_was_acknowledged_survives_sigkill(workdir, tmp_path, monkeypatch):
    data = tmp_path / "data"
    workdir.project(rows(40, wrong=20))
    bundles = []
    for _ in range(2):
        workdir.cli("gate")
        bundles.append(pushed(workdir))
    with serving_workspace(data) as first:
        monkeypatch.setenv("OLOPROOF_WORKSPACE_ADMIN_TOKEN", ADMIN_TOKEN)
        rival = workdir.cli("serve", "workspace", "--port", "0", "--data", data)
        assert (rival.code, "another workspace" in rival.err) == (2, True)
        token = first.issue("pusher", "demo")["token"]
        first.set_policy("demo", workdir.path / "release.yaml")
        run_id = first.upload("demo", archive_of(bundles[0])).json()["run_id"]
        first.process.kill()
        first.process.wait()
    # What a kill leaves between a run's records and its row: the id, with evidence nobody checked.
    latest = workdir.store.run("latest")
    Store(data / "projects/1").import_run(latest.run, ())

    with serving_workspace(data) as second:
        second.log_in(token)
        workdir.policy({**FLOOR, "min": 0.1})
        assert workdir.cli("workspace", "decision", run_id).code == 1
        assert workdir.cli("workspace", "decision", "latest").code == 2
        assert workdir.cli("push", "--json").json["metrics"][0]["n_observed"] == 40
        second.process.terminate()
        assert second.process.wait(30) == 0
    assert workdir.cli("push").code == 5
