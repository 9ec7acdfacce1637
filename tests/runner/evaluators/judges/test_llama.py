"""Both protocols against a real server. The model is too small for its opinions to matter."""

import json
import math

import aiohttp
import pytest

from oloproof_runner.errors import ProviderError
from oloproof_runner.values.dotted_paths import pick
from support.judges import judge_once, probability_judge, rubric_judge
from support.llama import KEY, llama_server
from support.server import Server, reply

pytestmark = pytest.mark.component
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
PROVIDERS = ["openai", "anthropic"]


@pytest.fixture(scope="module")
def llama():
    with llama_server() as url:
        yield url


def relayed(llama, entry_for):
    """Judge through a relay, and return the judgment with the reply that the server gave."""
    replies = []

    async def relay(call):
        names = "authorization", "x-api-key", "anthropic-version"
        headers = {name: call.headers[name] for name in names if name in call.headers}
        async with aiohttp.request(
            "POST", llama + call.path, json=call.json, headers=headers
        ) as response:
            replies.append(await response.read())
            return reply(response.status, replies[-1])

    with Server(relay) as server:
        judgment = judge_once(entry_for(server.url), "Paris", variables=KEYS)
    return judgment, json.loads(replies[-1])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_verdict_is_read_with_its_model_and_usage(llama, provider):
    judgment = judge_once(
        rubric_judge(llama, provider=provider, max_tokens=60), "Paris", variables=KEYS
    )
    assert judgment.passed is not None, judgment.error_message
    assert judgment.served_model == "smol"
    assert (judgment.input_tokens > 100, 0 < judgment.output_tokens <= 120) == (True, True)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_cut_off_reply_and_a_long_prompt_are_missing_and_a_wrong_key_is_fatal(llama, provider):
    entry = rubric_judge(llama, provider=provider, max_tokens=2)
    judgments = [
        judge_once(entry, variables=KEYS),
        judge_once(entry, "word " * 5000, variables=KEYS),
    ]
    reasons = [judgment.reason for judgment in judgments]
    assert reasons == ["judge_cut_off", "judge_http_400"]
    with pytest.raises(ProviderError, match="credentials were not accepted"):
        judge_once(entry, variables=dict.fromkeys(KEYS, "wrong-key"))


def test_a_probability_comes_from_real_logprobs(llama):
    judgment, body = relayed(llama, probability_judge)
    top = pick(body, "choices.0.logprobs.content.0.top_logprobs")
    yes, no = (
        sum(math.exp(one["logprob"]) for one in top if one["token"].strip().lower() == word)
        for word in ("yes", "no")
    )
    assert (len(top), judgment.error_message, judgment.output_tokens) == (20, None, 1)
    assert (judgment.score, judgment.passed) == (pytest.approx(yes / (yes + no)), yes >= no)
