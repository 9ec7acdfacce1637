import asyncio
import gzip

import pytest

from oloproof_runner.errors import ProviderError
from oloproof_runner.models.client import ModelClient
from oloproof_runner.models.registry import PROVIDERS
from oloproof_runner.net.retry import AttemptError, AttemptTotals
from support.judges import PASS, build, completion, rubric_judge
from support.server import Server, refusing_port, reply, self_signed_tls, stream
from support.systems import call, case_of, environment_for, open_in, outcome


def get(url, *, times=1, timeout_s=30, proxied=True, **options):
    """Return the last response's JSON, or its error's kind, attempts and message."""

    async def run():
        async with environment_for(**options) as environment:
            environment.proxied = proxied
            client = ModelClient(
                environment,
                PROVIDERS["openai"],
                url,
                key_variable="KEY",
                needs_key=False,
                timeout_s=timeout_s,
                role="judge",
            )
            totals = AttemptTotals()
            try:
                for _ in range(times):
                    body = await client.with_retries(lambda _: client.request("/info"), totals)
            except AttemptError as error:
                return error.kind, totals.attempts, error.message
            return body

    return asyncio.run(run())


@pytest.fixture
def remote(monkeypatch):
    """Treat the test's own loopback servers as other machines, for which a proxy applies."""
    monkeypatch.setattr("oloproof_runner.models.client.is_loopback_url", lambda url: False)


def test_it_sends_no_cookie_and_no_netrc_password(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password word")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with Server(lambda _: reply(200, "1", set_cookie="session=1")) as server:
        # aiohttp would keep no cookie from an IP address in any case.
        assert get(f"http://localhost:{server.port}", times=2) == 1
    assert dict(server.calls[1].headers) == {
        "Host": f"localhost:{server.port}",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
        "Content-Type": "application/json",
        "User-Agent": "oloproof-gate",
    }


def test_a_path_keeps_its_escapes():
    with Server(lambda call: call.path) as server:
        assert get(f"{server.url}/a%3Ab/é/./v1") == "/a%3Ab/%C3%A9/v1/info"


@pytest.mark.parametrize(
    ("body", "headers", "said"),
    [
        (gzip.compress(b"1"), {"content_encoding": "gzip"}, "not UTF-8"),
        (b'"\xff"', {}, "not UTF-8"),
        (b"[[[[1]]]]", {}, "nested"),
        (b"", {}, "empty"),
        (b"<html>", {}, "HTML"),
    ],
    ids=["compressed", "encoding", "depth", "empty", "html"],
)
def test_every_unreadable_body_has_one_kind_of_error(body, headers, said):
    with Server(lambda _: reply(200, body, **headers)) as server:
        kind, attempts, message = get(server.url, settings={"max_depth": 3})
    assert (kind, attempts) == ("not_json", 1)
    assert said in message


def test_the_timeout_covers_a_body_that_keeps_arriving():
    with Server(lambda call: stream(call, *" " * 1000, "1", pause_s=0.01)) as server:
        expected = "timeout", 4, "the request timed out after 0.1 s (timeout_s)"
        assert get(server.url, timeout_s=0.1) == expected


def test_a_401_says_so_if_no_key_was_sent():
    with Server(lambda _: reply(401)) as server:
        with pytest.raises(ProviderError, match=r"(?s)no key was sent \(HTTP 401\).*api_key_env"):
            get(server.url)
        with pytest.raises(ProviderError, match=r"(?s)were not accepted \(HTTP 401\).*Check KEY"):
            get(server.url, variables={"KEY": "own-key-1"})


def test_a_private_certificate_needs_a_ca_bundle(tmp_path, monkeypatch):
    with Server(lambda _: "ok", tls=self_signed_tls(tmp_path)) as server:
        kind, attempts, message = get(server.url)
        assert (kind, attempts, "certificate" in message) == ("connection", 4, True)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert get(server.url) == "ok"


def test_a_run_can_turn_the_proxy_off(remote, monkeypatch):
    with Server(lambda _: "direct") as server, Server(lambda _: "proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert (get(server.url), get(server.url, proxied=False)) == ("proxy", "direct")


def test_a_proxy_tunnel_gets_its_password_and_not_the_key(remote, monkeypatch):
    with Server(lambda _: reply(407)) as proxy, refusing_port() as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw41@127.0.0.1:{proxy.port}")
        error = get(f"https://127.0.0.1:{port}", variables={"KEY": "canary-key"})
    assert error == ("connection", 4, f"the proxy 127.0.0.1:{proxy.port} answered HTTP 407")
    assert proxy.calls[0].headers["Proxy-Authorization"] == "Basic bWU6cHc0MQ=="
    assert "canary" not in str(proxy.calls[0].headers)


def test_a_judges_server_is_not_recorded_as_a_dependency_of_the_system(tmp_path):
    async def run(url):
        started, judged = asyncio.Event(), asyncio.Event()

        async def answer(_):
            started.set()
            await judged.wait()
            return "done"

        async with environment_for(root=tmp_path, functions={"app:answer": answer}) as environment:
            system = await open_in(environment, {"callable": "app:answer"})
            judge = await build(rubric_judge(url)).prepare(environment)
            in_flight = asyncio.create_task(call(system, "q"))
            await started.wait()
            judgment = await judge.judge(case_of("an answer"))
            judged.set()
            return judgment.passed, outcome(await in_flight), environment.host.dependencies.servers

    with Server(lambda _: completion(PASS)) as server:
        assert asyncio.run(run(server.url)) == (True, "done", set())
