"""Who a service answers, and what a client makes of a wrong address."""

import gzip
import json

import httpx
import pytest

from support.server import Server, refusing_port, reply
from support.workdir import RIGHT, rows

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("service", ["runner", "gatekeeper"])
@pytest.mark.parametrize("given", ["wrong", ""])
def test_a_wrong_token_exits_2_before_any_call(workdir, echo, request, monkeypatch, service, given):
    url = request.getfixturevalue(service).url
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", given)
    done = workdir.project(rows(1), url=echo.url).cli("gate", f"--{service}-url", url)
    assert (done.code, echo.calls) == (2, [])
    assert "OLOPROOF_SERVICE_TOKEN" in done.err


@pytest.mark.parametrize("service", ["runner", "gatekeeper"])
def test_a_dead_service_exits_5_before_any_call(workdir, echo, service):
    workdir.project(rows(1), url=echo.url)
    with refusing_port() as port:
        done = workdir.cli("gate", f"--{service}-url", f"http://127.0.0.1:{port}")
    assert (done.code, echo.calls) == (5, [])
    assert f"cannot reach the {service}" in done.err


@pytest.mark.parametrize(
    ("answer", "code", "said"),
    [
        ({"service": "gatekeeper", "version": "0"}, 2, "this is the URL of the gatekeeper"),
        ({"service": "runner", "version": "0"}, 2, "Install the same version on both"),
        (reply(404, "<html>"), 2, "no runner is running at this URL"),
        (reply(502, "<html>"), 5, "HTTP 502"),
    ],
)
def test_something_else_at_the_url_is_sent_no_case(workdir, answer, code, said):
    with Server(lambda call: answer) as other:
        done = workdir.project(rows(1)).cli("gate", "--runner-url", other.url)
    assert (done.code, [call.body for call in other.calls]) == (code, [b""])
    assert said in done.err


@pytest.mark.parametrize(
    "url", ["127.0.0.1:9", "http://a:canary@127.0.0.1:9", "http://[", "http://", "http://127..0.1"]
)
def test_a_malformed_url_exits_2_and_is_not_repeated(workdir, url):
    done = workdir.project(rows(1)).cli("gate", "--runner-url", url)
    assert done.code == 2
    assert "canary" not in done.err


def test_a_token_that_fits_no_header_exits_2_and_is_not_repeated(workdir, monkeypatch):
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", "canary\né")
    done = workdir.cli("serve", "gatekeeper", "--port", 0)
    assert done.code == 2
    assert "canary" not in done.err


def test_loopback_is_not_reached_through_a_proxy(workdir, gatekeeper, echo, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", echo.url)
    assert workdir.project(rows(20)).cli("gate", "--gatekeeper-url", gatekeeper.url).code == 0
    assert echo.calls == []


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_any_other_address_needs_a_token(workdir, monkeypatch, host):
    monkeypatch.delenv("OLOPROOF_SERVICE_TOKEN")
    done = workdir.cli("serve", "gatekeeper", "--port", 0, "--host", host)
    assert done.code == 2
    assert "OLOPROOF_SERVICE_TOKEN" in done.err


def test_a_port_in_use_exits_2(workdir, echo):
    done = workdir.cli("serve", "gatekeeper", "--port", echo.port)
    assert done.code == 2
    assert "cannot listen" in done.err


@pytest.mark.parametrize("service", ["runner", "gatekeeper"])
def test_only_health_and_the_document_are_public(request, service):
    with httpx.Client(base_url=request.getfixturevalue(service).url) as client:
        paths = client.get("/openapi.json").json()["paths"]
        statuses = {
            path: client.request(method, path.format(id="run")).status_code
            for path, methods in paths.items()
            for method in methods
        }
    assert statuses.pop("/healthz") == 200
    assert set(statuses.values()) == {401}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (JSON, 422),
        (JSON | {"Host": "localhost:1"}, 422),
        (JSON | {"Host": "rebound.example"}, 403),
        (JSON | {"Host": "127.0.0.1.example", "Origin": "http://127.0.0.1.example"}, 403),
        (JSON | {"Origin": "https://page.example"}, 403),
        (JSON | {"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({}, 415),
    ],
)
def test_a_web_page_cannot_drive_a_service_that_has_no_token(open_gatekeeper, headers, status):
    answer = open_gatekeeper.client.post("/v1/assessments", content="{}", headers=headers)
    assert answer.status_code == status


def test_a_request_past_the_limit_is_refused(workdir, bare_runner, echo):
    workdir.project([{"input": "x" * 5_000_000}], url=echo.url)
    done = workdir.cli("gate", "--runner-url", bare_runner.url)
    assert done.code == 2
    assert "OLOPROOF_MAX_REQUEST_BYTES" in done.err
    zipped = JSON | {"Content-Encoding": "gzip"}
    for body, headers in ((b" " * 200_000, JSON), (gzip.compress(b" " * 200_000), zipped)):
        assert bare_runner.client.post("/v1/runs", content=body, headers=headers).status_code == 413


@pytest.mark.parametrize("body", [b"", b"\xff", b"[" * 50_000, b'{"cases": NaN}'], ids=range(4))
def test_a_body_that_is_not_json_is_refused(runner, gatekeeper, body):
    for served, path in ((runner, "/v1/runs"), (gatekeeper, "/v1/assessments")):
        assert served.client.post(path, content=body, headers=JSON).status_code == 422


def test_a_run_completes_only_with_each_case_run_once(bare_runner, echo):
    client, system = bare_runner.client, {"name": "app", "version": "1", "http": {"url": echo.url}}
    config = {"project": "demo", "system": system, "evaluators": [RIGHT]}
    path = (
        "/v1/runs/"
        + client.post("/v1/runs", json={"config": config, "cases": rows(2)}).json()["id"]
    )

    def advance(*positions):
        return client.post(f"{path}/advance", json={"positions": positions})

    assert [advance(2).status_code, advance(0, 0).status_code] == [422, 409]
    lines = list(filter(None, map(json.loads, advance(0).text.splitlines())))
    assert [next(iter(line)) for line in lines] == ["executed", "judged", "run"]
    assert lines[0]["executed"]["output_json"] is None
    assert advance(0).status_code == 409
    assert client.post(f"{path}/complete", json={}).status_code == 409
    assert client.get(f"{path}/records").status_code == 409
    assert client.post(f"{path}/end", json={}).json()["completeness"] == "PARTIAL"
    assert advance(1).status_code == 409
    assert client.get("/v1/runs/latest/records").status_code == 404
