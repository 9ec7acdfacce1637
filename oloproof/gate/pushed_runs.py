"""Imports a pushed run of today's suite, with all that a gate needs to continue or decide it.

With OLOPROOF_RUNNER_KEY, only what that key signed is used, since the new evidence is signed too.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

from oloproof.bundles.catalog import PushedBundle
from oloproof.bundles.fetch import opened_bundle, read_manifest_at
from oloproof.bundles.format import BundleRun, FileKeys, Manifest
from oloproof.bundles.reader import Bundle
from oloproof.bundles.signing import signer_of
from oloproof.gate.context import ProjectContext
from oloproof.gate.pushed_files import CheckoutFiles
from oloproof_gatekeeper.vocabulary import Completeness, Reason
from oloproof_runner.config.project import Project
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.egress import Egress
from oloproof_runner.engine.setup import case_records
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import CaseRecord, Record
from oloproof_runner.run_record import Run
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.store.store import RESTORED

_HAS_ROWS = "has_rows"


def is_trusted(context: ProjectContext, run_id: str) -> bool:
    """Whether a stored run is signed with the runner's key, or there is no such key."""
    if context.settings.runner_key is None:
        return True
    from oloproof.bundles.signatures import is_signed_by, load_key

    return is_signed_by(context.store, run_id, load_key(context.settings.runner_key))


def is_trusted_bundle(context: ProjectContext, push: PushedBundle) -> bool:
    if context.settings.runner_key is None:
        return True
    manifest = read_manifest_at(push.location, context.settings)
    return push.document.run.id in _signed_runs(context, manifest, push.location.address)


def _signed_runs(context: ProjectContext, manifest: Manifest, address: str) -> Sequence[str]:
    if context.settings.runner_key is None or manifest.signature is None:
        return ()
    from oloproof.bundles.signatures import load_key, public_text

    ours = public_text(load_key(context.settings.runner_key))
    return manifest.signature.run_ids if signer_of(manifest, address) == ours else ()


@dataclass
class RunImporter:
    context: ProjectContext
    files: CheckoutFiles
    run_locks: ExitStack

    def import_runs(
        self, push: PushedBundle, *, is_this_code: bool = False
    ) -> tuple[StoredRun, StoredRun | None]:
        """Import a bundle's run and any baseline, and return both.

        `is_this_code` says that the checkout is known to have the files that the run had.
        """
        context, project = self.context, self.files.project
        with opened_bundle(push.location, context.settings) as bundle:
            self.run_locks.enter_context(context.store.in_use(one.run.id for one in bundle.runs))
            candidate = self._import(bundle, bundle.candidate, is_this_code)
            baseline = next((self._import(bundle, one, False) for one in bundle.runs[1:]), None)
            reasons = [one.reason for one in bundle.candidate.gate.findings]
        if not is_trusted(context, run_id := candidate.run.id):
            message = f"the store's copy of {run_id} is not signed with OLOPROOF_RUNNER_KEY"
            hint = "Set OLOPROOF_HOME to a new folder, so that it is read from its bundle."
            raise ConfigError(Problem(message, suggestion=hint))
        if sources := context.decider.sources:
            sources.save(candidate.run, project)
        if baseline is None or not (baseline.run.provenance and baseline.run.provenance.role):
            return candidate, baseline
        if sources:
            shared_with = run_id if Reason.BASELINE_NOT_DISTINCT in reasons else None
            sources.save(baseline.run, project, is_baseline=True, may_share_server_with=shared_with)
        return candidate, baseline if is_trusted(context, baseline.run.id) else None

    def _import(self, bundle: Bundle, one: BundleRun, is_this_code: bool) -> StoredRun:
        context, project = self.context, self.files.project
        store, run, records = context.store, one.run, bundle.records(one)
        origin = one.model_dump(mode="json", include={"withheld", "standings"})
        keys = (one is bundle.candidate and bundle.candidate.file_keys) or FileKeys()
        if (run.suite_digest, run.slices) == (project.suite.digest, project.config.slices):
            needs_rows = run.slices or RowScopes.of(project.policy)
            if one is bundle.candidate and (needs_rows or keys != FileKeys()):
                _forget_lesser_copy(store, run)
            if run.shard:
                records = _without_unrun_cases(records, run)
            else:
                records = _with_own_rows(records, project, bundle.address)
            records = chain(records, self.files.reads(keys))
            withheld = [name for name in one.withheld if name != Egress.RAW_INPUTS]
            origin |= {"withheld": withheld, _HAS_ROWS: True}
        # Without git, none of the files can be found.
        if is_this_code and ((files := self.files.digests(keys.system)) or not keys.system):
            system = run.system.model_copy(update={"files": files})
            run = run.model_copy(update={"system": system})
            origin[RESTORED] = run.completeness == Completeness.COMPLETE
        is_new = not store.runs_among([run.id])
        stored = store.import_run(run, records, origin | {"address": bundle.address})
        key_file = context.settings.runner_key
        if key_file and is_new and run.id in _signed_runs(context, bundle.manifest, bundle.address):
            from oloproof.bundles.signatures import load_key, sign

            sign(store, run.id, load_key(key_file))
        return stored


def _forget_lesser_copy(store: Store, run: Run) -> None:
    """Remove a copy that was fetched for another use, and so lacks its rows and its files."""
    if any(_HAS_ROWS not in origin for origin in store.documents(ORIGIN, run_ids=[run.id])):
        store.delete([run.id])


def _without_unrun_cases(records: Iterator[Record], run: Run) -> Iterator[Record]:
    """Leave out the other shards' cases, or a merge would store the suite once for each shard."""
    abandoned, case = {position for position, _ in run.abandoned or ()}, None
    for record in records:
        if isinstance(record, CaseRecord) and record.position not in abandoned:
            case = record
            continue
        if case and not isinstance(record, CaseRecord):
            yield case
        case = None
        yield record


def _with_own_rows(records: Iterator[Record], project: Project, address: str) -> Iterator[Record]:
    """Put the dataset's rows in place of the redacted ones, which are in no slice."""
    rows = case_records(project)
    for record in records:
        if not isinstance(record, CaseRecord):
            yield record
        elif (row := next(rows, None)) and row.key == record.key:
            yield row
        else:
            raise ConfigError(Problem("its cases are not those of its suite", address))
