from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.server import Server, reply
from support.workdir import rows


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
