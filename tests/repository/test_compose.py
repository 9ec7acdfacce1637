from fnmatch import fnmatch

import yaml

from support.paths import ROOT

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_no_two_services_build_one_tag():
    assert len({service["image"] for service in SERVICES.values()}) == len(SERVICES)


def test_only_the_runner_gets_the_keys_and_neither_git_nor_the_build_takes_them():
    assert [name for name, service in SERVICES.items() if "env_file" in service] == ["runner"]
    [file] = SERVICES["runner"]["env_file"]
    assert not file["required"]
    assert "--allow-env=*" in SERVICES["runner"]["command"]
    assert f"/{file['path']}" in (ROOT / ".gitignore").read_text().split()
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert [rule for rule in rules if fnmatch(file["path"], rule.lstrip("!"))] == ["*"]
