"""One sample of an Inspect log: its case, and the system's call apart from the scorers'."""

from typing import Any

from oloproof.importers.formats.inspect_log.models import Event, LoggedSample, Output, Usage
from oloproof.importers.formats.inspect_log.scores import ScoreTable
from oloproof.importers.results import Sample
from oloproof.importers.source_file import SourceFile

_MEDIA = ("image", "audio", "video", "document")
# With these the model's provider declined to answer, which Inspect scores as the answer.
_DECLINED = ("content_filter", "model_length")


def _content(content: str | list[dict[str, Any]]) -> Any:
    """Media stay as `attachment://` references, which are digests of their bytes."""
    if isinstance(content, str):
        return content
    return [
        {key: part[key] for key in ("type", "text", *_MEDIA) if key in part} for part in content
    ]


def _input(logged: LoggedSample) -> Any:
    """Return the input without the messages' ids, which are new in every run."""
    given: Any = logged.input
    if not isinstance(given, str):
        given = [{"role": one.role, "content": _content(one.content)} for one in given]
    return {"question": given, "choices": logged.choices} if logged.choices else given


def _error(logged: LoggedSample, output: Output) -> str | None:
    if logged.error:
        return logged.error.message or "the sample ended in an error"
    if logged.invalidation is not None:
        return "the sample was invalidated"
    if logged.limit and logged.limit.type == "operator":
        return "an operator stopped the sample"
    is_declined = any(choice.stop_reason in _DECLINED for choice in output.choices)
    return None if is_declined else output.error or None


def _split(events: list[Event]) -> tuple[list[Event], dict[str, set[str]]]:
    """Return the events of the system, and the models that each scorer called."""
    own: list[Event] = []
    graders: dict[str, set[str]] = {}
    scorer: Event | None = None
    for event in events:
        if scorer is None:
            if event.type == "scorer" and (event.event == "span_begin" or event.action == "begin"):
                scorer = event
            else:
                own.append(event)
        elif event.event == "model":
            graders.setdefault(str(scorer.name), set()).add(str(event.model))
        elif (event.event == "span_end" and event.id == scorer.id) or (
            event.type == "scorer" and event.action == "end"
        ):
            scorer = None
    return own, graders


def _latency_ms(events: list[Event], working_time: float | None) -> float | None:
    """Return the solvers' time, without waits for a connection where the log tells them apart."""
    ends = (at for at, event in enumerate(events) if event.type == "scorers")
    if not (events := events[: next(ends, None)]):
        return None
    first, last = events[0], events[-1]
    if last.working_start and working_time and 0 < last.working_start <= working_time + 0.001:
        return last.working_start * 1000
    if first.timestamp and last.timestamp:
        return max(0, last.timestamp.timestamp() - first.timestamp.timestamp()) * 1000
    return None


def _add_usage(sample: Sample, usages: list[Usage | None]) -> None:
    if not (known := [usage for usage in usages if usage]):
        return
    sample.input_tokens = sum(
        one.input_tokens + (one.input_tokens_cache_read or 0) + (one.input_tokens_cache_write or 0)
        for one in known
    )
    sample.output_tokens = sum(one.output_tokens for one in known)
    if all(one.total_cost is not None for one in known):
        sample.cost_usd = sum(one.total_cost or 0 for one in known)


def read_sample(file: SourceFile, value: Any, place: str, scores: ScoreTable) -> Sample:
    """Return a sample, whose scores go to the table."""
    logged = file.parse(LoggedSample, value, place)
    output = logged.output or Output()
    events, graders = _split(logged.events)
    sample = Sample(
        id=str(logged.id),
        replicate=logged.epoch - 1,
        place=place,
        input=_input(logged),
        expected=logged.target or None,
        metadata=logged.metadata or {},
        output=output.text,
        error=_error(logged, output),
        latency_ms=_latency_ms(events, logged.working_time),
        model=output.model or None,
    )
    calls = [file.parse(Output, one.output or {}, place) for one in events if one.event == "model"]
    _add_usage(sample, [call.usage for call in calls or [output]])
    given = logged.scores or ({scores.first_name: logged.score} if logged.score else {})
    for name, score in given.items():
        scores.add(sample, name, score, graders.get(name, set()))
    return sample
