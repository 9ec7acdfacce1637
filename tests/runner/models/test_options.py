import pytest
from pydantic import ValidationError

from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.judges.base import judge_variables
from support.judges import PASS, build, completion, judge_once, probability_judge, rubric_judge
from support.server import Server, reply
from support.workdir import rows

VARIABLES = {"GATEWAY": "gateway-secret-1", "WHO": "ci", "OPENAI_API_KEY": "openai-key"}
NOWHERE = "http://127.0.0.1:9"


def sent(answer=lambda _: dict(completion(PASS)), variables=VARIABLES, **options):
    with Server(answer) as server:
        judgment = judge_once(rubric_judge(server.url, **options), variables=variables)
    return judgment, server.calls[-1]


def test_headers_query_and_parameters_are_sent():
    _, call = sent(
        headers={"X-Gateway-Key": "${GATEWAY}", "user-agent": "ours", "X-Retries": 0},
        query={"route": "a&b=c #é", "v": 2},
        parameters={"metadata": {"by": "${WHO}"}, "seed": 7, "temperature": None},
    )
    names = "X-Gateway-Key", "User-Agent", "X-Retries"
    assert [call.headers.getall(name) for name in names] == [["gateway-secret-1"], ["ours"], ["0"]]
    assert dict(call.request.query) == {"route": "a&b=c #é", "v": "2"}
    added = {key: value for key, value in call.json.items() if key not in ("model", "messages")}
    assert added == {"max_tokens": 512, "metadata": {"by": "ci"}, "seed": 7}


@pytest.mark.parametrize("provider", ["openai", "azure_openai", "anthropic"])
def test_a_header_can_take_the_place_of_the_key(provider):
    options = {"provider": provider, "headers": {"authorization": "Token ${GATEWAY}"}}
    _, call = sent(variables={"GATEWAY": "gateway-secret-1"}, **options)
    assert call.headers.getall("Authorization") == ["Token gateway-secret-1"]


@pytest.mark.parametrize("key", ["headers", "query", "parameters"])
def test_an_echoed_secret_is_masked(key):
    options = {key: {"api_key": "${GATEWAY}"}, "attempts": 1}
    judgment, _ = sent(lambda _: reply(500, "got gateway-secret-1"), **options)
    assert judgment.error_message == "HTTP 500: got [secret]"


@pytest.mark.parametrize("key", ["headers", "query", "parameters"])
def test_an_unset_variable_is_named_before_any_call(key):
    with pytest.raises(ConfigError, match="ABSENT is not set"):
        judge_once(rubric_judge(NOWHERE, **{key: {"user": "${ABSENT}"}}))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        *(
            ({"parameters": {key: 2}}, f"cannot set {key}")
            for key in ("model", "Model", "messages", "system", "stream", "n")
        ),
        ({"parameters": {"max_completion_tokens": 9}, "max_tokens": 9}, "keep one"),
        ({"headers": {"Host": "other.example"}}, "remove it"),
        ({"headers": {"X Y": "1"}}, "not a valid header name"),
        ({"headers": {"a": "1", "A": "2"}}, "letter case"),
        ({"headers": {"Authorization": "Bearer abc"}}, "holds a secret"),
        ({"query": {"key": "abc"}}, "holds a secret"),
        ({"parameters": {"extra": {"aws_session_token": "abc"}}}, "holds a secret"),
        ({"parameters": {"reasoning": {"effort": "${E}"}}}, "write its value"),
        ({"parameters": {"tools": [{"user": "${E}"}]}}, "write its value"),
        ({"headers": {"x-portkey-provider": "${E}"}}, "write its value"),
        ({"query": {"api-version": "${E}"}}, "write its value"),
        ({"base_url": None, "query": {"key": "${ANTHROPIC_API_KEY}"}}, "would send"),
    ],
)
def test_unsound_options_are_refused(options, said):
    with pytest.raises(ValidationError, match=said):
        build(rubric_judge(NOWHERE, **options))


def test_a_version_covers_the_settings_and_no_credential():
    def version(**options):
        return build(rubric_judge(NOWHERE, **options)).version_of()

    same = [
        {"headers": {}, "query": {}, "parameters": {}},
        {"headers": {"Helicone-Auth": "Bearer ${A}"}, "query": {"subscription-key": "${B}"}},
        {"attempts": 2, "rate_limit": {"requests_per_minute": 9}, "max_retry_wait_s": 1},
    ]
    changed = [
        {"headers": {"x-portkey-provider": "a"}},
        {"headers": {"x-portkey-provider": "b"}},
        {"headers": {"X-Routing-Key": "a"}},
        {"query": {"api-version": "1"}},
        {"parameters": {"reasoning_effort": "low"}},
        {"parameters": {"eos_token": "a", "prompt_cache_key": "b"}},
    ]
    assert {version(**one) for one in same} == {version()}
    assert len({version(**one) for one in [{}, *changed]}) == 1 + len(changed)
    assert version(parameters={"a": 1, "b": 2}) == version(parameters={"b": 2, "a": 1})


def test_a_version_is_the_same_in_any_region_and_for_either_way_to_write_an_api_version():
    def version(**options):
        return build(rubric_judge(NOWHERE, **options)).version_of()

    bedrock, azure = {"provider": "bedrock", "base_url": None}, {"provider": "azure_openai"}
    assert version(**bedrock) == version(**bedrock, region="eu-west-3")
    dated = version(**azure, api_version="2024-10-21")
    assert version(**azure) != dated == version(**azure, query={"api-version": "2024-10-21"})


def test_a_new_key_or_caller_keeps_the_judgments(workdir, monkeypatch):
    with Server(lambda _: completion(PASS)) as server:
        headers = {"X-Key": "${A}", "OpenAI-Project": "${A}", "X-Gateway": "${A_SECRET}"}
        workdir.project(rows(2), evaluators=[rubric_judge(server.url, headers=headers)])
        workdir.policy({"id": "floor", "metric": "good", "min": 0.5})
        for value in ("first-value", "next-value"):
            monkeypatch.setenv("A", value)
            monkeypatch.setenv("A_SECRET", value)
            assert (workdir.cli("run").code, len(server.calls)) == (3, 2)


def test_the_variables_of_every_stage_and_classifier_are_listed():
    first = probability_judge(NOWHERE, provider="ollama", query={"user": "${A}"})
    then = rubric_judge(NOWHERE, provider="gemini", parameters={"token": ["${B}"]})
    cascade = {"type": "cascade", "first": first, "then": then, "escalate_between": [0, 1]}
    classifier = {"type": "model_classifier", "model": "m", "base_url": NOWHERE, "label": "ok"}
    classifier |= {"min_score": 0.5, "api_key_env": "C", "headers": {"auth": "${D}"}}
    judges = [build(one | {"criterion": "good"}) for one in (cascade, classifier)]
    assert judge_variables(judges) == ["A", "GEMINI_API_KEY", "B", "C", "D"]
