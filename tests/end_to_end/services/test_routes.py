"""The services and GitHub are reached by the same proxy and certificates as a system."""

import httpx
import pytest

from oloproof.ci.github_api import connect
from oloproof.ci.github_job import GitHubJob
from oloproof.remote.connection import Connection
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import read_settings
from support.server import Server


def to_a_service(url):
    return httpx.Client(**Connection("runner", url, read_settings()).options)


def to_github(url):
    return connect(GitHubJob(api_url=url, repository="acme/app", token="t"))


pytestmark = pytest.mark.parametrize("client_for", [to_a_service, to_github])


def test_another_machine_is_reached_through_the_proxy(client_for, monkeypatch):
    with Server(lambda call: "proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        with client_for("http://far.invalid") as client:
            assert client.get("/").json() == "proxy"


def test_a_network_in_no_proxy_keeps_the_token_from_the_proxy(client_for, monkeypatch):
    monkeypatch.setattr("oloproof.remote.connection.is_loopback", lambda host: False)
    with Server(lambda call: "direct") as server, Server(lambda call: "proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        with client_for(server.url) as client:
            assert client.get("/").json() == "direct"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks5://me:canary@127.0.0.1:9"),
        ("HTTPS_PROXY", "ftp://me:canary@127.0.0.1:9"),
        ("SSL_CERT_FILE", "absent.pem"),
        ("REQUESTS_CA_BUNDLE", "absent.pem"),
    ],
)
def test_an_unusable_variable_is_refused_by_name(client_for, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=name) as refusal:
        client_for("https://far.invalid")
    assert "canary" not in str(refusal.value)
