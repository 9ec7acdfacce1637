"""What is scored is the system's whole, final answer."""

import json

import pytest

from support.server import Server, in_turn, reply, stream
from support.systems import call_all, call_once, http, outcome
from support.workdir import rows

CHAT, CHAT_DELTA = "choices.0.message.content", "choices.0.delta.content"
GEMINI, RESPONSES = "candidates.0.content.parts.0.text", "output.0.content.0.text"
NO_REFUSAL = {"type": "regex", "criterion": "right", "pattern": "cannot", "pass_if": "no_match"}
CONTAINS = {"type": "contains", "criterion": "right"}


def chat(reason, content="Par", **more):
    return {"choices": [{"message": {"content": content, **more}, "finish_reason": reason}]}


def chat_event(content=None, reason=None, **more):
    return {"choices": [{"delta": {"content": content, **more}, "finish_reason": reason}]}


def gemini(reason, *parts):
    return {
        "candidates": [{"content": {"parts": parts or [{"text": "Par"}]}, "finishReason": reason}]
    }


def anthropic(reason):
    return {"content": [{"type": "text", "text": "Par"}], "stop_reason": reason}


def bedrock(reason):
    return {"output": {"message": {"content": [{"text": "Par"}]}}, "stopReason": reason}


def ollama(**ending):
    return {"model": "m", "created_at": "2026-01-01T00:00:00Z", "response": "Par", **ending}


def response(status, *items, reason=None):
    message = {"type": "message", "content": [{"type": "output_text", "text": "Par"}]}
    details = reason and {"reason": reason}
    return {
        "object": "response",
        "status": status,
        "incomplete_details": details,
        "output": [*items, message],
    }


def typed(kind, **fields):
    return {"type": kind, **fields}


def sent(events):
    return lambda call: stream(call, *(f"data: {json.dumps(event)}\n\n" for event in events))


def answered(body, **options):
    with Server(lambda _: body) as server:
        return call_once(http(server.url, **options))


def streamed(events, path, **options):
    with Server(sent(events)) as server:
        return call_once(http(server.url, stream={"delta_path": path}, **options))


def gate(workdir, answer, evaluator, expected="Paris", **options):
    cases = [{"id": n, "input": "q", "expected": expected} for n in range(30)]
    with Server(answer) as server:
        system = {"name": "app", **http(server.url, **options)}
        return workdir.project(cases, system=system, evaluators=[evaluator]).cli("gate").code


@pytest.mark.parametrize(
    ("status", "body", "evaluator"),
    [
        (200, '{"error": "busy"}', NO_REFUSAL),
        (200, '{"error": "busy"}', CONTAINS),
        (202, '{"job": 7}', NO_REFUSAL),
    ],
)
def test_an_error_body_or_a_queued_job_decides_no_rule(workdir, status, body, evaluator):
    assert gate(workdir, lambda _: reply(status, body), evaluator) == 3


def test_an_aborted_reply_is_no_failure(workdir):
    assert gate(workdir, lambda _: chat("abort"), CONTAINS, output_path=CHAT) == 3


def test_the_reasoning_in_a_responses_stream_earns_no_pass(workdir):
    events = [
        typed("response.created"),
        typed("response.reasoning_summary_text.delta", delta="Lisbon or Madrid?"),
        typed("response.output_text.delta", delta="Madrid"),
        typed("response.completed"),
    ]
    assert gate(workdir, sent(events), CONTAINS, "Lisbon", stream={"delta_path": "delta"}) == 1


@pytest.mark.parametrize(
    ("body", "path", "attempts"),
    [
        ({"error": "busy"}, None, 1),
        ({"errors": [{"message": "busy"}], "data": {"a": 1}}, None, 1),
        ({"status": "error", "message": "busy", "requestId": "r"}, "message", 1),
        ({"success": False, "message": "busy"}, None, 1),
        ({"object": "error", "message": "busy", "code": 503}, None, 4),
        ({"error": {"code": 502, "message": "busy"}}, None, 4),
        ({"error": {"code": 402, "message": "busy"}}, None, 1),
        ([{"error": {"message": "busy"}}], None, 1),
        ({"result": {"error": "busy"}}, "result", 1),
    ],
)
def test_an_error_body_is_missing_unless_the_suite_expects_it(body, path, attempts):
    execution = answered(body, output_path=path)
    assert (outcome(execution), execution.attempts) == (("ERROR", "error_body"), attempts)
    assert "busy" in execution.error_message
    wanted = answered(body, output_path=path, error_bodies="answer")
    assert outcome(wanted) == (body[path] if path else body)


@pytest.mark.parametrize(
    "body",
    [
        {"answer": "a", "error": None},
        {"answer": "a", "errors": []},
        {"error": 0.25},
        {"success": False},
        {"success": False, "message": "no seat is free", "flight": "LH1"},
        {"status": "failed"},
        "error",
    ],
)
def test_an_answer_may_speak_of_errors(body):
    assert outcome(answered(body)) == body


def test_a_202_is_an_answer_only_where_the_suite_expects_it():
    with Server(lambda _: reply(202, '{"job": 7}')) as server:
        assert outcome(call_once(http(server.url, output_path="job"))) == ("ERROR", "http_202")
        assert outcome(call_once(http(server.url, error_bodies="answer"))) == {"job": 7}
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    ("body", "path", "kind"),
    [
        (chat("abort"), CHAT, "interrupted"),
        (chat("error"), None, "interrupted"),
        (chat("length"), CHAT, "token_limit"),
        (chat("repetition"), CHAT, "unfinished"),
        (chat("content_filter"), CHAT, "refused"),
        (chat("stop", None, refusal="No."), CHAT, "refused"),
        (chat("tool_calls", None, tool_calls=[{}]), CHAT, "tool_call"),
        ({"data": chat("length")}, f"data.{CHAT}", "token_limit"),
        ({"answer": "Par", "finish_reason": "length"}, "answer", "token_limit"),
        (anthropic("max_tokens"), "content.0.text", "token_limit"),
        (anthropic("pause_turn"), "content.0.text", "unfinished"),
        (anthropic("refusal"), "content.0.text", "refused"),
        (anthropic("tool_use"), "content.0.text", "tool_call"),
        (gemini("MAX_TOKENS"), GEMINI, "token_limit"),
        (gemini("RECITATION"), GEMINI, "refused"),
        (gemini("OTHER"), GEMINI, "unfinished"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, GEMINI, "refused"),
        (bedrock("guardrail_intervened"), "output.message.content.0.text", "refused"),
        (bedrock("malformed_model_output"), "output.message.content.0.text", "unfinished"),
        (ollama(done=True, done_reason="length"), "response", "token_limit"),
        (ollama(done=False), "response", "interrupted"),
        ({"content": "Par", "stop_type": "limit"}, "content", "token_limit"),
        ({"content": "Par", "stop_type": "eos", "truncated": True}, "content", "token_limit"),
        (response("incomplete", reason="max_output_tokens"), RESPONSES, "token_limit"),
        (response("incomplete", reason="a_new_reason"), RESPONSES, "unfinished"),
        (response("queued"), None, "unfinished"),
        (response("failed"), RESPONSES, "interrupted"),
        (response("completed", {"content": [typed("refusal", refusal="No.")]}), None, "refused"),
    ],
)
def test_a_body_marked_unfinished_is_missing_with_its_cause(body, path, kind):
    execution = answered(body, output_path=path)
    assert outcome(execution) == ("ERROR", kind)
    assert execution.attempts == (4 if kind == "interrupted" else 1)


REASONING = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Lisbon?"}]}
THOUGHT = {"text": "Lisbon?", "thought": True}


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (chat("stop"), CHAT),
        (chat(None), CHAT),
        (
            {"choices": [{"text": "Par", "finish_reason": "stop", "stop_reason": "error"}]},
            "choices.0.text",
        ),
        (
            {"choices": [*chat("length")["choices"], *chat("stop")["choices"]]},
            "choices.1.message.content",
        ),
        (chat("tool_calls", tool_calls=[{"name": "Par"}]), "choices.0.message.tool_calls.0.name"),
        (anthropic("stop_sequence"), "content.0.text"),
        ({"content": [typed("thinking", thinking="Par")]}, "content.0.thinking"),
        (gemini("STOP", THOUGHT, {"text": "Par"}), GEMINI),
        (ollama(done=True, done_reason="stop"), "response"),
        (response("completed", REASONING), RESPONSES),
        (response("completed", REASONING), "output.1.content.0.text"),
    ],
)
def test_a_finished_body_gives_what_the_path_asks_for(body, path):
    assert outcome(answered(body, output_path=path)) == "Par"


def test_reasoning_alone_is_no_answer():
    assert outcome(answered(gemini("STOP", THOUGHT), output_path=GEMINI)) == (
        "ERROR",
        "output_absent",
    )


def test_an_interrupted_reply_is_tried_again_and_paid_for():
    bodies = [chat("abort") | {"n": 1}, chat("stop", "Paris") | {"n": 2}]
    with Server(in_turn(lambda _: bodies[0], lambda _: bodies[1])) as server:
        execution = call_once(http(server.url, output_path=CHAT, usage={"output_tokens": "n"}))
    assert (outcome(execution), execution.output_tokens) == ("Paris", 3)
    assert execution.retry_causes == ["interrupted"]


def test_a_suite_may_expect_a_token_limit_but_never_an_interruption():
    options = {"output_path": CHAT, "error_bodies": "answer"}
    assert outcome(answered(chat("length"), **options)) == "Par"
    assert outcome(answered(chat("abort"), **options)) == ("ERROR", "interrupted")
    assert (
        outcome(streamed([chat_event("Par", "length")], CHAT_DELTA, error_bodies="answer")) == "Par"
    )


TEXT = typed("response.output_text.delta", delta="Par")
CUT = typed("response.incomplete", response={"incomplete_details": {"reason": "max_output_tokens"}})
CLAUDE = [typed("message_start"), typed("content_block_delta", delta={"text": "Par"})]


def claude_stop(reason):
    return [typed("message_delta", delta={"stop_reason": reason}), typed("message_stop")]


@pytest.mark.parametrize(
    ("events", "path", "kind"),
    [
        ([chat_event("Par"), chat_event(reason="abort")], CHAT_DELTA, "stream_error"),
        ([chat_event("Par", "length"), {"choices": []}], CHAT_DELTA, "token_limit"),
        (
            [chat_event(""), chat_event(refusal="No."), chat_event(reason="stop")],
            CHAT_DELTA,
            "refused",
        ),
        ([chat_event("Let me see."), chat_event(reason="tool_calls")], CHAT_DELTA, "tool_call"),
        ([{"t": "Par"}, {"status": "error", "message": "busy"}], "t", "stream_error"),
        ([TEXT, CUT], "delta", "token_limit"),
        (
            [typed("response.refusal.delta", delta="No."), typed("response.completed")],
            "delta",
            "refused",
        ),
        ([typed("response.function_call_arguments.delta", delta="{}")], "delta", "output_absent"),
        ([*CLAUDE, *claude_stop("max_tokens")], "delta.text", "token_limit"),
        ([gemini(None), gemini("SAFETY")], GEMINI, "refused"),
        ([gemini(None)], GEMINI, "stream_cut_off"),
        ([{"t": "Par"}, {"messageStop": {"stopReason": "max_tokens"}}], "t", "token_limit"),
        ([ollama(done=False), ollama(done=True, done_reason="length")], "response", "token_limit"),
        ([{"content": "Par", "stop": True, "stop_type": "limit"}], "content", "token_limit"),
    ],
)
def test_a_stream_marked_unfinished_is_missing_with_its_cause(events, path, kind):
    execution = streamed(events, path)
    assert outcome(execution) == ("ERROR", kind)
    assert execution.attempts == (4 if kind.startswith("stream_") else 1)


@pytest.mark.parametrize(
    ("events", "path"),
    [
        ([typed("response.reasoning_text.delta", delta="x"), TEXT], "delta"),
        ([typed("response.mcp_call_arguments.delta", delta={"x": 1}), TEXT], "delta"),
        ([typed("response.code_interpreter_call_code.delta", delta="x"), TEXT], "delta"),
        (
            [
                typed(
                    "response.output_item.added",
                    item={"id": "m1", "type": "message", "phase": "commentary"},
                ),
                TEXT | {"item_id": "m1", "delta": "Let me see."},
                TEXT | {"item_id": "m2"},
            ],
            "delta",
        ),
        ([typed("reasoning-delta", delta="x"), typed("text-delta", delta="Par")], "delta"),
        ([typed("TOOL_CALL_ARGS", delta="x"), typed("TEXT_MESSAGE_CONTENT", delta="Par")], "delta"),
        ([gemini(None, THOUGHT), gemini("STOP", THOUGHT, {"text": "Par"})], GEMINI),
        ([*CLAUDE, *claude_stop("end_turn")], "delta.text"),
        ([chat_event(reason="tool_calls"), chat_event("Par", "stop")], CHAT_DELTA),
        ([typed("thinking", thinking="Par")], "thinking"),
    ],
)
def test_only_the_answer_of_a_stream_is_joined(events, path):
    assert outcome(streamed(events, path)) == "Par"


OUTPUTS = [chat("abort"), anthropic("max_tokens"), {"error": "busy"}, chat("tool_calls")]
OUTCOMES = [("ERROR", "interrupted"), ("ERROR", "token_limit"), ("ERROR", "error_body"), OUTPUTS[3]]


def test_a_recorded_reply_is_read_as_a_live_one(tmp_path):
    logged = [{"output": output} for output in OUTPUTS]
    logged.append({"output": "Par", "finish_reason": "length"})
    lines = (json.dumps({"case_id": n, "input": "q", **row}) for n, row in enumerate(logged))
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    executions = call_all({"recorded": "answers.jsonl"}, ["q"] * 5, root=tmp_path)
    assert list(map(outcome, executions)) == [*OUTCOMES, ("ERROR", "token_limit")]


def test_a_reply_that_a_callable_passes_on_is_read_too_and_not_tried_again(tmp_path):
    functions = {"app:answer": lambda given: given}
    executions = call_all({"callable": "app:answer"}, OUTPUTS, root=tmp_path, functions=functions)
    assert [(outcome(e), e.attempts) for e in executions] == [(one, 1) for one in OUTCOMES]


def test_a_callable_s_error_is_scored_where_the_case_expects_one(workdir):
    cases = [row | {"expected": {"error": "no such order"}} for row in rows(30)]
    app = "def answer(case):\n    return {'error': 'no such order'}\n"
    right = {"type": "exact_match", "criterion": "right"}
    assert workdir.project(cases, app=app, evaluators=[right]).cli("gate").code == 0


def test_a_header_s_variable_ends_reuse_unless_it_is_a_key(workdir, monkeypatch):
    def answer(call):
        return {"answer": call.json["q"] if call.headers["X-Model"] == "good" else None}

    headers, seen = {"X-Model": "${MODEL}", "Authorization": "Bearer ${T}"}, []
    with Server(answer) as server:
        workdir.project(rows(30), system={"name": "app", **http(server.url, headers=headers)})
        for model, token in (
            ("good", "first-token"),
            ("good", "next-token"),
            ("bad", "next-token"),
        ):
            monkeypatch.setenv("MODEL", model)
            monkeypatch.setenv("T", token)
            seen.append((workdir.cli("run").code, len(server.calls)))
    assert seen == [(0, 30), (0, 30), (1, 60)]
