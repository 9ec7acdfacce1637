import pytest

from support.github import GitHub, write_event


@pytest.fixture
def github(tmp_path, monkeypatch):
    with GitHub() as stand_in:
        for name, value in stand_in.variables(write_event(tmp_path / "event.json")).items():
            monkeypatch.setenv(name, value)
        yield stand_in
