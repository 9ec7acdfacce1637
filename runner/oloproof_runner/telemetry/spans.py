"""OpenTelemetry spans for a run, its cases, and their attempts and evaluators.

A run records only each span's ids, times and attributes, and the SDK's spans are built from those
on export. Live SDK spans would add 20% to a case's cost, and would take their ids from the global
`random`, which apps seed.
"""

import os
import random
import time
from collections.abc import Callable
from contextvars import ContextVar, Token
from types import TracebackType
from typing import Self

from pydantic_core import to_json

from oloproof_runner.records import SpanRecord

Attributes = dict[str, str | bool | int | float]


class Span:
    """One span. Within `with`, it is the parent of every span that `start` creates."""

    __slots__ = (
        *("_name", "_parent_id", "_start_ns", "_token"),
        *("attributes", "errored", "position", "span_id", "trace"),
    )
    _token: "Token[Span | None]"

    def __init__(
        self, trace: "Trace", parent: "Span | None", name: str, attributes: Attributes
    ) -> None:
        self.trace, self._name = trace, name
        self.attributes = attributes
        """Ids, statuses and numbers. Never content."""
        self.errored = False
        self.position: int | None = parent.position if parent else None
        self.span_id: str = f"{trace.random_bits(64) or 1:016x}"
        self._parent_id = parent.span_id if parent else None
        self._start_ns = time.time_ns()

    @property
    def trace_id(self) -> str | None:
        return self.trace.id

    @property
    def traceparent(self) -> str | None:
        return self.trace_id and f"00-{self.trace_id}-{self.span_id}-01"

    def fail(self, kind: str) -> None:
        self.errored = True
        self.attributes["error.type"] = kind

    def end(self) -> None:
        if self.trace.sink is not None:
            self.trace.sink(
                SpanRecord(
                    position=self.position,
                    span_id=self.span_id,
                    parent_id=self._parent_id,
                    name=self._name,
                    start_ns=self._start_ns,
                    end_ns=time.time_ns(),
                    errored=self.errored,
                    attributes_json=to_json(self.attributes).decode(),
                )
            )

    def child(self, name: str, attributes: Attributes) -> "Span":
        return Span(self.trace, self, name, attributes)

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
    """The spans of one run. Each goes straight to `sink`, so none is dropped under load."""

    def __init__(self, sink: Callable[[SpanRecord], None] | None) -> None:
        disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
        self.sink = None if disabled else sink
        self.random_bits = random.Random().getrandbits
        self.id = f"{self.random_bits(128) or 1:032x}" if self.sink else None

    def root(self, name: str, attributes: Attributes) -> Span:
        return Span(self, None, name, attributes)


_current: ContextVar[Span | None] = ContextVar("oloproof_span", default=None)
_UNRECORDED = Trace(None)


def start(name: str, attributes: Attributes) -> Span:
    """Start a span under the current one. Outside a run, it records nothing."""
    parent = _current.get()
    return parent.child(name, attributes) if parent else _UNRECORDED.root(name, attributes)
