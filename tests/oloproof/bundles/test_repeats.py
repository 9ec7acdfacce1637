"""A run's repeats in its bundle: what leaves, what is refused, and what the digests cover."""

import shutil
from dataclasses import replace

import pytest

from oloproof.bundles.digests import RepeatsDigest, collect_facts, in_bundle_order
from oloproof.bundles.fetch import fetch_run
from oloproof.bundles.reader import BadBundleError, Bundle
from oloproof.bundles.rows import decode_repeat
from oloproof.bundles.verify import verify
from oloproof_runner.records import Repeat
from oloproof_runner.settings import Settings
from support.bundles import all_text, editing, pushed, read_rows
from support.server import Server
from support.workdir import NOTHING_BROKE, Workdir, rows

GONE = object()


def app(call):
    """The candidate always fails case 2."""
    is_old, q = call.path == "/old", call.json["q"]
    return {"answer": q if is_old or q != 2 else -1, "text": f"canary-{'old' if is_old else 'new'}"}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A failed gate, with ten repeats of the candidate and four of the baseline."""
    with Server(app) as server:
        workdir = Workdir(tmp_path_factory.mktemp("gated"))
        workdir.project(rows(12), url=server.url, egress=["raw_outputs"]).policy(NOTHING_BROKE)
        workdir.config("old.yaml", url=f"{server.url}/old")
        assert workdir.cli("gate", "--baseline-config", "old.yaml", "--push", "outputs").code == 1
        workdir.config(url=server.url)
    workdir.redacted = pushed(workdir)
    return workdir


@pytest.fixture
def bundle(gated, workdir):
    return shutil.copytree(gated.redacted, workdir.path / "bundle")


def records(folder):
    opened = Bundle(folder, Settings())
    return list(opened.records(opened.candidate))


def test_a_bundle_without_content_gives_the_decision_and_the_digests(gated, bundle, workdir):
    assert "canary" not in all_text(bundle)
    lines = read_rows(bundle, "repeats.jsonl")
    withheld = [row["withheld"] for row in lines]
    failed = [row["judgments"]["right"]["passed"] is False for row in lines]
    assert withheld == [["failure_reasons"] * is_failed + ["raw_outputs"] for is_failed in failed]
    assert (len(withheld), any(failed)) == (14, True)
    assert verify(Bundle(bundle, Settings())).confirmed == ["nothing-broke"]
    original, copy = gated.store.run("latest"), fetch_run(str(bundle), workdir.store)
    ours, theirs = (collect_facts(one.run, in_bundle_order(one)) for one in (original, copy))
    assert ours.digests.records == theirs.digests.records


def test_a_decision_verifies_whichever_calls_its_release_would_have_made_next(bundle):
    with editing(bundle, "run.json") as document:
        [decision] = document["gate"]["verdict"]["decisions"]
        decision["regressions"]["next_calls"]["candidate"] = [2]
    assert verify(Bundle(bundle, Settings())).confirmed == ["nothing-broke"]


def test_an_export_has_every_field(gated, workdir):
    assert gated.cli("export", "--output", workdir.path / "out").code == 0
    exported = [one for one in records(workdir.path / "out") if isinstance(one, Repeat)]
    assert exported == list(gated.store.run("latest").repeats())


def test_a_run_keeps_its_repeats_as_a_baseline_but_not_another_baselines_content(gated, workdir):
    workdir.project(rows(12), egress=["raw_outputs"])
    [address] = (gated.path / "outputs").glob("run_*")
    assert "canary-old" in (address / "repeats.jsonl").read_text()
    assert workdir.cli("gate", "--baseline", address, "--push", "next").code == 3
    [bundle] = (workdir.path / "next").glob("run_*")
    assert not (bundle / "repeats.jsonl").exists()
    outputs = ["output" in row for row in read_rows(bundle, "baseline-repeats.jsonl")]
    assert outputs == [True] * 10 + [False] * 4


def flip(lines):
    lines[9]["judgments"]["right"]["passed"] = True


EDITS = {
    "removed": lambda lines: lines.pop(3),
    "flipped": flip,
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_is_found_even_with_fresh_digests(bundle, edit):
    with editing(bundle, "repeats.jsonl") as lines:
        edit(lines)
    with pytest.raises(BadBundleError, match="one was added, removed or changed"):
        records(bundle)

    digest = RepeatsDigest()
    for line in lines:
        digest.add(decode_repeat(line))
    with editing(bundle, "run.json") as document:
        document["repeats_digest"] = digest.value
    mismatches = verify(Bundle(bundle, Settings())).mismatches
    assert any("rule nothing-broke.regressions.suspects[0]" in one for one in mismatches)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replicate": 5}, "out of order, or appears twice"),
        ({"replicate": 0}, "one of the run's own calls"),
        ({"position": 3}, "not of the case at its position"),
        ({"baseline": "latest"}, "not the id of another run"),
        ({"status": GONE}, "'status' is missing"),
        ({"status": "ERROR"}, "gave no answer has a judgment"),
        ({"artifacts": {"retrieval": 1}}, "must be a list"),
        ({"rationales": ["why"]}, "valid dictionary"),
        ({"judgments": {"right": {"status": "OK", "passed": True}}}, "the run does not list"),
        ({"judgments": {"right": {"status": "OK", "input_tokens": -1}}}, "out of range"),
        ({"judgments": {"right": {"status": "OK", "rationale": "why"}}}, "rationale"),
        ({"judgments_json": "{}"}, "'judgments_json' is unknown"),
    ],
)
def test_a_malformed_repeat_is_refused(bundle, change, message):
    with editing(bundle, "repeats.jsonl") as lines:
        lines[0] = {key: value for key, value in (lines[0] | change).items() if value is not GONE}
    with pytest.raises(BadBundleError, match=message):
        records(bundle)


def test_the_file_of_repeats_cannot_be_left_out(bundle):
    with editing(bundle, "manifest.json") as manifest:
        del manifest["files"]["repeats.jsonl"]
    with pytest.raises(BadBundleError, match="if its run has repeats"):
        records(bundle)


def test_the_facts_of_a_run_cover_its_repeats(gated):
    stored = gated.store.run("latest")
    *others, last = in_bundle_order(stored)

    def facts(**change):
        return collect_facts(stored.run, [*others, replace(last, **change)])

    assert facts().digests == facts(output_json=None).digests != facts(baseline=None).digests
    assert (facts().n_reused, facts(reused_from="run_other").n_reused) == (0, 1)
    judged = '{"right": {"status": "OK", "passed": true, "served_model": "m-1"}}'
    assert (facts().model_backed, facts(judgments_json=judged).model_backed) == ([], ["right"])
