import fcntl
import os
import shutil

import duckdb
import pytest

from oloproof_runner import store_lock
from oloproof_runner.store import Store, database
from oloproof_runner.store.files import log_of
from oloproof_runner.store.instances import instance
from support.workdir import wait_until

LIMIT = "SELECT current_setting('memory_limit')"


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store", keeps_writes=True)
    store.put("note", "a", None, 1)
    return store


@pytest.fixture
def long_lived(monkeypatch):
    monkeypatch.setattr(store_lock, "_KEPT_OPEN_S", 600)


def another_process_could_write(store):
    descriptor = os.open(store.home, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def test_a_command_attaches_once_for_many_reads(store, long_lived, monkeypatch):
    attached, attach = [], database._attach
    monkeypatch.setattr(database, "_attach", lambda *a: (attached.append(a), attach(*a)))
    with store_lock.reusing_connections():
        assert [store.documents("note") for _ in range(5)] == [[1]] * 5
        assert not another_process_could_write(store)
    assert len(attached) == 1
    assert another_process_could_write(store)


def test_an_open_read_ends_by_itself(store):
    with store_lock.reusing_connections():
        store.documents("note")
        wait_until(lambda: another_process_could_write(store))


def test_a_write_through_another_path_is_seen(store, long_lived, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    linked = Store(tmp_path / "link" / "store")
    with store_lock.reusing_connections():
        assert store.documents("note") == linked.documents("note") == [1]
        linked.put("note", "b", None, 2)
        assert store.documents("note") == [1, 2]


def test_outside_a_command_the_caller_can_open_the_file(store, long_lived):
    store.documents("note")
    with duckdb.connect(store.database.path) as connection:
        assert connection.execute("SELECT count(*) FROM documents").fetchone() == (1,)


def test_a_reused_instance_never_spills_into_another_store(tmp_path):
    spill = "SET memory_limit = '64MB'; CREATE TEMP TABLE big AS FROM range(20_000_000)"
    for name, query in [("a", "SELECT 1"), ("b", f"{spill}; DROP TABLE big"), ("c", "SELECT 1")]:
        with instance(tmp_path / name) as connection:
            folder = connection.execute("SELECT current_setting('temp_directory')").fetchone()
            assert folder == (str(tmp_path / name),)
            connection.execute(query)
        assert (tmp_path / "b").exists() == (name == "b")


def test_a_commands_writes_share_a_connection_and_each_survives_a_kill(
    store, long_lived, monkeypatch, tmp_path
):
    attached, attach = [], database._attach
    monkeypatch.setattr(database, "_attach", lambda *a: (attached.append(a), attach(*a)))
    with store_lock.reusing_connections():
        store.put("note", "b", None, 2)
        assert store.documents("note") == [1, 2]
        store.put("note", "c", None, 3)
        assert len(attached) == 1
        killed = Store(shutil.copytree(store.home, tmp_path / "as a kill leaves it"))
    assert killed.documents("note") == [1, 2, 3]
    assert another_process_could_write(store)
    assert not log_of(store.database.path).exists()


def test_an_error_discards_only_its_own_transaction(store, long_lived):
    def interrupted():
        with store.writing() as connection:
            connection.begin()
            connection.execute("DELETE FROM documents")
            raise KeyboardInterrupt

    with store_lock.reusing_connections():
        store.put("note", "b", None, 2)
        with pytest.raises(KeyboardInterrupt):
            interrupted()
        assert another_process_could_write(store)
        assert store.documents("note") == [1, 2]


def test_a_document_is_checkpointed_with_the_memory_that_it_was_written_with(store, long_lived):
    with store_lock.reusing_connections():
        store.put("note", "b", None, 2)
        with store.database.connect(write=False) as connection:
            assert database.fetch_value(connection, LIMIT) == "61.0 MiB"
    assert database.fetch_value(connection, LIMIT) == "1.8 GiB"
