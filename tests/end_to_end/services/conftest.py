import pytest

from oloproof_runner.store import Store
from support.server import Server
from support.services import TOKEN, serving


@pytest.fixture(scope="session")
def runner_data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def runner_store(runner_data):
    return Store(runner_data)


@pytest.fixture(scope="session")
def runner(own_environment, tmp_path_factory, runner_data):
    """Runs the projects in every test's own folder."""
    allowed = ["--allow-project", tmp_path_factory.getbasetemp()]
    allowed += ["--allow-env", "APP_*", "--allow-env", "OLOPROOF_*"]
    variables = {"APP_KEY": "canary-key-41", "OTHER_KEY": "canary-key-44"}
    with serving("runner", "--data", runner_data, *allowed, **variables) as served:
        yield served


@pytest.fixture(scope="session")
def bare_runner(own_environment, tmp_path_factory):
    """Is allowed nothing and takes small requests."""
    variables = {"APP_KEY": "canary-key-41", "OLOPROOF_MAX_REQUEST_BYTES": "100000"}
    data = tmp_path_factory.mktemp("bare")
    with serving("runner", "--data", data, **variables) as served:
        yield served


@pytest.fixture(scope="session")
def gatekeeper(own_environment):
    with serving("gatekeeper") as served:
        yield served


@pytest.fixture(scope="session")
def open_gatekeeper(own_environment):
    with serving("gatekeeper", token=None) as served:
        yield served


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", TOKEN)


@pytest.fixture
def both(runner, gatekeeper):
    return ["--runner-url", runner.url, "--gatekeeper-url", gatekeeper.url]


@pytest.fixture
def echo():
    with Server(lambda call: {"answer": call.json["q"]}) as server:
        yield server
