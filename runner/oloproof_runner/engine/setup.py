"""Opens a project's system and evaluators, and builds the records of the run that follows."""

import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from oloproof_runner.config.pairing import pair_key_under
from oloproof_runner.config.project import Project
from oloproof_runner.config.slices import CallSlice, RowSlice, parse_slice, row_scopes, row_slices
from oloproof_runner.dataset.suite import Suite, encode
from oloproof_runner.engine.replicates import answers_in, declared_replicates, run_replicates
from oloproof_runner.engine.staleness import config_digest
from oloproof_runner.engine.tool_calls import aware_of_tool_calls
from oloproof_runner.evaluators.assertions import (
    needed_artifacts,
    record_for_rows,
    with_each_assertion,
)
from oloproof_runner.evaluators.base import PreparedEvaluator
from oloproof_runner.evaluators.registry import prepare_evaluator
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.hosts.base import Host
from oloproof_runner.records import CHAT_KINDS, CaseRecord
from oloproof_runner.run_record import EvaluatorRecord, Run, SystemRecord
from oloproof_runner.runtime.budget import BudgetMeter
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.runtime.pacing.pacer import Pacers
from oloproof_runner.settings import Settings
from oloproof_runner.systems.answered import AnsweredSystem
from oloproof_runner.systems.base import System
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.systems.identity import declared_artifacts
from oloproof_runner.values import jsontext

_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


def new_id(prefix: str) -> str:
    """Return the prefix and a ULID: 48 bits of time, then 80 random ones."""
    bits = time.time_ns() // 1_000_000 << 80 | secrets.randbits(80)
    return f"{prefix}_{''.join(_CROCKFORD[bits >> shift & 31] for shift in range(125, -1, -5))}"


@dataclass(frozen=True)
class RunnerContext:
    """What the process that hosts the engine provides to every run."""

    settings: Settings
    host_for: Callable[[Path, tuple[Path, ...]], Host]
    """Returns the host that runs the user's Python, given a project's folder and its `trees`."""
    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)
    proxied: bool = True
    pacers: Pacers = field(default_factory=Pacers)


@dataclass(frozen=True)
class RunSetup:
    """A project whose system and evaluators are ready for calls."""

    project: Project
    """With the options of its decorators merged in."""
    environment: Environment
    system: System
    evaluators: list[PreparedEvaluator]
    config_digest: str
    """Of the config as written, before the decorators' options were merged in."""
    system_environment: Environment
    """It differs from the evaluators' if the system has a folder or variables of its own."""
    written_system: SystemConfig
    """`system:` as written, on which the system's identity depends."""

    def slices(self) -> dict[str, RowSlice | CallSlice]:
        return declared_slices(self.project)

    def with_criteria(self, criteria: list[str]) -> "RunSetup":
        """Return the setup with only the evaluators of those criteria."""
        asked = [one for one in self.evaluators if one.evaluator.criterion in criteria]
        return replace(self, evaluators=asked)

    def describe_run(self) -> Run:
        config, suite = self.project.config, self.project.suite
        return Run(
            id=new_id("run"),
            project=config.project,
            created_at=datetime.now(UTC),
            suite_digest=suite.digest,
            dataset_digest=self.project.dataset_digest,
            config_digest=self.config_digest,
            n_cases=len(suite),
            replicates=config.replicates,
            time_ordered=suite.time_ordered,
            system=self.system.record,
            evaluators=[_evaluator_record(one, suite) for one in self.evaluators],
            metrics=config.metric_specs(),
            slices=config.slices,
            min_slice_support=config.min_slice_support,
            predictive=config.predictive and config.predictive.model_dump(mode="json"),
            egress=[],
            scores_final_answers=True,
            prices=config.metered_prices,
            provenance=self.project.provenance,
            shard=self.project.part.shard,
            subset=self.project.subset,
            job=self.project.part.job,
            uncommitted_digest=self.project.part.uncommitted_digest,
            diagnoses=self.project.experiment.parent.id if self.project.experiment else None,
        ).with_egress(config.egress_to)

    def case_records(self) -> Iterator[CaseRecord]:
        return case_records(self.project)


def _evaluator_record(prepared: PreparedEvaluator, suite: Suite) -> EvaluatorRecord:
    evaluator = prepared.evaluator
    record = EvaluatorRecord(
        criterion=evaluator.criterion,
        type=evaluator.type,
        version=prepared.version,
        trust=prepared.trust,
        options=evaluator.model_dump(mode="json"),
        files=prepared.files,
    )
    return record_for_rows(record, suite)


def declared_slices(project: Project) -> dict[str, RowSlice | CallSlice]:
    config = project.config
    score_field = config.predictive.score_field if config.predictive else "score"
    return {name: parse_slice(name, score_field) for name in config.slices}


def case_records(project: Project) -> Iterator[CaseRecord]:
    by_row = row_slices(project.config.slices)
    pair_key = pair_key_under(project.config)
    for position, row in enumerate(project.suite):
        yield CaseRecord(
            position=position,
            scenario_id=row.id,
            key=row.key,
            cluster=None if row.group_id is None else jsontext.short_key(row.group_id),
            scopes=row_scopes(by_row, row),
            row_json=jsontext.dumps(encode(row)),
            pair_key=pair_key(row),
        )


@asynccontextmanager
async def set_up(
    project: Project, context: RunnerContext, answered_by: Run | None = None
) -> AsyncIterator[RunSetup]:
    """Import and check everything, or raise ConfigError. Nothing is called or stored.

    With `answered_by`, that run's stored calls cover every case, so no system is loaded.
    """
    config = project.config
    async with AsyncExitStack() as resources:
        host = context.host_for(project.root, project.evaluator_trees)
        resources.push_async_callback(host.close)
        host.dependencies.add_variables(project.env)
        environment = Environment(
            root=project.root,
            settings=context.settings,
            host=host,
            variables=_variables(context, project.env),
            meter=BudgetMeter(config.budget),
            resources=resources,
            concurrency=config.concurrency,
            pricing=config.pricing,
            reads_cost=config.reads_cost,
            cost_ceiling_usd=config.cost_ceiling_usd,
            evaluators=config.evaluators,
            proxied=context.proxied,
            is_users_machine=context.variables is os.environ,
            pacers=context.pacers.shared_among(
                project.part.shard.count if project.part.shard else 1
            ),
        )
        # Evaluators first, so that their versions do not depend on which system is loaded.
        prepared = [await prepare_evaluator(one, environment) for one in config.evaluators]
        experiment = project.experiment
        system: System
        of_system = environment
        if answered_by:
            record = answered_by.system
            system = AnsweredSystem(record, _artifact_kinds(record, project, prepared))
            n_recorded = answers_in(answered_by, config)
        else:
            of_system = _system_environment(environment, project, context)
            system = await config.system.kind.open(
                of_system,
                experiment.intervention if experiment else None,
            )
            n_recorded = system.count_answers(declared_replicates(config))
        if system.record.kind in CHAT_KINDS:
            prepared = [with_each_assertion(one, aware_of_tool_calls) for one in prepared]
        if experiment:
            prepared = experiment.evaluators(system.record, prepared)
        declared = {
            "system": config.system.model_copy(update={"records": system.artifact_kinds}),
            "evaluators": [one.evaluator for one in prepared],
            "replicates": run_replicates(config, n_recorded),
        }
        checked = project.recheck(config.model_copy(update=declared))
        digest = config_digest(config)
        yield RunSetup(checked, environment, system, prepared, digest, of_system, config.system)


async def with_system_loaded(setup: RunSetup, context: RunnerContext) -> RunSetup:
    """Load the project's system into a setup that was `answered_by` another run."""
    environment = _system_environment(setup.environment, setup.project, context)
    system = await setup.written_system.kind.open(environment, None)
    return replace(setup, system=system, system_environment=environment)


def _artifact_kinds(
    record: SystemRecord, project: Project, prepared: list[PreparedEvaluator]
) -> list[str]:
    """Return the artifacts of a system that is not loaded. A bundle may withhold its own list."""
    needed = sorted(needed_artifacts((one.evaluator for one in prepared), project.suite))
    recorded = map(artifact_kind, record.declaration.get("records", needed))
    return [*declared_artifacts(project.config.system.kind), *recorded]


def _system_environment(
    environment: Environment, project: Project, context: RunnerContext
) -> Environment:
    root = project.system_root or project.root
    env = project.env if project.system_env is None else project.system_env
    if (root, env) == (project.root, project.env):
        return environment
    host = context.host_for(root, project.trees)
    environment.resources.push_async_callback(host.close)
    host.dependencies.add_variables(env)
    return replace(environment, root=root, host=host, variables=_variables(context, env))


def _variables(context: RunnerContext, env: Mapping[str, str]) -> Mapping[str, str]:
    return {**env, **context.variables} if env else context.variables
