"""Checks that a git ref's checkout holds the files that its system names, such as a prompt."""

import os
from pathlib import Path

from oloproof.gate.git import ref_error
from oloproof.gate.git_lfs import refuse_pointers
from oloproof_runner.config.included_files import named_files
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.settings import Settings


def require_own_files(tree: Path, config: Path, ref: str, settings: Settings) -> None:
    """Raise ConfigError if the baseline would get today's file, or none, in place of the ref's."""
    names = named_files(read_keys(config, settings).get("system"))
    for name in names:
        path = Path(os.path.realpath(config.parent / name))
        if not (path.is_relative_to(tree) and os.path.lexists(path)):
            raise ref_error(
                f"{ref} does not hold {name}, which its system reads",
                advice="Commit the file, or a relative link to one in this repository.",
            )
    refuse_pointers(config.parent, names)
