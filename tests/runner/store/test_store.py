import tracemalloc

import duckdb
import pytest

from oloproof_runner.cache.reuse import reusable_keys
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.store import Store
from oloproof_runner.store.rows import query_run
from support.store import cases, execution, outputs
from support.workdir import rows


@pytest.mark.parametrize("length", [1, 3990, 4000, 50_000])
def test_content_of_any_size_comes_back_exactly(workdir, run, length):
    output = {"text": ("é'\"\\\x00\n😀\ud800" * length)[:length], "big": 2**70, "small": 1e-320}
    journal = workdir.store.begin(run, cases(3))
    journal.add(execution(1, output, latency_ms=0.1 + 0.2, error_message="\ud800"))
    workdir.store.finish(run, journal)
    stored = list(workdir.store.run("latest").results())[1].execution
    assert (stored.output, stored.latency_ms, stored.error_message) == (
        output,
        0.1 + 0.2,
        "\\ud800",
    )


def test_a_live_journal_is_folded_once_however_often_it_is_read(workdir, run):
    journal = workdir.store.begin(run, cases(3))
    for position in range(3):
        journal.add(execution(position))
        journal.flush()
        assert query_run(workdir.store.run("latest"), "SELECT count(*) FROM executions") == [
            (position + 1,)
        ]
    assert workdir.store.run("latest").run.status == "RUNNING"
    journal.close()
    assert workdir.store.run("latest").run.stop_reason == "killed"
    assert not journal.path.exists()


@pytest.mark.parametrize(
    "damage",
    [b'executions {"position":2,"repl', b"\x00" * 99, b"executions {oops\n", b"\xff\xfe\n\n"],
)
def test_a_damaged_line_costs_only_itself(workdir, run, damage):
    journal = workdir.store.begin(run, cases(3))
    journal.add(execution(0))
    journal.add(execution(1))
    journal.close()
    with journal.path.open("ab") as file:
        file.write(damage)
    assert outputs(workdir.store) == ["fine", "fine", None]


def test_memory_follows_the_page_and_not_the_run(workdir, run):
    run = run.model_copy(update={"n_cases": 1500})
    journal = workdir.store.begin(run, cases(1500))
    for position in range(1500):
        journal.add(execution(position, f"{position:05}" * 10_000))
    tracemalloc.start()
    workdir.store.finish(run, journal)
    total = sum(len(result.output) for result in workdir.store.run("latest").results())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 75_000_000 and peak < total * 0.6


def test_an_adopted_run_is_whole_and_never_reused(workdir, tmp_path):
    workdir.project(rows(3)).cli("run")
    original = workdir.store.run("latest")
    other = Store(tmp_path / "other")
    for _ in range(2):
        copy = other.import_run(original.run, original.records())
    assert (copy.run, list(copy.records())) == (original.run, list(original.records()))
    assert reusable_keys(other, original.run.system.identity, workdir.path) == set()
    assert len(reusable_keys(workdir.store, original.run.system.identity, workdir.path)) == 3


def test_deleting_a_run_keeps_the_cases_that_a_later_one_shares(workdir):
    workdir.project([{"id": "a", "input": {"q": "long" * 5000}}])
    workdir.cli("run")
    workdir.cli("run")
    workdir.store.delete([workdir.store.run("latest~1").run.id])
    [result] = workdir.store.run("latest").results()
    assert result.scenario.input["q"] == result.output["answer"] == "long" * 5000


def test_the_file_is_pinned_to_an_old_storage_version(workdir, run):
    with duckdb.connect(workdir.store.database.path, read_only=True) as connection:
        query = "SELECT tags['storage_version'] FROM duckdb_databases() WHERE NOT internal"
        assert connection.execute(query).fetchall() == [("v1.2.0+",)]


def test_a_store_from_a_newer_release_is_refused_untouched(workdir, run):
    with duckdb.connect(workdir.store.database.path) as connection:
        connection.execute("UPDATE format SET version = 99")
    before = workdir.store.database.path.read_bytes()
    with pytest.raises(ConfigError, match="newer release"):
        workdir.store.begin(run, [])
    assert workdir.store.database.path.read_bytes() == before


def test_a_damaged_file_says_how_to_recover(workdir, run):
    workdir.store.database.path.write_bytes(b"not a database" * 1000)
    with pytest.raises(HarnessError, match="move it away"):
        workdir.store.runs(1)
    assert workdir.cli("gate").code == 5
