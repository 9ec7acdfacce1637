"""Lays out a case's spans as a waterfall, for an HTML page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from oloproof.reports.latency import duration
from oloproof_runner.records import SpanRecord
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import truncate


@dataclass(frozen=True)
class SpanLine:
    name: str
    depth: int
    start: float
    length: float
    """This and `start` are fractions of the case's total time."""
    duration: str
    errored: bool
    attributes: str


def span_lines(spans: list[SpanRecord]) -> Iterator[SpanLine]:
    """Yield each span after its parent. Those of repeats are left out, since they are many."""
    known = {span.span_id for span in spans}
    children: dict[str | None, list[SpanRecord]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start_ns):
        children[span.parent_id if span.parent_id in known else None].append(span)

    def walk(level: Iterable[SpanRecord], top: SpanRecord, depth: int) -> Iterator[SpanLine]:
        whole = max(top.end_ns - top.start_ns, 1)
        for span in level:
            attributes = jsontext.loads(span.attributes_json)
            yield SpanLine(
                name=span.name,
                depth=depth,
                start=(span.start_ns - top.start_ns) / whole,
                length=(span.end_ns - span.start_ns) / whole,
                duration=duration((span.end_ns - span.start_ns) / 1e6),
                errored=span.errored,
                attributes=truncate(" ".join(f"{k}={v}" for k, v in attributes.items())),
            )
            yield from walk(children.pop(span.span_id, ()), top, depth + 1)

    for top in children[None]:
        if top.name != "repeat":
            yield from walk([top], top, 0)
