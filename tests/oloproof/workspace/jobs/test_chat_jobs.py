"""Chat systems, and models' headers and keys, in managed jobs."""

import pytest

from support.git import Repository
from support.jobs import bytes_under, jobs_of, set_credential
from support.providers import KEY, OpenAIChat
from support.workdir import NO_WORSE

RIGHT = {"type": "exact_match", "criterion": "right"}
CASES = [{"id": f"c{n}", "input": f"w{n}", "expected": f"w{n}"} for n in range(12)]


def model(server, **options):
    return {
        "provider": "openai",
        "model": OpenAIChat.older,
        "base_url": f"{server.url}/v1",
    } | options


def chat_project(site, config=(), **options):
    site.workdir.write("prompt.md", "Echo.\n")
    chat = model(site.app, system_prompt_file="prompt.md", user="{{input}}") | options
    usual = {"system": {"name": "app", "chat": chat}, "evaluators": [RIGHT]}
    return site.project(CASES, **usual | dict(config))


def refusal(site, workdir):
    done = workdir.cli("gate", "--cloud", "--json")
    assert (done.code, site.n_calls, jobs_of(site.workspace, site.name)) == (2, 0, [])
    return done.json["message"]


@pytest.fixture
def site(site):
    site.workspace.change(site.name, quota={})
    return site


def test_two_prompts_are_compared_with_the_workspaces_key(site):
    site.app.answer = api = OpenAIChat(lambda chat: chat.prompt * (chat.system == "Echo."))
    workdir = chat_project(site)
    workdir.policy(NO_WORSE | {"margin": 0.4})
    Repository.init(workdir.path).commit()
    assert set_credential(workdir, "OPENAI_API_KEY", KEY, "--origin", site.app.url).code == 0
    workdir.write("prompt.md", "Guess.\n")
    done = workdir.cli("gate", "--cloud", "--baseline-ref", "main")
    assert done.code == 1
    assert [chat.system for chat in api.chats] == ["Echo."] * 12 + ["Guess."] * 12
    assert KEY.encode() not in bytes_under(site.data)


def test_the_prompt_stays_here_unless_egress_lists_it(site):
    workdir = chat_project(site, {"egress": ["raw_inputs"]}, system_prompt_file="own.md")
    workdir.write("own.md", "canary-prompt")
    assert "egress_not_permitted" in refusal(site, workdir)
    assert b"canary-prompt" not in bytes_under(site.data)


def test_a_key_must_be_a_credential_for_the_models_origin(site):
    workdir = chat_project(site)
    assert "credential_not_set" in refusal(site, workdir)
    assert set_credential(workdir, "OPENAI_API_KEY", KEY).code == 0
    assert "credential_not_bound" in refusal(site, workdir)


def test_the_limits_of_a_job_hold_for_a_system_and_for_a_judge(site):
    keyless = {"provider": "vllm"}
    for options, reason in [
        ({"base_url": site.stranger.url}, "a job may not call"),
        ({"headers": {"X-Forwarded-Host": "other"}}, "reaches only the host in its URL"),
        ({"headers": {"X-Api-Key": "${WORKER_SECRET}"}}, "no credential WORKER_SECRET"),
        ({"provider": "python", "function": "app:answer", "base_url": None}, "user_python"),
        ({"provider": "bedrock", "region": "us-east-1"}, "does not use its own AWS identity"),
    ]:
        assert reason in refusal(site, chat_project(site, **keyless | options))
        judge = {"type": "rubric_judge", "criterion": "right", "rubric_text": "Is it right?"}
        evaluators = [judge | model(site.judge, **keyless | options)]
        assert reason in refusal(site, chat_project(site, {"evaluators": evaluators}, **keyless))
    workdir = chat_project(site, system_prompt_file=None, system_prompt="${TONE}", **keyless)
    assert "TONE is a setting" in refusal(site, workdir)


def test_a_quota_on_spend_needs_the_models_price(site):
    site.workspace.change(site.name, quota={"max_spend_usd": 1})
    assert "has no price (quota_spend)" in refusal(site, chat_project(site, provider="vllm"))
