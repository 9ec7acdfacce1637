"""Each limit, at its value and just past it. An outcome is the time and the peak memory."""

import http.client
import json
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from faults.processes import Command, Ended, cli, require
from faults.trial import HOME, RIGHT, Trial
from oloproof_runner.store import Store
from oloproof_runner.store.rows import query_run

MIB = 1 << 20
DEPTH = 100
CALLS = 10_000_000
EVALUATOR_S = 60


def _figures(within: Ended, past: Ended) -> str:
    return "; ".join(
        f"{side} {ended.seconds:.1f} s, {ended.peak_mb:,.0f} MB"
        for side, ended in (("at it", within), ("past it", past))
    )


def _one_case(trial: Trial, **asked: Any) -> None:
    trial.n_cases, trial.wrong = 1, set()
    trial.write_project({0: asked})


def _gate_one(observed: int, saying: str = "") -> Ended:
    """One case can decide nothing, whether it is observed or missing."""
    ended = cli("gate", "--no-cache", "--include-content").expect(3, saying=saying)
    [result] = Store(HOME).run("latest").results()
    passes = [judgment.passed for judgment in result.judgments.values() if judgment.status == "OK"]
    require(passes == [True] * observed, f"its verdicts are {passes}: {ended.said}")
    return ended


def _padded(template: str, size: int) -> str:
    return template.replace("@", "x" * (size - len(template) + 1))


def _nested(levels: int) -> str:
    return "[" * levels + "]" * levels


def row_size(trial: Trial) -> str:
    _one_case(trial)
    row = '{"id": "a", "input": {"q": 0, "text": "@"}, "expected": {"answer": 0}}'
    Path("cases.jsonl").write_text(_padded(row, 16 * MIB) + "\n")
    within = _gate_one(1)
    cli("prune", "--keep", 1).expect(0)
    Path("cases.jsonl").write_text(_padded(row, 16 * MIB + 1) + "\n")
    past = cli("gate").expect(2, saying="OLOPROOF_MAX_ROW_BYTES").expect(2, saying="cases.jsonl:1")
    return _figures(within, past)


def row_depth(trial: Trial) -> str:
    _one_case(trial)
    row = '{"id": "a", "input": {"q": 0, "deep": @}, "expected": {"answer": 0}}\n'
    Path("cases.jsonl").write_text(row.replace("@", _nested(DEPTH - 2)))
    within = _gate_one(1)
    for levels in (10**6, DEPTH - 1):
        Path("cases.jsonl").write_text(row.replace("@", _nested(levels)))
        past = cli("gate").expect(2, saying="OLOPROOF_MAX_DEPTH").expect(2, saying="cases.jsonl:1")
    return _figures(within, past)


def calls(trial: Trial) -> str:
    """The run at the limit begins, and a budget ends it: its report still covers every slot."""
    trial.n_cases, trial.wrong = 1000, set()
    trial.write_project()
    trial.configure(replicates=CALLS // 1000, budget={"model_calls": 20})
    within = cli("gate").expect(5, saying="budget")
    require(len(trial.take_calls()) == 20, "the run did not begin")
    trial.n_cases = 11
    trial.write_project()
    trial.configure(replicates=(CALLS + 1) // 11)
    return _figures(within, cli("gate").expect(2, saying="OLOPROOF_MAX_CALLS"))


def file_size(trial: Trial, name: str) -> str:
    _one_case(trial)
    text = Path(name).read_text() + "\n# @\n"
    Path(name).write_text(_padded(text, MIB))
    within = _gate_one(1)
    Path(name).write_text(_padded(text, MIB + 1))
    return _figures(within, cli("gate").expect(2, saying="OLOPROOF_MAX_CONFIG_BYTES"))


def aliases(trial: Trial) -> str:
    """A small file whose aliases come to just under the limit, just over it, and to 10^30."""
    _one_case(trial)

    def write(anchors: str) -> None:
        body = '{q: "{{input.q}}", text: [' + anchors + "]}"
        system = {"name": "app", "version": "1", "http": {"url": trial.url, "body": "@"}}
        text = json.dumps(trial.config | {"system": system})
        Path("oloproof.yaml").write_text(text.replace('"@"', body))

    write(f"&a {'x' * 10_000}" + ", *a" * 103)
    within = _gate_one(1)
    doubling = (f"&a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(30))
    for anchors in (f"&a {'x' * 10_000}" + ", *a" * 104, ", ".join(["&a0 x", *doubling])):
        write(anchors)
        past = cli("gate").expect(2, saying="OLOPROOF_MAX_CONFIG_BYTES")
    return _figures(within, past)


def response_size(trial: Trial, gzip: bool) -> str:
    _one_case(trial, size=32 * MIB, gzip=gzip)
    within = _gate_one(1)
    _one_case(trial, size=32 * MIB + 1, gzip=gzip)
    return _figures(within, _gate_one(0, "OLOPROOF_MAX_RESPONSE_BYTES"))


def response_depth(trial: Trial) -> str:
    _one_case(trial, depth=DEPTH)
    within = _gate_one(1)
    for depth in (10**6, DEPTH + 1):
        _one_case(trial, depth=depth)
        past = _gate_one(0, "OLOPROOF_MAX_DEPTH")
    return _figures(within, past)


def evaluator_time(trial: Trial) -> str:
    """Both sides wait at once."""
    _one_case(trial)
    started = []
    for seconds in (EVALUATOR_S - 2, EVALUATOR_S + 2):
        code = f"import time\ndef slow(case):\n    time.sleep({seconds})\n    return True\n"
        Path(f"wait{seconds}.py").write_text(code)
        evaluator = {"type": "python", "function": f"wait{seconds}:slow", "deterministic": True}
        evaluators = [evaluator | {"criterion": "right"}]
        Path(f"{seconds}.yaml").write_text(json.dumps(trial.config | {"evaluators": evaluators}))
        started.append(Command("gate", "--config", f"{seconds}.yaml", "--include-content"))
    within, past = (command.wait().expect(3) for command in started)
    past.expect(3, saying="OLOPROOF_EVALUATOR_TIMEOUT_S")
    verdicts = {
        str(query_run(stored, "SELECT status, passed FROM judgments"))
        for stored in Store(HOME).runs(9)
    }
    require(verdicts == {"[('OK', True)]", "[('ERROR', None)]"}, f"the verdicts are {verdicts}")
    return _figures(within, past)


def regex_time(trial: Trial) -> str:
    """A pattern that would backtrack for ages. The limit is lowered, since it burns a core."""
    os.environ["OLOPROOF_EVALUATOR_TIMEOUT_S"] = "1"
    _one_case(trial, size=100)
    regex = RIGHT | {"type": "regex", "field": "text"}
    trial.configure(evaluators=[regex | {"pattern": "(x+x+)+"}])
    within = _gate_one(1)
    trial.configure(evaluators=[regex | {"pattern": "(x+x+)+y"}])
    return _figures(within, _gate_one(0, "OLOPROOF_EVALUATOR_TIMEOUT_S"))


def _post(size: int, *, declared: bool) -> tuple[int, str, Ended]:
    """Send an empty object, padded with spaces, to a gatekeeper of its own."""

    def body() -> Iterator[bytes]:
        yield b"{}"
        for start in range(2, size, MIB):
            yield b" " * min(MIB, size - start)

    service = Command("serve", "gatekeeper", "--port", 0)
    try:
        deadline = time.monotonic() + 30
        while "\n" not in service.output_so_far():
            require(time.monotonic() < deadline, "the service did not start")
            time.sleep(0.02)
        address = urlsplit(service.output_so_far().split()[-1]).netloc
        connection = http.client.HTTPConnection(address, timeout=60)
        headers = {"Content-Type": "application/json"}
        headers |= {"Content-Length": str(size)} if declared else {}
        connection.request("POST", "/v1/assessments", body(), headers)
        response = connection.getresponse()
        status, text = response.status, response.read().decode()
    finally:
        os.kill(service.pid, signal.SIGKILL)
    return status, text, service.wait()


def request_size(trial: Trial) -> str:
    status, text, within = _post(256 * MIB, declared=True)
    require(status == 422 and "candidate" in text, f"the body was not read: {status} {text}")
    for declared in (True, False):
        status, text, past = _post(256 * MIB + 1, declared=declared)
        require(status == 413 and "OLOPROOF_MAX_REQUEST_BYTES" in text, f"{status} {text}")
    return _figures(within, past)
