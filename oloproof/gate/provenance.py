"""Builds a run's provenance from git and the CI's variables. What git says comes first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from oloproof.gate.checkout import Checkout, read_checkout
from oloproof.gate.ci_variables import read_ci_job
from oloproof.gate.git import run_git
from oloproof.gate.run_files import untracked_named_file, untracked_used_file, used_files
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.overrides import changes_what_is_tested
from oloproof_runner.config.project import Project
from oloproof_runner.engine.interface import Session
from oloproof_runner.errors import OloproofError
from oloproof_runner.run_record import Provenance
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext
from oloproof_server.wire import own_version

_own_version = cache(own_version)


def read_provenance(folder: Path) -> Provenance:
    """Return the provenance of a folder. Here `dirty` covers tracked files only."""
    return _provenance(read_checkout(folder))


def project_provenance(project: Project) -> Provenance:
    """Return what a run of the project would record before its first call."""
    return ProvenanceRecorder(project).provenance


def baseline_provenance(repo_root: Path, commit: str) -> Provenance:
    """Return the provenance of a baseline whose system is that commit's."""
    tree = run_git(repo_root, "rev-parse", f"{commit}^{{tree}}")
    known = {"commit": commit, "tree": tree, "dirty": False}
    return as_baseline(read_provenance(repo_root)).model_copy(update=known)


def same_code(a: Provenance | None, b: Provenance | None) -> bool:
    """Whether both are of one commit or one tree, and neither is dirty.

    A CI job without git cannot look for changes, and counts as the commit that it was started for.
    """
    if a is None or b is None or a.dirty or b.dirty:
        return False
    return bool((a.commit and a.commit == b.commit) or (a.tree and a.tree == b.tree))


class ProvenanceRecorder:
    """Gives a candidate and its baseline their provenance, from one reading of the checkout."""

    def __init__(self, candidate: Project) -> None:
        self._candidate = candidate
        self._checkout = None if candidate.provenance else read_checkout(candidate.root)
        self.provenance = candidate.provenance or _provenance(self._checkout)
        if not self.provenance.dirty and changes_what_is_tested(candidate.origin.config):
            overridden = {"dirty": True, "untracked": "config"}
            self.provenance = self.provenance.model_copy(update=overridden)
        may_be_clean = None if self.provenance.dirty else self._checkout
        if may_be_clean and (kind := untracked_named_file(may_be_clean, candidate)):
            self.provenance = self.provenance.model_copy(update={"dirty": True, "untracked": kind})

    def stamp(self, project: Project) -> Project:
        """Return the candidate, or its baseline, with the provenance that its run is to record."""
        if project is self._candidate:
            return replace(project, provenance=self.provenance)
        if project.provenance and project.provenance.role == "baseline":
            return project
        return replace(project, provenance=as_baseline(self.provenance))

    def check_files(self, store: Store, sessions: Sequence[Session]) -> None:
        """Mark the candidate's run, which has ended, dirty if it used a file outside the commit."""
        run = next((one.run for one in sessions if one.run.provenance == self.provenance), None)
        if run is None or self._checkout is None or self.provenance.dirty:
            return
        try:
            stored = store.run(run.id)
            used = used_files(self._checkout, self._candidate.root, stored)
            kind = untracked_used_file(self._checkout, used)
            if kind or self._checkout.was_edited(used):
                dirty = self.provenance.model_copy(update={"dirty": True, "untracked": kind})
                store.amend(stored.run.model_copy(update={"provenance": dirty}))
        except OloproofError:
            # The error that cut a run short is the one to report.
            if run.completeness == Completeness.COMPLETE:
                raise


def as_baseline(candidate: Provenance) -> Provenance:
    """Keep the job's facts, and none that would tie another system to the candidate's commit."""
    return Provenance(
        oloproof_version=candidate.oloproof_version,
        repository=candidate.repository,
        ci_run=candidate.ci_run,
        role="baseline",
    )


def _provenance(checkout: Checkout | None) -> Provenance:
    job = read_ci_job()
    commit = checkout.commit if checkout else job.commit
    head = job.head_commit
    if checkout:
        # A job may check out something else than its event's commit, such as the base branch.
        head = head if head in (commit, *checkout.parents[1:]) else None
    elif commit is None:
        head = None
    is_the_jobs = commit is not None and (commit == job.commit or head is not None)
    branch = (checkout.branch if checkout else None) or (job.branch if is_the_jobs else None)
    return Provenance(
        oloproof_version=_own_version(),
        repository=(checkout.repository if checkout else None) or job.repository,
        commit=commit,
        tree=checkout.tree if checkout else None,
        head_commit=head,
        branch=branch and jsontext.storable(branch),
        dirty=checkout.has_changes if checkout else None,
        pull_request=job.pull_request,
        ci_run=job.url,
    )
