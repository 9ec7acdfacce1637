"""`env_file`: variables for the system and the evaluators.

They never enter this process's environment, so the file cannot change where the gate itself
connects, which tokens it sends, or what it takes for the commit.
"""

import io
import os
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.dataset.files import display_path, not_utf8, unreadable
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

# The user's Python and the providers' libraries would follow these.
_NOT_READ = re.compile(
    r"OLOPROOF_.*|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE"
    r"|AWS_ENDPOINT_URL.*"
)


def read_env_file(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> dict[str, str]:
    """Return a file's variables. A file that does not exist, as in CI, has none."""
    if not os.path.lexists(path):
        return {}
    name, limit = display_path(path), settings.max_config_bytes
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        problems.append(unreadable(path, error))
        return {}
    text = data.decode("utf-8-sig", "surrogateescape")
    if len(data) > limit:
        advice = "Shorten it, or raise the limit with OLOPROOF_MAX_CONFIG_BYTES."
        problems.append(Problem(f"the file is over {limit:,} bytes", name, suggestion=advice))
    elif bad := re.search("[\0\ud800-\udfff]", text):
        problem = not_utf8(name, text.count("\n", 0, bad.start()) + 1)
        advice = "Save it as UTF-8. In PowerShell, use `Set-Content -Encoding utf8`, not > or >>."
        problems.append(replace(problem, suggestion=advice))
    else:
        return _parse(text, name, settings, problems, warnings)
    return {}


def _parse(
    text: str, name: str, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> dict[str, str]:
    # `dotenv_values` would skip a broken line, and let `${NAME}` copy the gate's own tokens.
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    values: dict[str, str] = {}
    known: Mapping[str, str] = ChainMap(
        {key: value for key, value in os.environ.items() if not key.startswith("OLOPROOF_")}, values
    )
    room = settings.max_config_bytes
    for key, value, (written, line), is_broken in parse_stream(io.StringIO(text, newline=None)):
        line += written.count("\n", 0, len(written) - len(written.lstrip()))
        # The parser takes PowerShell's `$env:A=1` and cmd's `"A=1"` for names with such signs.
        if is_broken or (key and not re.fullmatch(r"[\w.-]+", key)):
            advice = 'Write it like NAME=value or NAME="two words".'
            problems.append(Problem("this line sets no variable", name, line, None, advice))
        elif key and _NOT_READ.fullmatch(key):
            advice = "Set it in the environment: env_file is for the system and the evaluators."
            warnings.append(Problem("is not read from this file", name, line, key, advice))
        elif key and value is not None:
            parts = [atom.resolve(known) for atom in parse_variables(value)]
            if (room := room - sum(map(len, parts))) < 0:
                problems.append(Problem("the values expand to too much text", name, line, key))
                break
            values[key] = "".join(parts)
    return values


def env_file_of(config_path: Path, settings: Settings) -> Path | None:
    name = read_keys(config_path, settings).get("env_file")
    return config_path.absolute().parent / name if name and isinstance(name, str) else None


def with_environment(values: Mapping[str, str]) -> Mapping[str, str]:
    """Return a file's variables under those of the environment, which win."""
    return {**values, **os.environ} if values else os.environ


def project_variables(config_path: Path, settings: Settings) -> Mapping[str, str]:
    """Return the variables that a run of a config would have. Loading it reports any mistake."""
    path = env_file_of(config_path, settings)
    return with_environment(read_env_file(path, settings, [], []) if path else {})
