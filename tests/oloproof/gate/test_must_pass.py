"""Must-pass cases through a whole gate: a pull request, a merge, and a redacted bundle."""

import json

from oloproof_runner.values import jsontext
from support.bundles import all_text, editing, pushed
from support.changes import REASON, Change
from support.workdir import FLOOR, rows

SCOPE = "slice/metadata.tags=critical"
MUST_PASS = {"id": "must-pass", "metric": "right", "max_failures": 0, "scope": SCOPE}


def tagged(critical, count=8):
    return [
        row | {"metadata": {"tags": ["private-tag", *["critical"] * (n in critical)]}}
        for n, row in enumerate(rows(count))
    ]


def on_main(tmp_path, monkeypatch):
    change = Change(tmp_path, monkeypatch)
    change.work.write("cases.jsonl", tagged({0, 1, 5}))
    change.work.policy(MUST_PASS, FLOOR | {"warn_on": ["INSUFFICIENT_EVIDENCE"]})
    change.start()
    return change


def test_a_change_that_unmarks_or_drops_its_broken_cases_is_blocked(tmp_path, monkeypatch):
    change = on_main(tmp_path, monkeypatch)
    change.app(wrong=2)
    change.work.write("cases.jsonl", tagged({5})[1:])
    done = change.gate()
    terms = done.json["base_terms"]
    assert (done.code, terms["rule_ids"]) == (4, ["must-pass"])
    assert terms["blocking"][0]["state"] == "FAIL"
    assert done.json["relaxations"] == [f"rule must-pass: 2 cases left {SCOPE}"]
    assert REASON in done.out


def test_a_merge_and_its_bundle_decide_without_the_metadata(tmp_path, monkeypatch):
    change = on_main(tmp_path, monkeypatch)
    change.app(wrong=1)
    assert change.merge(tmp_path / "bucket").code == 1
    bundle = pushed(change.work)
    assert "private-tag" not in all_text(bundle)
    verified = change.work.cli("verify", bundle, "--json").json
    assert (verified["exit_code"], verified["from_tallies"]) == (0, ["must-pass"])
    with editing(bundle, "run.json") as document:
        counts = document["withheld_slices"][SCOPE]
        assert sorted((json.loads(k)["own"]["right"], n) for k, n in counts.items()) == [
            ("fail", 1),
            ("pass", 2),
        ]
        document["withheld_slices"][SCOPE] = {k: n for k, n in counts.items() if n == 2}
    assert change.work.cli("verify", bundle).code == 2


def test_a_run_is_decided_from_its_rows_whatever_slices_it_recorded(workdir, monkeypatch):
    values = ["TRUE", True, ["x", True], "True", False]
    cases = [one | {"metadata": {"vip": values[n]}} for n, one in enumerate(rows(5, wrong=1))]
    workdir.project(cases, slices=["metadata.vip"])
    # As earlier releases named them.
    monkeypatch.setattr(
        "oloproof_runner.engine.setup.row_scopes",
        lambda _, row: [f"slice/metadata.vip={jsontext.as_text(row.metadata['vip'])}"],
    )
    workdir.cli("run")
    spellings = ["vip=true", "vip=True", "absent=true"]
    rules = [MUST_PASS | {"id": one, "scope": f"slice/metadata.{one}"} for one in spellings]
    workdir.policy(*rules, block_on=["FAIL"])
    decisions = workdir.cli("gate", "latest", "--json").json["decisions"]
    assert [(one["state"], one["release_action"]) for one in decisions] == [
        ("FAIL", "BLOCK"),
        ("FAIL", "BLOCK"),
        ("INSUFFICIENT_EVIDENCE", "BLOCK"),
    ]
