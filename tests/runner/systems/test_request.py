"""What `system.http` sends for a case, and what its identity makes of variables."""

import asyncio
import json

import pytest
from pydantic import ValidationError

from oloproof_runner.cache.case_fields import case_fields
from oloproof_runner.cache.reuse import execution_key
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError
from support.server import Server, reply
from support.systems import blank_execution, call_once, environment_for, http, open_in, opened

UNCALLED = "http://127.0.0.1:1"
KEY = "canary-key/41"


def send(system, scenario, **variables):
    async def run():
        async with environment_for(variables=variables) as environment:
            await (await open_in(environment, system)).call(scenario, blank_execution())

    asyncio.run(run())


def test_no_value_changes_the_shape_of_a_request_or_is_expanded_again():
    value, setting = 'a/b?c=d&e#f %41é", "x": {{case.id}} ${TOKEN}', "{{input.q}}/${TOKEN}&z=1"
    template = "{{input.q}}|${SETTING}|{% raw %}{{input.q}}${SETTING}{% endraw %}"
    system = http(
        "${BASE}/é/{{input.q}}/${SETTING}?q={{input.q}}&s=${SETTING}&n={{metadata.n}}",
        headers={"X-Text": template, "X-Case": "{{ case.id }}"},
        body={"text": template, "n": "{{metadata.n}}", "all": "{{metadata}}"},
    )
    with Server(lambda call: "ok") as server:
        case = Scenario("c1", {"q": value}, "the truth", {"n": 7})
        send(system, case, BASE=f"{server.url}/v1/\n", SETTING=setting, TOKEN=KEY)
    [seen] = server.calls
    filled = f"{value}|{setting}|{{{{input.q}}}}${{SETTING}}"
    assert seen.request.url.parts == ("/", "v1", "é", value, setting)
    assert list(seen.request.query.items()) == [("q", value), ("s", setting), ("n", "7")]
    assert (seen.headers["X-Text"], seen.headers["X-Case"]) == (filled, "c1")
    assert seen.json == {"text": filled, "n": 7, "all": {"n": 7}}


@pytest.mark.parametrize(
    "url",
    [
        "{{input.url}}",
        "http://{{input.host}}/a",
        "http://127.0.0.1:{{input.port}}/a",
        "http://127.0.0.1{{input.path}}",
        "http://{{input.user}}@127.0.0.1/a",
        "${BASE}{{input.path}}",
        "http://127.0.0.1/a?{{input.name}}=1",
        "http://127.0.0.1/a?b=1&{{input.pair}}",
        "http://127.0.0.1/a#{{input.q}}",
    ],
)
def test_a_case_fills_only_a_segment_or_a_parameters_value(url):
    with pytest.raises(ValidationError, match=r"a case may not|nothing after #"):
        opened(http(url))


@pytest.mark.parametrize(
    ("url", "value"),
    [
        ("${X}/a", "127.0.0.1:1"),
        ("${X}/{{input.q}}", "http:/"),
        ("${X}/a", UNCALLED + "?b=1"),
        ("http://${X}.localhost/a", "127.0.0.1/"),
        ("http://127.0.0.1:${X}/a", "1@127.0.0.2"),
        (UNCALLED + "/a/${X}/b", ".."),
    ],
)
def test_a_variable_that_would_break_a_url_is_named_but_not_shown(url, value):
    with pytest.raises(ConfigError, match=r"system\.http\.url") as refusal:
        opened(http(url), variables={"X": value})
    assert value not in str(refusal.value) or value in ("..", "http:/")


def test_only_settings_end_reuse_and_no_value_is_in_the_record():
    system = http(
        "http://${LOGIN}:${PW}@${HOST}/${PROMPT_KEY}?key=${MAPS_KEY}&sig=${S}&m=${MODEL}",
        body={"api_key": "${A}", "auth": "${B}", "x": "${OPENAI_API_KEY}", "max_tokens": "${N}"}
        | {"token_budget": "${PASS_THRESHOLD}"},
    )
    settings = ["LOGIN", "HOST", "PROMPT_KEY", "MODEL", "N", "PASS_THRESHOLD"]
    names = [*settings, "PW", "MAPS_KEY", "S", "A", "B", "OPENAI_API_KEY"]
    one, other = (
        opened(system, variables=dict.fromkeys(names, value))
        for value in ("localhost", "127.0.0.1")
    )
    assert list(one.variable_names) == settings
    assert one.record == other.record
    assert one.record.declaration["url"].startswith("http://${HOST}/${PROMPT_KEY}?")


def test_a_key_in_the_url_or_the_body_is_masked_in_errors():
    variables = {"API_KEY": KEY, "OTHER": "canary-other"}
    with Server(lambda call: reply(400, f"{call.path} {json.dumps(call.json)}")) as server:
        system = http(server.url + "/a?k=${API_KEY}", body={"token": "${OTHER}"})
        message = call_once(system, variables=variables).error_message
    assert "/a?k=[secret]" in message
    assert "canary" not in message


def test_a_calls_key_covers_the_metadata_that_is_sent_and_no_other():
    def keys(body, *metadata):
        record = opened(http(UNCALLED, body=body)).record
        cases = (Scenario("a", "q", None, one) for one in metadata)
        return {execution_key(record.identity, case, 0, case_fields(record)) for case in cases}

    assert len(keys("{{metadata.lang}}", {"lang": "en"}, {"lang": "de"})) == 2
    assert len(keys("{{metadata.lang}}", {"lang": "en"}, {"lang": "en", "tag": 1})) == 1
    assert len(keys("{{input}}", {"lang": "en"}, {"lang": "de"})) == 1
