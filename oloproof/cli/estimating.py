"""What a suite can decide, and what more cases would cost."""

import asyncio
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oloproof.cli.context import CommandContext, import_statistics
from oloproof.cli.showing import find_subject, outcome_of
from oloproof.reports.figures import plural
from oloproof.reports.usage import UnitCost
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.policy import ComparisonRule
from oloproof_runner.cache.reuse import execution_key, reusable_keys
from oloproof_runner.config.project import Project
from oloproof_runner.config.slices import RowSlice, parse_slice, scope_of
from oloproof_runner.engine.dependency_log import reuse_conditions
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.errors import ConfigError, OloproofError

if TYPE_CHECKING:
    from oloproof_gatekeeper.planning.outlook import Outlook

_RUNS_SEARCHED = 50
_WITHOUT_MISSES = (
    "Warning: this leaves out the judges' measured misses, since the project cannot be set up "
    "here. `oloproof check` says why."
)


def foresee(context: CommandContext, project: Project, setup: RunSetup | None) -> "Outlook | None":
    """`setup` gives the versions of the judges, whose measured misses bound what can pass."""
    if project.policy is None:
        return None
    import_statistics()
    from oloproof_gatekeeper.planning.outlook import outlook

    config, suite = project.config, project.suite
    by_row = {n: one for n in config.slices if isinstance(one := parse_slice(n), RowSlice)}
    scopes = (scope_of(n, one.value(row)) for n, one in by_row.items() for row in suite)
    groups = Counter(row.group_id for row in suite) if suite.clustered else None
    evaluators = setup.describe_run().evaluators if setup else []
    judge_counts = context.decider.labels.counts_before_a_run(evaluators, suite, project.policy)
    try:
        return outlook(
            project.policy,
            config.metric_specs(),
            len(suite),
            replicates=config.replicates,
            cluster_sizes=list(groups.values()) if groups else None,
            time_ordered=suite.time_ordered,
            slice_sizes=Counter(filter(None, scopes)),
            min_slice_support=config.min_slice_support,
            judge_counts=judge_counts,
        )
    except UnanswerableError as error:
        raise ConfigError(str(error)) from error


def outlook_lines(context: CommandContext, project: Project, setup: RunSetup | None) -> list[str]:
    found = foresee(context, project, setup)
    if found is None:
        return ["There is no policy, so a run would decide nothing."]
    lines = [f"What {plural(found.n_cases, 'case')} can decide, if none is missing:"]
    lines += [f"  {rule.rule_id}: {rule.line}" for rule in found.rules]
    if len(found.looks) > 1:
        lines.append(f"Early stopping looks after {', '.join(map(str, found.looks))} cases.")
    return lines


async def _imported(context: CommandContext, project: Project) -> RunSetup:
    async with set_up(project, context.bench) as setup:
        return setup


def plan_suite(context: CommandContext, policy: Path | None, as_json: bool) -> None:
    with context.project(policy, need_policy=True, calls=False) as project:
        setup = None
        if any(one.type == "python" for one in project.config.evaluators):
            # A decorator may make an evaluator a score, which changes the method.
            setup = asyncio.run(_imported(context, project))
            project = setup.project
        elif context.decider.labels.evidence():
            # A plan needs no key or server. Without them it cannot tell a judge's version.
            try:
                setup = asyncio.run(_imported(context, project))
            except OloproofError:
                Screen(sys.stderr).line(_WITHOUT_MISSES)
        if as_json and (found := foresee(context, project, setup)):
            print_json(found.model_dump(mode="json"))
        else:
            Screen().lines("\n".join(outlook_lines(context, project, setup)))


def plan_more(context: CommandContext, reference: str, policy: Path | None, as_json: bool) -> None:
    outcome = outcome_of(context, find_subject(context, reference), policy)
    if outcome.verdict is None:
        raise ConfigError("that has no verdict to plan from; name a policy with --policy")
    alone = paired = UnitCost.of(outcome.candidate)
    if alone and outcome.baseline and (theirs := UnitCost.of(outcome.baseline)):
        # A new case of a comparison is a call to each system.
        totals = {n: getattr(alone, n) + getattr(theirs, n) for n in ("seconds", "tokens", "usd")}
        paired = replace(alone, **totals)
    rules: list[dict[str, Any]] = []
    for decision in outcome.verdict.decisions:
        if advice := decision.advice:
            unit = paired if isinstance(decision.rule, ComparisonRule) else alone
            n_calls = (advice.more_cases or 0) * outcome.candidate.run.replicates
            price = unit.times(n_calls) if unit and n_calls else None
            rules.append(
                {"rule_id": decision.rule_id, "metric": decision.metric, "state": decision.state}
                | advice.model_dump()
                | {"price": price and price.model_dump(), "price_display": price and price.words()}
            )
    run = outcome.candidate.run
    if as_json:
        undecided = [rule["rule_id"] for rule in rules]
        document = {"subject": run.id, "observed_cases": run.n_cases, "undecided": undecided}
        print_json(document | {"rules": rules})
        return
    screen = Screen()
    screen.line(f"{run.id} leaves {plural(len(rules), 'rule')} undecided.")
    for rule in rules:
        screen.line((rule["rule_id"], "bold"), f": {rule['line']}", indent=2)
        if rule["price"]:
            screen.line(f"That is about {rule['price_display']}, one call at a time.", indent=4)


def estimate_run(
    context: CommandContext, policy: Path | None, *, no_cache: bool, as_json: bool
) -> int:
    with context.project(policy) as loaded:
        setup = asyncio.run(_imported(context, loaded))
        project, config = setup.project, setup.project.config
        n_slots = len(project.suite) * config.replicates
        n_reused = 0 if no_cache else _count_reusable(context, setup)
        decidable = outlook_lines(context, project, setup)
    earlier = (s for s in context.store.runs(_RUNS_SEARCHED) if s.run.project == config.project)
    named = (s for s in earlier if s.run.system.name == config.system.name)
    unit = next(filter(None, map(UnitCost.of, named)), None)
    n_calls = n_slots - n_reused
    price = unit and unit.times(n_calls, config.concurrency.system)
    if as_json:
        counts = {"type": "estimate", "cases": len(project.suite), "calls": n_calls}
        basis = {"from_run_id": unit and unit.run_id, "price": price and price.model_dump()}
        print_json(counts | {"reused": n_reused, "decidable": decidable} | basis)
        return 0
    screen = Screen()
    most = "at most " if project.policy and project.policy.early_stopping else ""
    screen.line(f"The run would make {most}{plural(n_calls, 'call')} and reuse {n_reused:,}.")
    if unit and price:
        at_once = config.concurrency.system
        screen.line(f"That is about {price.words()}, {at_once} at a time, going by {unit.run_id}.")
    else:
        screen.line("No earlier run shows what a call takes.")
    screen.lines("\n".join([*decidable, "Nothing was called."]))
    return 0


def _count_reusable(context: CommandContext, setup: RunSetup) -> int:
    if not setup.system.reusable:
        return 0
    identity, project = setup.system.record.identity, setup.project
    root = project.system_root or project.root
    keys = reusable_keys(context.store, identity, root, reuse_conditions(setup))
    return sum(
        execution_key(identity, scenario, replicate) in keys
        for scenario in (project.suite if keys else ())
        for replicate in range(project.config.replicates)
    )
