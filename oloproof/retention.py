"""Decides which runs `prune` keeps, and removes the rest."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from oloproof.diagnosis.model import KIND as DIAGNOSIS
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.errors import ConfigError
from oloproof_runner.run_record import Run
from oloproof_runner.store import ORIGIN, Store
from oloproof_runner.store.removal import Inventory, Removal

# The kinds of document that can name a baseline, with the key that holds its id.
_BASELINES = dict.fromkeys(("verdict", "later_gate", "comparison"), "baseline_run_id")


@dataclass(frozen=True)
class Retention:
    """A limit by count and one by age. A run is kept if it is within either."""

    newest: int | None
    younger_than: timedelta | None

    def wanted(self, runs: list[Run], fetched: set[str | None]) -> set[str]:
        """Return the ids to keep. As in `latest~N`, fetched runs do not count towards `newest`."""
        local = [run for run in runs if run.id not in fetched and not run.rescores]
        # Counted apart, so that an hour of debugging does not push out the whole runs.
        whole, parts = ([r.id for r in local if bool(r.subset) is kind] for kind in (False, True))
        now, age = datetime.now(UTC), self.younger_than
        young = (run.id for run in runs if age and now - run.created_at.astimezone(UTC) < age)
        return {*whole[: self.newest or 0], *parts[: self.newest or 0], *young}


@dataclass(frozen=True)
class PruneScope:
    """The projects whose runs may be removed. Several projects can share a store."""

    folder: Path
    project: str | None
    """None outside a project. The store must then hold only one project's runs."""
    every_project: bool = False

    def projects(self, runs: list[Run], folders: dict[str | None, Path]) -> list[list[Run]]:
        """Return the runs of each project in scope. A project is a name and a folder."""
        here, exists = self.folder.resolve(), cache(os.path.lexists)
        grouped = defaultdict(list)
        for run in runs:
            folder = folders.get(run.diagnoses or run.id)
            # A folder that no longer exists counts as an earlier checkout of this one.
            grouped[run.project, folder if folder and exists(folder) else here].append(run)
        if self.project is not None and not self.every_project:
            return [grouped[self.project, here]]
        if len(grouped) > 1 and not self.every_project:
            names = ", ".join(sorted({repr(name) for name, _ in grouped}))
            raise ConfigError(
                f"no config here, and the store holds {len(grouped)} projects: {names}\n"
                "    Choose one with --config, or prune them all with --all-projects."
            )
        return list(grouped.values())


class PruneResult(Model):
    dry_run: bool
    removed: list[str] = []
    kept: int = 0
    of_other_projects: int = 0
    """The number of runs outside the scope, which `kept` does not count."""
    spared: dict[str, str] = {}
    """The old runs that are kept anyway, each with the reason."""
    verdicts_removed: list[str] = []
    """The kept runs that lose a verdict or a comparison because its baseline is removed."""
    bytes_before: int = 0
    bytes_after: int = 0

    def lines(self) -> Iterator[str]:
        verb, loses = ("Would remove", "would lose") if self.dry_run else ("Removed", "loses")
        yield f"{verb} {plural(len(self.removed), 'run')}, leaving {self.kept:,}."
        if self.dry_run:
            yield from (f"  {run_id}" for run_id in self.removed)
        if self.of_other_projects:
            yield (
                f"Skipped {plural(self.of_other_projects, 'run')} of other projects. "
                "--all-projects prunes those too."
            )
        for run_id, reason in self.spared.items():
            yield f"{run_id} is kept: {reason}."
        for run_id in self.verdicts_removed:
            yield f"{run_id} {loses} its verdict, because its baseline is removed."
        if self.bytes_before and not self.dry_run:
            sizes = (f"{size / 1e6:,.1f} MB" for size in (self.bytes_before, self.bytes_after))
            yield f"The store went from {' to '.join(sizes)}."


def prune_store(
    store: Store, scope: PruneScope, retention: Retention, *, dry_run: bool
) -> PruneResult:
    pruned = PruneResult(dry_run=dry_run)
    if not store.exists:
        return pruned

    def choose(inventory: Inventory) -> Removal:
        nonlocal pruned
        removal, pruned = _plan(inventory, store, scope, retention, dry_run)
        return removal

    before = store.size
    if dry_run:
        with store.inventory() as inventory:
            choose(inventory)
    else:
        store.prune(choose)
    return pruned.model_copy(update={"bytes_before": before, "bytes_after": store.size})


def _plan(
    inventory: Inventory, store: Store, scope: PruneScope, retention: Retention, dry_run: bool
) -> tuple[Removal, PruneResult]:
    runs = inventory.runs()
    # The origin of this project's own managed job has no address.
    origins = inventory.documents(ORIGIN, "address")
    fetched = {one.run_id for one in origins if isinstance(one.body, str)}
    projects = scope.projects(runs, _folders(inventory, store.home))
    others = {run.id for run in runs} - {run.id for own in projects for run in own}
    wanted = others.union(*(retention.wanted(own, fetched) for own in projects))
    # After an edit to a rubric, `validate` judges the labelled outputs again.
    sampled = (one.body for one in inventory.documents("draw", "run_id"))
    needed = dict.fromkeys(sampled, "a sample for labelling was drawn from it")
    needed |= dict.fromkeys(store.in_use_ids(), "another command is using it")
    needed |= {run.id: "it is running" for run in runs if run.status == RunStatus.RUNNING}
    for run in runs:
        if run.diagnoses and (run.id in wanted or run.id in needed):
            needed.setdefault(run.diagnoses, f"{run.id} belongs to its diagnosis")
    # A baseline's own baseline is not followed: where each run is compared with the one before,
    # that would keep them all.
    kept = {*wanted, *needed}
    compared = [one for kind, path in _BASELINES.items() for one in inventory.documents(kind, path)]
    for one in compared:
        if one.run_id in kept and one.body:
            needed.setdefault(one.body, f"it is the baseline of {one.run_id}")
    for one in inventory.documents("base_terms", "run_id"):
        if one.run_id in kept and one.body:
            needed.setdefault(one.body, f"it decided {one.run_id} on its base's terms")
    for one in inventory.documents(DIAGNOSIS, "child_runs"):
        for child in one.body if one.run_id in wanted or one.run_id in needed else ():
            needed.setdefault(child["run_id"], f"it belongs to a diagnosis of {one.run_id}")

    kept |= needed.keys()
    removed = [run.id for run in runs if run.id not in kept]
    orphans = [one for one in compared if one.run_id in kept and one.body and one.body not in kept]
    return Removal(removed, [one.number for one in orphans]), PruneResult(
        dry_run=dry_run,
        removed=removed,
        kept=len(runs) - len(removed) - len(others),
        of_other_projects=len(others),
        spared={run.id: needed[run.id] for run in runs if run.id in kept and run.id not in wanted},
        verdicts_removed=sorted({one.run_id for one in orphans if one.run_id}),
    )


def _folders(inventory: Inventory, home: Path) -> dict[str | None, Path]:
    """Return the folder that each run was made in. Fetched runs and those of format 1 have none."""
    resolved = cache(lambda folder: (home.resolve() / folder).resolve())
    return {one.run_id: resolved(one.body) for one in inventory.documents("source", "folder")}
