"""The servers that a Python system connects to."""

import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from oloproof import evaluate
from oloproof.evaluators import evaluator
from oloproof_runner.guest.servers import LocalServers
from support.server import Server
from support.workdir import rows

APP = """
import asyncio, os, signal, socket
socket.socket(socket.AF_UNIX).connect("app.sock")

async def answer(case):
    if case["q"] == 0:
        (await asyncio.open_connection("localhost", {port}))[1].close()
    elif os.path.exists("../fatal"):
        os.kill(os.getppid(), signal.SIGKILL)
    return {{"answer": case["q"]}}
"""


# Addresses are only named here. Nothing connects to them.
@pytest.mark.parametrize(
    ("host", "port", "name"),
    [
        *((host, 80, "localhost:80") for host in ("LocalHost", "127.1", "0.0.0.0", "::1", "")),
        ("::ffff:127.0.0.1", 80, "localhost:80"),
        ("172.18.0.2", 80, "172.18.0.2:80"),
        ("fd00:0::2", 80, "[fd00::2]:80"),
        ("api", 80, "api:80"),
        ("host.docker.internal", 80, "host.docker.internal:80"),
        ("example.com", 80, None),
        ("93.184.216.34", 80, None),
        ("10.0.0.1", 53, None),
        ("127.0.0.1", 4318, None),
        ("10.0.0.9", 3128, None),
        ("127.0.0.1", 3128, "localhost:3128"),
    ],
)
def test_each_local_server_has_one_name(host, port, name):
    relays = {"https_proxy": "proxy:3128", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:4318"}
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    assert LocalServers(relays).name(family, socket.SOCK_STREAM, (host, port)) == name
    assert LocalServers(relays).name(family, socket.SOCK_DGRAM, (host, port)) is None


def test_a_run_keeps_the_servers_of_the_calls_that_it_reuses_from_a_killed_run(
    workdir, monkeypatch
):
    monkeypatch.chdir(workdir.path)
    with Server(lambda _: {}) as server, socket.socket(socket.AF_UNIX) as listening:
        listening.bind("app.sock")
        listening.listen()
        workdir.project(rows(2), app=APP.format(port=server.port), concurrency={"system": 1})
        fatal = workdir.write("../fatal", "")
        assert workdir.process("run").code == -9
        fatal.unlink()
        workdir.process("run")
    stored = workdir.store.run("latest")
    assert next(stored.results()).execution.reused_from
    socket_name = f"unix:{(workdir.path / 'app.sock').resolve()}"
    assert stored.run.local_servers == [f"localhost:{server.port}", socket_name]


def test_in_the_sdk_a_systems_threads_count_and_an_evaluator_does_not(workdir):
    def fetch(server):
        with urllib.request.urlopen(server.url) as response:
            return response.status

    with Server(lambda _: {}) as model, Server(lambda _: {}) as judge:

        def answer(case):
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(fetch, model).result()

        right = evaluator(criterion="right")(lambda case: fetch(judge) == case.output)
        result = evaluate(system=answer, dataset=rows(2), evaluators=[right], store=workdir.path)
    assert result.run.local_servers == [f"localhost:{model.port}"]
