import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("requirements.lock", PROJECT["project"]["dependencies"]),
        ("requirements-build.lock", PROJECT["build-system"]["requires"]),
    ],
)
def test_the_lock_satisfies_the_project_with_hashes_and_no_registry(name, needs):
    text = (ROOT / name).read_text()
    pins = re.findall(r"^([\w.-]+)==(\S+).*\\\n +--hash=sha256:", text, re.MULTILINE)
    assert len(pins) == len(re.findall(r"^[^\s#]", text, re.MULTILINE))
    assert "://" not in text
    for need in map(Requirement, needs):
        versions = [version for pinned, version in pins if pinned == canonicalize_name(need.name)]
        assert versions and all(v in need.specifier for v in versions), f"{need}: run .ci/lock"
