import asyncio
import json

import pytest
from aiohttp import web
from pydantic import ValidationError

from oloproof_runner.systems.http.options import HttpConfig
from support.server import Server, hang_up, in_turn, reply
from support.systems import call_once, http, opened, outcome

NDJSON = "application/x-ndjson"
OLLAMA = {"stream": {"delta_path": "message.content"}}
TEXT_STREAM = {"stream": {"format": "text"}}
TEXT = {"output_format": "text"}
PAGE = "<!DOCTYPE html>\n<html><body>Bad gateway</body></html>"


def line(content, *, done=False, message=None, **rest):
    message = {"role": "assistant", "content": content, **(message or {})}
    data = {"model": "llama3:8b", "created_at": "now", "message": message, "done": done, **rest}
    return json.dumps(data, ensure_ascii=False) + "\n"


END = line("", done=True, done_reason="stop", prompt_eval_count=7, eval_count=2)
CALL = line("", message={"tool_calls": [{"function": {"name": "search"}}]})


def chunked(*chunks, kind="text/plain", pause_s=0):
    async def answer(call):
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(call.request)
        for chunk in chunks:
            await response.write(chunk.encode() if isinstance(chunk, str) else chunk)
            await asyncio.sleep(pause_s)
        return response

    return answer


def single_bytes(text):
    return [bytes([byte]) for byte in text.encode()]


def called(answer, options):
    with Server(answer) as server:
        return call_once(http(server.url, **options))


def result(answer, options):
    found = outcome(called(answer, options))
    return ("missing", found[1]) if isinstance(found, tuple) else found


def test_ollama_gives_text_usage_its_model_and_the_time_to_the_first_token():
    chunks = line("", message={"thinking": "Lyon?"}), line("Par"), line("is"), END
    usage = {"input_tokens": "prompt_eval_count", "output_tokens": "eval_count"}
    options = OLLAMA | {"usage": usage, "model_path": "model"}
    call = called(chunked(*chunks, kind=NDJSON, pause_s=0.02), options)
    assert (outcome(call), call.input_tokens, call.output_tokens) == ("Paris", 7, 2)
    assert call.served_model == "llama3:8b"
    assert 0 < call.first_token_ms < call.latency_ms


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([line("a"), "\r\n", line("b"), END.rstrip()], "ab"),
        ([CALL, END, line("ab"), END], "ab"),
        ([line("a")], ("missing", "stream_cut_off")),
        ([line("a"), END[:30]], ("missing", "stream_cut_off")),
        ([line("a"), END, line("b")], ("missing", "stream_cut_off")),
        ([line("a"), '{"error":"the model failed"}\n'], ("missing", "stream_error")),
        ([line("a"), END, '{"error":"the model failed"}'], ("missing", "stream_error")),
        ([line("a"), "Internal Server Error\n", END], ("missing", "not_json")),
        ([line("a"), '"error"\n', END], ("missing", "not_json")),
        ([line("a"), line("", done=True, done_reason="length")], ("missing", "token_limit")),
        ([line("", done=True, done_reason="load")], ("missing", "unfinished")),
        ([CALL, END], ("missing", "tool_call")),
        ([PAGE], ("missing", "html_response")),
        ([], ("missing", "not_a_stream")),
    ],
)
def test_json_lines_are_an_answer_only_if_whole(chunks, expected):
    options = {"stream": {"delta_path": "message.content", "format": "ndjson"}}
    assert result(chunked(*chunks), options) == expected


def test_a_tool_call_of_ollama_is_no_answer_without_streaming_either():
    body = json.loads(CALL) | {"done": True, "done_reason": "stop"}
    assert result(lambda _: body, {"output_path": "message.content"}) == ("missing", "tool_call")


def test_events_that_are_labelled_as_json_lines_are_still_read():
    events = chunked('data: {"t":"a"}\n\n', "data: [DONE]\n\n", kind=NDJSON)
    assert result(events, {"stream": {"delta_path": "t"}}) == "a"


def test_characters_survive_any_split():
    text, slowly = "é\u2028😀", {"pause_s": 0.001}
    lines = single_bytes(f'{{"t":"{text}"}}\n')
    assert result(chunked(*lines, kind=NDJSON, **slowly), {"stream": {"delta_path": "t"}}) == text
    call = called(chunked(" ", *single_bytes(text), **slowly), TEXT_STREAM)
    assert outcome(call) == f" {text}"
    assert 0 < call.first_token_ms < call.latency_ms


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("Paris\n", "text/plain", "Paris\n"),
        ("Paris", "text/html", "Paris"),
        ("<think>x</think>y", "text/html", "<think>x</think>y"),
        ('{"city": "Paris"}', "text/plain", '{"city": "Paris"}'),
        ("An error: none", "text/event-stream", "An error: none"),
        ("é".encode("latin-1"), "text/plain; charset=ISO-8859-1", "é"),
        (b"\xff\xd8\xff", "image/jpeg", ("missing", "not_text")),
        ("a", "text/plain; charset=hex", ("missing", "not_text")),
        ("é".encode()[:1], "text/plain", ("missing", "stream_cut_off")),
        (" \n", "text/plain", ("missing", "empty_response")),
        (PAGE, "text/plain", ("missing", "html_response")),
        ("<h1>Sign in</h1>", "text/html", ("missing", "html_response")),
        (f"Par{PAGE}", "text/plain", ("missing", "error_body")),
        ('{\n"error": "busy"\n}', "text/plain", ("missing", "error_body")),
        ('Par{"error":{"message":"busy"}}', "text/plain", ("missing", "error_body")),
        ("Par\nError: the model failed\n", "text/plain", ("missing", "error_body")),
        ("502 Bad Gateway", "text/plain", ("missing", "error_body")),
        ("An error occurred.", "text/plain", ("missing", "error_body")),
        ("Error code: 429 - {'error': {}}", "text/plain", ("missing", "error_body")),
        ("openai.APITimeoutError: Request timed out.", "text/plain", ("missing", "error_body")),
        ("KeyError", "text/plain", "KeyError"),
        ("An error occurred in 1986.", "text/plain", "An error occurred in 1986."),
        (
            "Traceback (most recent call last):\nKeyError: 1",
            "text/plain",
            ("missing", "error_body"),
        ),
        ('"Paris"', "application/json", ("missing", "not_text")),
        (line("a") + END, NDJSON, ("missing", "not_text")),
        ("data: Paris\n\n", "text/event-stream", ("missing", "not_text")),
    ],
)
def test_text_is_an_answer_only_if_it_is_plain_and_no_error(body, kind, expected):
    assert result(lambda _: reply(200, body, content_type=kind), TEXT) == expected


def test_a_suite_may_score_text_that_looks_like_an_error():
    assert result(chunked(PAGE), TEXT | {"error_bodies": "answer"}) == PAGE


def test_text_that_quotes_a_closing_event_is_read_to_its_end():
    parts = "Send\ndata: [DONE]\n\n", "to end it."
    assert result(chunked(*parts, pause_s=0.02), TEXT_STREAM) == "".join(parts)


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        (b"Transfer-Encoding: chunked\r\n\r\n3\r\nPar\r\n", "connection_error"),
        (b"Content-Length: 5\r\n\r\nPar", "connection_error"),
        (b"\r\nPar", "stream_cut_off"),
    ],
)
def test_text_that_may_be_cut_short_is_tried_again(head, kind):
    def cut(call):
        return hang_up(call, b"HTTP/1.1 200 OK\r\n" + head)

    call = called(in_turn(cut, chunked("Paris")), TEXT_STREAM)
    assert (outcome(call), call.retry_causes) == ("Paris", [kind])


def test_an_end_marker_proves_that_text_is_whole():
    options = {"stream": {"format": "text", "end_marker": "[END]"}}

    def unframed(call):
        return hang_up(call, b"HTTP/1.1 200 OK\r\n\r\nParis[END]\n")

    assert result(unframed, options) == "Paris"
    assert result(chunked("Par"), options) == ("missing", "stream_cut_off")
    assert result(chunked("Par\nError: x\n[END]"), options) == ("missing", "error_body")


def test_only_text_deltas_of_the_responses_api_are_the_answer():
    from openai.types.responses import ResponseStreamEvent

    events = ResponseStreamEvent.__origin__.__args__
    types = [
        e.model_fields["type"].annotation.__args__[0] for e in events if "delta" in e.model_fields
    ]
    types.remove("response.refusal.delta")  # which makes the case missing
    assert len(types) > 5
    data = [*({"type": one, "delta": one} for one in types), {"type": "response.completed"}]
    answer = chunked(*(f"data: {json.dumps(one)}\n\n" for one in data), kind="text/event-stream")
    assert result(answer, {"stream": {"delta_path": "delta"}}) == "response.output_text.delta"


def text(value):
    return {"type": "text", "text": value}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"content": [{"type": "thinking"}, text("a")]}, "a"),
        ({"content[type=text]": {"text": "a key"}, "content": [text("a")]}, "a key"),
        ({"content": [{"type": "image"}]}, ("missing", "output_absent")),
        ({"content": [text("a"), text("b")]}, ("missing", "output_absent")),
        ({"content": [text("a")], "stop_reason": "max_tokens"}, ("missing", "token_limit")),
        ({"content": [text("a")], "stop_reason": "tool_use"}, ("missing", "tool_call")),
    ],
)
def test_a_selector_picks_the_one_matching_item(body, expected):
    assert result(lambda _: body, {"output_path": "content[type=text].text"}) == expected


def test_a_selector_works_in_every_path_and_passes_over_commentary():
    message = {"type": "message", "content": [text("a")]}
    body = {
        "output": [message | {"phase": "commentary", "content": [text("b")]}, message],
        "by": [{"model": {"id": "gpt-4.1"}, "n": 3, "last": True}, {"last": False}, 7],
    }
    options = {
        "output_path": "output[type=message].content[type='text'].text",
        "usage": {"input_tokens": "by[model.id=gpt-4.1].n"},
        "model_path": "by[last=true].model.id",
        "artifacts": {"n": "by[n=3].n"},
    }
    call = called(lambda _: body, options)
    assert (outcome(call), call.input_tokens, call.served_model) == ("a", 3, "gpt-4.1")
    assert call.artifacts_json == '{"n":[3]}'


def test_an_event_with_several_matches_is_not_skipped():
    events = [json.dumps([*map(text, texts)]) + "\n" for texts in ("a", "bc")]
    options = {"stream": {"format": "ndjson", "delta_path": "[type=text].text"}}
    assert result(chunked(events[0]), options) == "a"
    assert "2 items match [type=text]" in called(chunked(*events), options).error_message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stream": {}}, "add delta_path"),
        ({"stream": {"format": "text", "delta_path": "t"}}, "no paths"),
        ({"stream": {"delta_path": "t", "end_marker": "x"}}, "only to `format: text`"),
        (TEXT | OLLAMA, "contradicts"),
        (TEXT | {"model_path": "model"}, "no paths"),
    ],
)
def test_options_that_do_not_fit_the_format_are_refused(options, words):
    with pytest.raises(ValidationError, match=words):
        HttpConfig(url="http://127.0.0.1:1", **options)


def test_how_a_response_is_read_is_part_of_the_identity_only_when_set():
    def record(**options):
        return opened(http("http://127.0.0.1:1", **options)).record

    records = [record(**one) for one in ({}, OLLAMA, TEXT, TEXT_STREAM, {"model_path": "m"})]
    assert len({one.identity for one in records}) == len(records)
    assert records[1].declaration["stream"] == OLLAMA["stream"]
    assert {"model_path", "output_format"}.isdisjoint(records[1].declaration)
