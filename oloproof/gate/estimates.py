"""Estimates what a suite can decide, and what a run or more cases would cost."""

import asyncio
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from oloproof.decisions.result import GateResult
from oloproof.gate.context import ProjectContext, import_statistics
from oloproof.reports.usage import CostEstimate, UnitCost
from oloproof.screen import Screen
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.policy import needs_baseline
from oloproof_gatekeeper.results import Advice, Decision
from oloproof_gatekeeper.text import plural
from oloproof_runner.cache.case_fields import case_fields
from oloproof_runner.cache.reuse import execution_key, reusable_keys
from oloproof_runner.config.experiment import refuse_subset
from oloproof_runner.config.project import SUGGEST_A_POLICY, Project
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.engine.dependency_log import reuse_conditions
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.errors import ConfigError, OloproofError
from oloproof_runner.store import Store
from oloproof_runner.systems.kind import AnswerSource

if TYPE_CHECKING:
    from oloproof_gatekeeper.planning.outlook import Outlook

_RUNS_SEARCHED = 50
_WITHOUT_MISSES = (
    "Warning: the plan ignores the judges' measured misses, because the project cannot be set up "
    "here. To see why, run: oloproof check"
)


@dataclass(frozen=True)
class RunEstimate:
    n_cases: int
    n_calls: int
    n_reused: int
    may_stop_early: bool
    concurrency: int
    cost: CostEstimate | None
    from_run_id: str | None
    """The earlier run that `cost` is based on."""
    outlook: "Outlook | None"


class UndecidedRule(NamedTuple):
    decision: Decision
    advice: Advice
    cost: CostEstimate | None
    """The cost of the further cases that `advice` asks for, at one call at a time."""


def suite_outlook(
    context: ProjectContext, project: Project, setup: RunSetup | None
) -> "Outlook | None":
    """Return what each rule can decide at this suite size, or None without a policy.

    `setup` gives the judges' versions, whose measured misses limit what can pass.
    """
    if project.policy is None:
        return None
    import_statistics()
    from oloproof_gatekeeper.planning.outlook import outlook

    config, suite = project.config, project.suite
    ruled = RowScopes.of(project.policy, config.slices)
    scopes = (scope for row in (suite if ruled else ()) for scope in ruled.holding(row))
    groups = Counter(row.group_id for row in suite) if suite.clustered else None
    evaluators = setup.describe_run().evaluators if setup else []
    judge_counts = context.decider.labels.counts_before_a_run(evaluators, project)
    try:
        return outlook(
            project.policy,
            config.metric_specs(),
            len(suite),
            replicates=config.replicates,
            cluster_sizes=list(groups.values()) if groups else None,
            time_ordered=suite.time_ordered,
            slice_sizes=Counter(scopes),
            min_slice_support=config.min_slice_support,
            judge_counts=judge_counts,
        )
    except UnanswerableError as error:
        raise ConfigError(str(error)) from error


def outlook_lines(outlook: "Outlook | None") -> list[str]:
    if outlook is None:
        return [f"There is no policy, so a run would decide nothing. Make one: {SUGGEST_A_POLICY}."]
    lines = [f"What {plural(outlook.n_cases, 'case')} can decide, if none is missing:"]
    lines += [f"  {rule.rule_id}: {rule.line}" for rule in outlook.rules]
    if len(outlook.looks) > 1:
        lines.append(f"Early stopping looks after {', '.join(map(str, outlook.looks))} cases.")
    return lines


async def _set_up(context: ProjectContext, project: Project) -> RunSetup:
    async with set_up(project, context.runner_context) as setup:
        return setup


def _is_recorded(project: Project) -> bool:
    """Whether only the file of answers shows how many replicates a run has."""
    return project.config.system.kind.source is AnswerSource.RECORDING


def plan_suite(context: ProjectContext, policy: Path | None) -> "Outlook | None":
    """Return the suite's outlook, importing the project's code only if the answer needs it."""
    with context.project(policy, need_policy=True, calls=False) as project:
        setup = None
        if any(one.type == "python" for one in project.config.evaluators):
            # A decorator may make an evaluator a score, which changes the method.
            setup = asyncio.run(_set_up(context, project))
            project = setup.project
        elif (has_labels := context.decider.labels.evidence()) or _is_recorded(project):
            # A plan must work without keys or servers, but a judge's version is then unknown.
            try:
                setup = asyncio.run(_set_up(context, project))
                project = setup.project
            except OloproofError:
                if has_labels:
                    Screen(sys.stderr).line(_WITHOUT_MISSES)
        outlook = suite_outlook(context, project, setup)
    return outlook and _with_repeat_costs(outlook, context, project)


def _with_repeat_costs(outlook: "Outlook", context: ProjectContext, project: Project) -> "Outlook":
    """Add to each regressions rule what a suspect's repeats can cost, if an earlier run shows."""
    if not any(rule.most_repeats for rule in outlook.rules):
        return outlook
    if (unit := _latest_unit_cost(context, project)) is None:
        return outlook
    rules = []
    for rule in outlook.rules:
        if n_calls := rule.most_repeats:
            cost = f"about {unit.times(n_calls).words()}, based on {unit.run_id}"
            line = f"{rule.line} A suspect's {plural(n_calls, 'call')} would take {cost}."
            rule = rule.model_copy(update={"line": line})
        rules.append(rule)
    return outlook.model_copy(update={"rules": rules})


def _latest_unit_cost(context: ProjectContext, project: Project) -> UnitCost | None:
    config = project.config
    earlier = (s for s in context.store.runs(_RUNS_SEARCHED) if s.run.project == config.project)
    same_system = (s for s in earlier if s.run.system.name == config.system.name)
    whole_first = sorted(same_system, key=lambda one: one.run.has_selected_cases)
    return next(filter(None, map(UnitCost.of, whole_first)), None)


def undecided_rules(result: GateResult) -> list[UndecidedRule]:
    """Return each rule that the result left undecided, with the cost of deciding it."""
    refuse_subset(result.candidate.run, Store.of_run(result.candidate))
    if result.verdict is None:
        raise ConfigError("the run has no verdict to plan from; name a policy with --policy")
    alone = paired = UnitCost.of(result.candidate)
    if alone and result.baseline and (theirs := UnitCost.of(result.baseline)):
        # Each new case of a comparison is a call to both systems.
        totals = {n: getattr(alone, n) + getattr(theirs, n) for n in ("seconds", "tokens", "usd")}
        paired = replace(alone, **totals)
    rules = []
    for decision in result.verdict.decisions:
        if advice := decision.advice:
            unit = paired if needs_baseline(decision.rule) else alone
            n_calls = (advice.more_cases or 0) * result.candidate.run.replicates
            cost = unit.times(n_calls) if unit and n_calls else None
            rules.append(UndecidedRule(decision, advice, cost))
    return rules


def estimate_run(context: ProjectContext, policy: Path | None, *, no_cache: bool) -> RunEstimate:
    """Count the calls that a run would make, and price them from the system's latest run."""
    with context.project(policy) as loaded:
        setup = asyncio.run(_set_up(context, loaded))
        project, config = setup.project, setup.project.config
        n_reused = 0 if no_cache else _count_reusable(context, setup)
        outlook = suite_outlook(context, project, setup)
    unit = _latest_unit_cost(context, project)
    n_calls = len(project.suite) * config.replicates - n_reused
    return RunEstimate(
        n_cases=len(project.suite),
        n_calls=n_calls,
        n_reused=n_reused,
        may_stop_early=bool(project.policy and project.policy.early_stopping),
        concurrency=config.concurrency.system,
        cost=unit.times(n_calls, config.concurrency.system) if unit else None,
        from_run_id=unit.run_id if unit else None,
        outlook=outlook,
    )


def _count_reusable(context: ProjectContext, setup: RunSetup) -> int:
    if not setup.system.reusable:
        return 0
    identity, project = setup.system.record.identity, setup.project
    root = project.system_root or project.root
    keys = reusable_keys(context.store, identity, root, reuse_conditions(setup))
    return sum(
        execution_key(identity, scenario, replicate, case_fields(setup.system.record)) in keys
        for scenario in (project.suite if keys else ())
        for replicate in range(project.config.replicates)
    )
