"""Writes a small project to a folder and loads it, for tests of the files themselves."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.config.project import load_project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

# One line each, in this order, so that a test knows the line of every key.
SECTIONS = {
    "project": "demo",
    "dataset": "cases.jsonl",
    "system": "{name: bot, callable: 'app:answer'}",
    "evaluators": "[{type: exact_match, criterion: right, field: answer}]",
}
ROW = '{"id": "a", "input": {"q": "2+2?"}, "expected": {"answer": "4"}}\n'


def config_text(**sections: str) -> str:
    return "".join(f"{key}: {text}\n" for key, text in (SECTIONS | sections).items())


def places(problems: list[Problem]) -> list[tuple[str, int | None, str | None]]:
    return [(Path(p.file or "").name, p.line, p.key) for p in problems]


@dataclass
class Loaded:
    config: SuiteConfig
    policy: ReleasePolicy | None
    cases: list[Scenario]
    warnings: list[Problem]


@dataclass
class ProjectFiles:
    root: Path

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.root / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(
        self,
        *,
        config: str | bytes | None = None,
        policy: str | bytes | None = None,
        rows: str | bytes = ROW,
        limits: dict[str, Any] | None = None,
        environ: dict[str, str] | None = None,
        **sections: str,
    ) -> Loaded:
        self.write(sections.get("dataset", "cases.jsonl"), rows)
        path = self.write("oloproof.yaml", config_text(**sections) if config is None else config)
        if policy is not None:
            self.write("release.yaml", policy)
        project = load_project(path, None, Settings(**limits or {}), environ=environ)
        with closing(project.suite):
            return Loaded(project.config, project.policy, list(project.suite), project.warnings)

    def problems(self, **files: Any) -> list[Problem]:
        with pytest.raises(ConfigError) as refusal:
            self.load(**files)
        assert refusal.value.exit_code == 2
        return refusal.value.problems

    def problem(self, **files: Any) -> Problem:
        [only] = self.problems(**files)
        assert only.suggestion
        return only
