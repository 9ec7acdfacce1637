from collections import Counter
from dataclasses import replace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from oloproof_runner.errors import HarnessError
from oloproof_runner.telemetry.otlp import export_spans
from support.judges import PASS, completion, rubric_judge
from support.server import Server, reply
from support.workdir import RIGHT, Workdir, rows

INTERNAL, CLIENT = 1, 3


def received(collector):
    return [
        span
        for call in collector.calls
        for resource in ExportTraceServiceRequest.FromString(call.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def test_every_span_reaches_the_collector_in_one_tree(workdir, monkeypatch):
    with Server(lambda _: reply()) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        assert workdir.project(rows(1000)).cli("gate").code == 0
    spans = received(collector)
    names = {span.span_id: span.name for span in spans}
    assert Counter((names.get(span.parent_span_id), span.name) for span in spans) == {
        (None, "run"): 1,
        ("run", "case"): 1000,
        ("case", "attempt"): 1000,
        ("case", "evaluator"): 1000,
    }
    assert {span.trace_id.hex() for span in spans} == {workdir.store.run("latest").run.trace_id}
    assert {call.path for call in collector.calls} == {"/v1/traces"}


def test_the_system_is_told_its_attempts_span(workdir):
    with Server(lambda _: {}) as server:
        http = {"url": server.url, "propagate_trace": True}
        workdir.project(rows(1), system={"name": "app", "version": "1", "http": http}).cli("run")
    stored = workdir.store.run("latest")
    [attempt] = [span for span in stored.spans() if span.name == "attempt"]
    assert (
        server.calls[0].headers["traceparent"] == f"00-{stored.run.trace_id}-{attempt.span_id}-01"
    )


def test_a_collector_that_refuses_changes_no_verdict(workdir, monkeypatch):
    with Server(lambda _: reply(400)) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        done = workdir.project(rows(30)).cli("gate")
    assert done.code == 0 and "OTLP" in done.err


def test_the_sdk_can_be_switched_off(workdir, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert workdir.project(rows(30)).cli("gate").code == 0
    assert list(workdir.store.run("latest").spans()) == []


def values(attributes):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in attributes}


@pytest.fixture(scope="module")
def judged(own_environment, tmp_path_factory):
    """A stored run of one case, with a judge and a classifier."""
    workdir = Workdir(tmp_path_factory.mktemp("judged"))
    replies = {
        "/v1/chat/completions": completion(
            PASS, usage={"prompt_tokens": 7, "completion_tokens": 3}
        ),
        "/info": {"model_id": "org/tox"},
        "/predict": [{"label": "canary-label", "score": 0.25}],
    }
    with Server(lambda call: replies.get(call.path, {"answer": 0})) as server:
        classifier = {"type": "model_classifier", "criterion": "calm", "base_url": server.url}
        classifier |= {"model": "/canary/tox", "label": "canary-label", "max_score": 0.5}
        evaluators = [RIGHT, rubric_judge(server.url), classifier]
        done = workdir.project(rows(1), url=server.url, evaluators=evaluators).cli("run")
    assert done.code in (0, 3)
    return workdir.store.run("latest")


@pytest.fixture
def collector(monkeypatch):
    with Server(lambda _: reply()) as running:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        yield running


def test_a_model_call_is_a_client_span_with_the_genai_attributes(judged, collector):
    export_spans(replace(judged, run=judged.run.model_copy(update={"egress": ["system_config"]})))
    spans = {span.name: span for span in received(collector)}
    assert {name: span.kind for name, span in spans.items()} == {
        **dict.fromkeys(["run", "case", "evaluator"], INTERNAL),
        **dict.fromkeys(["attempt", "chat m", "classify /canary/tox"], CLIENT),
    }
    assert values(spans["chat m"].attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "m-1",
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 3,
        "oloproof.attempt": 1,
        "oloproof.case.id": "c0",
    }
    events = spans["case"].events
    assert {one.name for one in events} == {"gen_ai.evaluation.result"}
    results = [values(one.attributes) for one in events]
    passed = {"gen_ai.evaluation.score.label": "pass"}
    assert {one.pop("gen_ai.evaluation.name"): one for one in results} == {
        "right": passed,
        "good": passed,
        "calm": {**passed, "gen_ai.evaluation.score.value": 0.25},
    }


def test_no_config_value_is_sent_unless_egress_lists_it(judged, collector):
    export_spans(judged)
    spans = {span.name: values(span.attributes) for span in received(collector)}
    assert "gen_ai.request.model" not in spans["chat m-1"]
    assert spans["classify org/tox"] == {
        "gen_ai.operation.name": "classify",
        "gen_ai.provider.name": "tei",
        "gen_ai.response.model": "org/tox",
        "oloproof.attempt": 1,
        "oloproof.case.id": "c0",
    }
    [call] = collector.calls
    assert b"canary" not in call.body and b"127.0.0.1" not in call.body


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"OTEL_TRACES_EXPORTER": "console, OTLP"}, "oloproof"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=a,service.name=my%20gate"}, "my gate"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=a", "OTEL_SERVICE_NAME": "b"}, "b"),
        (
            {
                "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
                "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            },
            "oloproof",
        ),
    ],
)
def test_the_service_is_named_by_the_variables(judged, collector, monkeypatch, variables, name):
    for variable in {**variables, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k"}.items():
        monkeypatch.setenv(*variable)
    export_spans(judged)
    [call] = collector.calls
    [sent] = ExportTraceServiceRequest.FromString(call.body).resource_spans
    assert (values(sent.resource.attributes)["service.name"], call.headers["x-key"]) == (name, "k")


def test_the_export_can_be_switched_off(judged, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    export_spans(judged)
    assert collector.calls == []


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin", "does not list otlp"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "asks for grpc, and only http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "TRACES_PROTOCOL asks for http/json"),
        ("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "absent", "cannot be used"),
    ],
)
def test_an_export_that_cannot_be_made_says_so(judged, collector, monkeypatch, name, value, words):
    monkeypatch.setenv(name, value)
    with pytest.raises(HarnessError, match=words):
        export_spans(judged)
    assert collector.calls == []
