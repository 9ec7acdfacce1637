import asyncio
import json
import math

import pytest

from oloproof_runner.errors import ConfigError
from oloproof_runner.models.base import ChatRequest
from oloproof_runner.models.chat import ChatClient
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.net.client import HttpClient
from oloproof_runner.net.retry import AttemptTotals
from support.judges import FAIL, PASS, build, completion, probability_judge, rubric_judge
from support.providers import COMPATIBLE, VLLM, Anthropic, Model, Ollama, OpenAIChat
from support.server import Server, reply
from support.systems import case_of, environment_for


def judge_all(entry, outputs=("an answer",), **environment):
    """Judge the outputs in turn, with one judge."""

    async def run():
        async with environment_for(**environment) as ready:
            prepared = await build(entry).prepare(ready)
            return [await prepared.judge(case_of(output)) for output in outputs]

    return asyncio.run(run())


def judged_by(api, model, outputs=("an answer",), **options):
    entry = rubric_judge("") | api.options(model, **options)
    return judge_all(entry, outputs, variables=api.variables)


def limits(api):
    return [chat.limit for chat in api.chats]


def rejecting(problem, status=400):
    """Answer with the error that `problem` gives for a request's body, or else with a verdict."""

    def answer(call):
        said = problem(call.json)
        return reply(status, json.dumps({"error": {"message": said}})) if said else completion(PASS)

    return answer


@pytest.mark.parametrize("stand_in", [OpenAIChat, Anthropic, *COMPATIBLE])
def test_an_older_model_gets_the_released_request(stand_in):
    with stand_in(PASS) as api:
        [judgment] = judged_by(api, api.older)
    assert (judgment.passed, api.refusals) == (True, [])
    assert [(chat.body["temperature"], chat.body["max_tokens"]) for chat in api.chats] == [(0, 512)]


@pytest.mark.parametrize("stand_in", [OpenAIChat, Anthropic, *COMPATIBLE])
def test_a_reasoning_model_under_any_name_is_learned_once(stand_in):
    with stand_in(FAIL, models={"alias": Model("next-year", reasons=True)}) as api:
        first, *later = judged_by(api, "alias", "abc", attempts=1)
    assert [one.passed for one in (first, *later)] == [False] * 3
    assert len(api.calls) <= 3 + 3
    assert [call.json for call in api.calls[-2:]] == [chat.body for chat in api.chats[-2:]]
    assert sum(one.is_cut_off for one in api.replies) <= 1
    spent = [one.output_tokens for one in api.replies]
    assert [one.output_tokens for one in (first, *later)] == [sum(spent[:-2]), *spent[-2:]]
    assert spent[-1] > api.thinking_tokens


def test_a_rejection_shows_a_reasoning_model_before_any_call_is_paid_for():
    with OpenAIChat(PASS) as api:
        judged_by(api, api.reasoning, "ab")
    assert (len(api.refusals), limits(api)) == (2, [8192, 8192])


def test_a_limit_grows_twice_for_long_thinking():
    with Ollama(PASS, thinking_tokens=20_000) as api:
        assert [one.passed for one in judged_by(api, api.reasoning, "ab")] == [True, True]
    assert limits(api) == [512, 8192, 32_000, 32_000]


def test_a_limit_takes_all_that_a_small_context_leaves():
    with VLLM(PASS, thinking_tokens=3000) as api:
        judgments = judged_by(api, api.reasoning, ["short", "long " * 500, "long " * 1000, "short"])
    assert [one.passed for one in judgments] == [True, True, None, True]
    assert judgments[2].reason == "judge_cut_off"
    assert limits(api)[1] == limits(api)[-1] == api.context - api.replies[0].input_tokens


def test_a_limit_stops_at_the_models_own():
    with Anthropic("word " * 9000, models={"old": Model("old", max_output=4096)}) as api:
        [judgment] = judged_by(api, "old")
    assert (judgment.reason, limits(api)) == ("judge_cut_off", [512, 4096])


def test_a_context_that_is_full_is_not_paid_for_a_third_time():
    usage = {"prompt_tokens": 96, "completion_tokens": 4000}
    with Server(lambda _: completion("", finish_reason="length", usage=usage)) as server:
        [judgment] = judge_all(rubric_judge(server.url))
    assert (judgment.reason, len(server.calls)) == ("judge_cut_off", 2)


@pytest.mark.parametrize(
    "options", [{"max_tokens": 512}, {"parameters": {"max_completion_tokens": 512}}]
)
def test_the_users_limit_is_kept_under_either_name(options):
    with OpenAIChat(PASS) as api:
        [judgment] = judged_by(api, api.reasoning, **options)
    assert (judgment.reason, limits(api)) == ("judge_cut_off", [512])


@pytest.mark.parametrize("options", [{"temperature": 0}, {"parameters": {"temperature": 0}}])
def test_the_users_temperature_is_never_dropped(options):
    with OpenAIChat(PASS) as api, pytest.raises(ConfigError, match="was rejected"):
        judged_by(api, api.reasoning, **options)
    assert ({call.json["temperature"] for call in api.calls}, api.chats) == ({0}, [])


def test_a_stage_given_as_an_object_is_adapted_too():
    with OpenAIChat(PASS) as api, Server(lambda _: with_logprobs("yes")) as cheap:
        first = build(probability_judge(cheap.url))
        then = build(rubric_judge("") | api.options(api.reasoning))
        stages = {"first": first, "then": then, "escalate_between": [0, 1]}
        [judgment] = judge_all(
            {"type": "cascade", "criterion": "good", **stages}, variables=api.variables
        )
    assert (judgment.passed, len(api.chats)) == (True, 1)


def test_an_error_that_quotes_a_case_changes_no_other_call():
    def problem(body):
        return "fever" in body["messages"][0]["content"] and "Filtered: 'temperature and fever'"

    with Server(rejecting(problem)) as server:
        judgments = judge_all(rubric_judge(server.url), ["temperature and fever", "fine"])
    assert [one.reason for one in judgments] == ["judge_http_400", None]
    assert server.calls[-1].json["temperature"] == 0


def test_a_verdict_without_our_temperature_counts_as_another_models_and_changes_no_other():
    def problem(body):
        is_routed_elsewhere = "hard" in body["messages"][0]["content"]
        return is_routed_elsewhere and "temperature" in body and "Unsupported: 'temperature'"

    with Server(rejecting(problem)) as server:
        judgments = judge_all(rubric_judge(server.url), ["easy", "hard", "easy"])
    name = completion(PASS)["model"]
    assert [one.served_model for one in judgments] == [name, f"{name} (no temperature)", name]
    assert server.calls[-1].json["temperature"] == 0


def test_only_the_parameter_that_a_gateway_rejects_is_changed():
    said = "m does not support parameters: {'temperature': 0}. It supports ['max_tokens']"
    with Server(rejecting(lambda body: "temperature" in body and said)) as server:
        [judgment] = judge_all(rubric_judge(server.url, max_tokens=99))
    assert (judgment.passed, list(server.calls[-1].json)[2:]) == (True, ["max_tokens"])


def test_a_rejection_under_status_200_is_adapted():
    error = {"error": {"code": 400, "message": "Unsupported parameter: 'temperature'"}}
    with Server(lambda call: error if "temperature" in call.json else completion(PASS)) as server:
        assert judge_all(rubric_judge(server.url))[0].passed


def test_a_limit_rises_above_the_users_budget_for_thinking():
    def problem(body):
        too_low = "`max_tokens` must be greater than `thinking.budget_tokens`."
        return body["max_tokens"] <= 10_000 and too_low

    with Server(rejecting(problem)) as server:
        assert judge_all(rubric_judge(server.url))[0].passed


@pytest.mark.parametrize(
    ("status", "said", "last_limit"),
    [
        (400, "max_tokens: {} > 16384, which is the maximum for this model", 16_384),
        (402, "You requested up to {} tokens, but can only afford 16384", 16_384),
        (400, "input length and `max_tokens` exceed context limit: 183616 + {}", 32_000),
        (429, "Request too large on tokens per min: Limit 16384, Requested {}", 32_000),
    ],
)
def test_a_required_limit_is_lowered_for_all_only_if_the_prompt_is_not_why(
    status, said, last_limit
):
    def answer(call):
        if call.json["messages"][0]["content"] == "long" and call.json["max_tokens"] > 16_384:
            return reply(status, said.format(call.json["max_tokens"]))
        return {"content": []}

    async def run(url):
        config = ChatModelConfig(provider="anthropic", model="m", base_url=url)
        async with environment_for(variables={"ANTHROPIC_API_KEY": "a-key"}) as environment:
            client, totals = ChatClient(config, environment, role="system"), AttemptTotals()
            for text in ("long", "short"):
                await client.send(ChatRequest([{"role": "user", "content": text}]), totals)
            return totals.attempts

    with Server(answer) as server:
        assert asyncio.run(run(server.url)) == 2
    assert server.calls[-1].json["max_tokens"] == last_limit


def with_logprobs(text, tokens=None, finish_reason="stop", **message):
    def entry(token):
        return {"token": token, "top_logprobs": [{"token": token, "logprob": math.log(0.9)}]}

    body = completion(text, finish_reason=finish_reason)
    body["choices"][0]["message"] |= message
    body["choices"][0]["logprobs"] = {"content": list(map(entry, tokens or [text]))}
    return body


THOUGHTS = ["<think>", "Yes", "?", "</think>", "\n\n"]


@pytest.mark.parametrize(
    ("first", "whole", "passed"),
    [
        (
            with_logprobs("<think>", finish_reason="length"),
            with_logprobs("<think>Yes?</think>\n\nNo", [*THOUGHTS, "No"]),
            False,
        ),
        (
            with_logprobs("<", finish_reason="length"),
            with_logprobs("<think>Yes?</think>No", ["<", "think>", *THOUGHTS[1:4], "No", ""]),
            False,
        ),
        (
            with_logprobs("", ["Yes"], "length", reasoning_content="Yes"),
            with_logprobs("No.", [*THOUGHTS[1:], "No", ".", "<|end|>"], reasoning_content="Yes?"),
            False,
        ),
        (completion(None, finish_reason="length"), with_logprobs("No", reasoning="Yes?"), False),
        (
            completion(None, finish_reason="length"),
            with_logprobs("No", ["Yes", "?"], reasoning="Yes?"),
            None,
        ),
    ],
    ids=["in the text", "a tag of two tokens", "apart", "unlisted", "only the thinking is listed"],
)
def test_a_probability_is_read_after_the_thinking(first, whole, passed):
    with Server(lambda call: first if call.json["max_tokens"] == 1 else whole) as server:
        judgments = judge_all(probability_judge(server.url), "ab")
    assert [one.passed for one in judgments] == [passed] * 2
    assert {one.served_model for one in judgments} == {f"{whole['model']} (thinking)"}
    assert [call.json["max_tokens"] for call in server.calls] == [1, 8192, 8192]


@pytest.mark.parametrize(
    ("options", "timeouts"),
    [({}, [60, 600]), ({"provider": "ollama"}, [600]), ({"timeout_s": 70}, [70])],
)
def test_thinking_gets_more_time_unless_the_user_set_a_limit(options, timeouts, monkeypatch):
    made = []

    def recording(*arguments, **settings):
        made.append(settings["timeout_s"])
        return HttpClient(*arguments, **settings)

    monkeypatch.setattr("oloproof_runner.net.client.HttpClient", recording)
    with Ollama(PASS) as api:
        [judgment] = judged_by(api, api.reasoning, **options)
    assert (judgment.passed, made) == (True, timeouts)


@pytest.mark.parametrize(
    ("rest", "finish_reason", "reason"),
    [(["</think>", "No"], "stop", "judge_ambiguous"), ([], "length", "judge_cut_off")],
)
def test_an_answer_that_the_thinking_quotes_is_no_verdict(rest, finish_reason, reason):
    tokens = ["<think>", "It says:", "</think>", "Yes", *rest]
    first = with_logprobs("<think>", finish_reason="length")
    whole = with_logprobs("".join(tokens), tokens, finish_reason)
    with Server(lambda call: first if call.json["max_tokens"] == 1 else whole) as server:
        [judgment] = judge_all(probability_judge(server.url))
    assert (judgment.passed, judgment.reason) == (None, reason)
