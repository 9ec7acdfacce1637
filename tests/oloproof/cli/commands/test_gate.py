import os
import pty
from contextlib import suppress

from support.workdir import rows


def test_the_store_can_live_elsewhere(workdir, monkeypatch, tmp_path):
    monkeypatch.setenv("OLOPROOF_HOME", str(tmp_path / "it's elsewhere"))
    assert workdir.project(rows(30)).cli("gate").code == 0
    assert (tmp_path / "it's elsewhere/store.duckdb").exists() and not workdir.store.home.exists()


def test_a_terminal_gets_a_bar_with_the_running_estimate(workdir):
    app = "import time\ndef answer(case):\n    time.sleep(0.1)\n    return {'answer': case['q']}\n"
    workdir.project(rows(20), app=app, concurrency={"system": 2})
    ours, theirs = pty.openpty()
    shown = b""
    with workdir.spawn("gate", stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0 and b"right 100.0%" in shown and b"/20" in shown
