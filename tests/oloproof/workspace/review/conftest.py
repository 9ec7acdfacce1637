import pytest

from support.review import Team, judge
from support.server import Server
from support.workspace import serving_workspace


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="session")
def workspace(data):
    with serving_workspace(data) as served:
        yield served


@pytest.fixture(scope="session")
def provider():
    with Server(judge) as server:
        yield server


@pytest.fixture
def team(workdir, workspace, provider):
    workspace.log_in()
    team = Team(workdir, workspace, provider, workspace.new_project())
    yield team
    for client in team.clients:
        client.close()
