"""The fixtures that the tests of the review queue and of the pages share."""

import pytest

from support.review import Team, judge
from support.server import Server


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
