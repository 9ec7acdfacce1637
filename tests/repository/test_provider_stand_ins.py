"""The providers' stand-ins agree with the official SDKs, and their checks can fail."""

import boto3
import httpx
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.judges import PASS, completion
from support.providers import (
    KEY,
    STAND_INS,
    VLLM,
    Anthropic,
    AzureOpenAI,
    Bedrock,
    Gemini,
    OlderServer,
    Ollama,
    OpenAIChat,
    OpenAIResponses,
    OpenRouter,
    Reply,
    anthropic,
    bedrock,
    openai,
    responses,
)
from support.providers.sdk_types import mismatch
from support.server import Server

USER = {"role": "user", "content": "Hello"}
BLOCKS = {"role": "user", "content": [{"text": "Hello"}]}
CALLING = Reply("Looking.", [("lookup", {"id": 7})])
SCHEMA = {"type": "object", "properties": {}}


@pytest.fixture(scope="module")
def http():
    with httpx.Client() as client:
        yield client


def post(http, api, model=None, key=KEY, limit=None, **changes):
    """Send the least request that the API accepts, with these keys changed."""
    model, headers = model or api.older, {"authorization": f"Bearer {key}"}
    path, body = "/chat/completions", {"model": model, "messages": [USER]}
    limited = {"max_completion_tokens" if api.provider.endswith("openai") else "max_tokens": limit}
    if isinstance(api, AzureOpenAI):
        path, headers = "/openai/v1/chat/completions", {"api-key": key}
    elif isinstance(api, OpenAIResponses):
        path, body = "/responses", {"model": model, "input": [USER]}
        limited = {"max_output_tokens": limit}
    elif isinstance(api, Anthropic):
        path, body = "/messages", body | {"max_tokens": 2000}
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif isinstance(api, Bedrock):
        path, body = f"/model/{model}/converse", {"messages": [BLOCKS]}
        limited = {"inferenceConfig": {"maxTokens": limit}}
    body |= (limited if limit else {}) | changes
    return http.post(api.base_url + path, json=body, headers=headers)


def departure(api, body):
    """Return where a reply departs from the SDK's type, without the server's own additions."""
    if isinstance(api, Bedrock):
        return bedrock.shape_errors(body, "ConverseResponse")
    if isinstance(api, OpenAIChat):
        body.pop("prompt_filter_results", None)
        body["choices"][0].pop("content_filter_results", None)
        body["choices"][0]["message"].pop("reasoning", None)
    module = {Anthropic: anthropic, OpenAIResponses: responses}.get(type(api), openai)
    return mismatch(body, module.RESPONSE)


@pytest.mark.parametrize("kind", STAND_INS)
def test_replies_have_the_sdks_types_and_thinking_spends_the_limit_first(http, kind):
    with kind(CALLING) as api:
        asked = [(api.older, 512), (api.reasoning, 512), (api.reasoning, 2000)]
        bodies = [post(http, api, model, limit=limit).json() for model, limit in asked]
    said = [(reply.text, reply.thinking_tokens, reply.is_cut_off) for reply in api.replies]
    assert said == [("Looking.", 0, False), ("", 512, True), ("Looking.", 1500, False)]
    assert ["lookup" in str(body) for body in bodies] == [True, False, True]
    assert not any(departure(api, body) for body in bodies)
    assert departure(api, bodies[0] | {"usage": {}})
    assert departure(api, bodies[0] | {"extra": 1})


@pytest.mark.parametrize(
    ("kind", "statuses"),
    [
        (OpenAIChat, [401, 404, 429]),
        (OpenAIResponses, [401, 400, 429]),
        (AzureOpenAI, [401, 404, 429]),
        (Anthropic, [401, 404, 400]),
        (Bedrock, [403, 400, 403]),
        (Gemini, [400, 404, 429]),
        (OpenRouter, [401, 400, 402]),
    ],
)
def test_a_wrong_key_an_unknown_model_and_spent_credit_are_refused(http, kind, statuses):
    with kind(has_credit=False) as api:
        sent = [post(http, api, key="wrong"), post(http, api, "absent"), post(http, api)]
    assert ([each.status_code for each in sent], api.chats) == (statuses, [])


def function(**keys):
    return {"tools": [{"type": "function", "function": keys}]}


def tool_spec(**keys):
    return {"toolConfig": {"tools": [{"toolSpec": {"inputSchema": {"json": SCHEMA}, **keys}}]}}


def thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


TOOL_CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
TOOL_RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "1"}
REFUSED = {
    OpenAIChat: [
        ({"top_k": 1}, "Unrecognized request argument supplied: top_k"),
        ({"temperature": "0"}, "Invalid type for 'temperature'"),
        ({"temperature": 3}, "above maximum"),
        ({"max_tokens": True}, "Invalid type for 'max_tokens'"),
        ({"max_tokens": 20_000}, "at most 16384"),
        ({"reasoning_effort": "low"}, "supplied: reasoning_effort"),
        ({"messages": [USER | {"extra": 1}]}, "Unknown parameter: 'messages[0].extra'"),
        ({"messages": [{"role": "user"}]}, "Missing required parameter: 'messages[0].content'"),
        ({"messages": [USER | {"role": "human"}]}, "messages[0].role"),
        ({"messages": [{"role": "tool", "tool_call_id": "a", "content": ""}]}, "a response to"),
        ({"messages": [{"role": "assistant", "tool_calls": [TOOL_CALL]}, USER]}, "followed by"),
        ({"tools": []}, "empty array"),
        ({"tools": [{"type": "function", "name": "f"}]}, "tools[0].function"),
        (function(name="a b"), "does not match pattern"),
        (function(name="f", parameters={"type": "string"}), "Invalid schema for function"),
        ({"model": "gpt-5-mini", "max_tokens": 9}, "Use 'max_completion_tokens' instead"),
        ({"model": "gpt-5-mini", "temperature": 0}, "Only the default (1)"),
        ({"model": "gpt-5-mini", "logprobs": True}, "Unsupported parameter: 'logprobs'"),
    ],
    OpenAIResponses: [
        ({"max_tokens": 99}, "Unknown parameter: 'max_tokens'"),
        ({"max_output_tokens": 1}, "below minimum"),
        (function(name="f"), "tools[0].name"),
        ({"input": [{"type": "function_call_output", "call_id": "a", "output": ""}]}, "No tool"),
        ({"model": "gpt-5-mini", "temperature": 0}, "Unsupported parameter: 'temperature'"),
    ],
    AzureOpenAI: [({"model": AzureOpenAI.reasoning, "max_tokens": 9}, "max_completion_tokens")],
    Anthropic: [
        ({"seed": 1}, "seed: Extra inputs are not permitted"),
        ({"max_tokens": None}, "max_tokens: Input should be"),
        ({"temperature": None}, "temperature: Input should be"),
        ({"messages": [USER | {"role": "system"}, USER]}, "system"),
        ({"messages": [USER | {"content": ""}]}, "non-empty content"),
        ({"messages": [USER | {"content": [TOOL_RESULT]}]}, "must have a corresponding"),
        (function(name="f"), "tools.0"),
        ({"tools": [{"name": "f", "input_schema": {}}]}, "input_schema.type"),
        (thinking(2000), "must be greater than"),
        (thinking(1024) | {"temperature": 0}, "may only be set to 1"),
        ({"model": Anthropic.reasoning, "temperature": 0}, "`temperature` is deprecated"),
    ],
    Bedrock: [
        ({"max_tokens": 9}, "Unknown parameter"),
        ({"messages": [USER]}, "Invalid type"),
        ({"messages": [BLOCKS | {"role": "tool"}]}, "messages.0.role"),
        ({"messages": [BLOCKS | {"role": "assistant"}]}, "must start with a user message"),
        ({"messages": [BLOCKS, BLOCKS]}, "must alternate"),
        ({"inferenceConfig": {"temperature": 1.5}}, "inferenceConfig.temperature"),
        ({"limit": 20_000}, "exceeds the model limit of 10000"),
        (tool_spec(name="a b"), "toolSpec.name"),
        (tool_spec(name="f", description=""), "Invalid length"),
        ({"model": "anthropic.claude-sonnet-5"}, "inference profile"),
        ({"model": Bedrock.reasoning, "inferenceConfig": {"temperature": 0}}, "deprecated"),
    ],
    Gemini: [({"store": False}, "Cannot find field")],
    VLLM: [({"limit": 4096}, "maximum context length is 4096")],
    OlderServer: [({"max_completion_tokens": 9}, "extra_forbidden")],
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_bad_request_is_refused_with_the_services_words(http, kind):
    with kind() as api:
        for changes, words in REFUSED[kind]:
            response = post(http, api, **changes)
            assert (response.status_code, words in response.text) == (400, True), response.text


def test_ollama_ignores_the_newer_limit_and_gemini_counts_thinking_only_in_the_total(http):
    with Ollama() as ollama, Gemini() as gemini:
        post(http, ollama, max_completion_tokens=1)
        usage = post(http, gemini, gemini.reasoning).json()["usage"]
    assert ollama.replies[0].text == "Paris"
    assert usage == {"prompt_tokens": 2, "completion_tokens": 2, "total_tokens": 1504}


def test_a_canned_reply_goes_only_to_a_well_formed_request(http):
    with Server(lambda _: completion(PASS)) as server:
        bodies = {"model": "m", "messages": [USER]}, {"model": "m", "messages": "Hello"}
        good, bad = (http.post(f"{server.url}/v1/chat/completions", json=each) for each in bodies)
    assert (mismatch(good.json(), openai.RESPONSE), bad.status_code) == (None, 400)


def test_openais_client_works_with_each_of_its_apis():
    import openai as sdk

    with OpenAIChat(CALLING) as api, sdk.OpenAI(base_url=api.base_url, api_key=KEY) as client:
        create, tools = client.chat.completions.create, function(name="lookup", parameters=SCHEMA)
        said = create(model=api.older, messages=[USER], **tools).choices[0].message
        result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "1"}
        create(model=api.older, messages=[USER, said.to_dict(), result], **tools)
        with pytest.raises(sdk.BadRequestError) as refused:
            create(model=api.reasoning, messages=[USER], max_tokens=9)
    assert (refused.value.code, refused.value.param) == ("unsupported_parameter", "max_tokens")
    with OpenAIResponses() as api, sdk.OpenAI(base_url=api.base_url, api_key=KEY) as client:
        assert client.responses.create(model=api.reasoning, input="Hello").output_text == "Paris"
    with AzureOpenAI() as api:
        dated = sdk.AzureOpenAI(azure_endpoint=api.url, api_key=KEY, api_version="2024-10-21")
        for client in (dated, sdk.OpenAI(base_url=f"{api.url}/openai/v1", api_key=KEY)):
            with client:
                client.chat.completions.create(model=api.older, messages=[USER])
    assert [chat.model for chat in api.chats] == [api.older] * 2


def test_anthropics_client_works():
    import anthropic as sdk

    with Anthropic(CALLING) as api, sdk.Anthropic(base_url=api.url, api_key=KEY) as client:
        tools = [{"name": "lookup", "input_schema": SCHEMA}]
        asked = {"max_tokens": 2000, "messages": [USER], "tools": tools}
        said = client.messages.create(model=api.reasoning, **asked)
        with pytest.raises(sdk.NotFoundError):
            client.messages.create(model="absent", **asked)
    assert [block.type for block in said.content] == ["thinking", "text", "tool_use"]


def test_boto3_works_with_a_session_token_and_an_arn():
    with Bedrock(session_token="token") as api:
        session = boto3.Session(bedrock.ACCESS_KEY_ID, KEY, "token", bedrock.REGION)
        client = session.client("bedrock-runtime", endpoint_url=api.url)
        said = client.converse(modelId=bedrock.PROFILE_ARN, messages=[BLOCKS])
        with pytest.raises(client.exceptions.ValidationException):
            client.converse(modelId="absent", messages=[BLOCKS])
        client.close()
    assert said["output"]["message"]["content"][1] == {"text": "Paris"}


def test_a_signature_must_cover_the_key_the_region_the_service_the_path_and_the_body(http):
    body = b'{"messages": [{"role": "user", "content": [{"text": "Hello"}]}]}'

    def status(secret=KEY, service="bedrock", region=bedrock.REGION, sent=body, colon="%3A"):
        url = f"{api.url}/model/amazon.nova-lite-v1%3A0/converse"
        request = AWSRequest("POST", url, {"content-type": "application/json"}, body)
        SigV4Auth(Credentials(bedrock.ACCESS_KEY_ID, secret), service, region).add_auth(request)
        headers = dict(request.headers)
        return http.post(url.replace("%3A", colon), content=sent, headers=headers).status_code

    with Bedrock() as api:
        assert status() == 200
        assert status(secret="wrong") == status(region="eu-west-1") == 403
        assert status(service="bedrock-runtime") == status(sent=body + b" ") == 403
        assert status(colon=":") == 403
