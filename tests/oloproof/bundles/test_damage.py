"""A bundle that was damaged or forged is refused with exit 2, and none of it is stored."""

import gzip
import shutil
from functools import reduce
from operator import getitem

import pytest

from support.bundles import editing, pushed, reseal
from support.workdir import FLOOR, NO_WORSE, Workdir, rows

GONE = object()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workdir = Workdir(tmp_path_factory.mktemp("main")).project(rows(20, wrong=12))
    workdir.policy(FLOOR, NO_WORSE)
    workdir.cli("run")
    failed = workdir.store.run("latest").run.id
    assert workdir.cli("gate", "--baseline", failed).code == 1
    bundle = pushed(workdir)
    assert workdir.cli("verify", bundle).code == 0
    return bundle


@pytest.fixture
def bundle(original, workdir):
    return shutil.copytree(original, workdir.path / "bundle")


def refusal(workdir):
    done = workdir.cli("verify", "bundle")
    assert done.code == 2, done
    return done.out + done.err


def change(bundle, name, path, value):
    *way, last = (int(step) if step.isdigit() else step for step in path.split("."))
    with editing(bundle, name) as content:
        holder = reduce(getitem, way, content)
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value


@pytest.mark.parametrize(
    ("name", "path", "value", "said"),
    [
        ("cases.jsonl", "0.judgments.right.passed", True, "metric right.estimate"),
        ("baseline-cases.jsonl", "0.judgments.right.passed", True, "difference right.estimate"),
        ("run.json", "gate.exit_code", 0, "gate.exit_code"),
        ("run.json", "gate.release_action", "ALLOW", "gate.release_action"),
        ("run.json", "gate.cut_short", True, "gate.cut_short"),
        ("run.json", "gate.verdict", None, "gate.verdict"),
        ("run.json", "gate.verdict.decisions.0", GONE, "gate.verdict.rules"),
        ("run.json", "gate.verdict.decisions.0.state", "PASS", "rule floor.state"),
        ("run.json", "gate.policy.rules.0.threshold", 0.1, "rule floor.state"),
        ("run.json", "metrics.0.interval.lower", 0.2, "metric right.interval.lower"),
        ("comparison.json", "differences.0.interval.lower", 0.0, "difference right.interval"),
        ("run.json", "withheld_slices.global", None, "only the cases of a slice"),
        ("run.json", "standings.right.labels", {"99": True}, "outside 0 to 19"),
        ("run.json", "standings.right", GONE, "one entry for each evaluator"),
        ("run.json", "run.id", "../../elsewhere", "not the run"),
        ("run.json", "run.n_cases", 10**12, "OLOPROOF_MAX_CALLS"),
        ("run.json", "run.replicates", 0, "at least 1"),
        ("run.json", "run.status", "CANCELLED", "cannot be both"),
        ("run.json", "run.stopping", {"seed": 1, "planned": [20], "look": 4}, "does not fit"),
        ("run.json", "run.metrics.0.source", "scenario_id", "the run does not record"),
        ("comparison.json", "baseline.run.id", "../../elsewhere", "not the id of a run"),
        ("cases.jsonl", "19", GONE, "19 rows, but the run has 20 calls"),
        ("cases.jsonl", "3", GONE, "cases.jsonl:4: expected replicate 0 of the case at position 3"),
        ("cases.jsonl", "3", [], "must be an object"),
        ("cases.jsonl", "3.scenario.id", "c2", "appears twice"),
        ("cases.jsonl", "3.scenario.input", "half a row", "scenario.expected is missing"),
        ("cases.jsonl", "3.replicate", False, "whole number"),
        ("cases.jsonl", "3.execution", None, "gave no answer has a judgment"),
        ("cases.jsonl", "3.execution.status", "FINE", "status: Input should be"),
        ("cases.jsonl", "3.execution.input_tokens", 2**70, "out of range"),
        ("cases.jsonl", "3.execution.latency_ms", float("nan"), "NaN is not a JSON value"),
        ("cases.jsonl", "3.execution.first_piece", 1, "'first_piece' is unknown"),
        ("cases.jsonl", "3.judgments.right.status", GONE, "'status' is missing"),
        ("cases.jsonl", "3.judgments.right.passed", "yes", "valid boolean"),
        ("cases.jsonl", "3.judgments.right.passed", None, "has no result"),
        ("cases.jsonl", "3.judgments.right.score", 2**64, "score is out of range"),
        ("cases.jsonl", "3.judgments.right.evaluator_version", "old", "the run does not list"),
        ("manifest.json", "version", 6, "has format 6"),
        ("manifest.json", "completeness", "PARTIAL", "not the run"),
        ("manifest.json", "files", {}, "file is not listed"),
        ("manifest.json", "files", [], "files: Input should be"),
    ],
)
def test_an_edit_is_found_even_with_fresh_digests(workdir, bundle, name, path, value, said):
    change(bundle, name, path, value)
    assert said in refusal(workdir)


def test_any_changed_or_lost_file_is_named(workdir, bundle):
    for path in sorted(bundle.iterdir()):
        kept = path.read_bytes()
        path.write_bytes(kept[:-2] + b"x\n")
        assert path.name in refusal(workdir)
        path.unlink()
        assert path.name in refusal(workdir) or path.name == "manifest.json"
        path.write_bytes(kept)


@pytest.mark.parametrize("name", ["../outside.json", "sub/run.json", "run.json.gz"])
def test_a_manifest_names_only_a_bundles_own_files(workdir, bundle, name):
    with editing(bundle, "manifest.json") as manifest:
        manifest["files"][name] = manifest["files"]["run.json"]
    assert "is not one of a bundle's files" in refusal(workdir)


@pytest.mark.parametrize("name", ["manifest.json", "cases.jsonl"])
def test_a_link_is_not_followed(workdir, bundle, name):
    (bundle / name).symlink_to((bundle / name).rename(workdir.path / "outside"))
    assert "may not contain links" in refusal(workdir)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b'{"replicate": 0, "replicate": 1}\n', "appears twice"),
        (b"[" * 100_000 + b"\n", "OLOPROOF_MAX_DEPTH"),
        (b"\xff\n", "can't decode"),
    ],
    ids=["repeated key", "deep", "not UTF-8"],
)
def test_a_line_that_is_not_plain_json_is_refused(workdir, bundle, line, said):
    reseal(bundle, "cases.jsonl", line)
    assert said in refusal(workdir)


def test_gzip_is_read_and_a_cut_stream_is_refused(workdir, bundle):
    plain = (bundle / "cases.jsonl").read_bytes()
    reseal(bundle, "cases.jsonl.gz", gzip.compress(plain), unpacked_bytes=len(plain))
    assert workdir.cli("verify", "bundle").code == 0
    reseal(bundle, "cases.jsonl.gz", gzip.compress(plain)[:-9], unpacked_bytes=len(plain))
    assert "cases.jsonl.gz" in refusal(workdir)


@pytest.mark.parametrize(
    ("declared", "said"),
    [
        (1000, "more than the manifest declares"),
        (2**25, "longer than 3,000,000 bytes"),
        (2**40, "OLOPROOF_MAX_BUNDLE_BYTES"),
    ],
)
def test_a_gzip_bomb_is_not_unpacked(workdir, bundle, monkeypatch, declared, said):
    monkeypatch.setenv("OLOPROOF_MAX_ROW_BYTES", "1000000")
    monkeypatch.setenv("OLOPROOF_MAX_RESPONSE_BYTES", "1000000")
    reseal(bundle, "cases.jsonl.gz", gzip.compress(b" " * 2**20) * 32, unpacked_bytes=declared)
    assert said in refusal(workdir)


def test_a_bad_baseline_stops_the_gate_before_any_call_and_is_not_stored(workdir, bundle):
    change(bundle, "cases.jsonl", "19", GONE)

    done = workdir.project(rows(20)).cli("gate", "--baseline", "bundle")

    assert done.code == 2
    assert workdir.store.runs(5) == []
