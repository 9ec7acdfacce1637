"""Sends a stored run's spans to the OTLP endpoint, if one is configured."""

import os
from itertools import islice
from typing import TYPE_CHECKING

from oloproof_runner.errors import HarnessError
from oloproof_runner.records import SpanRecord
from oloproof_runner.store import StoredRun
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan

_BATCH_SIZE = 2000
_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def export_spans(stored: StoredRun) -> None:
    """Send every span in batches, and raise HarnessError at the first batch that fails."""
    trace_id = stored.run.trace_id
    if trace_id is None or not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace.export import SpanExportResult

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "oloproof"})
    ids = stored.scenario_ids()
    spans = (_to_sdk_span(span, int(trace_id, 16), ids, resource) for span in stored.spans())
    exporter = OTLPSpanExporter()
    try:
        while batch := list(islice(spans, _BATCH_SIZE)):
            if exporter.export(batch) != SpanExportResult.SUCCESS:
                raise HarnessError("the OTLP export failed; the spans are still in the store")
    except OSError as error:
        raise HarnessError(
            "cannot reach the OTLP endpoint; the spans are still in the store"
        ) from error
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


def _to_sdk_span(
    span: SpanRecord, trace: int, ids: list[str], resource: "Resource"
) -> "ReadableSpan":
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

    def context(span_id: str) -> SpanContext:
        return SpanContext(trace, int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    attributes = jsontext.loads(span.attributes_json)
    if span.position is not None:
        attributes["oloproof.case.id"] = ids[span.position]
    return ReadableSpan(
        span.name,
        context(span.span_id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=resource,
        attributes=attributes,
        status=Status(StatusCode.ERROR if span.errored else StatusCode.UNSET),
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=InstrumentationScope("oloproof"),
    )
