import pytest

from oloproof_runner.engine.setup import new_id
from support.workdir import rows


@pytest.fixture
def run(workdir):
    """The record of a run that is yet to begin."""
    workdir.project(rows(3)).cli("run")
    fresh = {"id": new_id("run"), "suite_digest": "other", "completeness": "PARTIAL"}
    template = workdir.store.run("latest").run
    return template.model_validate(template.model_dump() | fresh | {"status": "RUNNING"})
