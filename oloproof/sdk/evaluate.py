"""`evaluate` and `evaluate_comparison`. The functions they are given run in this process."""

import warnings
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Unpack

from oloproof.decisions.result import GateResult
from oloproof.gate.baselines import configures_same_system
from oloproof.gate.earlier_failures import with_earlier_failures
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.sdk.arguments import Arguments, Dataset, Options, Policy, System
from oloproof.sdk.results import ComparisonResult, EvaluationResult, printable
from oloproof_runner.config.project import Project
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.errors import ConfigError, HarnessError, ProviderError
from oloproof_runner.hosts.calling_thread import run_blocking
from oloproof_runner.telemetry.otlp import export_spans


async def aevaluate(
    *,
    system: System,
    dataset: Dataset,
    evaluators: Iterable[Any],
    policy: Policy = None,
    **options: Unpack[Options],
) -> EvaluationResult:
    """Run a suite, store the evidence, and decide the rules that need no baseline."""
    arguments = Arguments(options)
    project = arguments.project(system, dataset, evaluators, policy)
    with closing(project.suite):
        result = await _run_pipeline(arguments, project, None)
    return EvaluationResult(result, arguments.decider)


async def aevaluate_comparison(
    *,
    candidate_system: System,
    baseline_system: System,
    dataset: Dataset,
    evaluators: Iterable[Any],
    policy: Policy = None,
    **options: Unpack[Options],
) -> ComparisonResult:
    """Run two systems on one suite, and decide every rule of the policy."""
    arguments = Arguments(options)
    project = arguments.project(candidate_system, dataset, evaluators, policy)
    with closing(project.suite):
        baseline_project = arguments.with_system(project, baseline_system)
        # Not `is`: each access to `bot.answer` makes a new bound method.
        if candidate_system == baseline_system or configures_same_system(project, baseline_project):
            raise ConfigError(
                "the baseline is the candidate, which passes any non-inferiority rule"
            )
        result = await _run_pipeline(arguments, project, baseline_project)
    assert result.baseline is not None
    candidate, baseline = (
        EvaluationResult(
            replace(
                arguments.decider.decide(stored, None, result.request.policy, "run"),
                cut_short=result.cut_short,
            ),
            arguments.decider,
        )
        for stored in (result.candidate, result.baseline)
    )
    return ComparisonResult(result, arguments.decider, candidate, baseline)


def evaluate(
    *,
    system: System,
    dataset: Dataset,
    evaluators: Iterable[Any],
    policy: Policy = None,
    **options: Unpack[Options],
) -> EvaluationResult:
    """The synchronous form of `aevaluate`."""
    return run_blocking(
        aevaluate(system=system, dataset=dataset, evaluators=evaluators, policy=policy, **options)
    )


def evaluate_comparison(
    *,
    candidate_system: System,
    baseline_system: System,
    dataset: Dataset,
    evaluators: Iterable[Any],
    policy: Policy = None,
    **options: Unpack[Options],
) -> ComparisonResult:
    """The synchronous form of `aevaluate_comparison`."""
    return run_blocking(
        aevaluate_comparison(
            candidate_system=candidate_system,
            baseline_system=baseline_system,
            dataset=dataset,
            evaluators=evaluators,
            policy=policy,
            **options,
        )
    )


async def _run_pipeline(
    arguments: Arguments, candidate: Project, baseline: Project | None
) -> GateResult:
    allowed = printable(candidate.config.egress_to.ci)
    for warning in candidate.warnings:
        warnings.warn(warning.text(allowed), stacklevel=3)
    with ExitStack() as run_locks:
        pipeline = Pipeline(
            EmbeddedRunner(arguments.store, arguments.context),
            arguments.decider,
            PlannedRun(candidate, arguments.reuse(candidate)),
            PlannedRun(baseline, arguments.reuse(baseline)) if baseline else None,
            "all" if baseline else "run",
            run_locks=run_locks,
        )
        try:
            await pipeline.run()
        except ProviderError as error:
            error.args = (error.text(allowed),)
            raise
        decided = pipeline.decide()
        result = with_earlier_failures(decided, arguments.decider, {})
        if result is not decided:
            arguments.decider.record(result)
    try:
        for stored in filter(None, (result.baseline, result.candidate)):
            export_spans(stored)
    except HarnessError as error:
        warnings.warn(str(error), stacklevel=3)
    return result
