"""`system.chat`: what it sends, what each reply counts as, and its identity."""

import json
import re

import pytest

from oloproof_runner.config.project import build_project
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import CallStatus
from oloproof_runner.settings import Settings
from support.providers import (
    KEY,
    STAND_INS,
    THOUGHT,
    Anthropic,
    OlderServer,
    OpenAIChat,
    Reply,
)
from support.server import Server, reply
from support.systems import call_once, opened, outcome

ORDER = {"name": "find_order", "parameters": {"type": "object", "properties": {}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
HISTORY = [
    {"role": "user", "content": "Where is it?", "sent_at": "noon"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "assistant", "content": "It has shipped."},
]
LOCAL = {"provider": "vllm", "model": "m", "base_url": "http://127.0.0.1:9/v1"}


def chat(**options):
    return {"chat": {**LOCAL, "user": "{{input}}", **options}}


def artifacts(execution):
    return json.loads(execution.artifacts_json or "{}")


def steps(execution):
    [trajectory] = artifacts(execution)["agent_trajectory/v1"]
    return [(one["kind"], one["tool_name"], one["arguments"]) for one in trajectory["steps"]]


def answered_with(message, finish="stop", **options):
    body = {"choices": [{"message": message, "finish_reason": finish}]}
    with Server(lambda _: body) as server:
        return call_once(chat(base_url=server.url, **options))


def load(root, row, **options):
    config = {
        "project": "p",
        "system": {"name": "s", **chat(**options)},
        "evaluators": [{"type": "exact_match", "criterion": "right"}],
    }
    rows = [{"id": "a", "input": row, "expected": "x"}]
    project = build_project(root, config, rows, None, Settings())
    project.suite.close()
    return project.config.system.chat


@pytest.mark.parametrize("stand_in", STAND_INS)
def test_every_provider_takes_a_history_and_tools_and_gives_a_trajectory(stand_in):
    said = Reply("Looking.", tool_calls=[("find_order", {"id": 7})])
    with stand_in(said) as api:
        options = api.options(
            system_prompt="Be brief in {{input.lang}}.",
            messages="{{input.history}}",
            user="{{input.question}}",
            tools=[ORDER],
        )
        given = {"lang": "French", "history": HISTORY, "question": "And {{input.lang}}?"}
        execution = call_once({"chat": options}, given, variables=api.variables)
    [sent], [made] = api.chats, api.replies
    assert (sent.system, sent.tools) == ("Be brief in French.", ["find_order"])
    assert (sent.turns[0], sent.prompt) == (("user", "Where is it?"), "And {{input.lang}}?")
    assert outcome(execution) is None
    assert steps(execution) == [("message", None, None), ("tool_call", "find_order", {"id": 7})]
    assert (execution.input_tokens, execution.output_tokens) == (
        made.input_tokens,
        made.output_tokens,
    )


@pytest.mark.parametrize("stand_in", [Anthropic, OlderServer])
def test_reasoning_is_recorded_apart_and_its_tokens_are_priced(stand_in):
    with stand_in("Paris") as api:
        price = {"model": api.reasoning, "input_per_mtok": 0, "output_per_mtok": 1e6}
        system = {"chat": api.options(api.reasoning, user="{{input}}")}
        execution = call_once(system, variables=api.variables, pricing=[price])
    assert outcome(execution) == "Paris"
    assert THOUGHT in artifacts(execution)["reasoning/v1"][0]["text"]
    assert execution.cost_usd == execution.output_tokens > 1500
    assert execution.served_model == api.replies[0].served
    assert execution.latency_ms > 0


def test_nothing_is_sent_that_the_config_does_not_set_and_a_value_stays_text():
    with OpenAIChat() as api:
        system = {"chat": api.options(messages=[{"role": "user", "content": "{{input}}"}])}
        call_once(system, [{"type": "image_url"}], variables=api.variables)
    [message] = api.chats[0].body["messages"]
    assert api.chats[0].body.keys() == {"model", "messages"}
    assert json.loads(message["content"]) == [{"type": "image_url"}]


def test_a_case_fills_headers_the_query_and_parameters_and_stays_one_value():
    options = {
        "headers": {"Idempotency-Key": "eval-{{case.id}}", "X-Tenant": "${SITE} {{input.tenant}}"},
        "query": {"tenant": "{{input.tenant}}", "site": "${SITE}"},
        "parameters": {"metadata": {"turn": "{{input.turn}}", "raw": "{% raw %}${A}{% endraw %}"}},
    }
    body = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    with Server(lambda _: body) as server:
        given = {"tenant": "a&b=${SITE}#", "turn": 2}
        call_once(chat(base_url=server.url, **options), given, variables={"SITE": "eu"})
    [call] = server.calls
    assert re.fullmatch(r"eval-\w+", call.headers["Idempotency-Key"])
    assert call.headers["X-Tenant"] == "eu a&b=${SITE}#"
    assert dict(call.request.query) == {"tenant": "a&b=${SITE}#", "site": "eu"}
    assert call.json["metadata"] == {"turn": 2, "raw": "${A}"}


BROKEN_CALL = {**CALL, "function": {"name": "find_order", "arguments": '{"id": '}}


@pytest.mark.parametrize(
    ("message", "finish", "kind", "scored"),
    [
        ({"content": "Par"}, "length", "token_limit", "Par"),
        ({"content": "<think>secret"}, "length", "token_limit", ""),
        ({"content": None, "refusal": "No."}, "stop", "refused", "No."),
        ({"content": ""}, "content_filter", "refused", ""),
        ({"content": "One moment", "tool_calls": [CALL]}, "stop", "tool_call", "One moment"),
        ({"content": None, "tool_calls": [BROKEN_CALL]}, "tool_calls", "unfinished", ""),
        ({"content": "<think>secret"}, "stop", "unfinished", ""),
        ({"content": None, "reasoning": "secret"}, "stop", "unfinished", ""),
        (
            {"content": "<think>secret", "tool_calls": [{"id": "secret"}]},
            "abort",
            "interrupted",
            None,
        ),
        ({}, None, "output_absent", None),
    ],
)
def test_an_incomplete_reply_is_missing_unless_the_suite_scores_it(message, finish, kind, scored):
    execution = answered_with(message, finish)
    assert outcome(execution) == (CallStatus.ERROR, kind)
    assert execution.attempts == (4 if kind == "interrupted" else 1)
    assert "secret" not in execution.error_message
    expected = outcome(execution) if scored is None else scored
    assert outcome(answered_with(message, finish, incomplete_replies="answer")) == expected


def test_an_empty_reply_that_ended_normally_is_an_answer():
    execution = answered_with({"content": ""}, tools=[ORDER])
    assert (outcome(execution), steps(execution)) == ("", [("final", None, None)])


def test_a_cut_off_reply_has_no_complete_trajectory():
    options = {"tools": [ORDER], "incomplete_replies": "answer"}
    execution = answered_with({"tool_calls": [BROKEN_CALL]}, "length", **options)
    assert artifacts(execution)["agent_trajectory/v1"][0]["truncated"]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (
            lambda _: {"error": "busy", "choices": [{"message": {"reasoning": "secret"}}]},
            "error_body",
        ),
        (lambda _: reply(503), "http_503"),
    ],
)
def test_errors_have_the_names_of_an_http_systems(answer, kind):
    with Server(answer) as server:
        execution = call_once(chat(base_url=server.url, attempts=1))
    assert outcome(execution) == (CallStatus.ERROR, kind)
    assert "secret" not in execution.error_message


def identity(variables=None, system=(), **options):
    return opened(chat(**options) | dict(system), variables=variables).record.identity


@pytest.mark.parametrize(
    "change",
    [
        {"base_url": "http://127.0.0.1:10/v1"},
        {"model": "n"},
        {"provider": "anthropic"},
        {"system_prompt": "Be brief."},
        {"messages": [{"role": "user", "content": "Hello"}]},
        {"tools": [ORDER]},
        {"temperature": 0},
        {"max_tokens": 9},
        {"parameters": {"seed": 1}},
        {"headers": {"X-Route": "b"}},
        {"query": {"route": "b"}},
        {"query": {"token": "{{metadata.token}}"}},
        {"incomplete_replies": "answer"},
        {"system": {"version": "2"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_whatever_can_change_an_answer_changes_the_identity(change):
    assert identity(**change) != identity()


def test_the_order_of_a_schemas_properties_changes_the_identity():
    def ordered(*names):
        return identity(tools=[ORDER | {"parameters": {"properties": dict.fromkeys(names, True)}}])

    assert ordered("reason", "id") != ordered("id", "reason")


def test_keys_and_limits_end_no_reuse_and_a_setting_does():
    limits = {"timeout_s": 5, "attempts": 2, "system": {"external_server": True}}
    assert identity({"MINE": KEY}, api_key_env="MINE", **limits) == identity()
    options = {"api_key_env": "MINE", "system_prompt": "${TONE}", "query": {"a": "${ROUTE}"}}
    system = opened(chat(**options), variables={"MINE": KEY, "TONE": "dry", "ROUTE": "b"})
    assert system.variable_names == ["TONE", "ROUTE"]
    assert KEY not in system.record.model_dump_json()


def test_a_prompt_that_reads_no_case_is_refused():
    with pytest.raises(ConfigError, match="every case would get the same request"):
        opened(chat(user="Answer {question}", headers={"X-Request-Id": "{{case.id}}"}))


def test_files_are_read_with_the_config_and_never_read_a_variable(tmp_path):
    (root := tmp_path / "evals").mkdir()
    (tmp_path / "prompt.md").write_bytes(b"\xef\xbb\xbfIn {{input}},\r\nsay ${HOME}.\r\n")
    listed = {"name": "find_order", "description": "${HOME}", "inputSchema": {"type": "object"}}
    (root / "tools.json").write_text(json.dumps({"tools": [listed]}))
    loaded = load(root, "q", system_prompt_file="../prompt.md", tools_file="tools.json")
    with OpenAIChat() as api:
        options = loaded.model_dump(exclude_unset=True) | api.options()
        call_once({"chat": options}, "French", variables=api.variables | {"HOME": "/home"})
    assert api.chats[0].system == "In French,\nsay ${HOME}."
    function = {"name": "find_order", "description": "${HOME}", "parameters": {"type": "object"}}
    assert api.chats[0].body["tools"] == [{"type": "function", "function": function}]


FROM_CASE = {"user": None, "messages": "{{input}}"}


@pytest.mark.parametrize(
    ("options", "row", "message"),
    [
        ({"user": None}, "q", "has no message to send"),
        ({"system_prompt": "a", "system_prompt_file": "b"}, "q", "has both"),
        ({"system_prompt_file": "absent.md"}, "q", "cannot read absent.md"),
        ({"system_prompt_file": "blank.md"}, "q", "blank.md is empty"),
        ({"system_prompt_file": "leak.md"}, "q", r"leak.md:2: {{expected}} is not filled"),
        ({"system_prompt_file": "nested.md"}, "q", "nested.md includes another file"),
        ({"tools_file": "leak.md"}, "q", "leak.md is not JSON"),
        ({"tools": [ORDER, ORDER]}, "q", "tool 2 has the name of an earlier one"),
        ({"tools": [{"name": "f", "paramters": {}}]}, "q", "tool 1 has an unknown key"),
        ({"messages": ["Hello"]}, "q", r"messages\[0\]: is not a message"),
        ({"messages": [{"role": "user", "content": "a", "nme": 1}]}, "q", "unknown key nme"),
        ({"user": "{{input.question}}"}, {"q": 1}, "lacks this field"),
        ({"headers": {"X-A": "{{input}}"}}, "canary\nX-B: 1", "has a line break"),
        ({"headers": {"X-Forwarded-Host": "{{input}}"}}, "q", "may not choose the host"),
        ({"query": {"a": "{{expected}}"}}, "q", "never sees `expected`"),
        ({"tools": "{{input}}"}, "canary", "input: is not a list of tools"),
        (FROM_CASE, "canary", "input: is not a list of messages"),
        (FROM_CASE, [{"role": "canary", "content": "a"}], "message 1 has no known role"),
        (FROM_CASE, [{"role": "tool", "content": "canary"}], "no tool_call_id"),
        (FROM_CASE, HISTORY, "does not end with a user's message"),
        (FROM_CASE, [], "does not end with a user's message"),
    ],
)
def test_bad_input_is_refused_while_the_project_loads(tmp_path, options, row, message):
    (tmp_path / "blank.md").write_text(" \n")
    (tmp_path / "nested.md").write_text("{{file:blank.md}}")
    (tmp_path / "leak.md").write_text("Say this:\n{{expected}}\n")
    with pytest.raises(ConfigError, match=message) as raised:
        load(tmp_path, row, **options)
    assert "canary" not in str(raised.value)


def test_a_history_may_be_json_text_as_in_a_csv_cell():
    with OpenAIChat() as api:
        system = {"chat": api.options(messages="{{input}}")}
        call_once(system, json.dumps(HISTORY[:1]), variables=api.variables)
    assert api.chats[0].turns == [("user", "Where is it?")]
