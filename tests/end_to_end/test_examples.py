"""The examples run as `init` writes them, and print what their pages say."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGES = Path(__file__).parents[2] / "docs" / "examples"


def assert_page_shows(name, printed):
    def lines(text):
        steady = re.sub(r"run_\w+|sha256:\w+", "ID", text)
        return {line.strip() for line in steady.splitlines()} - {""}

    blocks = re.findall(r"```text\n(.*?)```", (PAGES / f"{name}.md").read_text(), re.DOTALL)
    assert blocks and lines("".join(blocks)) - lines(printed) == set()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_rag_is_diagnosed_and_the_fix_passes_the_gate(workdir):
    workdir.cli("init", "--example", "rag")
    before = workdir.cli("gate")
    diagnosis = workdir.cli("diagnose", "--criterion", "answer_correct")
    suggested = re.search(r"Next experiment: oloproof (.*)", diagnosis.out)[1].split()
    replay = workdir.cli(*suggested)
    edit(workdir.path / "oloproof.yaml", "top_k: 1", f"top_k: {suggested[-1]}")
    after = workdir.cli("gate", "--reuse")
    steps = [before, diagnosis, replay, after]
    assert [step.code for step in steps] == [1, 0, 0, 0]
    assert_page_shows("rag", "".join(step.out for step in steps))


@pytest.mark.parametrize(
    ("name", "change", "code"),
    [
        ("agent", ("app.py", 'steps.call("billing"', 'steps.call("triage"'), 1),
        ("classifier", ("release.yaml", "precision, min: 0.55", "precision, min: 0.65"), 3),
    ],
)
def test_an_example_passes_until_the_change_that_its_page_suggests(workdir, name, change, code):
    workdir.cli("init", "--example", name)
    done = workdir.cli("gate")
    assert (done.code, "Warning" in done.err) == (0, False)
    assert_page_shows(name, done.out)
    edit(workdir.path / change[0], *change[1:])
    assert workdir.cli("gate").code == code


def test_http_passes_against_its_own_server(workdir):
    assert "python3 server.py" in workdir.cli("init", "--example", "http").out
    command = [sys.executable, "server.py", "0"]
    with subprocess.Popen(command, cwd=workdir.path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            edit(workdir.path / "oloproof.yaml", "http://127.0.0.1:8731/chat", url)
            done = workdir.cli("gate")
        finally:
            server.terminate()
    assert done.code == 0
    assert_page_shows("http", done.out)
    assert workdir.cli("gate").code == 5
