"""Chooses the baseline among a project's runs under a prefix or in the workspace."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from oloproof.decisions.imported import is_of_another_suite
from oloproof.decisions.run_history import HistoryEntry, RunHistory, RunSummary, commit_of
from oloproof.gate.ancestry import AncestryError, GitPosition
from oloproof.gate.branches import is_on_main
from oloproof.gate.job_identity import has_same_key
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import JobIdentity, Provenance, Run

ADD_A_FALLBACK = "Add --baseline-ref or --baseline-config as a fallback"
_MAX_PASSED_OVER = 5
_MAX_SEARCHED_FOR_JOB = 20


@dataclass(frozen=True)
class ChosenBaseline:
    summary: RunSummary
    how: str
    """Why it was chosen, as a phrase that follows "The baseline is"."""


class NoBaselineError(ConfigError):
    """No run can be this candidate's baseline."""

    def __init__(self, problem: Problem, why: str, *, is_first: bool = False) -> None:
        super().__init__(problem)
        self.why = why
        """The cause, as a clause that a shared report may hold."""
        self.is_first = is_first
        """Whether the candidate's branch has published no usable run before this commit's."""


def unsuitable(why: str, advice: str | None = None) -> NoBaselineError:
    """Return the error for a stored baseline that was found, but cannot serve."""
    return NoBaselineError(Problem(why, key="--baseline", suggestion=advice), why)


def why_unusable(summary: RunSummary, compared: Collection[str], *, by_commit: bool) -> str | None:
    """Return why a run cannot be a baseline for comparisons of those metrics, if it cannot.

    A run that is not chosen `by_commit` may be the candidate's own first attempt, so even an
    undecided comparison rules it out.
    """
    run, blocks = summary.run, summary.blocks
    provenance = run.provenance
    if run.has_selected_cases or run.rescores or (provenance and provenance.role):
        return "only served another run"
    if run.shard:
        return "is one shard"
    if run.completeness != Completeness.COMPLETE:
        return "is partial"
    measured = {spec.id for spec in run.metrics}
    if (measured.intersection(compared) or measured).intersection(summary.emptied):
        return "lost too many cases to errors"
    if blocks.unapproved(
        [*blocks.failed, *blocks.withheld, *([] if by_commit else blocks.undecided)]
    ):
        return "was blocked by its gate"
    if provenance and provenance.dirty:
        return "was made from files that differ from its commit"
    return None


@dataclass(frozen=True)
class BaselineChooser:
    history: RunHistory
    project: str
    compared: Collection[str] = ()
    """The metrics that comparison rules read."""
    candidate_id: str | None = None
    provenance: Provenance | None = None
    """The candidate's."""
    job: JobIdentity | None = None
    """The candidate's."""
    like: Run | None = None
    """If it was imported, only runs of its suite are considered."""

    def choose(self, position: GitPosition | None) -> ChosenBaseline:
        """Return the usable run at the nearest ancestor. Outside git, return the newest."""
        others = [one for one in self.history.entries() if not self._is_own(one.run_id, one.commit)]
        if position is None:
            # Without git, nothing shows that a pull request's change was ever merged.
            for summary in self._usable(others, by_commit=False):
                if not _is_of_a_pull_request(summary):
                    return ChosenBaseline(summary, "the newest usable run")
            raise self._nothing_usable(by_commit=False)
        with_commit, failure = [one for one in others if one.commit], None
        try:
            if with_commit and (nearest := self._nearest(position, with_commit)):
                return nearest
        except AncestryError as error:
            failure = error
        published = self._first_published()
        if failure and published:
            raise NoBaselineError(failure.problems[0], "git could not list the ancestors")
        # Runs of earlier releases name no commit, and serve until an ancestor has a run.
        for summary in self._usable((one for one in others if not one.commit), by_commit=False):
            if commit_of(summary.run) is None:
                return ChosenBaseline(summary, "the newest usable run that names no commit")
        if published is None:
            raise self._nothing_usable(by_commit=True)
        where = "at or before the merge base" if position.base else "before this commit"
        message = f"has no usable run of the project {self.project!r} {where}"
        hint = f"{ADD_A_FALLBACK}, or name a run of another commit: --baseline {published.address}"
        problem = Problem(message, self.history.address, suggestion=hint)
        raise NoBaselineError(problem, f"there is no usable run {where}")

    def _first_published(self) -> RunSummary | None:
        """Return the oldest usable run that a branch pushed, unless it is of this very commit."""
        entries = [one for one in reversed(self.history.entries()) if one.commit]
        for summary in self._summaries(entries):
            if _is_of_a_pull_request(summary) or why_unusable(
                summary, self.compared, by_commit=True
            ):
                continue
            return None if self._is_own(summary.run.id, commit_of(summary.run)) else summary
        return None

    def _nearest(self, position: GitPosition, entries: list[HistoryEntry]) -> ChosenBaseline | None:
        usable = self._of_ancestors(position, entries)
        if (chosen := next(usable, None)) is None:
            return None
        # Errors that left its own comparison undecided would do the same to every later one.
        if chosen.blocks.undecided and (lost := self._lost(chosen)):
            with suppress(ConfigError):
                earlier = islice(usable, _MAX_PASSED_OVER)
                chosen = next((one for one in earlier if self._lost(one) < lost / 2), chosen)
        if commit_of(chosen.run) == position.base:
            return ChosenBaseline(chosen, "the run at the merge base")
        of = "the merge base" if position.base else "this commit"
        return ChosenBaseline(chosen, f"the run at the nearest usable ancestor of {of}")

    def _of_ancestors(
        self, position: GitPosition, entries: list[HistoryEntry]
    ) -> Iterator[RunSummary]:
        by_commit = defaultdict(list)
        for entry in entries:
            by_commit[entry.commit].append(entry)
        for commit in position.ancestors():
            for one in self._usable(self._of_this_job(by_commit.get(commit, [])), by_commit=True):
                if commit_of(one.run) == commit and not _is_earlier_attempt(one, position):
                    yield one

    def _of_this_job(self, entries: list[HistoryEntry]) -> list[HistoryEntry]:
        """Keep a commit's runs with this job's key, or all if only other jobs publish here."""
        if not (entries and self.job and self.job.key):
            return entries
        own = {one.run.id for one in self._summaries(entries) if has_same_key(one.run, self.job)}
        if own:
            return [one for one in entries if one.run_id in own]
        # If this job published before, its run of the commit is only late, or was cancelled.
        older = (one for one in self.history.entries() if one.run_id < entries[-1].run_id)
        with suppress(ConfigError):
            for one in self._summaries(islice(older, _MAX_SEARCHED_FOR_JOB)):
                if has_same_key(one.run, self.job) and not _is_of_a_pull_request(one):
                    return []
        return entries

    def _lost(self, summary: RunSummary) -> float:
        return max((summary.lost.get(metric, 0) for metric in self.compared), default=0)

    def _is_own(self, run_id: str, commit: str | None) -> bool:
        ours = self.provenance and self.provenance.commit
        return run_id == self.candidate_id or (bool(commit) and commit == ours)

    def _summaries(self, entries: Iterable[HistoryEntry]) -> Iterator[RunSummary]:
        found = (self.history.summary(entry.run_id) for entry in entries)
        own = (one for one in found if one and one.run.project == self.project)
        return (one for one in own if not is_of_another_suite(one.run, self.like))

    def _usable(self, entries: Iterable[HistoryEntry], *, by_commit: bool) -> Iterator[RunSummary]:
        for summary in self._summaries(entries):
            is_own = self._is_own(summary.run.id, commit_of(summary.run))
            if not (is_own or why_unusable(summary, self.compared, by_commit=by_commit)):
                yield summary

    def _nothing_usable(self, *, by_commit: bool) -> NoBaselineError:
        entries = (one for one in self.history.entries() if one.run_id != self.candidate_id)
        of_project = f"run of the project {self.project!r}"
        if newest := next(self._summaries(entries), None):
            has_commit = commit_of(newest.run) is not None
            why = why_unusable(newest, self.compared, by_commit=by_commit and has_commit)
            if not why and self._is_own(newest.run.id, commit_of(newest.run)):
                why = "is of the candidate's own commit"
            why = why or "is of a pull request"
            message = f"has no {of_project} that can be a baseline: the newest {why}"
            hint = f"To compare with it anyway, name it: --baseline {newest.address}"
        else:
            message = f"has no {'other ' if self.candidate_id else ''}{of_project}"
            address = self.history.address
            hint = f"Publish one from main: oloproof gate --baseline {address} --push {address}"
        hint += "\n    Or add --baseline-ref or --baseline-config as a fallback."
        problem = Problem(message, self.history.address, suggestion=hint)
        return NoBaselineError(problem, "there is no usable run yet", is_first=True)


def _is_earlier_attempt(summary: RunSummary, position: GitPosition) -> bool:
    """Whether a run off main left a comparison undecided, and the candidate is off main too.

    Nobody has merged that change, and an empty commit would pass by being compared with it.
    """
    if position.base or not summary.blocks.unapproved(summary.blocks.undecided):
        return False
    both = (position.provenance, summary.run.provenance)
    return not any(one and is_on_main(position.folder, one) for one in both)


def _is_of_a_pull_request(summary: RunSummary) -> bool:
    return bool(summary.run.provenance and summary.run.provenance.pull_request)
