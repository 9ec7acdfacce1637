import json
import os
import stat
from collections import Counter
from pathlib import Path

import pytest

from oloproof import evaluate
from oloproof.bundles.fetch import fetch_run
from oloproof.evaluators import ExactMatch
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import SpanRecord
from support.bundles import elsewhere, pushed, read_rows
from support.workdir import FLOOR, NO_WORSE, rows

AWKWARD = [2**80 + 1, 0.1 + 0.2, 5e-324, -0.0, "é\u2028\n\ud83d", None, {"b": 1, "a": [True]}]
RECORDING_APP = """
    from oloproof import current_case

    def answer(case):
        if case["q"] == "raise":
            raise ValueError("no answer")
        current_case().artifact("notes", {"saw": case["q"]})
        return None if case["q"] is None else {"answer": case["q"]}
"""


def test_an_export_keeps_every_value_and_reads_back_as_the_same_records(workdir):
    values = [*AWKWARD, "long " * 5000, "raise"]
    cases = [
        {"id": f"c{n}", "input": {"q": q}, "expected": {"answer": q}, "metadata": {"n": n % 2}}
        for n, q in enumerate(values)
    ]
    workdir.project(cases, app=RECORDING_APP, replicates=2, slices=["metadata.n"]).cli("gate")
    stored = workdir.store.run("latest")

    done = workdir.cli("export", "latest")

    bundle = Path(done.out.strip())
    assert bundle == workdir.path / ".oloproof" / "bundles" / stored.run.id
    first = [row for row in read_rows(bundle) if row["replicate"] == 0]
    assert json.dumps([row["scenario"]["input"]["q"] for row in first]) == json.dumps(values)
    assert first[0]["execution"]["output"] == {"answer": 2**80 + 1}
    assert first[0]["judgments"]["right"]["passed"] is True
    assert first[0]["artifacts"] == {"notes": [{"saw": 2**80 + 1}]}
    assert first[5]["execution"]["output"] is None
    assert "output" not in first[-1]["execution"]
    assert "no answer" in first[-1]["execution"]["error_message"]
    copy = fetch_run(str(bundle), elsewhere(workdir).store)
    assert copy.run == redact(stored.run, set(Egress))
    whole = (one for one in stored.records() if not isinstance(one, SpanRecord))
    assert Counter(map(repr, copy.records())) == Counter(
        repr(redact(r, set(Egress))) for r in whole
    )
    verified = workdir.cli("verify", bundle, "--json").json
    assert verified["verified"]
    assert verified["withheld"] == verified["unchecked_slices"] == []


def test_a_comparison_is_exported_with_its_baseline(workdir, gated):
    workdir.policy(FLOOR, NO_WORSE)
    workdir.cli("run")
    comparison = workdir.cli("compare", "latest", "latest~1", "--json").json["id"]

    bundle = Path(workdir.cli("export", comparison[:19], "--json").json["bundle"])

    document = json.loads((bundle / "comparison.json").read_text())
    assert document["id"] == comparison
    assert [one["estimate"] for one in document["differences"]] == [0]
    assert len(read_rows(bundle, "baseline-cases.jsonl")) == 60
    assert workdir.cli("verify", bundle, "--json").json["confirmed"] == ["no-worse"]

    assert workdir.cli("export", "latest~1", "--output", bundle).code == 0
    assert not (bundle / "comparison.json").exists()
    assert workdir.cli("verify", bundle, "--json").json["confirmed"] == ["floor"]


def test_diagnoses_of_the_run_are_exported(workdir, gated):
    run_id = workdir.store.run("latest").run.id
    workdir.store.put("diagnosis", "d1", run_id, {"id": "d1", "recovered": 2})
    workdir.store.put("diagnosis", "d2", "another run", {"id": "d2"})

    workdir.cli("export", "--output", "out")

    expected = [{"id": "d1", "recovered": 2, "withheld": []}]
    assert read_rows(workdir.path / "out", "diagnoses.jsonl") == expected


@pytest.mark.parametrize("output", [".", "cases.jsonl", "cases.jsonl/inside"])
def test_an_export_never_overwrites_the_users_files(workdir, gated, output):
    workdir.write("manifest.json", '{"name": "an app"}')

    assert workdir.cli("export", "--output", output).code == 2
    assert workdir.cli("export", "--evaluator", "right", "--output", output).code == 2
    assert read_rows(workdir.path) == rows(60)


def test_an_evaluator_is_exported_with_its_labels(gated):
    run = gated.store.run("latest").run
    version = run.evaluators[0].version
    label = {"run_id": run.id, "scenario_id": "c1", "criterion": "right", "passed": False}
    gated.write("labels.jsonl", [label | {"purpose": "review", "note": "too curt"}])
    gated.cli("labels", "import", "labels.jsonl", "--by", "a test")

    folder = Path(gated.cli("export", "--evaluator", version[:19]).out.strip())

    document = json.loads((folder / "evaluator.json").read_text())
    assert folder == gated.path / ".oloproof" / "bundles" / f"evaluator_{version[7:]}"
    assert document["evaluator"] == {
        "id": version,
        "criterion": "right",
        "kind": "exact_match",
        "status": "DETERMINISTIC",
        "config": run.evaluators[0].options,
    }
    assert [(one["scenario_id"], one["note"]) for one in document["labels"]] == [("c1", "too curt")]
    assert gated.cli("export", "--evaluator", "right", "--json").json["bundle"] == str(folder)
    assert gated.cli("export", "--evaluator", "wrong").code == 2


def test_the_sdk_writes_a_bundle_and_a_page(workdir):
    cases = [{"id": "c", "input": {"q": "private words"}, "expected": {"answer": "x"}}]
    result = evaluate(
        system=lambda case: {"answer": case["q"]},
        dataset=workdir.write("cases.jsonl", cases),
        evaluators=[ExactMatch(criterion="right", field="answer")],
        store=workdir.path / "store",
    )

    bundle = result.to_bundle(str(workdir.path / "new" / "bundle"))
    page = result.to_html(workdir.path / "pages" / "report.html")

    assert read_rows(bundle)[0]["execution"]["output"] == {"answer": "private words"}
    assert workdir.cli("verify", bundle).code == 0
    assert (workdir.path / "pages" / "report.html").read_text("utf-8") == page
    assert result.run.id in page
    assert "private words" not in page
    assert "private words" in result.to_html(include_content=True)


def test_an_export_is_readable_by_its_owner_alone_and_a_push_by_the_umask(gated):
    before = os.umask(0o022)
    try:
        gated.cli("export", "--output", "out/run")
        gated.cli("export", "--evaluator", "right", "--output", "out/evaluator")
        bundle = pushed(gated)
    finally:
        os.umask(before)

    def modes(paths):
        return {stat.S_IMODE(path.stat().st_mode) for path in paths}

    assert modes(gated.path.glob("out/*")) == {0o700}
    assert modes(gated.path.glob("out/*/*")) == {0o600}
    assert (modes([bundle]), modes(bundle.iterdir())) == ({0o755}, {0o644})


def test_a_second_export_replaces_only_what_the_first_wrote(gated):
    gated.cli("export", "--output", "out")
    notes = gated.write("out/comparison.json", "my notes")
    assert gated.cli("export", "--output", "out").code == 0
    assert notes.read_text() == "my notes"

    gated.cli("gate", "--baseline", "latest")
    assert gated.cli("export", "--output", "out").code == 2
    assert notes.read_text() == "my notes"
    assert gated.cli("verify", "out").code == 0


def test_an_exported_file_that_was_edited_is_the_users(gated):
    gated.cli("export", "--output", "out")
    edited = gated.write("out/cases.jsonl", "annotated")

    done = gated.cli("export", "--output", "out")

    assert (done.code, edited.read_text()) == (2, "annotated")


@pytest.mark.parametrize(
    ("name", "options"), [("manifest.json", []), ("evaluator.json", ["--evaluator", "right"])]
)
def test_a_file_that_only_mentions_our_format_is_the_users(gated, name, options):
    text = '{"needs": ["oloproof-bundle", "oloproof-evaluator"]}'
    theirs = gated.write(f"out/{name}", text)

    assert gated.cli("export", *options, "--output", "out").code == 2
    assert theirs.read_text() == text


def test_an_export_puts_no_content_into_a_pushed_bundle(gated):
    bundle = pushed(gated)
    assert gated.cli("export", "--output", bundle).code == 2
    assert "input" not in read_rows(bundle)[0]["scenario"]


def test_a_push_cannot_spoil_the_store(gated):
    assert gated.cli("push", "latest", "--to", ".oloproof/journals").code != 0
    assert gated.cli("runs").code == 0
