"""What format 1 let pass or leave opens whole, under today's rules. See `make_lax_archive.py`."""

import tarfile
from pathlib import Path

import pytest

from support.bundles import all_text, editing, elsewhere, read_rows
from support.stored_data import claims_that_leave, import_bundle
from support.workdir import NO_WORSE, Workdir
from support.workspace import archive_of, serving_workspace


@pytest.fixture
def old(workdir):
    with tarfile.open(Path(__file__).with_name("lax-1.tar.xz")) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(workdir.path)
    return workdir


def only_bundle(folder):
    [bundle] = folder.iterdir()
    return bundle


@pytest.mark.parametrize(
    ("bundle", "rule", "state", "reason"),
    [
        ("errors/pushed", "polite", "INSUFFICIENT_EVIDENCE", "errors_could_change_outcome"),
        ("judge/pushed", "sound", "INSUFFICIENT_EVIDENCE", "judge_misses_not_measured"),
        ("metadata/pushed", "no-worse", "INSUFFICIENT_EVIDENCE", "unpaired_could_change_outcome"),
        ("metadata/exported", "no-worse", "FAIL", "upper_bound_below_margin"),
    ],
)
def test_a_pass_without_the_evidence_is_neither_confirmed_nor_called_damaged(
    old, bundle, rule, state, reason
):
    found = old.cli("verify", bundle, "--json").json

    assert (found["exit_code"], found["mismatches"], found["confirmed"]) == (3, [], [])
    assert found["outdated"] == [
        {"rule_id": rule, "recorded_state": "PASS", "state": state, "reasons": [reason]}
    ]
    said = " ".join(old.cli("verify", bundle).out.split())
    assert f"{rule}: recorded as PASS, now {state} ({reason})" in said


@pytest.mark.parametrize("bundle", ["errors/pushed", "judge/pushed", "metadata/baseline"])
def test_an_edited_bundle_of_format_1_is_still_refused(old, bundle):
    edited = only_bundle(old.path / bundle).rename(old.path / "edited")
    with editing(edited, "run.json") as document:
        document["metrics"][0]["estimate"] = 0.75
    assert old.cli("verify", edited).code == 2


def test_an_edited_decision_on_plain_evidence_is_not_put_down_to_its_age(old):
    edited = only_bundle(old.path / "metadata/baseline").rename(old.path / "edited")
    assert old.cli("verify", edited).code == 0
    with editing(edited, "run.json") as document:
        document["gate"]["verdict"]["decisions"][0]["state"] = "FAIL"
    assert old.cli("verify", edited).code == 2


def test_stored_runs_get_their_pair_keys(old):
    project = Workdir(old.path / "metadata")

    done = project.cli("compare", "latest", "latest~1", "--json")

    [decision] = done.json["gate"]["decisions"]
    assert (done.code, decision["estimate"], decision["state"]) == (1, -0.5, "FAIL")


def test_a_redacted_baseline_pairs_on_whole_rows_and_hides_no_regression(old):
    other = elsewhere(old)
    other.policy(NO_WORSE)
    candidate = import_bundle(old.path / "metadata/exported", other.store)

    done = other.cli("compare", candidate, old.path / "metadata/baseline", "--json")

    [decision] = done.json["gate"]["decisions"]
    assert (done.code, decision["cases"]["observed"]) == (3, 60)
    assert decision["reasons"] == ["unpaired_could_change_outcome"]


def test_a_fetched_bundle_passes_on_no_digest_of_an_output_or_a_group(old):
    bundle = only_bundle(old.path / "groups/pushed")
    digests = set()
    for row in read_rows(bundle):
        digests |= {row["judgments"]["right"]["key"], row["execution"]["key"]}
        digests.add(row["scenario"]["cluster"])
    digests -= {None}
    assert len(digests) >= 90
    other = elsewhere(old).copy(Workdir(old.path / "groups"))
    for path in (other.path / ".oloproof", other.path / "pushed", other.path / "workspace"):
        path.rename(other.path.parent / path.name)
    other.cli("gate", "--baseline", bundle)
    run_id = bundle.name[:30]

    assert other.cli("push", run_id, "--to", "out/pushed").code == 0
    assert other.cli("export", run_id, "--output", "out/exported").code == 0

    sent = all_text(other.path / "out")
    assert [digest for digest in digests if digest in sent] == []
    assert other.cli("verify", "out/pushed").code == 0


def test_a_workspace_keeps_its_pin_on_groups_and_its_signer(old):
    project = Workdir(old.path / "groups")
    run_id = project.store.run("latest").run.id
    with serving_workspace(project.path / "workspace") as workspace:
        workspace.log_in()
        assert project.cli("push", run_id).code == 0
        assert workspace.summary("demo", run_id)["signed_by"] == "ci"
        again = workspace.upload("demo", archive_of(only_bundle(project.path / "pushed")))
        assert (again.status_code, again.json()["verdict"]["exit_code"]) == (200, 0)

        project.cli("gate")
        later = project.cli("push", "latest", "--json").json["run_id"]
        pin = workspace.client.get("/v1/projects/demo").json()["pin"]
        workspace.client.put("/v1/projects/demo/pin", json={"run_id": later}).raise_for_status()
        assert workspace.client.get("/v1/projects/demo").json()["pin"]["suite"] == pin["suite"]


def test_a_signature_on_digests_of_the_outputs_stays_in_the_store(old):
    store = Workdir(old.path / "groups").store
    run_id = store.run("latest").run.id
    assert len(store.documents("signature", run_ids=[run_id])[0]["claims"]) == 3
    assert claims_that_leave(store, run_id) == {}
