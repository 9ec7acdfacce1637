"""Nothing that leaves tells one withheld output from another, or holds what is private."""

import hashlib
import json
import re

import pytest

from oloproof.bundles.digests import collect_facts, in_bundle_order
from oloproof_runner.store.rows import query_run
from support.bundles import all_text, elsewhere, pushed, read_rows
from support.workdir import rows

# Every output is wrong, so that the verdicts say nothing of which it is.
APP = """
    import os

    def answer(case):
        return {"answer": os.environ["ANSWER"]}
"""
GROUPED = [row | {"group_id": f"user{n // 2}@example.com"} for n, row in enumerate(rows(30))]


def digests_in(text):
    return set(re.findall(r"(?<![0-9a-f])[0-9a-f]{32,}", text))


def digests_of_the_evidence(bundle):
    """All but those that name the run itself, which are random."""
    run = json.loads((bundle / "run.json").read_text())
    del run["gate"]["id"], run["run"]["trace_id"]
    of_the_run = hashlib.sha256(json.dumps(run["run"]["id"]).encode()).hexdigest()
    found = digests_in(json.dumps([run, read_rows(bundle)])) - {of_the_run}
    return found | {(run["run"]["stopping"] or {}).get("seed")}


def test_two_runs_that_differ_only_in_their_outputs_push_the_same_digests(workdir, monkeypatch):
    workdir.project(rows(30), app=APP, egress=["raw_inputs", "system_config", "artifacts"])
    found = []
    for answer in ("yes", "maybe"):
        monkeypatch.setenv("ANSWER", answer)
        assert workdir.cli("gate").code == 1
        found.append(digests_of_the_evidence(pushed(workdir)))
    assert found[0] == found[1]
    assert len(found[0]) > 30


def test_so_do_two_recorded_files_that_are_also_the_dataset(workdir):
    system = {"name": "app", "version": "1", "recorded": "cases.jsonl"}
    found = []
    for answer in ("yes", "maybe"):
        cases = [row | {"case_id": row["id"], "output": {"answer": answer}} for row in rows(30)]
        workdir.project(cases, system=system, egress=["system_config"])
        workdir.policy(early_stopping=True)
        assert workdir.cli("gate").code == 1
        found.append(digests_of_the_evidence(pushed(workdir)))
    assert found[0] == found[1]
    assert workdir.cli("verify", "published").code == 0


def test_a_group_leaves_as_a_number(workdir):
    workdir.project(GROUPED).policy(max_cluster_size=2)
    code = workdir.cli("gate").code

    bundle = pushed(workdir)

    assert hashlib.sha256(b"user0@example.com").hexdigest()[:32] not in all_text(bundle)
    assert [row["scenario"]["cluster"] for row in read_rows(bundle)] == [
        str(n // 2) for n in range(30)
    ]
    found = elsewhere(workdir).cli("verify", bundle, "--json").json
    assert (found["exit_code"], found["gate"]["exit_code"]) == (0, code)


@pytest.fixture
def with_a_variable(workdir, monkeypatch):
    monkeypatch.setenv("ANSWER", "yes")
    assert workdir.project(rows(30), app=APP).cli("gate").code == 1
    return workdir


def test_a_full_export_holds_nothing_private(with_a_variable):
    stored = with_a_variable.store.run("latest")
    query = """SELECT key FROM executions UNION SELECT key FROM judgments
        UNION SELECT digest FROM variable_reads WHERE name = 'ANSWER'"""
    private = {value for (value,) in query_run(stored, query) if value} | {
        stored.run.dataset_digest
    }
    assert len(private) >= 32

    with_a_variable.cli("export", "--output", "out")

    exported = all_text(with_a_variable.path / "out")
    assert [value for value in private if value in exported] == []
    assert "ANSWER" not in exported


def test_a_signature_covers_nothing_private(with_a_variable):
    stored = with_a_variable.store.run("latest")
    records = list(in_bundle_order(stored))
    before = collect_facts(stored.run, records).digests
    for record in records:
        if hasattr(record, "replicate"):
            record.key = "another output's"
    run = stored.run.model_copy(update={"local_servers": ["8000"], "dataset_digest": "other"})
    assert collect_facts(run, records).digests == before

    records[0].pair_key = "another case's"
    assert collect_facts(run, records).digests != before
