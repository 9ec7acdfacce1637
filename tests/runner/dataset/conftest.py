import pytest

from support.config_files import ProjectFiles


@pytest.fixture
def files(tmp_path):
    return ProjectFiles(tmp_path)
