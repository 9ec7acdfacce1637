"""`http.stream`: joins events or JSON lines into one answer, and detects an incomplete stream."""

import codecs
from collections.abc import Iterable
from typing import Any

from oloproof_runner.models import answer_parts, error_bodies, finish_reasons
from oloproof_runner.net import responses
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.systems.http.text_body import cut_off
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, ambiguity, pick
from oloproof_runner.values.reasoning import is_reasoning

_DONE = "[DONE]"
# These match an event's name, or the `type` in its data.
_START_EVENTS = ("message_start", "response.created")
# Keys in the events of OpenAI's chat, Gemini and Bedrock, whose streams end with a finish reason.
_KEYS_WITH_FINISH_REASON = ("choices", "candidates", "messageStart")
_END_EVENTS = ("done", "end", "message_stop", "response.completed", "response.incomplete")
_ERROR_EVENTS = ("error", "response.failed", "response.cancelled", "RUN_ERROR")
_KEEPALIVE_EVENTS = ("ping", "keepalive", "keep-alive", "heartbeat")
_KEPT_BYTES = 64 * 1024


class EventStream:
    """Server-sent events."""

    _unit = "server-sent event"
    _closing = f"`data: {_DONE}`"

    def __init__(self, delta_path: str, other_paths: Iterable[str], max_depth: int) -> None:
        self._delta_path, self._max_depth = delta_path, max_depth
        self.found: dict[str, Any] = dict.fromkeys(other_paths, ABSENT)
        """The last value that any event held at each of the other paths."""
        self.has_text = False
        self.done = False
        """Whether the server said that nothing more follows."""
        self.finish_reason: finish_reasons.FinishReason | None = None
        """The provider's finish reason, if it means that the reply is not a complete answer."""
        self._skips_non_answers = not answer_parts.is_non_answer_path(delta_path)
        self._reasoning_items: set[str] = set()
        self._pieces: list[str] = []
        self._start = b""
        self._partial_line = bytearray()
        self._after_return = False
        self._name = ""
        self._data: list[bytes] = []
        self._events = 0
        self._expects_end = self._ended = self._awaits_tool = False

    def feed(self, chunk: bytes) -> None:
        if len(self._start) < _KEPT_BYTES:
            self._start += chunk
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        for part in chunk.splitlines(keepends=True):
            self._partial_line += part
            if part.endswith((b"\n", b"\r")) and not self.done:
                self._end_line()

    def finish(self, *, framed: bool) -> None:
        """Raise if the stream is incomplete. `framed` means that HTTP would have detected that."""
        if not self.done and (self._partial_line or self._data or self._name):
            self._end_last_event()
        if not self._events:
            start = self._start.decode(errors="replace").strip() or "it is empty"
            raise AttemptError("not_a_stream", f"the response has no {self._unit}: {start}")
        if not self._ended and (self._expects_end or not framed):
            raise cut_off(f"before its closing event, such as {self._closing}")
        if self._awaits_tool and finish_reasons.reads_text(self._delta_path):
            self.finish_reason = self.finish_reason or finish_reasons.TOOL_CALL

    def output(self) -> str:
        if not self._pieces:
            message = f"no event has an answer at {self._delta_path!r}: {self.quoted()}"
            raise AttemptError("output_absent", message)
        return "".join(self._pieces)

    def quoted(self) -> str:
        return "".join(self._pieces) or self._start.decode(errors="replace")

    def _end_last_event(self) -> None:
        """Handle an event with no blank line after it, which is allowed only for a closing one."""
        in_event = self._data or self._name or self._partial_line.startswith((b"data", b"event"))
        try:
            self._end_line()
            self._end_line()
        except AttemptError as error:
            if error.kind == "stream_error":
                raise
            raise cut_off("in the middle of an event") from error
        if (in_event or self._events) and not self._ended:
            raise cut_off("in the middle of an event")

    def _end_line(self) -> None:
        line = bytes(self._partial_line).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
        self._partial_line.clear()
        field, _, value = line.partition(b":")
        if not line:
            name, data, self._name, self._data = self._name, self._data, "", []
            self._receive(name, responses.decode(b"\n".join(data)).strip())
        elif field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = responses.decode(value).strip()
        elif field == b"error":  # as some model servers write it
            raise _failed(value.decode(errors="replace").strip())

    def _receive(self, name: str, data: str) -> None:
        if name in _ERROR_EVENTS:
            raise _failed(data)
        if name in _KEEPALIVE_EVENTS or not (name or data):
            return
        self._events += 1
        self.done = data == _DONE
        self._ended |= self.done or name in _END_EVENTS
        if self.done or not data or (name in _END_EVENTS and not data.startswith("{")):
            return
        event = responses.parse(data, self._max_depth)
        if isinstance(event, dict):
            self._track_status(event, data)
        for path, before in self.found.items():
            value = pick(event, path)
            if value is not ABSENT and (value is not None or before is ABSENT):
                self.found[path] = value
        if self._skips_non_answers and self._is_non_answer(name, event):
            return
        if (delta := answer_parts.follow_path(event, self._delta_path)[1]) not in (ABSENT, None):
            if isinstance(delta, dict | list):
                message = f"{self._delta_path!r} must lead to a string in each event: {data}"
                raise AttemptError("output_absent", message)
            self._pieces.append(jsontext.as_text(delta))
            self.has_text |= delta != ""
            self._awaits_tool &= delta == ""
        elif why := ambiguity(event, self._delta_path):
            raise AttemptError("output_absent", f"{why}: {data}")
        if isinstance(event, dict):
            self._awaits_tool |= finish_reasons.is_ollama_tool_call(event)

    def _is_non_answer(self, name: str, event: Any) -> bool:
        if not isinstance(event, dict):
            return answer_parts.is_non_answer_event(name)
        # The Responses API says once that a message is commentary, and then streams it as text.
        if is_reasoning(event.get("item")):
            self._reasoning_items.add(str(pick(event, "item.id")))
        kinds = (name, event.get("type"), event.get("event"))
        if any(
            isinstance(kind, str) and answer_parts.is_non_answer_event(kind)
            for kind in kinds
            if kind
        ):
            return True
        return "item_id" in event and str(event["item_id"]) in self._reasoning_items

    def _track_status(self, event: dict[str, Any], data: str) -> None:
        """Track the signals by which model servers mark a stream as failed or complete.

        A proxy may end a broken stream cleanly, so a stream that uses them must send the last.
        """
        kind, reason = event.get("type"), finish_reasons.reason_in(event)
        incomplete = finish_reasons.of_reply(event)
        if event.get("error") or kind in _ERROR_EVENTS or (incomplete and incomplete.retryable):
            raise _failed(data)
        if error_bodies.is_only_an_error(event) and not answer_parts.is_non_answer_event(str(kind)):
            raise _failed(data)
        # An agent's stream goes on after a tool call, to the final answer.
        if self.finish_reason is None or (self.finish_reason.kind == "tool_call" and reason):
            calls_tool = incomplete is not None and incomplete.kind == "tool_call"
            self.finish_reason = (
                None
                if calls_tool and not finish_reasons.reads_text(self._delta_path)
                else incomplete
            )
        flags = [flag for key in ("done", "stop") if isinstance(flag := event.get(key), bool)]
        self._expects_end |= (
            bool(flags)
            or kind in _START_EVENTS
            or any(k in event for k in _KEYS_WITH_FINISH_REASON)
        )
        # Anthropic gives its reason before the closing event.
        has_reason = reason is not None and kind != "message_delta"
        # A server that relays several replies sends `done: false` again after `done: true`.
        has_ended = any(flags) if flags else self._ended
        self._ended = has_ended or kind in _END_EVENTS or has_reason


class LineStream(EventStream):
    """NDJSON: each line is an event."""

    _unit = "line of JSON"
    _closing = '`"done": true`'

    def _end_line(self) -> None:
        data = responses.decode(bytes(self._partial_line)).strip()
        self._partial_line.clear()
        if data and data != _DONE and not data.startswith(("{", "[")):
            responses.parse(data, self._max_depth)
            raise AttemptError("not_json", f"a line of the stream is not a JSON object: {data}")
        self._receive("", data)

    def _end_last_event(self) -> None:
        """Handle a last line with no line break. If it parses, it is whole."""
        try:
            self._end_line()
        except AttemptError as error:
            if error.kind == "not_json":
                raise cut_off("in the middle of a line") from error
            raise


def _failed(detail: str) -> AttemptError:
    return AttemptError("stream_error", f"the stream reported an error: {detail}", retryable=True)
