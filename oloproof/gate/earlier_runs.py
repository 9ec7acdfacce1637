"""Finds the runs of this very code, suite and config, in the store and under an address."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from oloproof.bundles.catalog import Catalog, PushedBundle
from oloproof.bundles.fetch import read_run_document
from oloproof.bundles.format import RunDocument
from oloproof.bundles.locations import parse_location
from oloproof.decisions.run_history import commit_of
from oloproof.gate.context import ProjectContext
from oloproof.gate.job_identity import has_same_key
from oloproof.gate.provenance import project_provenance
from oloproof.gate.pushed_files import CheckoutFiles
from oloproof.gate.pushed_runs import RunImporter, is_trusted, is_trusted_bundle
from oloproof.gate.uncommitted import uncommitted_digest
from oloproof.gate.unproven_variables import advice, unproven_variables
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.cache.earlier import lacks_call_slices
from oloproof_runner.config.env_file import with_environment
from oloproof_runner.config.project import Project
from oloproof_runner.engine.call_slices import ruled_call_slices
from oloproof_runner.engine.staleness import changed_code, changed_inputs, config_digest
from oloproof_runner.run_record import JobIdentity, Provenance, Run
from oloproof_runner.store import StoredRun
from oloproof_runner.systems.registry import calls_a_server
from oloproof_runner.values import env_variables

# How many of the newest runs are looked at where no commit narrows the search.
_MAX_WITHOUT_COMMIT = 1000
_MAX_EXPLAINED = 20


@dataclass(frozen=True)
class EarlierRun:
    run: Run
    stored: StoredRun | None = None
    """Set if this store made it, and so knows the files and variables that it read."""
    pushes: Sequence[PushedBundle] = ()
    problem: str | None = None
    """Why it cannot be continued, as a phrase that follows its name."""

    @property
    def documents(self) -> list[RunDocument]:
        return [push.document for push in self.pushes]

    @property
    def order(self) -> tuple[float, str]:
        return self.run.created_at.timestamp(), self.run.id


@dataclass
class EarlierRuns:
    context: ProjectContext
    project: Project
    run_locks: ExitStack
    """Until it closes, `prune` cannot remove the runs that were loaded."""
    deadline: float | None = None
    base_commit: str | None = None
    job: JobIdentity | None = None
    _catalogs: dict[str, Catalog] = field(default_factory=dict)

    @cached_property
    def provenance(self) -> Provenance:
        return project_provenance(self.project)

    @cached_property
    def _importer(self) -> RunImporter:
        files = CheckoutFiles(self.project, self.base_commit)
        return RunImporter(self.context, files, self.run_locks)

    def find(self, addresses: Sequence[str], *, in_store: bool) -> list[EarlierRun]:
        """Return this commit's runs, oldest first. Some may have a `problem`."""
        store, pushed = self.context.store, dict[str, list[PushedBundle]]()
        for address in addresses:
            for push in self._pushed(address):
                pushed.setdefault(push.document.run.id, []).append(push)
        listed = [*store.runs_among(pushed), *(self._stored() if in_store else ())]
        fetched = store.fetched_ids()
        own = {one.run.id: one for one in listed if one.run.id not in fetched}
        runs = {run_id: pushes[0].document.run for run_id, pushes in pushed.items()}
        runs |= {run_id: one.run for run_id, one in own.items()}
        found = [
            EarlierRun(run, own.get(run.id), pushed.get(run.id, ()), self._difference(run))
            for run in runs.values()
            if self._is_this_commits(run) and run.status != RunStatus.RUNNING
        ]
        return sorted(found, key=lambda one: one.order)

    def problem(self, earlier: EarlierRun) -> str | None:
        """Return why a run cannot be continued, after the checks that read files."""
        if earlier.problem:
            return earlier.problem
        if stored := earlier.stored:
            settings, root = self.context.settings, self.project.root
            changes = changed_code(stored, root, with_environment(self.project.env))
            if self.provenance.dirty is not False:
                changes += changed_inputs(stored.run, self.context.config, settings)
            if changes:
                return f"is stale: {' and '.join(changes)} changed"
            is_signed = is_trusted(self.context, stored.run.id)
            withheld = stored.run.assembly.withheld if stored.run.assembly else []
        elif names := unproven_variables(self.project):
            return f"may have had another value of {names[0]} ({advice(names[0])})"
        elif earlier.run.read_uncommitted:
            return "read a file that no commit holds (commit it, or list it in system.code_paths)"
        else:
            is_signed = self._best_push(earlier) is not None
            withheld = min((one.document.withheld for one in earlier.pushes), key=len)
        if not is_signed:
            return "is not signed with OLOPROOF_RUNNER_KEY"
        if lacks_call_slices(withheld) and (names := ruled_call_slices(self.project)):
            return f"was pushed without the outputs and artifacts that the slice {names[0]} needs"
        return None

    def is_proven(self, earlier: EarlierRun) -> bool:
        """Whether it ran today's system and evaluators, which otherwise only loading them shows."""
        run = earlier.run
        if earlier.stored and not (run.assembly and run.assembly.from_bundles):
            return True
        theirs = run.provenance
        is_clean = theirs and theirs.commit and not theirs.dirty and not self.provenance.dirty
        # A commit need not hold the file of recorded answers.
        return bool(is_clean) and run.system.kind != "recorded"

    def load(self, earlier: EarlierRun) -> tuple[StoredRun, StoredRun | None]:
        """Return a run and the baseline that it had, from the store or else from its bundle."""
        store = self.context.store
        self.run_locks.enter_context(store.in_use([earlier.run.id]))
        if earlier.stored:
            found = earlier.stored, self._stored_baseline(earlier.stored)
        else:
            push = self._best_push(earlier)
            assert push is not None
            found = self._importer.import_runs(push, is_this_code=self.is_proven(earlier))
        stored, baseline = found
        if baseline is None or self._hides_its_files(baseline):
            return stored, None
        self.run_locks.enter_context(store.in_use([baseline.run.id]))
        return found

    def _hides_its_files(self, baseline: StoredRun) -> bool:
        """Whether a change could have edited this baseline's code without the base's gate seeing.

        That is a Python system from `--baseline-config`, since its bundle lists no files.
        """
        run = baseline.run
        if not (self.base_commit and is_run_as_baseline(run)) or commit_of(run):
            return False
        is_pushed = run.id in self.context.store.fetched_ids()
        is_pushed = is_pushed or bool(run.assembly and run.assembly.from_bundles)
        return is_pushed and not calls_a_server(run.system.kind)

    def other_shards(self, address: str) -> Iterator[Run]:
        """Yield the shards of other commits among the newest runs, to explain a missing one."""
        catalog = self._catalog(address)
        for entry in () if catalog.is_one_bundle else catalog.entries()[:_MAX_EXPLAINED]:
            for push in catalog.bundles(entry.run_id)[:1]:
                if push.document.run.shard and not self._is_this_commits(push.document.run):
                    yield push.document.run

    def _best_push(self, earlier: EarlierRun) -> PushedBundle | None:
        pushes = sorted(
            earlier.pushes, key=lambda one: (not one.document.file_keys, len(one.document.withheld))
        )
        return next((one for one in pushes if is_trusted_bundle(self.context, one)), None)

    def _stored_baseline(self, stored: StoredRun) -> StoredRun | None:
        baseline = self.context.decider.own_baseline(stored)
        has_crashed = stored.run.status == RunStatus.RUN_ERROR
        if not baseline and (
            has_crashed or not self.context.decider.records.own_gate(stored.run.id)
        ):
            # A killed gate left no record, and `gate RUN` then leaves one that names no baseline.
            # Its baseline began just before it.
            recent = self.context.store.runs(_MAX_WITHOUT_COMMIT)
            before = (one for one in recent if one.number == stored.number - 1)
            baseline = next((one for one in before if is_run_as_baseline(one.run)), None)
        is_fit = baseline and (
            not is_run_as_baseline(baseline.run) or is_trusted(self.context, baseline.run.id)
        )
        return baseline if is_fit else None

    def _catalog(self, address: str) -> Catalog:
        if address not in self._catalogs:
            self._catalogs[address] = Catalog(address, self.project.config.project, self.deadline)
        return self._catalogs[address]

    def _pushed(self, address: str) -> Iterator[PushedBundle]:
        catalog, ours = self._catalog(address), self.provenance
        if catalog.is_one_bundle:
            location = parse_location(address, self.deadline)
            yield PushedBundle(location, read_run_document(location, self.context.settings))
            return
        entries = (
            entry
            for entry in catalog.entries()
            if entry.commit == ours.commit or (ours.head_commit and entry.tree == ours.tree)
        )
        for entry in islice(entries, None if ours.commit else _MAX_WITHOUT_COMMIT):
            yield from catalog.bundles(entry.run_id)

    def _stored(self) -> list[StoredRun]:
        store, ours = self.context.store, self.provenance
        if ours.commit:
            return store.runs_of_code(ours.commit, ours.tree)
        return store.runs(_MAX_WITHOUT_COMMIT)

    def _is_this_commits(self, run: Run) -> bool:
        ours, theirs = self.provenance, run.provenance
        if theirs is None or theirs.role or run.rescores or run.has_selected_cases:
            return False
        # A CI service may merge a pull request again, which gives the same files another commit.
        merge = ours.head_commit, ours.tree
        is_same_merge = all(merge) and merge == (theirs.head_commit, theirs.tree)
        is_same = commit_of(run) == ours.commit or is_same_merge
        return is_same and run.project == self.project.config.project

    @cached_property
    def _uncommitted(self) -> str | None:
        return uncommitted_digest(self.project.root, self.provenance)

    def _difference(self, run: Run) -> str | None:
        if not has_same_key(run, self.job):
            return "has another --job-key"
        theirs = run.provenance
        # Dirty for neither reason: a tracked file was edited while it ran.
        was_edited = theirs and theirs.dirty and not (theirs.untracked or run.uncommitted_digest)
        if was_edited or run.uncommitted_digest != self._uncommitted:
            return difference(run, self.project) or "has other uncommitted changes"
        if theirs and theirs.oloproof_version != self.provenance.oloproof_version:
            return "was made by another version of oloproof"
        return difference(run, self.project)


def is_run_as_baseline(run: Run) -> bool:
    return bool(run.provenance and run.provenance.role == "baseline")


def difference(run: Run, project: Project) -> str | None:
    """Return how a run's suite or config differs from the project's, if it does."""
    config = project.config
    if run.suite_digest != project.suite.digest:
        return "has other cases"
    ours = config_digest(config), config.slices, config.min_slice_support
    if (run.config_digest, run.slices, run.min_slice_support) != ours:
        version = config.system.kind.setting("version") or ""
        if names := env_variables.variables(version):
            return f"has another version, since {names[0]} is not set here"
        is_other_version = version and run.system.version != version
        return "has another version" if is_other_version else "has another config"
    return None
