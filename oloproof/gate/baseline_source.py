"""Where a gate's baseline comes from: a stored run, or else a fallback that is run."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from oloproof.decisions.notes import remark
from oloproof.decisions.run_history import RunHistory, compared_metrics, measure_of
from oloproof.gate.baseline_choice import ADD_A_FALLBACK, NoBaselineError, unsuitable
from oloproof.gate.baseline_fallback import baseline_to_run, lacks_most_cases, require_other_system
from oloproof.gate.baseline_job import Baseline, BaselineJob
from oloproof.gate.baseline_repeats import FallbackRepeater
from oloproof.gate.branches import is_on_main
from oloproof.gate.context import ProjectContext
from oloproof.gate.job_identity import job_identity
from oloproof.gate.own_baseline import as_scored_for, baseline_run_for
from oloproof.gate.pipeline import PlannedRun
from oloproof.gate.provenance import project_provenance, read_provenance
from oloproof.gate.rescoring import with_todays_evaluators
from oloproof.gate.stored_baselines import BaselineFinder, FoundBaseline
from oloproof.reports.usage import duration_words
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_gatekeeper.vocabulary import DecisionState
from oloproof_runner.config.project import Project
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Provenance, Run
from oloproof_runner.store import NoSuchRunError, StoredRun

_AGE = re.compile(r"([0-9]{1,5})([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_FIRST_RUN = "No other commit of this project has a usable run yet, so this one needs no baseline."
_NEW_BASELINE = (
    "Give --baseline-from a file of the old system under the new scorer, or have the comparisons "
    "signed off, so that this run's suite becomes the baseline's."
)
_DIRTY = Problem(
    "this run could be no baseline either, since the project's files differ from the commit",
    suggestion="Commit or restore the files that `git status` lists, and leave out any --set.",
)
_CANNOT_RUN = Problem(
    "`gate RUN` cannot run a baseline; leave RUN out, or use --baseline RUN_OR_BUNDLE"
)
_NOT_MAIN = Problem("only a push to the default branch may go without a baseline on its first run")


@dataclass(frozen=True)
class BaselineSource:
    """The baseline options of a gate. Beside `stored`, a ref or a config is the fallback."""

    stored: str | None = None
    ref: str | None = None
    config: Path | None = None
    max_age: str | None = None
    base_commit: str | None = None
    """The merge base of `--base-ref`."""
    push_targets: Sequence[str] = ()
    history: Callable[[str, float | None], RunHistory] | None = None
    """Set if `stored` is the workspace. It takes a project's name and a deadline."""
    job_key: str | None = None
    is_new_project: bool = False
    """Whether `base_commit` lacks the project, under any name and in any folder."""

    def __post_init__(self) -> None:
        if self.ref is not None and self.config is not None:
            raise ConfigError("give only one of --baseline-ref and --baseline-config")
        if self.max_age is not None and self.stored is None:
            raise ConfigError("--baseline-max-age limits a stored baseline; add --baseline")
        self._max_age()

    def _max_age(self) -> timedelta | None:
        if self.max_age is None:
            return None
        found = _AGE.fullmatch(self.max_age)
        if not (found and int(found[1])):
            message = f"{self.max_age!r} is not an age"
            hint = "Give a whole number above zero, then s, m, h, d or w, such as 7d or 12h."
            raise ConfigError(Problem(message, key="--baseline-max-age", suggestion=hint))
        return timedelta(**{_UNITS[found[2]]: int(found[1])})

    @property
    def is_push_target(self) -> bool:
        """Whether the gate also pushes to `stored`, and so publishes the next baseline."""
        return self.stored is not None and _normal(self.stored) in map(_normal, self.push_targets)

    @property
    def can_run(self) -> bool:
        return self.ref is not None or self.config is not None

    def for_project(self, project: Project, job: BaselineJob) -> Baseline:
        """Return the baseline for a run of the project, or raise ConfigError.

        No system is called. A stored baseline may be scored again with the project's evaluators.
        """
        if self.stored is None:
            return Baseline(self._to_run(project, job))
        finder = self._finder(job, project.config.project, project.policy)
        finder = replace(finder, provenance=_provenance(project, job.context))
        try:
            found = self._find(finder)
            baseline = self._for_other_cases(found, finder, project, job)
            push_target = self.stored if self.is_push_target else None
            baseline = baseline or with_todays_evaluators(found, project, job, push_target)
            if baseline.stored and self.can_run:
                is_ancestor = bool(found.how and finder.position)
                options = self.ref, self.config, self.base_commit, is_ancestor
                fallback = FallbackRepeater(job.context, project, baseline.stored, *options)
                baseline = replace(baseline, fallback=fallback)
        except NoBaselineError as error:
            baseline = self._without_stored(error, finder, project, job)
        return replace(
            baseline, needs_whole_suite=bool(finder.compared) and self._publishes(finder)
        )

    def for_stored_run(self, run: StoredRun, policy: ReleasePolicy, job: BaselineJob) -> Baseline:
        """Return the baseline for a run that has ended. Nothing is run or scored."""
        ran = baseline_run_for(run, job.context, self.ref, self.config) if self.can_run else None
        if self.stored is None:
            if self.can_run and ran is None:
                raise ConfigError(_CANNOT_RUN)
            return Baseline(ran)
        finder = self._finder(job, run.run.project, policy)
        finder = replace(
            finder, candidate_id=run.run.id, provenance=run.run.provenance, job=run.run.job
        )
        try:
            found = self._find(finder)
        except NoBaselineError as error:
            if ran:
                return Baseline(ran)
            if finder.position and not finder.compared:
                return _nothing_compared(error)
            if self._is_first_run(error, finder):
                return Baseline.not_needed(_FIRST_RUN)
            if self.can_run:
                raise ConfigError(error.problems[0], _CANNOT_RUN) from error
            raise
        if ran and found.how:
            return Baseline(ran)
        if found.how and (metric := _measured_anew(run.run, found.stored.run, policy)):
            why = f"{found.stored.run.id} did not measure {metric} as this run does"
            return Baseline(None, (remark(f"Nothing was compared, since {why}. {_NEW_BASELINE}"),))
        return Baseline(as_scored_for(run, found.stored, job.context.decider), found.notes)

    def _finder(self, job: BaselineJob, name: str, policy: ReleasePolicy | None) -> BaselineFinder:
        return BaselineFinder(
            job.context.store,
            name,
            job.run_locks,
            folder=job.context.config.absolute().parent,
            deadline=job.deadline,
            base_commit=self.base_commit,
            compared=compared_metrics(policy),
            is_prefix=self.is_push_target,
            history=self.history(name, job.deadline) if self.history else None,
            job=job_identity(self.job_key),
        )

    def _find(self, finder: BaselineFinder) -> FoundBaseline:
        assert self.stored is not None
        try:
            found = finder.for_gate(self.stored)
        except NoSuchRunError as error:
            if not self.can_run:
                raise
            raise NoBaselineError(error.problems[0], "the store has no such run") from error
        run, max_age = found.stored.run, self._max_age()
        if max_age and (age := datetime.now(UTC) - run.created_at) > max_age:
            why = f"{run.id} is {duration_words(age)} old, and --baseline-max-age is {self.max_age}"
            advice = (
                f"{ADD_A_FALLBACK}, or publish a new run from the base's commit:\n"
                f"    oloproof gate --push {self.stored if found.how else 'ADDRESS'}"
            )
            raise unsuitable(why, advice)
        return found

    def _for_other_cases(
        self, found: FoundBaseline, finder: BaselineFinder, project: Project, job: BaselineJob
    ) -> Baseline | None:
        """Return the fallback, if one can be run and the stored run would leave too few pairs."""
        if self.can_run and finder.compared and lacks_most_cases(found.stored, project):
            why = f"{found.stored.run.id} lacks most of today's cases"
            return self._fallback(unsuitable(why), project, job, is_optional=True)
        return None

    def _without_stored(
        self, error: NoBaselineError, finder: BaselineFinder, project: Project, job: BaselineJob
    ) -> Baseline:
        """Return the fallback, or what a gate may do with no baseline. Otherwise raise `error`."""
        if (finder.position or self.can_run) and not finder.compared:
            return _nothing_compared(error)
        # A shard pushes elsewhere. Its merge may publish, and decides that for itself.
        gate = self if job.rescores else replace(self, push_targets=[self.stored or ""])
        is_first = gate._is_first_run(error, finder)
        if fallback := self._fallback(error, project, job, is_optional=is_first):
            return fallback
        if is_first:
            return Baseline.not_needed(_FIRST_RUN)
        if error.is_first and self.is_push_target:
            is_dirty = finder.provenance and finder.provenance.dirty
            raise ConfigError(*error.problems, _DIRTY if is_dirty else _NOT_MAIN) from error
        raise error

    def _fallback(
        self, cause: NoBaselineError, project: Project, job: BaselineJob, *, is_optional: bool
    ) -> Baseline | None:
        """Return the fallback. An optional ref is left out if it cannot give a comparison."""
        try:
            if (planned := self._to_run(project, job)) is None:
                return None
            if self.ref is not None:
                ours = _provenance(project, job.context)
                require_other_system(project, ours, planned.project, self.ref, strict=is_optional)
        except ConfigError as error:
            if not (is_optional and self.ref is not None):
                raise ConfigError(cause.problems[0], *error.problems) from error
            Screen(sys.stderr).line(f"The fallback is not used: {error.problems[0].message}")
            return None
        note = remark(f"The fallback was run in place of a stored baseline, since {cause.why}.")
        return Baseline(planned, (note,))

    def _to_run(self, project: Project, job: BaselineJob) -> PlannedRun | None:
        other = baseline_to_run(project, job.context, self.ref, self.config, job.checkouts)
        if other is None:
            return None
        return PlannedRun(other, job.reuse, job.display("Running the baseline"))

    def _publishes(self, finder: BaselineFinder) -> bool:
        """Whether this gate's run is to be a later commit's baseline. A dirty one never is."""
        known = finder.provenance
        has_base = self.base_commit not in (None, known and known.commit)
        is_unfit = known and (known.pull_request or known.dirty)
        return self.is_push_target and not (has_base or is_unfit)

    def _is_first_run(self, error: NoBaselineError, finder: BaselineFinder) -> bool:
        if error.is_first and self.is_new_project:
            return True
        if not (error.is_first and self._publishes(finder)):
            return False
        # A check on a pushed branch counts for its pull request, which could rename the project.
        return finder.provenance is None or is_on_main(finder.folder, finder.provenance)


def _measured_anew(run: Run, baseline: Run, policy: ReleasePolicy) -> str | None:
    """Return a compared metric that an imported run redefines, if its rule blocks while undecided.

    Imported results cannot be scored again, so a refusal would hold on every later commit too.
    """
    for rule in filter(needs_baseline, policy.rules if run.imported else ()):
        blocks = DecisionState.INSUFFICIENT_EVIDENCE in policy.for_rule(rule).block_on
        if blocks and measure_of(run, rule.metric) != measure_of(baseline, rule.metric):
            return rule.metric
    return None


def _normal(address: str) -> str:
    """Return an address in one spelling, however its path was written."""
    if "://" in address or address == "workspace":
        return address.rstrip("/")
    return os.path.realpath(os.path.expanduser(address))  # noqa: PTH111 (pathlib raises on ~x)


def _provenance(project: Project, context: ProjectContext) -> Provenance:
    """Return the candidate's provenance, even for a project that holds the base's files."""
    folder = context.config.absolute().parent
    if project.provenance is None and project.root.resolve() == folder.resolve():
        return project_provenance(project)
    return read_provenance(folder)


def _nothing_compared(error: ConfigError) -> Baseline:
    Screen(sys.stderr).line(f"No baseline: {replace(error.problems[0], suggestion=None)}")
    return Baseline(None, (remark("No stored baseline is usable, and no rule needs one."),))
