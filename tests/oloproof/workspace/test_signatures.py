import json
import stat
from dataclasses import replace

import pytest

from oloproof.bundles.digests import collect_facts, in_bundle_order
from oloproof.bundles.signatures import load_key, sign, signature_of
from support.bundles import editing
from support.workdir import FLOOR, NO_WORSE, rows

ON_SLICE = {**NO_WORSE, "margin": 0.5, "scope": "slice/metadata.lang=pt", "min_support": 10}
FAMILY = [{"id": "slices", "rules": ["no-worse"]}]
IN_TWO_LANGUAGES = [r | {"metadata": {"lang": ["en", "pt"][n % 2]}} for n, r in enumerate(rows(40))]


@pytest.fixture
def signed_run(team, monkeypatch):
    """The project requires runners, and this makes a run on a registered one."""
    public = team.workdir.cli("runner", "keygen", "--out", "key.pem").out.strip()
    team.hold_policy(FLOOR)
    team.admin("runner", "add", "ci", public)
    team.admin("project", "set", "--require-runners")

    def run(*command):
        with monkeypatch.context() as patch:
            patch.setenv("OLOPROOF_RUNNER_KEY", "key.pem")
            return team.run(*command)

    return run


def first_reason(decided):
    return decided.get("verdict", decided)["decisions"][0]["reasons"][0]


def signed_bundle(team):
    bundle, store = team.bundle(), team.workdir.store
    ids = [stored.run.id for stored in store.runs(2)]
    signatures = {run_id: store.documents("signature", run_ids=[run_id])[0] for run_id in ids}
    (bundle / "signatures.json").write_text(json.dumps({"by_run": signatures}))
    return bundle


def test_only_a_registered_runners_run_counts(team, signed_run, monkeypatch):
    unsigned, signed = team.run(), signed_run()
    assert stat.S_IMODE((team.workdir.path / "key.pem").stat().st_mode) == 0o600
    decided = team.push(signed)
    assert (decided["exit_code"], decided["signed_by"]) == (0, "ci")

    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", "key.pem")
    team.workdir.cli("gate", unsigned)
    assert first_reason(team.push(unsigned)) == "execution_not_verified"
    team.admin("runner", "remove", "ci")
    assert first_reason(team.decision(signed)) == "execution_not_verified"


def test_a_runner_reuses_nothing_and_no_signature_vouches_for_a_cache(team, signed_run):
    signed_run("run")
    signed_run("run")
    assert team.push()["exit_code"] == 0
    sign(team.workdir.store, team.run("run"), load_key(team.workdir.path / "key.pem"))
    decided = team.push()
    assert (decided["signed_by"], first_reason(decided)) == ("ci", "execution_not_verified")


def test_a_signature_survives_a_narrower_egress(team, signed_run):
    team.suite(egress=["raw_inputs", "system_config"])
    signed_run()
    team.suite()
    decided = team.push()
    assert (decided["exit_code"], decided["egress"]) == (0, [])


def test_any_edit_breaks_the_signature(team, signed_run):
    signed_run()
    stored = team.workdir.store.run("latest")
    run, records = stored.run, list(in_bundle_order(stored))
    signature = signature_of(team.workdir.store, run.id, ())
    assert signature.verified_claims(collect_facts(run, records).digests) == ["records"]
    for at, change in enumerate([{"cluster": "1"}, {"latency_ms": 0.0}, {"passed": False}]):
        edited = [*records[:at], replace(records[at], **change), *records[at + 1 :]]
        assert signature.verified_claims(collect_facts(run, edited).digests) == []

    bundle = signed_bundle(team)
    with editing(bundle, "run.json") as document:
        document["run"]["metrics"][0]["on_execution_error"] = "fail"
    assert first_reason(team.upload(bundle).json()) == "execution_not_verified"


def test_the_cases_of_a_slice_are_signed_too(team, signed_run):
    team.suite(
        IN_TWO_LANGUAGES, slices=["metadata.lang"], min_slice_support=10, egress=["raw_inputs"]
    )
    team.hold_policy(ON_SLICE, families=FAMILY)
    baseline = signed_run()
    signed_run("gate", "--baseline", baseline)
    assert team.push()["exit_code"] == 0

    signed_run("gate", "--baseline", baseline)
    bundle = signed_bundle(team)
    with editing(bundle, "cases.jsonl") as cases:
        cases[0]["scenario"]["scopes"] = cases[1]["scenario"]["scopes"]
    assert first_reason(team.upload(bundle).json()) == "workspace_cannot_decide"
    # The true records cannot lend their signature to the forged ones that were stored first.
    assert first_reason(team.push()) == "workspace_cannot_decide"


def test_keygen_replaces_no_file(workdir):
    workdir.write("key.pem", "precious")
    assert workdir.cli("runner", "keygen", "--out", "key.pem").code == 2
    assert (workdir.path / "key.pem").read_text() == "precious"


@pytest.mark.parametrize("value", ["app.py", "-----BEGIN PRIVATE KEY-----\ncanary"])
def test_a_bad_key_is_refused_before_any_case(workdir, monkeypatch, value):
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", value)
    done = workdir.project(rows(3)).cli("gate")
    assert done.code == 2
    assert "OLOPROOF_RUNNER_KEY" in done.err
    assert "canary" not in done.err
    assert workdir.store.runs(1) == []
