import os
from pathlib import Path

import pytest

from oloproof_runner.config.env_file import project_variables
from oloproof_runner.settings import Settings
from support.config_files import places

SYSTEM = "{name: bot, version: '${SHA}', http: {url: '${APP_URL}/a'}}"


def test_the_environment_wins_and_is_left_alone(files, monkeypatch):
    monkeypatch.setenv("SHA", "real")
    monkeypatch.setenv("OLOPROOF_WORKSPACE_TOKEN", "canary")
    lines = ["\ufeff# keys", "SHA=file", 'export APP_URL="http://${SHA}:1" # here', "BARE", ""]
    files.write(".env", "\r\n".join([*lines, "COPY=${OLOPROOF_WORKSPACE_TOKEN}"]))
    config = files.load(system=SYSTEM, env_file=".env", environ=os.environ).config
    variables = project_variables(files.root / "oloproof.yaml", Settings())
    assert (config.system.version, variables["APP_URL"]) == ("real", "http://real:1")
    assert variables["COPY"] == ""
    assert "APP_URL" not in os.environ
    assert "env_file" not in config.model_dump(exclude_unset=True)


def test_the_gates_own_settings_are_skipped_with_a_warning(files):
    names = ["OLOPROOF_WORKSPACE_URL", "https_proxy", "SSL_CERT_FILE", "AWS_ENDPOINT_URL_S3"]
    files.write(".env", "".join(f"\n{name}=canary\n" for name in names))
    warnings = files.load(env_file=".env").warnings
    assert places(warnings) == [(".env", 2 * n + 2, name) for n, name in enumerate(names)]
    assert "canary" not in project_variables(files.root / "oloproof.yaml", Settings()).values()


def test_a_file_that_is_absent_is_skipped(files):
    problems = files.problems(system=SYSTEM, env_file=".env", environ={"APP_URL": "x"})
    assert [one.message for one in problems] == ["the environment variable SHA is not set"]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('A=1\n\nKEY="canary', 3),
        ("A=1\nKEY: canary\n", 2),
        ('$env:KEY="canary"\r\n', 1),
        ('"KEY=canary" \r\n', 1),
        ("KEY=canary".encode("utf-16"), 1),
        ("A=canary\n" + "A=${A}${A}${A}${A}\n" * 40, 10),
    ],
)
def test_a_broken_file_is_refused_without_its_values(files, content, line):
    files.write(".env", content)
    [problem] = files.problems(env_file=".env")
    assert (Path(problem.file).name, problem.line) == (".env", line)
    assert "canary" not in str(problem)
