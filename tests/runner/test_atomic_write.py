import pytest

from oloproof_runner.atomic_write import atomic_write
from oloproof_runner.privacy.file_modes import replace_private


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("old")
    return tmp_path / "folder/file"


def files_beside(path):
    return {one.name: one.read_text() for one in path.parent.iterdir()}


@pytest.mark.parametrize("durable", [False, True])
def test_the_old_file_stays_until_the_block_ends(path, durable):
    with atomic_write(path, durable=durable) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert files_beside(path) == {"file": "new"}


def test_an_interrupted_write_keeps_the_old_file_and_leaves_no_draft(path):
    def write():
        with atomic_write(path) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert files_beside(path) == {"file": "old"}


def test_without_overwrite_only_a_new_file_is_written(path):
    with pytest.raises(FileExistsError), atomic_write(path, overwrite=False) as draft:
        draft.write_text("new")
    with atomic_write(path.with_name("other"), overwrite=False) as draft:
        draft.write_text("new")
    assert files_beside(path) == {"file": "old", "other": "new"}


def test_a_private_replacement_of_a_public_file_is_private(path):
    path.chmod(0o644)
    replace_private(path, b"new")
    assert (files_beside(path), path.stat().st_mode & 0o777) == ({"file": "new"}, 0o600)
