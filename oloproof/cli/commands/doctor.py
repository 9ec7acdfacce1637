"""`oloproof doctor`: describes the installation. It never prints a variable's value."""

import os
from collections.abc import Callable
from pathlib import Path

from oloproof.cli import options

_VARIABLES = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "OLOPROOF_HOME",
    "OLOPROOF_RUNNER_KEY",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "HTTPS_PROXY",
    "HTTP_PROXY",
)


def doctor(
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Print the versions, the store's state, and which API key and proxy variables are set."""
    from oloproof.screen import Screen
    from oloproof.stdout import print_json

    facts = _collect_facts(config, python, overrides)
    if json:
        print_json(facts)
        return
    screen = Screen()
    for name, value in facts.items():
        screen.line(f"{name}: {value}")


def _collect_facts(
    config_path: Path, python: str | None, overrides: list[str] | None
) -> dict[str, str]:
    import platform
    from importlib.metadata import version

    from oloproof.gate.context import ProjectContext
    from oloproof.workspace.client import current_login
    from oloproof_runner.config.env_file import project_variables
    from oloproof_runner.config.project import load_config
    from oloproof_runner.evaluators.judges.base import judge_variables
    from oloproof_runner.hosts.child import find_python

    context = ProjectContext(config_path, overrides=overrides)
    names = list(_VARIABLES)

    def project() -> str:
        config = load_config(context.config, context.settings)
        names.extend(config.system.kind.variables())
        names.extend(judge_variables(config.evaluators))
        return f"{config.project}, in {context.config}"

    def store() -> str:
        latest = context.store.runs(1)
        return f"{context.store.home}, " + (f"latest {latest[0].run.id}" if latest else "empty")

    def workspace() -> str:
        login = current_login()
        return f"logged in to {login.url}" if login else "not logged in"

    facts = {
        "oloproof-gate": version("oloproof-gate"),
        "Python": platform.python_version(),
        "Platform": platform.platform(),
        "DuckDB": version("duckdb"),
        "Python for callables": _value_or_error(lambda: find_python(python)),
        "Project": _value_or_error(project),
        "Store": _value_or_error(store),
        "Workspace": _value_or_error(workspace),
    }
    variables = project_variables(context.config, context.settings)
    in_file = {name: "set in env_file" for name in names if variables.get(name)}
    return facts | {n: "set" if os.environ.get(n) else in_file.get(n, "unset") for n in names}


def _value_or_error(describe: Callable[[], str]) -> str:
    from oloproof_runner.errors import OloproofError

    try:
        return describe()
    except OloproofError as error:
        return str(error).splitlines()[0]
