"""Markers go into every content field of real runs, and come out under their own category alone."""

import gzip
import io
import json
import tarfile
import tempfile
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from oloproof import assert_gate
from oloproof.bundles.push import push
from oloproof.decisions.local_decider import LocalDecider
from oloproof.reports.builder import build_report, ci_report, shareable_report
from oloproof.reports.html import render_html
from oloproof.reports.junit import render_junit
from oloproof.reports.markdown import render_markdown
from oloproof.sdk.results import EvaluationResult
from oloproof.workspace.push import pack
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.egress import Egress, EgressMap
from oloproof_runner.privacy.redaction import content_fields, private_fields
from oloproof_runner.records import Execution
from oloproof_runner.store import Store
from oloproof_runner.store_lock import reusing_connections
from oloproof_runner.telemetry.otlp import export_spans
from support.bundles import all_text
from support.judges import completion
from support.server import Server, reply
from support.workdir import FLOOR, NO_WORSE, RIGHT, Workdir

# Each marker, and the categories of which any one releases it.
RELEASED_BY = {
    # The reason of `exact_match` quotes both sides.
    "canaryinput": {Egress.RAW_INPUTS, Egress.FAILURE_REASONS},
    "canaryoutput": {Egress.RAW_OUTPUTS, Egress.FAILURE_REASONS},
    "canaryrationale": {Egress.JUDGE_RATIONALES},
    "canaryreason": {Egress.FAILURE_REASONS},
    "canaryartifact": {Egress.ARTIFACTS},
    "canaryerror": {Egress.ERROR_DETAIL},
    "canaryconfig": {Egress.SYSTEM_CONFIG},
    "canarynote": {Egress.LABEL_NOTES},
    "canarytool": {Egress.ARTIFACTS, Egress.SPAN_NAMES},
}
APP = """
    import canaryconfig
    from oloproof import Result, TransientError, current_case

    def answer(case):
        if case["n"] == 0:
            raise TransientError("canaryerror", retryable=True)
        current_case().artifact("canaryartifact", {"text": "canaryartifact"})
        step = {"index": 1, "kind": "tool_call", "tool_name": "canarytool"}
        current_case().agent_trajectory({"steps": [step]})
        return {"answer": "canaryoutput"}

    def check(case):
        if case.input["n"] == 2:
            return Result(False, reason="canaryreason")
        raise ValueError("canaryerror")
"""
CASES = [
    {
        "id": f"c{n}",
        "input": {"n": n, "text": "canaryinput"},
        "expected": {"answer": "canaryinput"},
        "metadata": {"customer": f"canaryinput{n}"},
    }
    for n in range(6)
]


def serve(call):
    """The judge, the baseline's system, the collector and GitHub, on one port."""
    if "chat/completions" in call.path:
        verdict = json.dumps({"rationale": "canaryrationale", "pass": False})
        return completion(verdict)
    if "canaryconfig" in call.path:
        return {"answer": "canaryoutput"} if call.json["n"] > 1 else reply(400, "canaryerror")
    if "/comments" in call.path:
        return [] if call.method == "GET" else {"id": 1, "html_url": "http://127.0.0.1/1"}
    return reply()


def sent_since(server, n_calls):
    ours = [
        call for call in server.calls[n_calls:] if "traces" in call.path or "repos" in call.path
    ]
    return b"".join(call.body for call in ours).decode("latin-1")


def markers_in(text):
    return {marker for marker in RELEASED_BY if marker in text}


def released(egress):
    return {marker for marker, categories in RELEASED_BY.items() if categories & set(egress)}


@pytest.fixture(scope="module")
def server():
    with Server(serve) as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        patch.setenv("OLOPROOF_RETRY_BACKOFF_S", "0.001")
        yield running


def marked_project(workdir, server, egress):
    judge = {"type": "rubric_judge", "criterion": "kind", "rubric_text": "canaryconfig"}
    judge |= {"provider": "openai_compatible", "model": "m", "base_url": f"{server.url}/v1"}
    check = {"type": "python", "function": "app:check", "deterministic": True}
    common = {
        "evaluators": [RIGHT, judge, check],
        "slices": ["metadata.customer", "first_tool"],
        "min_slice_support": 3,
        "predictive": {
            "label_field": "answer",
            "expected_field": "answer",
            "positive": "canaryconfig",
        },
        "egress": egress,
    }
    system = {"name": "app", "callable": "app:answer", "config": {"a": "canaryconfig"}}
    workdir.write("cases.jsonl", CASES)
    workdir.write("app.py", APP)
    workdir.write("canaryconfig.py", "")
    workdir.config(system=system, **common)
    workdir.config("main.yaml", url=f"{server.url}/canaryconfig", **common)
    workdir.policy(FLOOR, NO_WORSE, {"id": "kind", "metric": "kind", "min": 0.5})


@pytest.fixture(scope="module")
def results(tmp_path_factory, server):
    """A gated comparison, and the same one with a candidate that was cut short."""
    workdir = Workdir(tmp_path_factory.mktemp("marked"))
    marked_project(workdir, server, [])
    assert workdir.cli("gate", "--baseline-config", "main.yaml").code == 1
    gated = LocalDecider(workdir.store).recall(workdir.store.run("latest"))
    run = gated.candidate.run

    store = Store(workdir.path / "copy")
    staged = {"retrieval_json": '{"recorded":"canaryartifact"}'}
    records = gated.candidate.records()
    stored = store.import_run(
        run, (replace(one, **staged) if isinstance(one, Execution) else one for one in records)
    )
    label = {"run_id": run.id, "scenario_id": "c1", "criterion": "kind", "passed": True}
    workdir.write("labels.jsonl", [label | {"purpose": "review", "note": "canarynote"}])
    assert workdir.cli("labels", "import", "labels.jsonl", "--by", "a test").code == 0
    store.put("labels", "all", None, workdir.store.documents("labels")[0])
    store.put("diagnosis", "d", run.id, diagnosis(run.id))
    ending = {"status": RunStatus.RUN_ERROR, "completeness": Completeness.PARTIAL}
    ending |= {"stop_reason": "harness_error", "stop_detail": "canaryerror"}
    partial = replace(stored, run=run.model_copy(update=ending))
    return replace(gated, candidate=stored), replace(gated, candidate=partial, cut_short=True)


def diagnosis(run_id):
    counts = dict.fromkeys(("selected", "control_passed", "recovered", "confirmed", "missing"), 0)
    lists = {key: [] for key in ("child_runs", "cases", "recommendations", "assumptions")}
    return {
        "id": "d",
        "parent_run_id": run_id,
        "criterion": "right",
        "control": "none",
        "intervention": {"kind": "reranker", "params": {"reranker": "canaryconfig:rerank"}},
        "selection": {"scenario_ids": ["c1"], "excluded": []},
        "counts": {},
        **counts,
        **lists,
    }


def test_every_content_field_holds_a_marker(results):
    stored = results[1].candidate
    records = [*stored.records(), stored.run, stored.run.system, *stored.run.evaluators]
    declared = {(type(one), name) for one in records for name in content_fields(type(one))}
    marked = {
        (type(one), name)
        for one in records
        for name in content_fields(type(one))
        if "canary" in str(getattr(one, name))
    }
    private = {(type(one), name) for one in records for name in private_fields(type(one))}
    assert marked == declared - private


def with_egress(result, egress):
    def listed(stored):
        return replace(stored, run=stored.run.model_copy(update={"egress": sorted(egress)}))

    return replace(result, candidate=listed(result.candidate), baseline=listed(result.baseline))


def each_category_alone(test):
    for egress in [set(), set(Egress), *({category} for category in Egress)]:
        test = example(egress=egress, cut_short=False)(test)
    return example(egress=set(), cut_short=True)(test)


@settings(max_examples=4)
@given(egress=st.sets(st.sampled_from(Egress)), cut_short=st.booleans())
@each_category_alone
@reusing_connections()
def test_content_leaves_only_under_its_own_category(results, server, egress, cut_short):
    result = with_egress(results[cut_short], egress)
    report = build_report(result, egress)
    with tempfile.TemporaryDirectory() as target:
        bundle = all_text(push(result, target))
    with pytest.raises(AssertionError) as blocked:
        assert_gate(EvaluationResult(result, LocalDecider(Store.of_run(result.candidate))))
    n_calls = len(server.calls)
    export_spans(result.candidate)

    # A bundle holds the verdicts of a labelled sample, and never a note.
    assert markers_in(bundle) == released(egress) - {"canarynote"}
    for text in (render_markdown(report), render_junit(report), str(blocked.value)):
        assert result.candidate.run.id in text
        assert markers_in(text) <= released(egress)
    for text in (render_html(result), sent_since(server, n_calls)):
        assert result.candidate.run.id in text
        assert markers_in(text) == set()


def with_map(stored, **lists):
    return replace(stored, run=stored.run.with_egress(EgressMap(**lists)))


def ways_out(result, folder):
    """The markers that each destination gets, and those that code which names none would send."""
    pack(result, folder / "push.tar")
    with tarfile.open(folder / "push.tar") as tar:
        tar.extractall(folder / "workspace", filter="data")
    returned = EvaluationResult(result, LocalDecider(Store.of_run(result.candidate)))
    with pytest.raises(AssertionError) as blocked:
        assert_gate(returned)
    returned.print(log := io.StringIO())
    report = ci_report(result)
    texts = {
        "workspace": all_text(folder / "workspace"),
        "push": all_text(push(result, str(folder / "pushed"))),
        "ci": render_markdown(report) + render_junit(report) + str(blocked.value) + log.getvalue(),
        "unnamed": repr(shareable_report(result)) + render_html(result),
    }
    return {name: markers_in(text) for name, text in texts.items()}


@pytest.mark.parametrize("destination", ["workspace", "push", "ci"])
def test_content_goes_only_to_its_own_destination(results, tmp_path, monkeypatch, destination):
    monkeypatch.setenv("CI", "true")
    gated, everything = results[0], {destination: list(Egress)}
    both = {
        role: with_map(getattr(gated, role), **everything) for role in ("candidate", "baseline")
    }

    sent = ways_out(replace(gated, **both), tmp_path)

    assert sent.pop(destination) >= {"canaryinput", "canaryoutput", "canaryerror"}
    assert sent == {name: set() for name in sent}


def test_a_baseline_needs_both_lists_of_the_same_destination(results, tmp_path, monkeypatch):
    monkeypatch.setenv("CI", "true")
    errors, gated = [Egress.ERROR_DETAIL], results[0]
    candidate = with_map(gated.candidate, workspace=errors, push=errors, ci=errors)
    result = replace(gated, candidate=candidate, baseline=with_map(gated.baseline, push=errors))

    ways_out(result, tmp_path)

    def of_baseline(name):
        [file] = (tmp_path / name).rglob("baseline-cases*")
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        return markers_in(text.decode())

    assert (of_baseline("pushed"), of_baseline("workspace")) == ({"canaryerror"}, set())
    shown = {one.source for one in ci_report(result).errors if "canaryerror" in repr(one)}
    assert "system" in shown and "baseline" not in shown


BY_DESTINATION = {"workspace": ["raw_inputs"], "push": ["raw_outputs"], "ci": ["error_detail"]}


@pytest.mark.parametrize("listed", [[], ["error_detail"], BY_DESTINATION])
def test_the_commands_send_only_what_egress_lists(workdir, server, monkeypatch, listed):
    marked_project(workdir, server, listed)
    egress = EgressMap.read(listed)
    event = workdir.write("event.json", '{"pull_request": {"number": 7}}')
    github = {"API_URL": server.url, "REPOSITORY": "o/r", "TOKEN": "t", "EVENT_PATH": str(event)}
    for name, value in github.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    files = ["--summary-file", "out/a.md", "--junit", "out/a.xml", "--html", "out/a.html"]
    n_calls = len(server.calls)

    gate = ["gate", "--baseline-config", "main.yaml", "--summary", "markdown"]
    done = workdir.cli(*gate, *files, "--push", "out/by-gate")
    assert done.code == 1
    assert workdir.cli("push", "latest", "--to", "out/by-push").code == 0
    assert workdir.cli("comment", "latest").code == 0

    sent = sent_since(server, n_calls)
    assert "no-worse" in sent
    reports = "".join(path.read_text() for path in workdir.path.glob("out/a.*"))
    logs = [workdir.cli("gate", "latest", *how).out for how in ([], ["--json"])]
    assert markers_in(done.out) == markers_in(sent) == released(egress.ci)
    assert markers_in(done.err + reports + "".join(logs)) == released(egress.ci)
    for name in ("by-gate", "by-push"):
        assert markers_in(all_text(workdir.path / "out" / name)) == released(egress.push)
    assert workdir.cli("verify", "out/by-gate").code == 0

    workdir.write("canaryconfig.py", "EDITED = True\n")
    assert workdir.cli("gate", "latest", "--push", "stale").code == 3
    stale = all_text(workdir.path / "stale")
    assert ("evidence_stale" in stale, markers_in(stale)) == (True, released(egress.push))
