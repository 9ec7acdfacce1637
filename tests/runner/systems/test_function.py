"""Callables, each in a real child process."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
import venv

import pytest

from oloproof_runner.errors import ConfigError, HarnessError
from support.systems import call, call_all, call_once, environment_for, open_in, opened, outcome

APP = {"callable": "app:answer"}
DIED = ("ERROR", "process_died")
TIMED_OUT = ("TIMEOUT", "timeout")
# Each case's input is the statement that the app runs for it.
OBEDIENT = """
import asyncio, os, re, signal, sys, threading, time
from oloproof import TransientError, current_case

lock, calls = threading.Lock(), []
with open("imports.log", "a") as log:
    log.write("x")

def answer(statement):
    scope = {"result": "done"}
    exec(statement, globals(), scope)
    return scope["result"]

async def later(statement):
    await asyncio.sleep(600 if statement == "hang" else 0)
    return answer(statement)
"""


@pytest.fixture
def write(tmp_path):
    def write(source, name="app.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(source))

    return write


@pytest.fixture
def run(write, tmp_path):
    write(OBEDIENT)

    def run(*statements, settings=None, **system):
        return call_all(APP | system, list(statements), root=tmp_path, settings=settings)

    return run


def imports(root):
    return len((root / "imports.log").read_text())


@pytest.mark.parametrize("function", ["answer", "later"])
def test_whatever_a_call_raises_costs_only_its_case(run, tmp_path, function):
    outcomes = {
        "result = [2**64 + 1, '\\ud83d', None]": [2**64 + 1, "\ud83d", None],
        "1 / 0": ("ERROR", "exception"),
        "sys.exit(0)": ("ERROR", "exit"),
        "raise KeyboardInterrupt": ("ERROR", "exception"),
        "raise asyncio.CancelledError": ("ERROR", "exception"),
        "raise StopIteration": ("ERROR", "exception"),
        "input()": ("ERROR", "exception"),
        "result = object()": ("ERROR", "not_json"),
        "result = float('nan')": ("ERROR", "not_json"),
        "result = 'x' * 2000": ("ERROR", "too_large"),
        "result = eval('[' * 101 + ']' * 101)": ("ERROR", "too_deep"),
        "current_case().usage(cost_usd=-1)": ("ERROR", "exception"),
        "pass": "done",
    }
    executions = run(*outcomes, callable=f"app:{function}", settings={"max_response_bytes": 1000})
    assert [outcome(e) for e in executions] == list(outcomes.values())
    assert executions[1].error_message == "ZeroDivisionError: division by zero (at app.py:11)"
    assert imports(tmp_path) == 1


def test_only_a_retryable_transient_error_is_tried_again(run):
    busy = "raise TransientError('busy', retryable=True, retry_after={})"
    spend = "current_case().usage(input_tokens=2, cost_usd=0.25); calls.append(1)\n"
    executions = run(
        f"{spend}if len(calls) < 3: {busy.format(None)}",
        busy.format("float('nan')"),
        busy.format(121),
        "raise TransientError('busy')",
    )
    failed = ("ERROR", "transient_error")
    seen = [(outcome(e), e.attempts) for e in executions]
    assert seen == [("done", 3), (failed, 4), (failed, 1), (failed, 1)]
    assert (executions[0].input_tokens, executions[0].cost_usd) == (6, 0.75)


def test_calls_overlap_and_each_has_its_own_recorder(write, tmp_path):
    write("""
        import threading
        from oloproof import current_case
        all_here = threading.Barrier(40)
        def answer(n):
            current_case().citations([f"doc{n}"])
            all_here.wait(30)
            return current_case().replicate
    """)
    executions = call_all(APP, list(range(40)), root=tmp_path)
    assert [(outcome(e), json.loads(e.artifacts_json)) for e in executions] == [
        (0, {"citations/v1": [{"ids": [f"doc{n}"]}]}) for n in range(40)
    ]


def test_prints_go_to_standard_error(run, capfd):
    [execution] = run("print('a'); os.write(1, b'b'); os.system('echo c')")
    assert outcome(execution) == "done"
    assert capfd.readouterr() == ("", "a\nbc\n")


@pytest.mark.parametrize("fatal", ["os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_when_the_process_dies_only_the_culprit_is_lost(run, fatal):
    executions = run("time.sleep(0.05)", fatal, "time.sleep(0.05)")
    assert [outcome(e) for e in executions] == ["done", DIED, "done"]


@pytest.mark.parametrize(
    ("function", "hang"),
    [("answer", "time.sleep(600)"), ("answer", "while 1: 0"), ("later", "hang")],
)
def test_hung_calls_time_out_and_the_app_lives_on(write, tmp_path, function, hang):
    write(OBEDIENT)

    async def run():
        system = {"callable": f"app:{function}", "timeout_s": 0.3}
        async with environment_for(root=tmp_path) as environment:
            app = await open_in(environment, system)
            return [outcome(await call(app, statement)) for statement in (hang, hang, "pass")]

    assert asyncio.run(run()) == [TIMED_OUT, TIMED_OUT, "done"]
    assert imports(tmp_path) == 1


def test_a_hang_that_holds_the_interpreter_costs_only_its_case(run):
    executions = run("re.match('(a+)+$', 'a' * 60 + 'b')", "time.sleep(0.05)", timeout_s=0.4)
    assert [outcome(e) for e in executions] == [TIMED_OUT, "done"]


def test_a_hang_that_holds_a_lock_costs_only_its_case(write, tmp_path):
    write("""
        import threading, time
        lock = threading.Lock()
        def answer(hangs):
            time.sleep(0 if hangs else 0.1)
            with lock:
                time.sleep(600 * hangs)
            return "done"
    """)
    executions = call_all(APP | {"timeout_s": 0.5}, [False, True, False], root=tmp_path)
    assert [outcome(e) for e in executions] == ["done", TIMED_OUT, "done"]


def test_the_process_ends_with_the_run_after_its_exit_handlers(run, tmp_path):
    [execution] = run("import atexit; atexit.register(os.mkdir, 'bye'); result = os.getpid()")
    assert (tmp_path / "bye").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(outcome(execution), 0)


def test_the_app_does_not_outlive_a_parent_that_is_killed(write, tmp_path):
    write(OBEDIENT)
    parent = (
        "from support.systems import call_once; import sys; "
        "call_once({'callable': 'app:answer'}, sys.argv[1])"
    )
    statement = "print('called', flush=True); time.sleep(60)"
    with subprocess.Popen(
        [sys.executable, "-c", parent, statement],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stderr.readline().strip() == b"called"
        process.kill()
        # The app shares this pipe, which therefore closes only when the app is gone.
        process.communicate(timeout=30)


def test_an_app_that_will_not_start_again_ends_the_run(run):
    with pytest.raises(HarnessError, match="crashed and failed to restart"):
        run("os.remove('app.py'); os._exit(1)")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import not_installed", r"No module named 'not_installed' \(at app.py:1\)"),
        ("def answer(:", "SyntaxError"),
        ("def other(x): ...", "no attribute 'answer'"),
        ("answer = 3", "not a callable"),
        ("def answer(a, b): ...", "must take one argument"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import os; os._exit(0)", "exited with code 0"),
        ("import oloproof\n@oloproof.system(version=1)\ndef answer(x): ...", r"@system\(version"),
    ],
)
def test_an_app_that_cannot_be_loaded_is_refused(write, tmp_path, source, words):
    write(source)
    with pytest.raises(ConfigError, match=words):
        opened(APP, root=tmp_path)


def test_an_import_that_hangs_is_refused(write, tmp_path):
    write("import time; time.sleep(600)")
    with pytest.raises(ConfigError, match="OLOPROOF_IMPORT_TIMEOUT_S"):
        opened(APP, root=tmp_path, settings={"import_timeout_s": 0.2})


def test_the_file_wins_over_the_decorator_which_fills_the_rest(write, tmp_path):
    write("""
        import time, oloproof
        @oloproof.system(version="7", config={"k": 1}, timeout_s=0.05, records=["context"])
        def answer(_):
            time.sleep(0.2)
    """)
    system = opened(APP | {"records": ["note"]}, root=tmp_path)
    assert (system.record.version, system.record.declaration["config"]) == ("7", {"k": 1})
    assert system.artifact_kinds == ["note", "context/v1"]
    assert outcome(call_once(APP, root=tmp_path)) == TIMED_OUT
    assert outcome(call_once(APP | {"timeout_s": 30}, root=tmp_path)) is None


def test_the_identity_follows_the_files_that_the_app_rests_on(write, tmp_path):
    write("import helper\nPROMPT = open('prompt.txt').read()\ndef answer(_): return helper.N")
    rests_on = ["helper.py", "prompt.txt", "extra/deep/a.txt"]
    for name in (*rests_on, "unrelated.txt"):
        write("N = 1", name)
    system = APP | {"code_paths": ["extra"]}
    record = opened(system, root=tmp_path).record
    assert set(record.files) == {"app.py", *rests_on}
    assert record.declaration["origin"] == "app.py"

    write("N = 2", "unrelated.txt")
    identities = [opened(system, root=tmp_path).record.identity]
    assert identities == [record.identity]
    for name in rests_on:
        write("N = 2", name)
        identities.append(opened(system, root=tmp_path).record.identity)
    assert len(set(identities)) == 4
    assert outcome(call_once(system, root=tmp_path)) == 2


def test_a_code_path_that_matches_nothing_is_refused(write, tmp_path):
    write("def answer(_): ...")
    with pytest.raises(ConfigError, match="matches no file"):
        opened(APP | {"code_paths": ["prompts/*.txt"]}, root=tmp_path)


def test_files_read_during_a_call_are_reported_once(write, tmp_path):
    write("""
        def answer(_):
            import late
            open("out.log", "w").close()
            return open("prompt.txt").read()
    """)
    write("", "late.py")
    write("hi", "prompt.txt")

    async def run():
        async with environment_for(root=tmp_path) as environment:
            system, reads = await open_in(environment, {"callable": "app:answer"}), []
            for _ in range(2):
                await call(system, "q")
                reads.append(sorted(read.path for read in system.take_reads()))
            return reads

    assert asyncio.run(run()) == [["late.py", "prompt.txt"], []]


def test_a_module_outside_the_project_has_an_absolute_origin(write, tmp_path, monkeypatch):
    write("def answer(_): ...", "elsewhere/app.py")
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "elsewhere"))
    record = opened(APP, root=tmp_path / "project").record
    assert record.declaration["origin"] == str(tmp_path / "elsewhere" / "app.py")
    assert list(record.files) == ["../elsewhere/app.py"]


def test_an_interpreter_without_our_dependencies_runs_the_app(write, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    write(f'#!/bin/sh\nprintf banner\nexec "{tmp_path}/bare/bin/python" "$@"\n', "python")
    (tmp_path / "python").chmod(0o755)
    write("""
        import importlib.util
        from oloproof import TransientError, current_case, system
        from oloproof.evaluators import evaluator
        @system
        def answer(_):
            return importlib.util.find_spec("pydantic") is None
    """)
    assert outcome(call_once(APP, root=tmp_path, python=str(tmp_path / "python"))) is True
