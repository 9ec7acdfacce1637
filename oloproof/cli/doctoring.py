"""What `doctor` finds. It says whether a variable is set, never what it holds."""

import os
import platform
from collections.abc import Callable
from importlib.metadata import version

from oloproof.cli.context import CommandContext
from oloproof.cli.workspace_login import login_state
from oloproof_runner.config.project import load_config
from oloproof_runner.errors import OloproofError
from oloproof_runner.hosts.child import find_python
from oloproof_runner.values.env_variables import variables

_VARIABLES = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "OLOPROOF_HOME",
    "OLOPROOF_RUNNER_KEY",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "HTTPS_PROXY",
    "HTTP_PROXY",
)


def findings(context: CommandContext, python: str | None) -> dict[str, str]:
    names = list(_VARIABLES)

    def project() -> str:
        config = load_config(context.config, context.settings)
        headers = config.system.http.headers.values() if config.system.http else ()
        names.extend(name for value in headers for name in variables(value))
        names.extend(filter(None, (getattr(e, "api_key_env", None) for e in config.evaluators)))
        return f"{config.project}, in {context.config}"

    def store() -> str:
        latest = context.store.runs(1)
        return f"{context.store.home}, " + (f"latest {latest[0].run.id}" if latest else "empty")

    found = {
        "oloproof-gate": version("oloproof-gate"),
        "Python": platform.python_version(),
        "Platform": platform.platform(),
        "DuckDB": version("duckdb"),
        "Python for callables": _or_its_error(lambda: find_python(python)),
        "Project": _or_its_error(project),
        "Store": _or_its_error(store),
        "Workspace": _or_its_error(login_state),
    }
    return found | {name: "set" if os.environ.get(name) else "unset" for name in names}


def _or_its_error(find: Callable[[], str]) -> str:
    try:
        return find()
    except OloproofError as error:
        return str(error).splitlines()[0]
