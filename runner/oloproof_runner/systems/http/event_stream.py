"""`http.stream`: joins server-sent events into one text, unless the stream did not finish."""

import codecs
from collections.abc import Iterable
from typing import Any

from oloproof_runner.models import answer_parts, error_bodies, finish_reasons
from oloproof_runner.net import responses
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.reasoning import is_reasoning

_DONE = "[DONE]"
# An event's name, or the `type` in its data.
_OPENING = ("message_start", "response.created")
# Keys of the events of OpenAI's chat, Gemini and Bedrock, which end with a reason.
_PROMISING = ("choices", "candidates", "messageStart")
_CLOSING = ("done", "end", "message_stop", "response.completed", "response.incomplete")
_FAILING = ("error", "response.failed", "response.cancelled", "RUN_ERROR")
_IDLE = ("ping", "keepalive", "keep-alive", "heartbeat")
_KEPT_BYTES = 64 * 1024


class EventStream:
    def __init__(self, delta_path: str, other_paths: Iterable[str], max_depth: int) -> None:
        self._delta_path, self._max_depth = delta_path, max_depth
        self.found: dict[str, Any] = dict.fromkeys(other_paths, ABSENT)
        """The last value that any event held at each of the other paths."""
        self.has_text = False
        self.done = False
        """Whether the server said that nothing more follows."""
        self.ending: finish_reasons.FinishReason | None = None
        """What the provider said is wrong with the reply."""
        self._skips_asides = not answer_parts.is_non_answer_path(delta_path)
        self._aside_items: set[str] = set()
        self._pieces: list[str] = []
        self._start = b""
        self._unended_line = bytearray()
        self._after_return = False
        self._name = ""
        self._data: list[bytes] = []
        self._events = 0
        self._promises_end = self._ended = False

    def feed(self, chunk: bytes) -> None:
        if len(self._start) < _KEPT_BYTES:
            self._start += chunk
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        for part in chunk.splitlines(keepends=True):
            self._unended_line += part
            if part.endswith((b"\n", b"\r")) and not self.done:
                self._end_line()

    def finish(self, *, framed: bool) -> None:
        """Raise if the stream broke off. `framed` says whether HTTP would have shown a break."""
        if not self.done and (self._unended_line or self._data or self._name):
            self._end_last_event()
        if not self._events:
            start = self._start.decode(errors="replace").strip() or "it is empty"
            raise AttemptError("not_a_stream", f"the response has no server-sent event: {start}")
        if not self._ended and (self._promises_end or not framed):
            raise _cut_off(f"before its closing event, such as `data: {_DONE}`")

    def output(self) -> str:
        if not self._pieces:
            message = f"no event has an answer at {self._delta_path!r}: {self.quoted()}"
            raise AttemptError("output_absent", message)
        return "".join(self._pieces)

    def quoted(self) -> str:
        return "".join(self._pieces) or self._start.decode(errors="replace")

    def _end_last_event(self) -> None:
        """Only a closing event may lack the blank line after it, as it often does."""
        in_event = self._data or self._name or self._unended_line.startswith((b"data", b"event"))
        try:
            self._end_line()
            self._end_line()
        except AttemptError as error:
            if error.kind == "stream_error":
                raise
            raise _cut_off("in the middle of an event") from error
        if (in_event or self._events) and not self._ended:
            raise _cut_off("in the middle of an event")

    def _end_line(self) -> None:
        line = bytes(self._unended_line).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
        self._unended_line.clear()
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
        if name in _FAILING:
            raise _failed(data)
        if name in _IDLE or not (name or data):
            return
        self._events += 1
        self.done = data == _DONE
        self._ended |= self.done or name in _CLOSING
        if self.done or not data or (name in _CLOSING and not data.startswith("{")):
            return
        event = responses.parse(data, self._max_depth)
        if isinstance(event, dict):
            self._follow(event, data)
        for path, before in self.found.items():
            value = pick(event, path)
            if value is not ABSENT and (value is not None or before is ABSENT):
                self.found[path] = value
        if self._skips_asides and self._is_aside(name, event):
            return
        if (delta := answer_parts.follow_path(event, self._delta_path)[1]) not in (ABSENT, None):
            if isinstance(delta, dict | list):
                message = f"{self._delta_path!r} must lead to a text in each event: {data}"
                raise AttemptError("output_absent", message)
            self._pieces.append(jsontext.as_text(delta))
            self.has_text |= delta != ""

    def _is_aside(self, name: str, event: Any) -> bool:
        if not isinstance(event, dict):
            return answer_parts.is_non_answer_event(name)
        # The Responses API says once that a message is commentary, and then streams it as text.
        if is_reasoning(event.get("item")):
            self._aside_items.add(str(pick(event, "item.id")))
        kinds = (name, event.get("type"), event.get("event"))
        if any(
            isinstance(kind, str) and answer_parts.is_non_answer_event(kind)
            for kind in kinds
            if kind
        ):
            return True
        return "item_id" in event and str(event["item_id"]) in self._aside_items

    def _follow(self, event: dict[str, Any], data: str) -> None:
        """Track the conventions by which model servers say that a stream failed or is whole.

        A proxy may end a broken stream cleanly, so one that uses a convention must complete it.
        """
        kind, reason, ending = (
            event.get("type"),
            finish_reasons.reason_in(event),
            finish_reasons.of_reply(event),
        )
        if event.get("error") or kind in _FAILING or (ending and ending.retryable):
            raise _failed(data)
        if error_bodies.is_only_an_error(event) and not answer_parts.is_non_answer_event(str(kind)):
            raise _failed(data)
        # An agent's stream goes on after a tool call, to the final answer.
        if self.ending is None or (self.ending.kind == "tool_call" and reason):
            calls_tool = ending is not None and ending.kind == "tool_call"
            self.ending = (
                None if calls_tool and not finish_reasons.reads_text(self._delta_path) else ending
            )
        flags = [flag for key in ("done", "stop") if isinstance(flag := event.get(key), bool)]
        self._promises_end |= bool(flags) or kind in _OPENING or any(k in event for k in _PROMISING)
        # Anthropic gives its reason before the closing event.
        has_reason = reason is not None and kind != "message_delta"
        self._ended |= any(flags) or kind in _CLOSING or has_reason


def _failed(detail: str) -> AttemptError:
    return AttemptError("stream_error", f"the stream reported an error: {detail}", retryable=True)


def _cut_off(where: str) -> AttemptError:
    return AttemptError("stream_cut_off", f"the stream was cut off {where}", retryable=True)
