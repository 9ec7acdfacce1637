import asyncio
import io
import json
import os
from contextlib import AsyncExitStack
from itertools import cycle
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from oloproof_runner.egress import Egress
from oloproof_runner.engine.interface import Listener
from oloproof_runner.errors import ConfigError, OloproofError
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.records import Execution
from oloproof_runner.service.permissions import Permissions
from oloproof_runner.service.sessions import SessionFactory
from oloproof_runner.settings import Settings
from oloproof_runner.systems.http import auth
from support.jobs import bytes_under
from support.oauth import SECRET, VARIABLES, OAuthApi, oauth2
from support.server import Server, in_turn, refusing_port, reply
from support.systems import call, call_once, environment_for, http, open_in, opened, outcome
from support.workdir import RIGHT, rows

UNCALLED = "http://127.0.0.1:1"
REFUSED = ("ERROR", "http_401")


def run_pool(server, inputs, workers=8, variables=VARIABLES, **grant):
    """Call the system as the engine does. Equal inputs are replicates of one case."""

    async def run():
        async with environment_for(variables=variables) as environment:
            system = await open_in(environment, http(server.url, auth=oauth2(server.url, **grant)))
            waiting, executions = iter(enumerate(inputs)), [None] * len(inputs)

            async def work():
                for index, given in waiting:
                    executions[index] = await call(system, given, str(given))

            await asyncio.gather(*(work() for _ in range(workers)))
            return executions

    return asyncio.run(run())


def failure(action, exit_code=2):
    """Return the error's text for a terminal, having checked the one for a log."""
    with pytest.raises(OloproofError) as caught:
        action()
    text = caught.value.text(list(Egress))
    assert (caught.value.exit_code, " says: " in str(caught.value)) == (exit_code, False)
    assert "canary" not in text
    return text


@pytest.mark.parametrize("method", ["header", "body"])
def test_one_token_serves_every_call(method):
    api = OAuthApi(method=method, expires_in=3600)
    asked = {"scope": "a b", "audience": "api://${APP}", "parameters": {"resource": "r&s"}}
    variables = {**VARIABLES, "APP": "search"}
    with Server(api) as server:
        executions = run_pool(server, range(20), 8, variables, send_secret_in=method, **asked)
    assert list(map(outcome, executions)) == list(range(20))
    [form] = api.grants
    assert (form["scope"], form["audience"], form["resource"]) == ("a b", "api://search", "r&s")


@pytest.mark.parametrize(("workers", "uses"), [(1, 7), (8, 25), (32, 10)])
def test_an_expired_token_is_refreshed_once_and_costs_no_attempt(workers, uses):
    api = OAuthApi(uses=uses)
    with Server(api) as server:
        executions = run_pool(server, range(60), workers)
    assert list(map(outcome, executions)) == list(range(60))
    assert len(api.grants) == -(-60 // uses)
    assert {(one.attempts, one.retry_causes) for one in executions} == {(1, None)}


def test_a_cured_401_is_not_latency():
    async def run():
        async with environment_for(variables=VARIABLES) as environment:
            system = await open_in(environment, http(server.url, auth=oauth2(server.url)))
            real = system._client.send

            async def send(*arguments, **options):
                response = await real(*arguments, **options)
                response.elapsed_ms = response.status
                return response

            system._client.send = send
            return [(await call(system, n, str(n))).latency_ms for n in range(2)]

    with Server(OAuthApi(uses=1)) as server:
        assert asyncio.run(run()) == [200, 200]
    assert len(server.calls) == 5


@pytest.mark.parametrize("expires_in", [100, "100"])
def test_a_token_is_replaced_before_it_expires(expires_in, monkeypatch):
    def answer(call):
        clock.monotonic = lambda: 46 * (call.json + 1)
        return call.json

    monkeypatch.setattr(auth, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    with Server(OAuthApi(answer, expires_in=expires_in)) as server:
        run_pool(server, range(3), 1)
    assert [one.path for one in server.calls] == ["/token", "/", "/", "/token", "/"]


async def refuse_negatives(call):
    if call.json < 0:
        return reply(401, "not this one")
    await asyncio.sleep(0.005)
    return call.json


@pytest.mark.parametrize(
    ("workers", "inputs", "most_tokens"),
    [
        (1, [-1, -1, 1, -1, -1, -1, -1], 8),
        (8, [-1 if n % 20 == 0 else n for n in range(80)], 3),
        (8, [-n if n % 10 == 1 else n for n in range(100)], 4),
        (32, range(-8, 20), 8),
    ],
)
def test_cases_that_are_always_refused_cost_only_themselves(workers, inputs, most_tokens):
    api = OAuthApi(refuse_negatives)
    with Server(api) as server:
        executions = run_pool(server, inputs, workers)
    assert list(map(outcome, executions)) == [REFUSED if n < 0 else n for n in inputs]
    assert len(api.grants) <= most_tokens


def test_an_expiry_is_still_cured_beside_such_a_case():
    with Server(OAuthApi(refuse_negatives, uses=25)) as server:
        executions = run_pool(server, range(-1, 80))
    assert list(map(outcome, executions)) == [REFUSED, *range(80)]


@pytest.mark.parametrize(("workers", "n_good"), [(1, 0), (8, 0), (8, 30)])
def test_new_tokens_that_are_refused_end_the_run(workers, n_good):
    def answer(call):
        return call.json if call.json < n_good else reply(401, call.headers["Authorization"])

    api = OAuthApi(answer)
    with Server(api) as server:
        text = failure(lambda: run_pool(server, range(1000), workers))
    assert "answered HTTP 401 to a new token" in text
    assert "The system says: Bearer [secret]" in text
    assert len(api.grants) <= 11
    assert len(server.calls) < n_good + 120


def test_tokens_that_another_process_revokes_before_their_use_lose_no_case():
    def answer(call):
        granted = api(call)
        if call.path == "/token" and next(is_revoked):
            api(call)
        return granted

    api, is_revoked = OAuthApi(uses=10), cycle([True] * 4 + [False])
    with Server(answer) as server:
        assert list(map(outcome, run_pool(server, range(30)))) == list(range(30))


def test_runs_in_one_process_share_a_token_and_mask_each_others():
    async def opened_run(stack, variables=VARIABLES):
        environment = await stack.enter_async_context(environment_for(variables=variables))
        return await open_in(environment, http(server.url, auth=oauth2(server.url)))

    async def run():
        async with AsyncExitStack() as stack:
            both = [await opened_run(stack), await opened_run(stack)]
            assert [outcome(await call(both[n % 2], n, str(n))) for n in range(8)] == [*range(8)]
            assert len(api.grants) == 2
            with pytest.raises(ConfigError, match="invalid_client"):
                await call(await opened_run(stack, {"CLIENT_PW": "another"}), 0)
        async with AsyncExitStack() as stack:
            return await call(await opened_run(stack), -1)

    api = OAuthApi(lambda c: reply(400, "canary-token-1.") if c.json < 0 else c.json, uses=5)
    with Server(api) as server:
        assert (asyncio.run(run()).error_message, len(api.grants)) == ("HTTP 400: [secret]", 3)


def test_a_wrong_secret_ends_the_run_after_one_request():
    with Server(OAuthApi()) as server:
        text = failure(lambda: run_pool(server, range(9), 8, {"CLIENT_PW": "wrong canary"}))
    assert "HTTP 401 (invalid_client)" in text and "Check client_id and client_secret" in text
    assert "'[secret]'" in text
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("answer", "words", "n_requests"),
    [
        (lambda _: {"id_token": "canary"}, "has no access_token", 1),
        (lambda _: {"access_token": "canary\r\nX: 1"}, "has no access_token", 1),
        (lambda _: reply(200, "access_token=canary"), "has no access_token", 1),
        (lambda _: reply(307, location="/other?t=canary"), "redirect to /other", 1),
        (lambda _: reply(429, retry_after="9999"), "http_429", 1),
        (lambda _: reply(503), "http_503", 4),
    ],
)
def test_a_token_endpoint_that_gives_no_token(answer, words, n_requests):
    with Server(answer) as server:
        assert words in failure(lambda: run_pool(server, range(9)), 5 if "http_" in words else 2)
    assert len(server.calls) == n_requests


def test_a_token_endpoint_that_is_not_there():
    with refusing_port() as port:
        server = SimpleNamespace(url=f"http://127.0.0.1:{port}")
        assert "ended in connection_error" in failure(lambda: run_pool(server, [1]), 5)


def test_a_token_endpoint_that_goes_down_is_waited_for():
    api = OAuthApi(uses=1)
    with Server(in_turn(*[api] * 3, *[lambda _: reply(503)] * 6, api)) as server:
        assert list(map(outcome, run_pool(server, range(2), 1))) == [0, 1]


def test_the_secret_and_the_tokens_are_masked_when_echoed():
    async def run():
        async with environment_for(variables=VARIABLES) as environment:
            # As in a managed job whose credential was replaced.
            environment.secrets.merge_into(of_the_engine)
            system = await open_in(environment, http(server.url, auth=oauth2(server.url)))
            return [await call(system, n, str(n)) for n in range(2)]

    def echo(_):
        return reply(400, " ".join([SECRET, *(c.headers["Authorization"] for c in server.calls)]))

    of_the_engine = Secrets()
    with Server(OAuthApi(echo, uses=1)) as server:
        last = asyncio.run(run())[-1]
    assert set(last.error_message.split()) == {"HTTP", "400:", "Basic", "Bearer", "[secret]"}
    assert of_the_engine.scrub(f"{SECRET} canary-token-1. canary-token-2.") == " ".join(
        ["[secret]"] * 3
    )


def test_the_identity_has_the_caller_but_not_the_secret():
    def system(variables=VARIABLES, **grant):
        return opened(http(UNCALLED, auth=oauth2(UNCALLED, **grant)), variables=variables)

    first = system()
    rotated = system({"NEW": "other"}, client_secret="${NEW}", send_secret_in="body")
    assert first.record == rotated.record
    assert first.variable_names == rotated.variable_names == []
    others = [system(scope="admin"), system(client_id="x"), opened(http(UNCALLED))]
    assert len({one.record.identity for one in [first, *others]}) == 4
    assert system({**VARIABLES, "ID": "a"}, client_id="${ID}").variable_names == ["ID"]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({}, "exactly one of"),
        ({"command": ["a"], **oauth2(UNCALLED)}, "exactly one of"),
        ({"command": "gcloud auth"}, "no shell reads it"),
        ({"command": ["a"], "header": "Host"}, "cannot carry a token"),
        ({"command": ["a"], "scheme": "a\nb"}, "one word"),
        (oauth2(UNCALLED, client_secret="plain"), "must name a variable"),
        (oauth2("http://user:pw@127.0.0.1:1"), "holds a user"),
        (oauth2("ftp://127.0.0.1:1"), "not an HTTP URL"),
        (oauth2(UNCALLED, parameters={"client_secret": "x"}), "remove it here"),
    ],
)
def test_bad_options(written, words):
    with pytest.raises(ValidationError, match=words):
        opened(http(UNCALLED, auth=written))


def test_bad_options_that_show_when_the_system_opens():
    with pytest.raises(ConfigError, match="sets Authorization, and so does"):
        opened(http(UNCALLED, auth={"command": ["a"]}, headers={"authorization": "x"}))
    with pytest.raises(ConfigError, match="token_url: not an HTTP URL"):
        opened(http(UNCALLED, auth=oauth2("${IDP}")), variables={**VARIABLES, "IDP": "x"})


def by_script(folder, script, url=UNCALLED, arguments=(), **options):
    (folder / "token").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "token").chmod(0o700)
    system = http(url, auth={"command": ["./token", *arguments], **options})
    variables = {"PATH": os.environ["PATH"], "WHO": "a b", "OLOPROOF_SERVICE_TOKEN": "ours"}
    return call_once(system, root=folder, variables=variables)


def test_a_command_is_run_again_after_a_401(tmp_path):
    script = 'echo "$# $1|$2|$OLOPROOF_SERVICE_TOKEN" >> runs; echo "token-$(wc -l < runs)"'
    with Server(lambda c: "in" if c.headers["X-Token"] == "token-2" else reply(401)) as server:
        arguments = ["${WHO}", "*; `x`"]
        execution = by_script(tmp_path, script, server.url, arguments, header="X-Token", scheme="")
    assert (outcome(execution), execution.attempts) == ("in", 1)
    assert (tmp_path / "runs").read_text() == "2 a b|*; `x`|\n" * 2


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo canary; echo run login, canary >&2; exit 3", "3\nThe command says: run login, [se"),
        ("echo 'Bearer canary token=canary canary0123456789abc' >&2; exit 1", "Bearer [secret]"),
        ("true", "printed no token"),
        ("echo Token: canary", "must print the token alone"),
        ("""echo '{"t":"canary"}'""", "must print the token alone"),
        ("kill -9 $$", "ended by signal 9"),
    ],
)
def test_a_command_that_fails(tmp_path, script, words):
    assert words in failure(lambda: by_script(tmp_path, script))


def test_a_command_has_a_time_limit(tmp_path):
    text = failure(lambda: by_script(tmp_path, "echo canary; sleep 60", timeout_s=0.1))
    assert "did not end within 0.1 s" in text


def test_a_missing_program_shows_only_when_a_call_needs_it():
    system = http(UNCALLED, auth={"command": ["./no-such-program"]})
    assert opened(system).record.identity
    assert "cannot be run (No such file" in failure(lambda: call_once(system))


def test_a_gate_outlives_its_tokens_and_stores_none(workdir, monkeypatch):
    def answer(call):
        return {"answer": call.json["q"], "seen": call.headers["Authorization"]}

    monkeypatch.setenv("CLIENT_PW", SECRET)
    with Server(OAuthApi(answer, uses=25)) as server:
        system = {"name": "app", **http(server.url, auth=oauth2(server.url))}
        workdir.project(rows(60), system=system)
        assert (workdir.cli("check", "--no-call").code, server.calls) == (0, [])
        done = workdir.cli("gate")
    seen = [x.output["seen"] for x in workdir.store.run("latest").records() if type(x) is Execution]
    assert (done.code, seen) == (0, ["Bearer [secret]"] * 60)
    assert b"canary" not in bytes_under(workdir.path)


@pytest.mark.parametrize(
    ("written", "words"),
    [({"command": ["true"]}, "runs no command"), (oauth2(UNCALLED), "may not read CLIENT_PW")],
)
def test_a_runner_service_keeps_its_limits(workdir, monkeypatch, written, words):
    async def start():
        sessions = SessionFactory(workdir.store, Settings(), Permissions([workdir.path], ["A"]), "")
        async with sessions.open(io.BytesIO(json.dumps(request).encode()), Listener()):
            pass

    monkeypatch.setenv("CLIENT_PW", SECRET)
    system = {"name": "app", **http(UNCALLED, auth=written)}
    config = {"project": "demo", "evaluators": [RIGHT], "system": system}
    request = {"config": config, "cases": rows(1), "root": str(workdir.path)}
    with pytest.raises(ConfigError, match=words):
        asyncio.run(start())
