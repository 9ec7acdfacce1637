import asyncio
import json

import pytest
from pydantic import ValidationError

from oloproof_runner.errors import ConfigError, OptionError, ProviderError
from support.judges import (
    FAIL,
    PASS,
    build,
    completion,
    judge_once,
    message,
    part,
    prompt_of,
    rubric_judge,
)
from support.server import Server, hang_up, in_turn, refusing_port, reply

KEYS = {"OPENAI_API_KEY": "openai-key", "ANTHROPIC_API_KEY": "anthropic-key", "OWN": "own-key-1"}
PRICING = [{"model": "m", "input_per_mtok": 2, "output_per_mtok": 10}]
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


def asked(answer, options=None, **environment):
    with Server(answer if callable(answer) else lambda _: answer) as server:
        entry = rubric_judge(server.url, **options or {})
        return judge_once(entry, **{"variables": KEYS} | environment), server.calls


def test_the_openai_protocol():
    judgment, [call] = asked(completion(PASS, usage=USAGE), {"provider": "openai"}, pricing=PRICING)
    assert (call.path, call.headers["authorization"]) == (
        "/v1/chat/completions",
        "Bearer openai-key",
    )
    sent = [{"role": "user", "content": prompt_of(call)}]
    assert call.json == {"model": "m", "messages": sent, "temperature": 0, "max_tokens": 512}
    assert "\nRubric:\nPass good answers.\n" in prompt_of(call)
    parts = [part(call, title) for title in ("Input", "Expected", "Output")]
    assert parts == ["a question", "the truth", "an answer"]
    # Where the published tool's stand-in judge cuts the prompt.
    assert 'Expected:\n"the truth"\n\nOutput:\n"an answer"\n\nReturn exactly' in prompt_of(call)
    assert (judgment.passed, judgment.rationale, judgment.served_model) == (True, "clear", "m-1")
    assert (judgment.input_tokens, judgment.output_tokens, judgment.cost_usd) == (1000, 100, 0.003)


def test_the_anthropic_protocol():
    cached = {"cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    body = message(FAIL, usage={"input_tokens": 1, "output_tokens": 7, **cached})
    body["content"].insert(0, {"type": "thinking", "thinking": PASS, "text": PASS})
    judgment, [call] = asked(body, {"provider": "anthropic"})
    assert (call.path, call.headers["x-api-key"]) == ("/v1/messages", "anthropic-key")
    assert (call.headers["anthropic-version"], "authorization" in call.headers) == ("2023-06-01", 0)
    assert (judgment.passed, judgment.served_model) == (False, "c-1")
    assert (judgment.input_tokens, judgment.output_tokens, judgment.cost_usd) == (321, 7, None)


REFUSAL = {"choices": [{"message": {"content": None, "refusal": "No."}}]}


@pytest.mark.parametrize(
    ("provider", "answer", "reason", "n_calls"),
    [
        ("openai", completion(PASS, finish_reason="length"), "cut_off", 3),
        ("openai", completion(PASS, finish_reason="content_filter"), "refused", 1),
        ("openai", REFUSAL, "refused", 1),
        ("openai", completion(None), "empty_reply", 2),
        ("openai", completion("Looks decent."), "unreadable", 2),
        ("openai", {"error": "busy"}, "bad_reply", 1),
        ("openai", [], "bad_reply", 1),
        ("openai", lambda _: reply(200, "<html>"), "not_json", 1),
        ("openai", lambda _: reply(200, " " * 2001), "too_large", 1),
        ("openai", lambda _: reply(400), "http_400", 1),
        ("openai", lambda _: reply(429), "http_429", 4),
        ("openai", lambda _: reply(429, retry_after="3600"), "http_429", 1),
        ("openai", lambda call: reply(307, location=call.path), "redirect", 1),
        ("openai", hang_up, "connection", 4),
        ("anthropic", lambda _: reply(529), "http_529", 4),
        ("anthropic", message(PASS, stop_reason="max_tokens"), "cut_off", 3),
        ("anthropic", message(PASS, stop_reason="pause_turn"), "cut_off", 1),
        ("anthropic", message(PASS, stop_reason="refusal"), "refused", 1),
        ("anthropic", completion(PASS), "bad_reply", 1),
    ],
)
def test_what_is_no_whole_answer_is_missing(provider, answer, reason, n_calls):
    judgment, calls = asked(answer, {"provider": provider}, settings={"max_response_bytes": 2000})
    assert (judgment.status, judgment.passed) == ("ERROR", None)
    assert (judgment.reason, len(calls)) == (f"judge_{reason}", n_calls)


def test_a_silent_or_absent_server_is_missing():
    silent, _ = asked(lambda _: asyncio.sleep(60), {"timeout_s": 0.05})
    with refusing_port() as port:
        absent = judge_once(rubric_judge(f"http://127.0.0.1:{port}"))
    assert (silent.reason, absent.reason) == ("judge_timeout", "judge_connection")


def test_an_unreadable_reply_is_asked_for_again_and_both_are_paid_for():
    first, second = completion("Hm.", "old", usage=USAGE), completion(FAIL, "new", usage=USAGE)
    judgment, _ = asked(in_turn(lambda _: first, lambda _: second))
    assert (judgment.passed, judgment.served_model, judgment.input_tokens) == (False, "new", 2000)


def test_retry_after_is_honoured():
    busy = in_turn(lambda _: reply(429, retry_after_ms="300"), lambda _: completion(PASS))
    judgment, (first, second) = asked(busy)
    assert (judgment.passed, second.at - first.at >= 0.3) == (True, True)


@pytest.mark.parametrize(
    "error",
    [{"type": "insufficient_quota"}, {"details": {"error_code": "enforced_spend_limit_reached"}}],
)
def test_a_spent_quota_ends_the_run_at_once(error):
    with Server(lambda _: reply(429, json.dumps({"error": error}))) as server:
        with pytest.raises(ConfigError, match=r"insufficient_quota|enforced_spend_limit_reached"):
            judge_once(rubric_judge(server.url))
        assert len(server.calls) == 1


@pytest.mark.parametrize("name", ["The customer's card is 4111", "openai-key", "a > b"])
def test_a_served_models_name_cannot_carry_content_or_a_key(name):
    judgment, _ = asked(completion(PASS, name))
    assert judgment.served_model.startswith("sha256:")


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ({"provider": "openai"}, {"ANTHROPIC_API_KEY": "anthropic-key"}),
        ({"provider": "anthropic"}, {"OPENAI_API_KEY": "openai-key", "ANTHROPIC_API_KEY": ""}),
        ({"api_key_env": "ABSENT"}, KEYS),
        ({"api_key_env": "OWN"}, {"OWN": "two\nlines"}),
    ],
)
def test_without_its_own_key_a_judge_calls_nothing(options, variables):
    with Server(lambda _: completion(PASS)) as server, pytest.raises(ProviderError) as raised:
        judge_once(rubric_judge(server.url, **options), variables=variables)
    assert (raised.value.cause, server.calls) == ("key", [])
    assert "lines" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "variables", "sent"),
    [
        ({}, {}, None),
        ({}, KEYS, "Bearer openai-key"),
        ({"api_key_env": "OWN"}, {"OWN": "own-key-1\n"}, "Bearer own-key-1"),
    ],
)
def test_the_key_that_a_loopback_server_gets(options, variables, sent):
    _, [call] = asked(completion(PASS), options, variables=variables)
    assert call.headers.get("authorization") == sent


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        (None, "OPENAI_API_KEY"),
        ("https://API.openai.com:443/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.models.example/v1", None),
        ("https://api.anthropic.com/v1", None),
        ("http://127.0.0.1.models.example/v1", None),
    ],
)
def test_the_default_key_is_for_its_own_provider(url, variable):
    assert build(rubric_judge("", base_url=url)).key_variable == variable


def test_a_proxy_is_used_but_never_for_loopback(monkeypatch):
    with Server(lambda _: completion(FAIL)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        direct, _ = asked(completion(PASS))
        # Not loopback by its spelling, yet it could not leave the machine.
        judge_once(rubric_judge("http://0.0.0.0:9"), variables=KEYS)
    [call] = proxy.calls
    assert (direct.passed, call.path) == (True, "http://0.0.0.0:9/v1/chat/completions")
    assert "authorization" not in call.headers


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"provider": "openai", "base_url": "https://models.example/v1"}, "api_key_env"),
        ({"provider": "anthropic", "base_url": "https://api.openai.com/v1"}, "api_key_env"),
        ({"base_url": None, "api_key_env": "ANTHROPIC_API_KEY"}, "would send ANTHROPIC_API_KEY"),
        ({"base_url": "http://api.openai.com/v1", "api_key_env": "ANTHROPIC_API_KEY"}, "would"),
        ({"base_url": "https://eu.api.openai.com/v1", "api_key_env": "ANTHROPIC_API_KEY"}, "would"),
        ({"base_url": "https://api.anthropic.com.:8443", "api_key_env": "OPENAI_API_KEY"}, "would"),
        ({"base_url": "https://me:word@models.example"}, "must not have a user"),
        ({"base_url": "localhost:8080"}, "not an HTTP URL"),
        ({"base_url": "https://\uff41pi.openai.com", "api_key_env": "OWN"}, "not an HTTP URL"),
        ({"rubric_file": "rubric.md"}, "both"),
        ({"rubric_text": None}, "no rubric"),
    ],
)
def test_unsound_options_are_refused(options, said):
    with pytest.raises(ValidationError, match=said):
        build(rubric_judge("http://127.0.0.1:9", **options))


def test_a_version_covers_what_can_change_a_verdict_and_no_more(tmp_path):
    def version(**options):
        return (
            build(rubric_judge("http://127.0.0.1:9", **options)).with_files(tmp_path).version_of()
        )

    (tmp_path / "rubric.md").write_bytes(b"\xef\xbb\xbfPass good answers.\r\n")
    same = [
        {"criterion": "other", "timeout_s": 5, "api_key_env": "OWN", "temperature": 0},
        {"rubric_text": None, "rubric_file": "rubric.md"},
        {"base_url": "http://localhost:10/v1"},
    ]
    changed = [
        {"rubric_text": "x"},
        {"model": "x"},
        {"temperature": 1},
        {"base_url": "http://[::1]"},
        {"base_url": "http://judge.invalid:9/v1"},
    ]
    assert [version(**one) == version() for one in same + changed] == [True] * 3 + [False] * 5


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_rubric_in_another_encoding_is_named_so(tmp_path, encoding):
    (tmp_path / "rubric.md").write_text("Pass good answers.", encoding)
    entry = rubric_judge("http://127.0.0.1:9", rubric_text=None, rubric_file="rubric.md")
    with pytest.raises(OptionError, match="it is not UTF-8 text"):
        build(entry).with_files(tmp_path)
