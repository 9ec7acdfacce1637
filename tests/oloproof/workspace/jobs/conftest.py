from dataclasses import dataclass
from pathlib import Path

import pytest

from support.jobs import MAY_LEAVE, echo
from support.server import Server
from support.workdir import Workdir, rows
from support.workspace import Workspace, serving_workspace


@dataclass
class Site:
    """A workspace, two origins that its jobs may call, and one that they may not."""

    workspace: Workspace
    data: Path
    key_file: Path
    app: Server
    judge: Server
    stranger: Server
    workdir: Workdir = None
    name: str = ""

    def project(self, cases=None, **config):
        usual = {"url": self.app.url, "project": self.name, "egress": MAY_LEAVE}
        return self.workdir.project(rows(40) if cases is None else cases, **usual | config)

    def system(self, **http):
        return {"name": "app", "version": "1", "http": {"url": self.app.url, **http}}

    @property
    def n_calls(self):
        return sum(len(server.calls) for server in (self.app, self.judge, self.stranger))


@pytest.fixture(scope="package")
def _site(own_environment, tmp_path_factory):
    data, home = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("home")
    with Server(echo) as app, Server(echo) as judge, Server(echo) as stranger:
        variables = {
            "OLOPROOF_WORKSPACE_ALLOWED_URLS": f"{app.url}, {judge.url}/",
            "XDG_CONFIG_HOME": str(home),
            # None of these may reach a job.
            "AWS_ACCESS_KEY_ID": "canary-worker-id",
            "AWS_SECRET_ACCESS_KEY": "canary-worker-aws",
            "WORKER_SECRET": "canary-worker-secret",
            "OPENAI_API_KEY": "canary-worker-openai-key",
            "HTTP_PROXY": stranger.url,
        }
        with serving_workspace(data, **variables) as workspace:
            yield workspace, data, home / "oloproof" / "workspace.key", app, judge, stranger


@pytest.fixture
def site(_site, workdir):
    found = Site(*_site, workdir, _site[0].new_project())
    found.workspace.log_in()
    for server in (found.app, found.judge, found.stranger):
        server.answer, server.calls, server.most_in_flight = echo, [], 0
    yield found
    for one in found.workspace.client.get("/v1/credentials").json()["credentials"]:
        found.workspace.client.delete(f"/v1/credentials/{one['name']}")
    assert not found.stranger.calls
