import asyncio
import json
import ssl
import subprocess
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import replace

import httpx
import pytest
from aiohttp.test_utils import TestClient, TestServer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from oloproof.collector.content import read_content
from oloproof.collector.service import Collector
from oloproof.workspace.review import case_tokens
from oloproof_runner.records import CaseRecord, Execution
from oloproof_runner.store import Store
from oloproof_server.routes import HttpError
from support.review import RUBRIC, cases, collecting

ORIGIN = "https://workspace.test"


def case_token(team):
    """Return the workspace's token for a case that the judge failed, and what it says."""
    team.suite([{"id": "only", "input": {"q": "too\u202e bad", "n": 2**70}}])
    team.hold_policy()
    _, text = team.visitor().next_case(team.draw(team.push(), 1))
    return text, case_tokens.CaseToken.model_validate_json(urlsafe_b64decode(text)[64:])


def test_collect_serves_the_tokens_case_over_tls_to_one_origin(team, tmp_path):
    text, token = case_token(team)
    assert 0 < token.expires_at - time.time() <= 120
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*making.split(), *names], check=True, capture_output=True)
    signed = urlsafe_b64decode(text)
    edited = urlsafe_b64encode(signed.replace(b'"slot":0', b'"slot":1')).decode()

    with (
        collecting(team.workdir, "--certfile", cert, "--keyfile", key) as url,
        httpx.Client(base_url=url, verify=ssl.create_default_context(cafile=cert)) as client,
    ):

        def ask(token=text, origin=team.workspace.url, method="GET"):
            headers = {"Authorization": f"Bearer {token}"} | ({"Origin": origin} if origin else {})
            return client.request(method, case_tokens.CASE_PATH, headers=headers)

        answer = ask()
        strangers = [ask(origin=o, method=m) for o in (ORIGIN, None) for m in ("GET", "OPTIONS")]
        assert [ask(token).status_code for token in ("x", edited, text[:-9])] == [401] * 3

    assert answer.json() == {
        "standard": RUBRIC,
        "parts": {
            "input": f'{{\n  "q": "too\\u202e bad",\n  "n": {2**70}\n}}',
            "output": '{\n  "answer": "too\\u202e bad"\n}',
        },
    }
    assert answer.headers["Access-Control-Allow-Origin"] == team.workspace.url
    assert answer.headers["Cache-Control"] == "no-store"
    assert {(s.status_code, s.headers.get("Access-Control-Allow-Origin")) for s in strangers} == {
        (403, None)
    }


def test_a_case_token_expires_and_a_restarted_workspace_is_followed(team):
    _, token = case_token(team)
    keys = [Ed25519PrivateKey.generate()]
    collector = Collector(team.workdir.store, ORIGIN, lambda: keys[-1].public_key())

    async def statuses():
        async with TestClient(TestServer(collector.application())) as client:

            async def ask(token, key):
                headers = {
                    "Origin": ORIGIN,
                    "Authorization": f"Bearer {case_tokens.sign(token, key)}",
                }
                async with client.get(case_tokens.CASE_PATH, headers=headers) as answer:
                    return answer.status

            old = token.model_copy(update={"expires_at": int(time.time())})
            found = [await ask(token, keys[0]), await ask(old, keys[0])]
            keys.append(Ed25519PrivateKey.generate())
            return [*found, await ask(token, keys[1]), await ask(token, keys[0])]

    assert asyncio.run(statuses()) == [200, 401, 200, 401]


def test_only_the_content_that_was_judged_is_shown(team, tmp_path):
    _, token = case_token(team)
    stored = team.workdir.store.run("latest")

    def refusal(store=team.workdir.store, **changes):
        with pytest.raises(HttpError) as refused:
            read_content(store, token.model_copy(update=changes))
        return refused.value.status

    def copy_with(name, kind, **changes):
        store = Store(tmp_path / name)
        records = (replace(r, **changes) if isinstance(r, kind) else r for r in stored.records())
        store.import_run(stored.run, list(records))
        return store

    assert read_content(copy_with("same", Execution), token).standard == RUBRIC
    assert refusal(copy_with("output", Execution, output_json='{"answer":"better"}')) == 409
    assert refusal(copy_with("row", CaseRecord, row_json=json.dumps(["only", "easier"]))) == 409
    assert refusal(copy_with("redacted", Execution, output_json=None)) == 404
    assert refusal(slot=1) == 409
    others = [{"project": "other"}, {"run_id": "latest"}, {"run_id": "run_0"}, {"criterion": "x"}]
    assert [refusal(**changes) for changes in others] == [404] * 4


def test_collect_names_what_keeps_it_from_starting(team, monkeypatch, tmp_path):
    def refusal(*options):
        done = team.workdir.cli("collect", "--port", "0", *options)
        assert done.code == 2
        return done.err

    team.suite(cases(1))
    assert "there is no run" in refusal()
    team.workdir.cli("run")
    assert "unencrypted" in refusal("--host", "0.0.0.0")
    assert "needs --certfile" in refusal("--keyfile", "app.py")
    assert "cannot use the certificate" in refusal("--certfile", "app.py")
    assert "not an origin" in refusal("--origin", "*")
    assert "cannot listen" in refusal("--port", team.provider.port)
    team.workspace.log_in("revoked")
    assert "refused the token" in refusal()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert "not logged in" in refusal()
