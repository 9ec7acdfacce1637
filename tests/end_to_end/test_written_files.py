"""Files that the app itself changes while it answers."""

import sqlite3
from contextlib import closing

import pytest

from support.workdir import rows

INSERTS = """
import sqlite3, sys
from contextlib import closing

opens = []
sys.addaudithook(lambda event, a: event == "open" and "log.db" in str(a[0]) and opens.append(1))

def answer(case):
    with closing(sqlite3.connect("log.db", timeout=60)) as database, database:
        database.execute("INSERT INTO log VALUES (?)", [case["q"]])
    return {"answer": case["q"], "opens": len(opens)}
"""
WRITERS = {
    "a row in each call": INSERTS,
    "a log that outlives the calls": """
        import sqlite3
        database = sqlite3.connect("log.db", check_same_thread=False, isolation_level=None)
        database.execute("PRAGMA journal_mode = WAL")
        def answer(case):
            database.execute("INSERT INTO log VALUES (1)")
            return {"answer": case["q"]}
    """,
    "a cache saved at exit": """
        import atexit, os, pathlib
        cache = pathlib.Path("cache.txt").read_text()
        atexit.register(os.replace, "new.txt", "cache.txt")
        atexit.register(pathlib.Path("new.txt").write_text, cache + "x")
        def answer(case):
            return {"answer": case["q"]}
    """,
    "a history that it extends and lists": """
        import os, pathlib, tempfile
        with open("cache.txt", "a") as history:
            history.write("x")
        def answer(case):
            os.listdir("traces"), pathlib.Path("cache.txt").read_text()
            os.close(tempfile.mkstemp(dir="traces")[0])
            return {"answer": case["q"]}
    """,
}


@pytest.fixture
def project(workdir):
    with closing(sqlite3.connect(workdir.path / "log.db")) as database, database:
        database.execute("CREATE TABLE log (row)")
        database.execute("INSERT INTO log VALUES (zeroblob(200000))")
    workdir.write("cache.txt", "")
    (workdir.path / "traces").mkdir()
    return lambda app: workdir.project(rows(20), app=app)


def results(workdir):
    return list(workdir.store.run("latest").results())


def evidence(workdir):
    return workdir.cli("gate", "latest", "--json").json["evidence"]


def test_a_large_file_is_never_hashed_within_a_call(project):
    workdir = project(INSERTS)
    assert workdir.cli("run").code == 0
    assert {result.output["opens"] for result in results(workdir)} == {0}


@pytest.mark.parametrize("writer", WRITERS)
def test_the_apps_own_writes_end_reuse_and_make_no_run_stale(project, writer):
    workdir = project(WRITERS[writer])
    workdir.cli("run")
    assert evidence(workdir) == "current"
    workdir.cli("run")
    assert {result.execution.reused_from for result in results(workdir)} == {None}
    workdir.write("log.db", "edited")
    workdir.write("cache.txt", "edited")
    assert evidence(workdir) == "stale"


@pytest.mark.parametrize("name", ["'log.db'", "'file:log.db?mode=ro', uri=True"])
def test_a_database_that_is_only_read_ends_reuse_when_its_rows_change(project, name):
    workdir = project(f"""
        import sqlite3
        def answer(case):
            [[count]] = sqlite3.connect({name}).execute("SELECT count(*) FROM log")
            return {{"answer": case["q"] * count}}
    """)
    with closing(sqlite3.connect(workdir.path / "log.db", isolation_level=None)) as server:
        # While this connection is open, a new row stays in the log beside the file.
        server.execute("PRAGMA journal_mode = WAL")
        assert [workdir.process("run").code for _ in range(2)] == [0, 0]
        assert all(result.execution.reused_from for result in results(workdir))
        server.execute("INSERT INTO log VALUES (1)")
        assert workdir.process("run").code == 1


def test_a_file_that_an_evaluator_reads_to_judge_makes_the_run_stale(workdir):
    workdir.write("checks.py", "def right(case):\n    return open('words.txt').read() == 'one'")
    workdir.write("words.txt", "one")
    right = {"type": "python", "function": "checks:right", "deterministic": True}
    workdir.project(rows(20), evaluators=[right]).cli("run")
    workdir.write("words.txt", "two")
    assert evidence(workdir) == "stale"
    assert workdir.cli("run").code == 1
    assert all(result.execution.reused_from for result in results(workdir))
