"""The Responses API, Azure OpenAI and Bedrock."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from oloproof_runner.errors import ConfigError, ProviderError
from oloproof_runner.models.base import ChatRequest
from oloproof_runner.models.config import ChatModelConfig
from support.judges import PASS, judge_once
from support.model_calls import CONVERSATION, IMAGE, JUDGE, QUESTION, TOOLS, ask
from support.providers import KEY, THOUGHT, AzureOpenAI, Bedrock, OpenAIResponses, Reply
from support.providers.bedrock import ACCESS_KEY_ID, PROFILE_ARN
from support.server import reply

STAND_INS = [OpenAIResponses, AzureOpenAI, Bedrock]
WHERE = ChatRequest(QUESTION)


@pytest.fixture(autouse=True)
def aws_files(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("BOTO_CONFIG", str(tmp_path / "boto"))
    return tmp_path


@pytest.mark.parametrize("stand_in", STAND_INS)
def test_a_conversation_with_tools_and_an_image_is_accepted_as_first_sent(stand_in):
    messages = [*CONVERSATION, {"role": "user", "content": [{"type": "text", "text": "é"}, IMAGE]}]
    with stand_in(Reply("Once more.", [("find", {"q": "é"})])) as api:
        said = ask(api, api.reasoning, ChatRequest(messages, tools=TOOLS))
    [chat] = api.chats
    assert (chat.system, chat.prompt, chat.tools, api.refusals) == ("Be brief.", "é", ["find"], [])
    assert [call[:2] for call in said.message.tool_calls] == [("find", {"q": "é"})]
    assert (said.answer, said.finish.kind) == ("Once more.", "tool_call")
    assert said.served_model == ("" if stand_in is Bedrock else api.replies[0].served)


@pytest.mark.parametrize("kind", ["older", "reasoning"])
@pytest.mark.parametrize("stand_in", STAND_INS)
def test_a_judge_needs_only_a_model_and_counts_its_thinking(stand_in, kind):
    with stand_in(PASS) as api:
        judgment = judge_once(JUDGE | api.options(getattr(api, kind)), variables=api.variables)
    [sent] = api.replies
    assert (judgment.passed, bool(sent.thinking_tokens)) == (True, kind == "reasoning")
    used = judgment.input_tokens, judgment.output_tokens
    assert used == (sent.input_tokens, sent.output_tokens)


@pytest.mark.parametrize("stand_in", STAND_INS)
def test_a_reply_that_is_cut_off_says_so(stand_in):
    with stand_in("word " * 100) as api:
        assert ask(api, api.older, ChatRequest(QUESTION, max_tokens=20)).reached_token_limit()


def test_openai_stores_a_response_only_on_request():
    with OpenAIResponses() as api:
        ask(api, api.older, WHERE)
        chosen = {"store": True, "reasoning": {"summary": "auto"}}
        said = ask(api, api.reasoning, WHERE, parameters=chosen)
    assert [chat.body["store"] for chat in api.chats] == [False, True]
    assert (said.answer, said.reasoning) == ("Paris", THOUGHT)


def test_a_probability_judge_reads_the_responses_api():
    question = {"type": "probability_judge", "criterion": "good", "question": "Is it good?"}
    with OpenAIResponses(Reply("yes", shares={"yes": 0.75, "no": 0.25})) as api:
        entry = question | {"form": "yes_no", "min_probability": 0.8} | api.options()
        judgment = judge_once(entry, variables=api.variables)
    assert (judgment.passed, judgment.score) == (False, pytest.approx(0.75))


def output(*parts, **more):
    return {"type": "message", "content": list(parts), **more}


TEXT = {"type": "output_text", "text": PASS}


@pytest.mark.parametrize(
    ("items", "ending", "reason"),
    [
        ([output(TEXT, phase="commentary")], {}, "empty_reply"),
        ([output(TEXT, {"type": "refusal", "refusal": "No."})], {}, "refused"),
        ([output(TEXT), {"type": "computer_call", "call_id": "c"}], {}, "cut_off"),
        ([output(TEXT)], {"status": "in_progress"}, "cut_off"),
        ([output(TEXT)], {"incomplete_details": {"reason": "content_filter"}}, "refused"),
        ([output(TEXT)], {"status": "failed"}, "interrupted"),
    ],
)
def test_a_verdict_outside_a_finished_answer_does_not_count(items, ending, reason):
    body = {"object": "response", "status": "completed", "output": items, **ending}
    with OpenAIResponses(lambda _: body) as api:
        judgment = judge_once(JUDGE | api.options(), variables=api.variables)
    assert (judgment.passed, judgment.reason) == (None, f"judge_{reason}")


DATED = {"api-version": "2024-10-21"}
DEPLOYMENT = "/openai/deployments/support-eu"


@pytest.mark.parametrize(
    ("ending", "query", "path"),
    [
        ("", {}, "/openai/v1/chat/completions"),
        ("/openai/v1/", {}, "/openai/v1/chat/completions"),
        ("/openai", DATED, f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21"),
        (DEPLOYMENT, DATED, f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21"),
    ],
)
def test_azure_is_called_on_the_path_that_its_api_version_needs(ending, query, path):
    with AzureOpenAI() as api:
        ask(api, api.older, WHERE, base_url=api.url + ending, query=query)
    [call] = api.calls
    assert (call.path, call.headers["api-key"]) == (path, KEY)
    assert "authorization" not in call.headers


def test_an_entra_token_stands_for_azure_s_key():
    with AzureOpenAI() as api:
        bearer = {"Authorization": "Bearer ${TOKEN}"}
        ask(api, api.older, WHERE, variables={"TOKEN": KEY}, headers=bearer)
    assert ("api-key" in api.calls[0].headers, len(api.replies)) == (False, 1)


@pytest.mark.parametrize(
    ("provider", "options", "problem"),
    [
        ("azure_openai", {}, "needs base_url"),
        ("azure_openai", {"base_url": f"https://a.openai.azure.com{DEPLOYMENT}"}, "api_version"),
        ("anthropic", {"api_version": "2023-06-01"}, "only for provider: azure_openai"),
        ("azure_openai", {"api_version": "v1", "query": DATED}, "keep one"),
        ("azure_openai", {"base_url": "https://a.openai.azure.com.example"}, "set api_key_env"),
        ("azure_openai", {"base_url": "http://a.openai.azure.com"}, "set api_key_env"),
        ("openai", {"api_key_env": "AZURE_OPENAI_API_KEY"}, "would send AZURE_OPENAI_API_KEY"),
        ("openai", {"region": "us-east-1"}, "only for provider: bedrock"),
        ("openai_responses", {"parameters": {"truncation": "auto"}}, "cannot set truncation"),
        ("bedrock", {"region": "us-east-1.example/"}, "not an AWS region"),
        ("bedrock", {"base_url": "https://bedrock-runtime.s3.amazonaws.com"}, "set api_key_env"),
    ],
)
def test_a_config_that_could_misdirect_a_request_or_a_key_is_refused(provider, options, problem):
    with pytest.raises(ValidationError, match=problem):
        ChatModelConfig(provider=provider, model="m", **options)


@pytest.mark.parametrize(
    ("options", "host"),
    [
        ({"model": "m", "region": "eu-west-3"}, "eu-west-3.amazonaws.com"),
        ({"model": "m", "region": "cn-north-1"}, "cn-north-1.amazonaws.com.cn"),
        ({"model": PROFILE_ARN}, "us-east-1.amazonaws.com"),
    ],
)
def test_bedrock_s_address_follows_the_region(options, host):
    config = ChatModelConfig(provider="bedrock", **options)
    assert config.address == f"https://bedrock-runtime.{host}"
    assert (config.key_variable, config.needs_key) == ("AWS_BEARER_TOKEN_BEDROCK", False)


def test_bedrock_signs_an_arn_a_query_and_a_session_token_on_every_attempt():
    throttled = [reply(429, '{"message": "Too many requests, please wait before trying again."}')]
    with Bedrock(lambda _: throttled.pop() if throttled else "Paris", session_token="t" * 9) as api:
        no_region = {n: value for n, value in api.variables.items() if "REGION" not in n}
        said = ask(api, PROFILE_ARN, WHERE, variables=no_region, query={"a b": "c/d"})
    assert (said.answer, said.reasoning, len(api.chats), api.refusals) == ("Paris", THOUGHT, 2, [])


def test_a_bedrock_api_key_needs_no_signature():
    with Bedrock() as api:
        ask(api, api.older, WHERE, variables={"AWS_BEARER_TOKEN_BEDROCK": KEY})
    assert api.calls[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_prompt_router_names_its_model_without_the_account():
    router = {"invokedModelId": "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.nova"}
    usage = {"inputTokens": 5, "cacheReadInputTokens": 70, "outputTokens": 2}
    body = {"output": {"message": {"content": [{"text": PASS}]}}, "stopReason": "end_turn"}
    with Bedrock(lambda _: body | {"usage": usage, "trace": {"promptRouter": router}}) as api:
        judgment = judge_once(JUDGE | api.options(), variables=api.variables)
    assert (judgment.served_model, judgment.input_tokens) == ("us.nova", 75)


def test_only_the_user_s_own_machine_lends_its_profile(aws_files):
    """The profile's credentials are about to expire, so each attempt fetches them again."""
    soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    found = {"Version": 1, "AccessKeyId": ACCESS_KEY_ID, "SecretAccessKey": KEY, "Expiration": soon}
    log, script = aws_files / "log", aws_files / "fetch.py"
    script.write_text(f"open({str(log)!r}, 'a').write('x')\nprint({json.dumps(found)!r})")
    profile = f"region = us-east-1\ncredential_process = {sys.executable} -S {script}"
    (aws_files / "config").write_text(f"[default]\n{profile}")
    n_fetched = []

    def quote_the_key(_):
        n_fetched.append(len(log.read_text()))
        return reply(500 if len(n_fetched) == 1 else 402, json.dumps({"message": KEY}))

    with Bedrock(quote_the_key) as api:
        with pytest.raises(ConfigError, match="needs an AWS region"):
            ask(api, api.older, WHERE, variables={})
        with pytest.raises(ProviderError, match="does not use its own AWS identity"):
            ask(api, api.older, WHERE, variables={}, region="us-east-1")
        assert (api.calls, log.exists()) == ([], False)
        with pytest.raises(ProviderError) as raised:
            ask(api, api.older, WHERE, variables={}, is_users_machine=True)
    assert (api.refusals, n_fetched[1] > n_fetched[0]) == ([], True)
    assert raised.value.problems[1].detail.message == "The provider says: [secret]"


def test_a_machine_with_no_aws_credentials_is_told_so():
    with Bedrock() as api, pytest.raises(ProviderError, match="no usable AWS credentials"):
        ask(api, api.older, WHERE, variables={}, region="us-east-1", is_users_machine=True)
    assert api.calls == []
