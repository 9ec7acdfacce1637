"""A log holds only the content that `egress:` lists. A person's terminal shows it all."""

import io
import os
import pty
from contextlib import suppress

import pytest

from oloproof import evaluate
from support.reports import CANARIES, GATE, compared
from support.server import Server, reply
from support.workdir import RIGHT, Workdir, rows

COMMANDS = [
    GATE,
    (*GATE, "--json"),
    ("gate", "latest"),
    ("run",),
    ("run", "--json"),
    ("compare", "latest", "latest~2", "--slices"),
    ("compare", "latest", "latest~2", "--json"),
    ("check",),
    ("check", "--case", "c24", "--json"),
]


def printed(done):
    return done.out + done.err


def on_a_terminal(workdir, *arguments):
    ours, theirs = pty.openpty()
    process = workdir.spawn(*arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    text = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(65536):
            text += chunk
    process.wait()
    return text.decode()


@pytest.fixture(scope="module")
def blocked(tmp_path_factory):
    workdir = compared(Workdir(tmp_path_factory.mktemp("blocked")))
    assert workdir.cli(*GATE).code == 1
    return workdir


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_log_holds_no_content(workdir, blocked, command):
    workdir.copy(blocked)
    if command[0] == "compare":
        command = [part.replace("~2", "~1") for part in command]
    done = workdir.cli(*command)
    assert "Refused" not in done.err and "canary" not in printed(done)


def test_a_log_names_the_command_that_shows_the_rest(workdir, blocked):
    hint = workdir.copy(blocked).cli("gate", "latest").out.split("To see it all: oloproof ")[1]
    assert "canary-output" in workdir.cli(*hint.splitlines()[0].split()).out


def test_a_log_holds_what_egress_lists_or_all_on_request(workdir):
    listed = printed(compared(workdir, egress=["raw_outputs"]).cli(*GATE))
    assert all(canary in listed for canary in CANARIES["raw_outputs"])
    assert "canary-expected" not in listed and "canary-error" not in listed
    whole = workdir.cli("gate", "latest", "--include-content").out
    assert "canary-expected" in whole and "canary-error" in whole and "To see it all" not in whole
    assert "canary-error" in workdir.cli("check", "--case", "c24", "--include-content").out


def test_a_terminal_shows_all_unless_ci_is_set(workdir, blocked, monkeypatch):
    assert "canary-expected" in on_a_terminal(workdir.copy(blocked), "gate", "latest")
    monkeypatch.setenv("CI", "true")
    shown = on_a_terminal(workdir, "gate", "latest")
    assert "regressed" in shown and "canary" not in shown


def test_a_warning_in_a_log_quotes_no_case(workdir):
    cases = [
        {**row, "metadata": {"user": ["Canary", "canary"][n % 2]}} for n, row in enumerate(rows(30))
    ]
    workdir.project(cases, slices=["metadata.user"])
    assert "canary" in workdir.cli("gate", "--include-content").err
    done = workdir.cli("gate")
    assert "Warning" in done.err and "canary" not in printed(done).lower()


@pytest.mark.parametrize("key", ["canary@example.com", "The canary's notes"])
def test_a_refusal_in_a_log_quotes_no_key_that_is_content(workdir, key):
    app = (
        "from oloproof import current_case\n"
        "def answer(case):\n"
        f"    current_case().artifact('agent_trajectory/v1', {{'steps': [], {key!r}: 1}})\n"
    )
    recorded = workdir.project(rows(3), app=app).cli("gate")
    workdir.write("cases.jsonl", f'{{"input": {{"{key}": 1, "{key}": 2}}}}\n')
    repeated = workdir.cli("gate")
    assert "unknown key" in recorded.err and "appears twice" in repeated.err
    assert "canary" not in printed(recorded) + printed(repeated)


def test_a_judge_s_spent_quota_puts_no_address_in_a_log(workdir):
    token = "canary0123456789abcdef"
    with Server(lambda _: reply(429, '{"error": {"type": "insufficient_quota"}}')) as server:
        judge = {"type": "rubric_judge", "criterion": "right", "rubric_text": "Is it right?"}
        judge |= {"provider": "openai_compatible", "model": "m"}
        workdir.project(rows(3), evaluators=[{**judge, "base_url": f"{server.url}/{token}/v1"}])
        logged, whole = workdir.cli("gate"), workdir.cli("gate", "--include-content")
    assert logged.code == 2 and "insufficient_quota" in logged.err
    assert server.url not in printed(logged) and f"{server.url}/[secret]/v1" in whole.err


@pytest.mark.parametrize("variable", ["CI", "TF_BUILD"])
def test_the_sdk_prints_no_content_in_ci(workdir, monkeypatch, variable):
    def text(**options):
        result.print(file := io.StringIO(), **options)
        return file.getvalue()

    monkeypatch.chdir(workdir.path)
    result = evaluate(system=lambda _: {"answer": "canary"}, dataset=rows(3), evaluators=[RIGHT])
    assert "canary" in text()
    monkeypatch.setenv(variable, "1")
    assert "canary" not in text() and "canary" in text(include_content=True)
