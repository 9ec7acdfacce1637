"""OpenTelemetry spans for a run, its cases, and their attempts and evaluators."""

from collections.abc import Callable
from contextvars import ContextVar, Token
from types import TracebackType
from typing import Self

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import INVALID_SPAN, NoOpTracer, Span, Tracer, set_span_in_context

from oloproof_runner import jsontext
from oloproof_runner.records import SpanRecord

Attributes = dict[str, str | bool | int | float]


class Step:
    """One span. Within `with`, it is the parent of every new `step`."""

    __slots__ = ("_parent", "_span", "_token", "attributes", "errored", "position", "trace")
    _token: "Token[Step | None]"

    def __init__(
        self, trace: "Trace", parent: "Step | None", name: str, attributes: Attributes
    ) -> None:
        self.trace, self._parent = trace, parent
        self.attributes = attributes
        """Ids, statuses and numbers. Never content."""
        self.errored = False
        self.position: int | None = parent.position if parent else None
        context = set_span_in_context(parent._span if parent else INVALID_SPAN, Context())
        self._span: Span = trace.tracer.start_span(name, context)

    @property
    def trace_id(self) -> str | None:
        context = self._span.get_span_context()
        return f"{context.trace_id:032x}" if context.is_valid else None

    @property
    def span_id(self) -> str:
        return f"{self._span.get_span_context().span_id:016x}"

    @property
    def traceparent(self) -> str | None:
        return self.trace_id and f"00-{self.trace_id}-{self.span_id}-01"

    def fail(self, kind: str) -> None:
        self.errored = True
        self.attributes["error.type"] = kind

    def end(self) -> None:
        span = self._span
        span.end()
        if isinstance(span, ReadableSpan):
            self.trace.keep(
                SpanRecord(
                    position=self.position,
                    span_id=self.span_id,
                    parent_id=self._parent.span_id if self._parent else None,
                    name=span.name,
                    start_ns=span.start_time or 0,
                    end_ns=span.end_time or 0,
                    errored=self.errored,
                    attributes_json=jsontext.dumps(self.attributes),
                )
            )

    def child(self, name: str, attributes: Attributes) -> "Step":
        return Step(self.trace, self, name, attributes)

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        _current.reset(self._token)
        if kind is not None and not self.errored:
            self.fail("interrupted")
        self.end()


class Trace:
    """The spans of one run. Each goes straight to `keep`, so none is dropped under load."""

    def __init__(self, keep: Callable[[SpanRecord], None], tracer: Tracer | None = None) -> None:
        self.keep = keep
        self.tracer = tracer or TracerProvider(
            ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False
        ).get_tracer("oloproof")

    def root(self, name: str, attributes: Attributes) -> Step:
        return Step(self, None, name, attributes)


_current: ContextVar[Step | None] = ContextVar("oloproof_step", default=None)
_UNRECORDED = Trace(lambda _: None, NoOpTracer())


def step(name: str, attributes: Attributes) -> Step:
    """Start a span under the current one. Outside a run, it records nothing."""
    parent = _current.get()
    return parent.child(name, attributes) if parent else _UNRECORDED.root(name, attributes)
