import gc
import os
import socket

import hypothesis
import pytest

from support.paths import ROOT
from support.workdir import Workdir, rows

_OUTSIDE = ("OLOPROOF_", "GITHUB_", "OTEL_", "AWS_", "OPENAI_", "ANTHROPIC_", "VIRTUAL_ENV")
_CI_PREFIXES = ("CI_", "GIT_", "GITLAB_", "BUILDKITE", "CIRCLE", "JENKINS_")
_CI = ("CI", "TF_BUILD", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")

# The same examples on every run, however slow the machine.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(20_000)


def pytest_collection_finish():
    """Otherwise every full collection scans thousands of tests and their modules again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test sees the developer's keys, proxies or home, so none can reach beyond loopback."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as refusing:
        # Bound but not listening: the port is ours, and refuses every connection.
        refusing.bind(("127.0.0.1", 0))
        for name in list(os.environ):
            is_outside = name.startswith((*_OUTSIDE, *_CI_PREFIXES)) or name in _CI
            if is_outside or name.lower().endswith("_proxy"):
                patch.delenv(name)
        # No run may take its commit from a repository that holds the tests or their folders.
        patch.setenv("GIT_CEILING_DIRECTORIES", f"{ROOT}:{tmp_path_factory.getbasetemp()}")
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        yield


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    monkeypatch.setenv("OLOPROOF_RETRY_BACKOFF_S", "0.001")
    # A login must not outlive its test.
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    folder = tmp_path / "project"
    folder.mkdir()
    return Workdir(folder)


@pytest.fixture(scope="session")
def _gated(own_environment, tmp_path_factory):
    workdir = Workdir(tmp_path_factory.mktemp("gated")).project(rows(60))
    assert workdir.cli("gate").code == 0
    return workdir


@pytest.fixture
def gated(workdir, _gated):
    """A project of 60 cases, whose one run passed its gate."""
    return workdir.copy(_gated)
