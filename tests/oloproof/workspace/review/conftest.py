import pytest

from support.review_fixtures import provider, team  # noqa: F401
from support.workspace import serving_workspace


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="session")
def workspace(data):
    with serving_workspace(data) as served:
        yield served
