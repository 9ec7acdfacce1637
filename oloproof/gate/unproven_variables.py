"""Finds the variables whose values two jobs cannot be shown to share.

No bundle holds anything about a variable's value. Only a version, which is public, can show it.
"""

from oloproof_runner.config.project import Project
from oloproof_runner.values import env_variables
from oloproof_runner.values.dotted_paths import pick


def unproven_variables(project: Project) -> list[str]:
    """Return the variables that can change an answer, and are not in the version."""
    kind, written = project.config.system.kind, project.origin.config.value
    versions = (pick(written, path) for path in (f"system.{kind.key}.version", "system.version"))
    version = next((one for one in versions if isinstance(one, str)), "")
    shown = env_variables.variables(version)
    return [name for name in kind.answer_variables() if name not in shown]


def advice(name: str) -> str:
    return f"add ${{{name}}} to system.version, or write its value in the config"
