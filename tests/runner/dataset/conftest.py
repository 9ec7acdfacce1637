import pytest

from support.loading import ProjectFiles


@pytest.fixture
def files(tmp_path):
    return ProjectFiles(tmp_path)
