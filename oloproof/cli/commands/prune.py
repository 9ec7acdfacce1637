"""`oloproof prune`: removes old runs from the store."""

import os
import re
from datetime import timedelta
from typing import Annotated

from typer import BadParameter, Option

from oloproof.cli import options

_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


def _parse_age(text: str) -> timedelta:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,3}) ?([hdw])", text.strip().lower())):
        raise BadParameter("write 1 to 9999 hours, days or weeks, like 12h, 30d or 8w")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def prune(
    keep: Annotated[int | None, Option(min=1, metavar="N", help="Keep the newest N runs.")] = None,
    older_than: Annotated[
        timedelta | None,
        Option(
            parser=_parse_age, metavar="AGE", help="Keep the runs younger than this, such as 30d."
        ),
    ] = None,
    all_projects: Annotated[
        bool, Option("--all-projects", help="Prune each project in the store separately.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be removed.")] = False,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Remove this project's old runs, and shrink the store.

    It never removes labels, validations, runs in use, or the baselines of the runs that it keeps.
    """
    from oloproof.gate.context import ProjectContext
    from oloproof.retention import PruneScope, Retention, prune_store
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.config.yaml_reader import read_keys
    from oloproof_runner.errors import ConfigError, Problem

    if keep is None and older_than is None:
        raise ConfigError("say which runs to keep: --keep N, --older-than AGE, or both")
    context = ProjectContext(config)
    project = read_keys(config, context.settings).get("project")
    is_named = config != options.CONFIG or os.path.lexists(config)
    if is_named and not all_projects and not isinstance(project, str):
        hint = "`prune` removes only the runs of the project that this file names."
        raise ConfigError(Problem("cannot read `project`", str(config), suggestion=hint))
    scope = PruneScope(config.parent, project, all_projects)
    pruned = prune_store(context.store, scope, Retention(keep, older_than), dry_run=dry_run)
    if json:
        print_json(pruned.model_dump(mode="json"))
    else:
        Screen().lines("\n".join(pruned.lines()))
