import asyncio
import gzip
import json

import pytest
from pydantic import ValidationError

from oloproof_runner.errors import ConfigError, ContractError
from oloproof_runner.telemetry import spans
from support.server import Server, hang_up, in_turn, reply, stream
from support.systems import (
    call,
    call_all,
    call_once,
    environment_for,
    http,
    open_in,
    opened,
    outcome,
)

KEY = "canary-key/41"
UNCALLED = "http://127.0.0.1:1"


@pytest.mark.parametrize("method", ["POST", "GET", "PUT"])
def test_the_input_travels_as_json_with_every_digit(method):
    given = {"order": 18446744073709551617, "text": "é \ud83d", "none": None}
    with Server(lambda c: c.json) as server:
        execution = call_once(http(f"{server.url}/ask?v=2", method=method), given)
    [seen] = server.calls
    assert (seen.method, seen.path) == (method, "/ask?v=2")
    assert seen.headers["Content-Type"] == "application/json"
    assert "traceparent" not in seen.headers
    assert outcome(execution) == given
    assert execution.attempts == 1
    assert execution.latency_ms > 0


def test_a_large_input_arrives_whole():
    with Server(lambda c: len(c.json)) as server:
        assert outcome(call_once(http(server.url), "x" * 3_000_000)) == 3_000_000


def test_a_template_is_filled_as_a_structure():
    body = {"messages": [{"content": "Q: {{input.q}}"}], "n": "{{ input.n }}"}
    with Server(lambda c: c.json) as server:
        execution = call_once(http(server.url, body=body), {"q": '"}, {{input.n}}', "n": [1]})
        with pytest.raises(ContractError, match=r"has no input\.n"):
            call_once(http(server.url, body=body), {"q": "x"})
    assert outcome(execution) == {"messages": [{"content": 'Q: "}, {{input.n}}'}], "n": [1]}


@pytest.mark.parametrize("output", ["hi", None, False, 0, ""])
def test_the_output_path_picks_any_value(output):
    with Server(lambda _: {"choices": [{"text": output}]}) as server:
        assert outcome(call_once(http(server.url, output_path="choices.0.text"))) == output


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (200, '{"error": "busy"}', "output_absent", "busy"),
        (200, '{"result": {"answer": null}, "error": "busy"}', "output_absent", "busy"),
        (200, '{"error": {"code": 7}, "result": {"answer": ""}}', "output_absent", "code"),
        (200, '{"errors": ["busy"], "result": {"answer": null}}', "output_absent", "busy"),
        (200, '{"result": "text"}', "output_absent", "result.answer"),
        (200, "\n<!doctype html><title>Sign in</title>", "html_response", "HTML"),
        (200, "", "empty_response", "empty"),
        (204, "", "empty_response", "empty"),
        (200, '{"result": {"answer": "cut', "not_json", "not JSON"),
        (200, '{"result": {"answer": NaN}}', "not_json", "NaN"),
        (200, b'{"result": {"answer": "\xe9"}}', "not_json", "UTF-8"),
        (200, "[" * 101 + "]" * 101, "too_deep", "OLOPROOF_MAX_DEPTH"),
        (200, "[" * 100_000, "too_deep", "OLOPROOF_MAX_DEPTH"),
        (400, '{"result": {"answer": "x"}}', "http_400", "HTTP 400"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_response_that_is_no_answer_is_an_error_that_says_why(status, body, kind, words):
    with Server(lambda _: reply(status, body)) as server:
        execution = call_once(http(server.url, output_path="result.answer"))
    assert outcome(execution) == ("ERROR", kind)
    assert words in execution.error_message
    assert len(execution.error_message) < 1100
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("answer", "error"), [(None, None), ("", ""), (None, []), (None, False), ("a", "x"), (0, "x")]
)
def test_an_error_field_voids_only_an_empty_answer_and_only_when_it_is_set(answer, error):
    with Server(lambda _: {"answer": answer, "error": error}) as server:
        assert outcome(call_once(http(server.url, output_path="answer"))) == answer


def test_a_byte_order_mark_and_compression_change_nothing():
    body = gzip.compress(b'\xef\xbb\xbf{"a": 1}')
    with Server(lambda _: reply(200, body, content_encoding="gzip")) as server:
        assert outcome(call_once(http(server.url))) == {"a": 1}


@pytest.mark.parametrize(("size", "fits"), [(1_000_000, True), (1_000_001, False)])
def test_the_size_limit_is_on_the_decompressed_body(size, fits):
    body = gzip.compress(b'"' + b"a" * (size - 2) + b'"')
    with Server(lambda _: reply(200, body, content_encoding="gzip")) as server:
        execution = call_once(http(server.url), settings={"max_response_bytes": 1_000_000})
    assert outcome(execution) == ("a" * (size - 2) if fits else ("ERROR", "too_large"))


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(status):
    with (
        Server(lambda _: "elsewhere") as other,
        Server(lambda _: reply(status, location=f"{other.url}/in?token=abc")) as server,
    ):
        execution = call_once(http(server.url))
    assert outcome(execution) == ("ERROR", "redirect")
    assert f"{other.url}/in," in execution.error_message
    assert other.calls == []


def test_no_cookie_is_kept_and_netrc_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine localhost login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with Server(in_turn(lambda _: reply(503, set_cookie="a=b"), lambda _: "ok")) as server:
        assert outcome(call_once(http(f"http://localhost:{server.port}"))) == "ok"
    assert not {"Cookie", "Authorization"} & set(server.calls[1].headers)


@pytest.mark.parametrize("method", ["POST", "GET", "PUT"])
@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"not HTTP\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n123",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n123\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 12\r\n\r\n123456789012",
    ],
)
def test_a_broken_response_gets_four_attempts_and_no_answer(method, sent):
    with Server(lambda c: hang_up(c, sent)) as server:
        execution = call_once(http(server.url, method=method))
    assert outcome(execution) == ("ERROR", "connection_error")
    assert len(server.calls) == execution.attempts == 4


@pytest.mark.parametrize(("own", "shared"), [(0.1, None), (30, 0.1), (0.1, 30)])
def test_the_lower_timeout_covers_a_body_that_trickles(own, shared):
    with Server(lambda c: stream(c, *"1" * 500, pause_s=0.02)) as server:
        system = http(server.url, timeout_s=own) | ({"timeout_s": shared} if shared else {})
        execution = call_once(system)
    assert outcome(execution) == ("TIMEOUT", "timeout")
    assert "0.1 s" in execution.error_message
    assert execution.attempts == 4


def test_the_client_sets_no_limit_of_its_own_on_calls_in_flight():
    all_here = asyncio.Barrier(120)

    async def answer(call):
        await all_here.wait()
        return call.json

    with Server(answer) as server:
        executions = call_all(http(server.url), list(range(120)))
    assert [outcome(e) for e in executions] == list(range(120))


def test_artifacts_are_read_and_an_absent_one_breaks_the_contract():
    options = {"output_path": "a", "artifacts": {"retrieval": "trace.hits", "note": "n"}}
    with Server(lambda c: c.json) as server:
        system = http(server.url, **options)
        hits = {"query": "q", "depth": 1, "candidates": []}
        whole = call_once(system, {"a": 1, "trace": {"hits": hits}, "n": [2]})
        assert outcome(call_once(system, {"error": "busy"})) == ("ERROR", "output_absent")
        with pytest.raises(ContractError, match=r"artifacts\.retrieval.*trace\.hits"):
            call_once(system, {"a": 1, "n": 2})
    assert json.loads(whole.artifacts_json) == {"retrieval/v1": [hits], "note": [[2]]}
    assert opened(system).artifact_kinds == ["retrieval/v1", "note"]


@pytest.mark.parametrize(
    ("reported", "tokens", "cost"),
    [
        (3, 3, 3),
        (0, 0, 0),
        ("2.25", 2, 2.25),
        *((bad, None, None) for bad in (None, -1, True, "nan", "many", [1], 10**400)),
    ],
    ids=lambda value: str(value)[:8],
)
def test_only_an_amount_counts_as_usage(reported, tokens, cost):
    usage = {"input_tokens": "n", "output_tokens": "absent", "cost_usd": "n"}
    with Server(lambda _: {"n": reported}) as server:
        e = call_once(http(server.url, usage=usage))
    assert (e.status, e.input_tokens, e.output_tokens, e.cost_usd) == ("OK", tokens, None, cost)


def test_each_attempt_has_a_span_that_traceparent_names():
    kept = []

    async def run(url):
        async with environment_for() as environment:
            with spans.Trace(kept.append).root("case", {}) as case:
                await call(await open_in(environment, http(url, propagate_trace=True)), "q")
                return case.trace_id

    with Server(in_turn(lambda _: reply(500, "private"), lambda _: "ok")) as server:
        trace_id = asyncio.run(run(server.url))
    attempts = [span for span in kept if span.name == "attempt"]
    assert [c.headers["traceparent"] for c in server.calls] == [
        f"00-{trace_id}-{span.span_id}-01" for span in attempts
    ]
    assert [json.loads(span.attributes_json) for span in attempts] == [
        {"oloproof.attempt": 1, "http.response.status_code": 500, "error.type": "http_500"},
        {"oloproof.attempt": 2, "http.response.status_code": 200},
    ]


@pytest.mark.parametrize(
    "echo", [KEY, "canary-key\\/41", "canary-key%2F41", "x" * 980 + KEY], ids=lambda e: e[-16:]
)
def test_a_key_that_the_server_repeats_is_in_no_message(echo):
    with Server(in_turn(lambda _: reply(500, echo), lambda _: reply(401, echo))) as server:
        system = http(server.url, headers={"X-Key": "Key ${KEY}"})
        execution = call_once(system, variables={"KEY": f"{KEY}\n"})
    assert server.calls[0].headers["X-Key"] == f"Key {KEY}"
    assert "[secret]" in execution.error_message
    assert "canary" not in repr(execution)


def test_credentials_written_into_the_file_are_used_and_not_kept():
    with Server(lambda c: reply(401, c.headers["Authorization"])) as server:
        in_url = http(f"http://me:canary-pass@127.0.0.1:{server.port}")
        in_header = http(server.url, headers={"Authorization": f"Bearer {KEY}"})
        assert call_once(in_url).error_message == "HTTP 401: Basic [secret]"
        assert call_once(in_header).error_message == "HTTP 401: Bearer [secret]"
    assert server.calls[0].headers["Authorization"] == "Basic bWU6Y2FuYXJ5LXBhc3M="
    assert "canary" not in f"{opened(in_url).record}{opened(in_header).record}"


@pytest.mark.parametrize("variables", [{}, {"KEY": ""}, {"KEY": "canary\r\nX-Other: 1"}])
def test_a_variable_that_cannot_fill_a_header_is_refused(variables):
    with pytest.raises(ConfigError, match=r"system\.http\.headers\.X-Key") as refusal:
        opened(http(UNCALLED, headers={"X-Key": "${KEY}"}), variables=variables)
    assert "canary" not in str(refusal.value)


def test_a_length_copied_from_another_request_is_refused():
    with pytest.raises(ConfigError, match="Content-Length"):
        opened(http(UNCALLED, headers={"Content-Length": "12"}))


def test_a_host_that_no_resolver_takes_is_refused():
    with pytest.raises(ValidationError, match=r"http\.url\n.*not an HTTP URL"):
        opened(http("http://a..b/"))


def test_no_resolved_value_enters_the_record():
    system = http(UNCALLED, headers={"X-Key": "${KEY}"})
    assert opened(system, variables={"KEY": KEY}).record == (
        opened(system, variables={"KEY": "another-key"}).record
    )


def test_the_identity_covers_what_can_change_an_answer():
    plain = http(UNCALLED)
    changed = [
        plain,
        plain | {"version": "2"},
        plain | {"config": {"model": "b"}},
        http(f"{UNCALLED}/v2"),
        http(UNCALLED, version="3"),
        http(UNCALLED, method="PUT"),
        http(UNCALLED, output_path="a"),
        http(UNCALLED, artifacts={"note": "a"}),
        http(UNCALLED, body={"q": "{{input}}"}),
        http(UNCALLED, headers={"X-Model": "a"}),
        http(UNCALLED, headers={"X-Model": "b"}),
        http(UNCALLED, usage={"cost_usd": "c"}),
        http(UNCALLED, stream={"delta_path": "d"}),
    ]
    assert len({opened(system).record.identity for system in changed}) == len(changed)
    assert opened(http(UNCALLED, timeout_s=5)).record == opened(plain).record
