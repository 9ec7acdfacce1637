"""Scores a stored baseline's outputs again when today's evaluators or metrics differ."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from oloproof.decisions.notes import remark
from oloproof.decisions.run_history import compared_metrics, measure_of
from oloproof.gate.baseline_choice import ADD_A_FALLBACK, unsuitable
from oloproof.gate.baseline_job import Baseline, BaselineJob
from oloproof.gate.context import ProjectContext
from oloproof.gate.launch import launch
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.stored_baselines import FoundBaseline
from oloproof.reports.headline import why_partial
from oloproof_gatekeeper.policy import rules_to_repeat
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.cache.answers import SharedAnswers
from oloproof_runner.config.metrics import EveryReplicate
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.egress import Egress
from oloproof_runner.engine.interface import Listener, Reuse
from oloproof_runner.engine.price_changes import priced_otherwise, pricing_of
from oloproof_runner.engine.setup import set_up
from oloproof_runner.errors import ConfigError, HarnessError, ProviderError
from oloproof_runner.evaluators.assertions import needed_artifacts
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.run_record import Run
from oloproof_runner.store import ORIGIN, StoredRun
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.values import jsontext


class CannotRescoreError(Exception):
    """The baseline lacks what today's evaluators read. The message is a clause that says what."""


def with_todays_evaluators(
    found: FoundBaseline, project: Project, job: BaselineJob, push_target: str | None
) -> Baseline:
    """Return the stored run, scored again if it must be, or raise NoBaselineError.

    `push_target` is the baseline's address, if the gate pushes there too.
    """
    rescorer = Rescorer(job.context, project, found.stored, job.deadline)
    compared = compared_metrics(project.policy)
    if not (changed := compared and rescorer.changed_metrics(compared)):
        return Baseline(found.stored, found.notes)
    differs = f"{found.stored.run.id} did not measure {', '.join(changed)} as today's files do"
    try:
        if not found.may_be_rescored:
            raise CannotRescoreError("the workspace accepts no reused results")
        if untried := sorted(rescorer.lacking_trials.intersection(compared)):
            raise CannotRescoreError(f"it has too few separate trials for {', '.join(untried)}")
        if not (job.rescores or rules_to_repeat(project.policy)):
            rescorer.require_content()
            return Baseline(found.stored)
        scored = job.rescored
        if scored is None or scored.run.rescores != found.stored.run.id:
            listener = job.display("Scoring the baseline")
            scored = rescorer.rescore(job.reuse, listener, job.run_locks)
    except CannotRescoreError as error:
        advice = f"{ADD_A_FALLBACK}."
        if found.may_be_rescored:
            advice += (
                " Or list raw_outputs and artifacts under `egress:` on the base branch, so "
                "that its next run can be scored again."
            )
        if push_target:
            advice += (
                "\n    Or publish this commit as a new baseline, with no comparison: "
                f"oloproof gate --push {push_target}"
            )
        raise unsuitable(f"{differs}, and cannot be scored again: {error}", advice) from error
    note = remark(f"{differs}, so its outputs were scored again.")
    return Baseline(scored, (*found.notes, note))


@dataclass
class Rescorer:
    context: ProjectContext
    project: Project
    stored: StoredRun
    deadline: float | None
    _evaluators: list[Evaluator] = field(default_factory=list)
    """As `changed_metrics` loaded them, with the options of their decorators."""

    def changed_metrics(self, metrics: Iterable[str]) -> list[str]:
        """Return those that the stored run lacks, or measured otherwise than the project would."""
        try:
            wait = self.deadline and self.deadline - time.monotonic()
            today, self._evaluators = asyncio.run(asyncio.wait_for(self._describe(), wait))
        except TimeoutError as error:
            raise HarnessError("cancelled before the first case") from error
        theirs = self.stored.run
        repriced = priced_otherwise(self.stored, today, (one.id for one in theirs.metrics))
        return [
            one
            for one in metrics
            if one in repriced or measure_of(today, one) != measure_of(theirs, one)
        ]

    @cached_property
    def lacking_trials(self) -> set[str]:
        """The ids of today's metrics that need more trials of a case than the stored run has."""
        run, config = self.stored.run, self.project.config
        needed = {one.id: one.spec().k or 1 for one in config.metrics}
        is_recorded = run.system.kind == "recorded"
        if is_recorded or config.system.kind.source is AnswerSource.RECORDING:
            needed |= {one.id: 2 for one in config.metrics if isinstance(one, EveryReplicate)}
        may_be_copies = is_recorded and max(needed.values(), default=1) > 1
        n_trials = 1 if may_be_copies and not self._has_distinct_trials() else run.replicates
        return {name for name, count in needed.items() if count > n_trials}

    def _has_distinct_trials(self) -> bool:
        """Before format 5, a recording gave its one answer to every replicate."""
        if any((spec.k or 1) > 1 for spec in self.stored.run.metrics):
            return True
        calls = (one.execution for one in self.stored.results() if one.execution)
        return any(
            len({(one.output_json, one.error_kind, one.latency_ms) for one in replicates}) > 1
            for _, replicates in groupby(calls, lambda one: one.position)
        )

    async def _describe(self) -> tuple[Run, list[Evaluator]]:
        """Return the record of a run with today's evaluators, whose versions need them loaded."""
        runner = self.context.runner
        if local := self.context.setup_context(self.project):
            # With no list of artifacts, the system is taken to record what the evaluators need.
            system = self.stored.run.system.model_copy(update={"declaration": {}})
            # Likewise the trials, whose number is no part of a metric's definition.
            trials = max([2, *(one.spec().k or 1 for one in self.project.config.metrics)])
            answered = self.stored.run.model_copy(update={"system": system, "replicates": trials})
            async with set_up(self.project, local, answered) as setup:
                return setup.describe_run(), [one.evaluator for one in setup.evaluators]
        # Only the service can load them, and it does so only to start a run.
        async with runner.start(self.project, Reuse(calls=False), Listener()) as session:
            run = session.run
        self.context.store.delete([run.id])
        return run, list(self.project.config.evaluators)

    def rescore(self, reuse: Reuse, listener: Listener, run_locks: ExitStack) -> StoredRun:
        """Return a run of the stored outputs with today's evaluators. No system is called."""
        source, context = self.stored, self.context
        self.require_content()
        with closing(self._answered_cases()) as suite:
            if not suite:
                raise CannotRescoreError("it has none of today's cases")
            # The outputs go only where both runs' `egress:` lets them.
            egress = source.run.egress_to & self.project.config.egress_to
            # A model that today's `pricing` no longer lists keeps its price.
            pricing = [*pricing_of(source.run.prices), *self.project.config.pricing]
            keys = {"replicates": source.run.replicates, "egress": egress, "pricing": pricing}
            metrics = [m for m in self.project.config.metrics if m.id not in self.lacking_trials]
            config = self.project.config.model_copy(update={**keys, "metrics": metrics})
            project = replace(
                self.project, config=config, suite=suite, policy=None, dataset_digest=None
            )
            planned = PlannedRun(project, reuse, listener, answers_of=source)
            pipeline = Pipeline(context.runner, context.decider, planned, run_locks=run_locks)
            try:
                launch(pipeline, self.deadline and self.deadline - time.monotonic())
            except ConfigError as error:
                if isinstance(error, ProviderError) and error.cause == "key":
                    raise CannotRescoreError(error.problems[0].message) from error
                # A service that did not make the run has none of its outputs.
                if context.setup_context(project) or pipeline.has_begun:
                    raise
                raise CannotRescoreError("the runner service does not have it") from error
        scored = pipeline.decide().candidate
        if scored.run.completeness != Completeness.COMPLETE:
            raise HarnessError(f"the baseline was not scored again: {why_partial(scored.run)}")
        return scored

    def require_content(self) -> None:
        run = self.stored.run
        origins = self.context.store.documents(ORIGIN, run_ids=[run.id])
        withheld = {category for origin in origins for category in origin["withheld"]}
        withheld.update(run.assembly.withheld if run.assembly else ())
        if run.completeness != Completeness.COMPLETE:
            raise CannotRescoreError("it is partial")
        if Egress.RAW_OUTPUTS in withheld:
            raise CannotRescoreError("it was pushed without raw_outputs")
        needed = set(map(artifact_kind, needed_artifacts(self._evaluators, self.project.suite)))
        if needed and Egress.ARTIFACTS in withheld:
            raise CannotRescoreError("it was pushed without artifacts")
        for result in self.stored.results() if needed else ():
            if result.execution:
                needed -= jsontext.loads(result.execution.artifacts_json or "{}").keys()
            if not needed:
                return
        if needed:
            raise CannotRescoreError(f"it recorded no {min(needed)}")

    def _answered_cases(self) -> Suite:
        """Return today's cases that it answered. For any other, the candidate would be called."""
        suite, replicates = Suite(), self.stored.run.replicates
        project, fields = self.project, self.project.config.system.kind.fields()
        with closing(SharedAnswers(self.stored, project.suite, project.root, fields)) as shared:
            for position, scenario in enumerate(self.project.suite):
                if shared.covers(position, replicates):
                    suite.add(scenario)
        return suite
