"""Sends a stored run's spans to the OTLP endpoint, if one is configured."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from oloproof_runner.egress import Egress
from oloproof_runner.errors import HarnessError
from oloproof_runner.store import StoredRun
from oloproof_runner.telemetry import genai
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan

_BATCH_SIZE = 2000
_PROTOCOL = "http/protobuf"
_KEPT = "the spans are still in the store"


def export_spans(stored: StoredRun) -> None:
    """Send every span in batches, and raise HarnessError at the first batch that fails."""
    if stored.run.trace_id is None or not _is_asked_for():
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import SpanExportResult

    try:
        spans = _sdk_spans(stored, int(stored.run.trace_id, 16), _resource())
        exporter = OTLPSpanExporter()
    except Exception as error:
        # Its text could quote a header. Whatever the SDK raises must not change the verdict.
        message = f"the OTEL_* variables cannot be used ({type(error).__name__}); {_KEPT}"
        raise HarnessError(message) from error
    try:
        while batch := list(islice(spans, _BATCH_SIZE)):
            if exporter.export(batch) != SpanExportResult.SUCCESS:
                raise HarnessError(f"the OTLP export failed; {_KEPT}")
    except (OSError, ValueError) as error:
        raise HarnessError(f"cannot reach the OTLP endpoint; {_KEPT}") from error
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


def _is_asked_for() -> bool:
    """Whether the variables ask for an export. Raise HarnessError if for one that is not built."""
    exporters = set(os.environ.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split())
    if "none" in exporters or not ("otlp" in exporters or _otlp_setting("ENDPOINT")[1]):
        return False
    if exporters and "otlp" not in exporters:
        raise HarnessError(f"OTEL_TRACES_EXPORTER does not list otlp, the only one built; {_KEPT}")
    name, protocol = _otlp_setting("PROTOCOL")
    if protocol.lower() not in ("", _PROTOCOL):
        raise HarnessError(
            f"{name} asks for {protocol}, and only {_PROTOCOL} is built; {_KEPT}. To send spans, "
            f"set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL={_PROTOCOL}, and "
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to a URL like http://collector:4318/v1/traces"
        )
    return True


def _otlp_setting(suffix: str) -> tuple[str, str]:
    """Return the variable that applies to traces, and its value."""
    name = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}"
    if not os.environ.get(name, "").strip():
        name = f"OTEL_EXPORTER_OTLP_{suffix}"
    return name, os.environ.get(name, "").strip()


def _resource() -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    name = OTELResourceDetector().detect().attributes.get("service.name")
    return Resource.create({"service.name": str(name or "oloproof")})


def _sdk_spans(stored: StoredRun, trace: int, resource: "Resource") -> Iterator["ReadableSpan"]:
    from opentelemetry.sdk.trace import Event, ReadableSpan
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

    def context(span_id: str) -> SpanContext:
        return SpanContext(trace, int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    ids, scope = stored.scenario_ids(), InstrumentationScope("oloproof")
    calls_a_server = stored.run.system.kind == "http"
    # Spans are stored as they end, so a case's comes after those of its evaluators.
    results: defaultdict[str | None, list[Event]] = defaultdict(list)
    for span in stored.spans():
        attributes = jsontext.loads(span.attributes_json)
        if Egress.SYSTEM_CONFIG not in stored.run.egress:
            # It is a config value, which may name a deployment, an AWS account or a local file.
            attributes.pop(genai.REQUEST_MODEL, None)
        if genai.EVALUATION_NAME in attributes:
            event = Event(genai.EVALUATION_EVENT, dict(attributes), span.end_ns)
            results[span.parent_id].append(event)
        if span.position is not None:
            attributes["oloproof.case.id"] = ids[span.position]
        model_call = genai.span_name(attributes)
        is_client = model_call or (calls_a_server and span.name == "attempt")
        yield ReadableSpan(
            model_call or span.name,
            context(span.span_id),
            parent=context(span.parent_id) if span.parent_id else None,
            resource=resource,
            attributes=attributes,
            events=results.pop(span.span_id, ()),
            kind=SpanKind.CLIENT if is_client else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span.errored else StatusCode.UNSET),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=scope,
        )
