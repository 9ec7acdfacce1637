import pytest

from support.reports import CANARIES, DIAGNOSIS, GATE, compared
from support.workdir import Workdir


@pytest.fixture(scope="session")
def comparison(own_environment, tmp_path_factory):
    """Gated with every category released, and diagnosed. A test that changes it takes a copy."""
    workdir = compared(Workdir(tmp_path_factory.mktemp("compared")), egress=list(CANARIES))
    assert workdir.cli(*GATE).code == 1
    workdir.store.put("diagnosis", DIAGNOSIS["id"], workdir.store.run("latest").run.id, DIAGNOSIS)
    return workdir
