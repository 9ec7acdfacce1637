import pytest
from yarl import URL

from oloproof_runner.errors import ConfigError
from oloproof_runner.net.proxies import proxy_for
from support.server import Server, refusing_port, reply, self_signed_tls
from support.systems import call_once, http, opened, outcome


@pytest.mark.parametrize(
    ("no_proxy", "answered_by"), [("", "proxy"), ("other.test", "proxy"), ("127.0.0.1", "server")]
)
def test_both_proxy_variables_apply(monkeypatch, no_proxy, answered_by):
    with Server(lambda _: "server") as server, Server(lambda _: "proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert outcome(call_once(http(server.url))) == answered_by


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("*", "http://api.test", True),
        ("a.test, api.test", "http://API.test:8000", True),
        (".test", "http://api.test", True),
        ("*.test", "http://api.test", True),
        ("api.test:80", "http://api.test", True),
        ("api.test:81", "http://api.test", False),
        ("pi.test", "http://api.test", False),
        ("127.0.0.0/8", "http://127.0.0.2", True),
        ("::1", "http://[::1]:8000", True),
        ("", "https://api.test", True),
    ],
)
def test_which_addresses_pass_the_proxy_by(monkeypatch, no_proxy, url, direct):
    monkeypatch.setenv("http_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(URL(url)) == (None if direct else URL("http://127.0.0.1:3128"))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_unreachable_proxy_is_named_without_its_password(monkeypatch, scheme):
    with refusing_port() as port:
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://me:pw41@127.0.0.1:{port}")
        execution = call_once(http(f"{scheme}://127.0.0.1:{port}"))
    assert outcome(execution) == ("ERROR", "proxy_error")
    assert f"cannot reach the proxy 127.0.0.1:{port}" in execution.error_message
    assert "pw41" not in repr(execution)


def test_a_tunnel_gets_the_proxys_password_and_none_of_the_systems_headers(monkeypatch):
    with Server(lambda _: reply(407)) as proxy, refusing_port() as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw41@127.0.0.1:{proxy.port}")
        system = http(f"https://127.0.0.1:{port}", headers={"Authorization": "${KEY}"})
        execution = call_once(system, variables={"KEY": "canary-key"})
    [connect] = proxy.calls
    assert connect.headers["Proxy-Authorization"] == "Basic bWU6cHc0MQ=="
    assert "canary" not in str(connect.headers)
    assert execution.error_message == f"the proxy 127.0.0.1:{proxy.port} answered HTTP 407"


@pytest.mark.parametrize("proxy", ["socks5://me:pw41@127.0.0.1:1", "http://me:pw41@127.0.0.1:x"])
def test_a_proxy_that_cannot_be_used_is_refused(monkeypatch, proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy)
    with pytest.raises(ConfigError, match="HTTP_PROXY") as refusal:
        opened(http("http://127.0.0.1:1"))
    assert "pw41" not in str(refusal.value)


@pytest.fixture
def private_server(tmp_path):
    with Server(lambda _: "ok", tls=self_signed_tls(tmp_path)) as server:
        yield server


def test_an_unknown_certificate_is_an_error(private_server):
    execution = call_once(http(private_server.url))
    assert outcome(execution) == ("ERROR", "tls_error")
    assert "certificate" in execution.error_message


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_named_bundle_is_trusted(private_server, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    assert outcome(call_once(http(private_server.url))) == "ok"
    monkeypatch.setenv(variable, str(tmp_path / "absent.pem"))
    with pytest.raises(ConfigError, match=variable):
        opened(http(private_server.url))
