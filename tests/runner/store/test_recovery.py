import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from oloproof_runner.cache.reuse import reusable_keys
from oloproof_runner.errors import HarnessError
from oloproof_runner.records import FileRead
from oloproof_runner.store import Store, migrations, store
from oloproof_runner.store.errors import store_error
from oloproof_runner.store.rows import query_run
from support.store import cases, execution, outputs


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda data: data.replace(b"score 1", b"score 9"), ["score 0", None, "score 2"]),
        (lambda data: data + data, ["score 0", "score 1", "score 2"]),
    ],
)
def test_damage_that_leaves_valid_json_alters_and_adds_nothing(workdir, run, damage, expected):
    journal = workdir.store.begin(run, cases(3))
    for position in range(3):
        journal.add(execution(position, f"score {position}"))
    journal.close()
    journal.path.write_bytes(damage(journal.path.read_bytes()))
    assert outputs(workdir.store) == expected
    counted = query_run(workdir.store.run("latest"), "SELECT count(*) FROM executions")
    assert counted == [(3 - expected.count(None),)]


def test_no_call_is_reused_once_the_record_of_a_file_it_read_is_lost(workdir, run):
    journal = workdir.store.begin(run, cases(3))
    answer = execution(0)
    answer.key = "rests on the prompt"
    journal.add(FileRead(path="prompt.txt", digest="before the edit"))
    journal.add(answer)
    journal.close()
    journal.path.write_bytes(journal.path.read_bytes().replace(b"file_reads", bytes(10)))
    assert outputs(workdir.store)[0] == "fine"
    assert answer.key not in reusable_keys(workdir.store, run.system.identity, workdir.path)


def test_a_run_whose_journal_was_deleted_is_neither_running_nor_complete(workdir, run):
    journal = workdir.store.begin(run, cases(3))
    journal.path.unlink()
    assert workdir.store.run("latest").run.status == "RUN_ERROR"
    done = run.model_validate(run.model_dump() | {"status": "DECIDED", "completeness": "COMPLETE"})
    with pytest.raises(HarnessError, match="were lost"):
        workdir.store.finish(done, journal)
    assert workdir.store.run("latest").run.completeness == "PARTIAL"


def test_a_removed_run_is_not_read_as_the_one_that_took_its_number(workdir, run):
    held = workdir.store.run("latest")
    workdir.store.delete([held.run.id])
    workdir.cli("run")
    assert workdir.store.run("latest").number == held.number
    with pytest.raises(HarnessError, match="removed from the store"):
        list(held.results())


def test_a_second_fetcher_waits_for_the_whole_run(workdir, run, tmp_path, monkeypatch):
    original, home = workdir.store.run("latest"), tmp_path / "other"
    waiting, wait = threading.Event(), store.wait_for_writer
    monkeypatch.setattr(store, "wait_for_writer", lambda path: (waiting.set(), wait(path)))
    second = []

    def records():
        with pytest.raises(store.NoSuchRunError):
            Store(home).run("latest")
        second.append(pool.submit(Store(home).import_run, original.run, ()))
        assert waiting.wait(30)
        yield from original.records()

    with ThreadPoolExecutor() as pool:
        Store(home).import_run(original.run, records(), {"address": "elsewhere"})
    assert second[0].result().run == original.run


def test_the_list_of_runs_names_them_as_references_do(workdir, run):
    ours = workdir.store.run("latest").run
    workdir.store.import_run(ours.model_copy(update={"id": run.id}), (), {"address": "elsewhere"})
    listed = [line.split()[:2] for line in workdir.cli("runs").out.splitlines() if "run_" in line]
    assert listed == [["fetched", run.id], ["latest", ours.id]]


def test_a_new_store_does_not_replay_the_log_of_one_that_was_moved_away(workdir, run):
    path = workdir.store.database.path
    with duckdb.connect(path) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; INSERT INTO runs FROM runs")
    assert path.with_suffix(".duckdb.wal").exists()
    path.rename(workdir.path / "damaged")
    workdir.cli("run")
    assert len(workdir.store.runs(9)) == 1 and path.with_suffix(".duckdb.wal.old").exists()


def test_reading_creates_no_file(workdir, run, tmp_path):
    (home := tmp_path / "copy").mkdir()
    shutil.copy(workdir.store.database.path, home)
    assert len(outputs(Store(home))) == 3
    assert [path.name for path in home.iterdir()] == ["store.duckdb"]


@pytest.mark.parametrize(("found", "ignored"), [(None, True), (".gitignore", True), ("a", False)])
def test_git_ignores_a_folder_that_holds_only_the_store(tmp_path, found, ignored):
    if found:
        (tmp_path / found).touch()
    Store(tmp_path).put("note", "1", None, {})
    assert [path.read_text() for path in tmp_path.glob(".gitignore")] == ["*\n"] * ignored


def test_a_lack_of_memory_is_not_blamed_on_the_file(tmp_path):
    error = duckdb.OutOfMemoryException("Out of Memory Error: failed to allocate data")
    assert "move it away" not in str(store_error(tmp_path, error))


def test_a_long_value_that_is_not_content_does_not_lock_every_command_out(workdir, run):
    wide = cases(3)
    wide[0].scenario_id = "x" * (15 << 20)
    workdir.store.begin(run, wide).close()
    assert workdir.store.run("latest").scenario_ids()[0] == wide[0].scenario_id
    workdir.store.database.compact()
    assert len(outputs(workdir.store)) == 3


def rename_kind(old, new):
    query = "UPDATE documents SET kind = ? WHERE kind = ?"
    return lambda connection: connection.execute(query, [new, old])


def test_steps_run_once_each_in_order_from_the_format_of_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, rename_kind("b", "spoiled")])
    Store(tmp_path).put("b", "1", None, "kept")
    migrations.STEPS += [rename_kind("b", "c"), rename_kind("c", "d")]
    assert Store(tmp_path).documents("d") == ["kept"]
    Store(tmp_path).put("b", "2", None, "later")
    assert Store(tmp_path).documents("b") == ["later"]


def test_a_step_that_fails_leaves_the_old_store(tmp_path, monkeypatch):
    Store(tmp_path).put("a", "1", None, "kept")
    steps = [rename_kind("a", "b"), lambda connection: connection.execute("FROM nowhere")]
    with monkeypatch.context() as patch, pytest.raises(HarnessError, match="nowhere"):
        patch.setattr(migrations, "STEPS", [*migrations.STEPS, *steps])
        Store(tmp_path).runs(1)
    assert Store(tmp_path).documents("a") == ["kept"] and not list(tmp_path.glob("store.new.*"))


def test_a_migration_is_refused_under_a_live_run_and_keeps_a_dead_one(workdir, run, monkeypatch):
    journal = workdir.store.begin(run, cases(3))
    journal.add(execution(0))
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, rename_kind("a", "b")])
    with pytest.raises(HarnessError, match="when that run has ended"):
        workdir.store.runs(1)
    journal.close()
    assert outputs(workdir.store) == ["fine", None, None]
