"""The files that `init` writes. Each folder of `templates` is an example."""

import json
import os
import re
from pathlib import Path

from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.values.code_references import check_reference

_TEMPLATES = Path(__file__).with_name("templates")
_STARTER = "starter"
SKILL = ".claude/skills/oloproof/SKILL.md"
AGENT_POINTER = f"Read `{SKILL}` before you run `oloproof` or edit its suite or policy."


def examples() -> dict[str, str]:
    """Return each example's name, with the comment that opens its config."""
    return {
        config.parent.name: config.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for config in sorted(_TEMPLATES.glob("*/oloproof.yaml"))
    }


def project_files(
    folder: Path, example: str | None, system: str | None, *, advisory: bool
) -> dict[str, str]:
    if example is not None and system is not None:
        raise ConfigError("an example has its own system; give --example or --system")
    if example is not None and example not in examples():
        hint = did_you_mean(example, examples())
        raise ConfigError(Problem(f"no example {example!r}", key="--example", suggestion=hint))
    template = _TEMPLATES / (example or _STARTER)
    files = {
        path.relative_to(template).as_posix(): path.read_text("utf-8")
        for path in sorted(template.rglob("*"))
        if path.is_file() and not _is_stray(path.relative_to(template))
    }
    if system is not None:
        try:
            check_reference(system)
        except ValueError as error:
            raise ConfigError(Problem(str(error), key="--system")) from error
        del files["app.py"]
        name = folder.resolve().name or "project"
        for key, value in (("project", name), ("  name", system), ("  callable", system)):
            files["oloproof.yaml"] = _with_value(files["oloproof.yaml"], key, json.dumps(value))
    if advisory:
        files["release.yaml"] = re.sub(r"(?m)^(block|warn)_on:.*\n", "", files["release.yaml"])
        files["release.yaml"] += (
            "block_on: []\nwarn_on: [FAIL, INSUFFICIENT_EVIDENCE, MANUAL_REVIEW]\n"
        )
    if not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = ".oloproof/\n"
    return files


def _is_stray(path: Path) -> bool:
    """Whether it is a store or bytecode, left by running the example in `templates` itself."""
    return any(part.startswith((".", "__pycache__")) for part in path.parts)


def agent_files(folder: Path) -> dict[str, str]:
    """Return the guidance for coding agents. An existing AGENTS.md is left unchanged."""
    files = {SKILL: (_TEMPLATES / "coding-agent.md").read_text("utf-8")}
    if not os.path.lexists(folder / "AGENTS.md"):
        files["AGENTS.md"] = f"## Release gate\n\n{AGENT_POINTER}\n"
    return files


def _has_text(path: Path, text: str) -> bool:
    try:
        return path.is_file() and path.read_text("utf-8", "replace") == text
    except OSError:
        return False


def _with_value(text: str, key: str, value: str) -> str:
    return re.sub(rf"(?m)^{key}:.*$", lambda _: f"{key}: {value}", text, count=1)


def write_new(folder: Path, files: dict[str, str]) -> list[str]:
    """Write the missing files and return their names. If any existing one differs, write none."""
    files = {name: text for name, text in files.items() if not _has_text(folder / name, text)}
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        hint = "Move it away, or name an empty folder: oloproof init evals"
        raise ConfigError(
            *(
                Problem("already exists with different contents", str(folder / n), suggestion=hint)
                for n in taken
            )
        )
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
    except OSError as error:
        raise ConfigError(Problem(f"cannot write it: {error.strerror}", error.filename)) from error
    return list(files)
