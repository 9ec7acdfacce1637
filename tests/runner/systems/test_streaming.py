import json

import pytest

from support.server import Server, hang_up, in_turn, reply, stream
from support.systems import call_once, http, outcome

CHAT = "choices.0.delta.content"
DONE = "data: [DONE]\n\n"
CUT_OFF = ("ERROR", "stream_cut_off")


def event(**data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n"


def chat(content, finish_reason=None):
    return event(choices=[{"delta": {"content": content}, "finish_reason": finish_reason}])


def streamed(answer, delta_path="t", settings=None, **options):
    with Server(answer) as server:
        system = http(server.url, stream={"delta_path": delta_path}, **options)
        return call_once(system, settings=settings)


def test_a_chat_stream_gives_text_usage_artifacts_and_time_to_first_token():
    last = event(choices=[], usage={"out": 2}, sources=["a"])
    chunks = [chat(None), chat("Par"), chat("is "), chat(None, "stop"), last, event(usage=None)]
    execution = streamed(
        lambda c: stream(c, *chunks, DONE, pause_s=0.02),
        CHAT,
        usage={"output_tokens": "usage.out"},
        artifacts={"sources": "sources"},
    )
    assert (outcome(execution), execution.output_tokens) == ("Paris ", 2)
    assert json.loads(execution.artifacts_json) == {"sources": [["a"]]}
    assert 20 <= execution.first_token_ms < execution.latency_ms


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_survive_any_line_ending_and_any_split(newline):
    text = '\ufeff: hi\n\nid: 1\ndata: {"t":\ndata: "é\u2028"}\n\nevent: ping\ndata: x\n\n'
    raw = (text + event(t="😀") + DONE).replace("\n", newline).encode()
    single_bytes = [raw[i : i + 1] for i in range(len(raw))]
    assert outcome(streamed(lambda c: stream(c, *single_bytes, pause_s=0.001))) == "é\u2028😀"


@pytest.mark.parametrize(
    "chunks",
    [
        [event(t="a"), event(t="b")],
        [event(t="ab"), "data: [DONE]"],
        [event(t="ab"), ": bye\n"],
        [event(t="ab"), DONE, event(t="late")],
        [event(t="a", done=False), event(t="b", done=True)],
        [event(type="message_start"), event(t="ab"), event(type="message_stop")],
        [event(t="ab", error=None), "event: end\ndata: bye\n\n"],
    ],
)
def test_a_stream_that_finishes_is_an_answer(chunks):
    assert outcome(streamed(lambda c: stream(c, *chunks))) == "ab"


def test_nothing_is_awaited_after_done():
    assert outcome(streamed(lambda c: stream(c, event(t="a") + DONE, pause_s=600))) == "a"


@pytest.mark.parametrize(
    "chunks",
    [
        [event(t="a", choices=[{"finish_reason": None}])],
        [event(type="message_start"), event(t="a")],
        [event(type="response.created"), event(t="a")],
        [event(t="a", done=False)],
        [event(t="a"), 'data: {"t": "b'],
        [event(t="a"), 'data: {"t": "b"}\n'],
        [event(t="a"), "da"],
    ],
)
def test_a_stream_that_stops_early_is_never_a_short_answer(chunks):
    execution = streamed(lambda c: stream(c, *chunks))
    assert (outcome(execution), execution.attempts) == (CUT_OFF, 4)


def test_a_dropped_connection_is_never_a_short_answer():
    async def dropping(call):
        response = await stream(call, event(t="a"))
        hang_up(call)
        return response

    assert outcome(streamed(dropping)) == ("ERROR", "connection_error")


@pytest.mark.parametrize(("end", "result"), [("", CUT_OFF), (DONE, "a")])
def test_where_http_cannot_show_a_break_the_stream_must_say_that_it_ended(end, result):
    raw = f"HTTP/1.0 200 OK\r\n\r\n{event(t='a')}{end}".encode()
    assert outcome(streamed(lambda c: hang_up(c, raw))) == result


@pytest.mark.parametrize(
    "failure",
    [
        "event: error\ndata: overloaded\n\n",
        "event: error\ndata: overloaded",
        "error: overloaded\n\n",
        event(error={"message": "overloaded"}),
        event(type="response.failed", why="overloaded"),
        chat("overloaded", "error"),
    ],
)
def test_an_error_event_is_an_error(failure):
    execution = streamed(lambda c: stream(c, event(t="a"), failure))
    assert outcome(execution) == ("ERROR", "stream_error")
    assert "overloaded" in execution.error_message


def test_a_second_attempt_starts_from_nothing():
    broken, whole = [chat("Lon")], [chat("Paris", "stop")]
    answer = in_turn(lambda c: stream(c, *broken), lambda c: stream(c, *whole))
    assert outcome(streamed(answer, CHAT)) == "Paris"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("", "not_a_stream"),
        ('{"t": "plain"}', "not_a_stream"),
        ("<html>\n</html>\n", "not_a_stream"),
        (event(other="a") + DONE, "output_absent"),
        (event(t={"text": "a"}) + DONE, "output_absent"),
        (event(t="a") + "data: b\n\n" + DONE, "not_json"),
        (event(t="a") * 100, "too_large"),
    ],
    ids=lambda value: value[:16],
)
def test_what_is_not_the_declared_stream_is_an_error(body, kind):
    execution = streamed(lambda _: reply(200, body), settings={"max_response_bytes": 1000})
    assert (outcome(execution), execution.attempts) == (("ERROR", kind), 1)


def test_a_plain_response_is_read_when_there_is_an_output_path():
    assert outcome(streamed(lambda _: {"whole": "a"}, output_path="whole")) == "a"
