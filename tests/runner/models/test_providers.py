import pytest

from oloproof_runner.errors import ConfigError
from oloproof_runner.models.base import ChatRequest, ToolCall
from support.judges import PASS, build, completion, judge_once, rubric_judge
from support.model_calls import CALL, CONVERSATION, QUESTION, TOOLS, ask
from support.providers import (
    COMPATIBLE,
    THOUGHT,
    VLLM,
    Anthropic,
    OlderServer,
    OpenAIChat,
    Reply,
)
from support.server import Server


@pytest.mark.parametrize("stand_in", [OpenAIChat, Anthropic, *COMPATIBLE])
def test_a_conversation_with_tools_is_accepted_as_it_is_first_sent(stand_in):
    with stand_in(Reply("Once more.", [("find", {"q": "é"})])) as api:
        reply = ask(api, api.reasoning, ChatRequest(CONVERSATION, tools=TOOLS))
    [chat] = api.chats
    assert (chat.system, chat.tools, api.refusals) == ("Be brief.", ["find"], [])
    assert (chat.temperature, chat.limit) == (None, 32_000 if stand_in is Anthropic else None)
    assert [call[:2] for call in reply.message.tool_calls] == [("find", {"q": "é"})]
    assert (reply.answer, reply.finish.kind) == ("Once more.", "tool_call")
    assert reply.served_model == api.replies[0].served


@pytest.mark.parametrize("stand_in", [VLLM, OlderServer])
def test_reasoning_is_apart_from_the_answer(stand_in):
    with stand_in() as api:
        reply = ask(api, api.reasoning, ChatRequest(QUESTION))
    assert (reply.answer, THOUGHT in reply.reasoning, reply.finish) == ("Paris", True, None)


def test_anthropic_gets_tool_results_and_images_in_its_own_form():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    with Anthropic() as api:
        messages = [*CONVERSATION, {"role": "user", "content": [image]}]
        ask(api, api.older, ChatRequest(messages, max_tokens=9, tools=TOOLS))
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert [turn["content"] for turn in api.chats[0].body["messages"]] == [
        "Where?",
        [{"type": "tool_use", "id": "c1", "name": "find", "input": {"q": 1}}],
        [{"type": "tool_result", "tool_use_id": "c1", "content": "Paris"}],
        [{"type": "image", "source": source}],
    ]


def test_arguments_that_are_not_json_stay_text():
    broken = CALL | {"function": {"name": "find", "arguments": '{"q": '}}
    body = {"choices": [{"message": {"tool_calls": [broken]}, "finish_reason": "stop"}]}
    with OpenAIChat(lambda _: body) as api:
        reply = ask(api, api.older, ChatRequest(QUESTION))
    assert reply.message.tool_calls == [ToolCall("find", '{"q": ', "c1")]
    assert reply.finish.kind == "tool_call"


@pytest.mark.parametrize(
    ("provider", "address", "variable"),
    [
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
        ("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ("ollama", "http://localhost:11434/v1", None),
        ("vllm", "http://localhost:8000/v1", None),
        ("llama_cpp", "http://localhost:8080/v1", None),
    ],
)
def test_a_named_server_needs_only_a_model_and_keeps_a_validation(provider, address, variable):
    named = build(rubric_judge("", provider=provider, base_url=None))
    assert (named.address, named.key_variable) == (address, variable)
    assert named.version_of() == build(rubric_judge("", base_url=address)).version_of()


def test_two_local_servers_at_their_default_ports_are_two_judges():
    judges = [build(rubric_judge("", provider=name, base_url=None)) for name in ("ollama", "vllm")]
    assert len({one._version_among(judges) for one in judges}) == 2


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
    ],
)
def test_openrouter_reports_its_dollars(usage, cost):
    with Server(lambda _: completion(PASS, usage=usage)) as server:
        entry = rubric_judge(server.url, provider="openrouter")
        assert judge_once(entry, variables={"OPENROUTER_API_KEY": "a-key"}).cost_usd == cost


def test_a_judge_with_no_price_cannot_hide_from_a_budget_in_dollars():
    with Server(lambda _: completion(PASS)) as server, pytest.raises(ConfigError, match="no price"):
        judge_once(rubric_judge(server.url), budget={"usd": 1})
