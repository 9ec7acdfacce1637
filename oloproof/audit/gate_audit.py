"""Audits the whole gate: how often does a release that misses its rule exit 0?

Every attempt is a real project, run through the command line against a simulated endpoint.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import starmap
from random import Random

from scipy.special import bdtrc

from oloproof.audit.project import Command, NoVerdictError, open_project
from oloproof.audit.properties import PROPERTIES, Property
from oloproof.audit.regression_gates import (
    TARGETS,
    GatedChange,
    GateOutcome,
    gate_change,
    summarize,
)
from oloproof.audit.scenarios import SCENARIOS, AuditScenario
from oloproof.audit.simulation import Simulation
from oloproof_gatekeeper.audit.coverage import ALPHA
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.vocabulary import ExitCode

# A count of passes is too high when a gate that erred exactly α of the time would reach it no
# more often than this.
_FALSE_ALARM = 0.001
_RELEASES = 20
_MAX_WORKERS = 8
# Whether an attempt went wrong, or why it gave no verdict.
Attempt = bool | str


class AuditCheck(Model):
    """How many attempts of one kind went wrong, and how many may."""

    name: str
    attempts: int
    wrong: int
    allowed: int
    problems: list[str] = []
    """Why some attempts gave no verdict. Any of these fails the audit."""

    @property
    def is_met(self) -> bool:
        return self.wrong <= self.allowed and not self.problems


class GateAudit(Model):
    scenarios: list[AuditCheck]
    """Releases that should not pass. An attempt is wrong if it passes."""
    overall: AuditCheck
    sound: AuditCheck
    """Flawless releases in the same scenarios. An attempt is wrong if it is blocked."""
    properties: list[AuditCheck]
    regressions: list[GatedChange]
    regression_targets: list[AuditCheck]
    """An attempt is wrong if it has another exit code than the change should get."""
    passed: bool


def audit_gate(command: Command, quick: bool = False) -> GateAudit:
    """Run the audit. It is seeded, so it repeats exactly. `command` must be picklable."""
    n_releases, n_flawless, n_checks = (1, 1, 1) if quick else (_RELEASES, 2, 6)
    flawless_scenarios = SCENARIOS[:1] if quick else SCENARIOS
    spawn = multiprocessing.get_context("spawn")
    n_workers = min(_MAX_WORKERS, os.cpu_count() or 1)
    pool = ProcessPoolExecutor(n_workers, spawn, initializer=_clear_environment)
    try:

        def start(attempt: Callable[[int], Attempt], times: int) -> Iterator[Attempt]:
            return pool.map(attempt, range(times))

        releases = [start(partial(passes, command, one), n_releases) for one in SCENARIOS]
        flawless = [
            start(partial(blocks_a_flawless_release, command, one), n_flawless)
            for one in flawless_scenarios
        ]
        checks = [start(partial(is_broken, command, one), n_checks) for one in PROPERTIES]
        gated = {
            change: pool.map(
                partial(gate_change, command, change), range(1 if quick else one.n_gates)
            )
            for change, one in enumerate(TARGETS)
            # One gate can show only what must hold every time.
            if not quick or (one.exit_code is not None and not one.error_rate)
        }
        found = [list(attempts) for attempts in releases]
        for scenario, some in zip(SCENARIOS, found, strict=True):
            # One pass may be chance. Only the full number of attempts can tell.
            if True in some:
                some += pool.map(partial(passes, command, scenario), range(len(some), _RELEASES))
        scenarios = [
            allowing_chance(one.name, some) for one, some in zip(SCENARIOS, found, strict=True)
        ]
        overall = allowing_chance("all of these", [one for some in found for one in some])
        blocked = _allowing_none(
            "a flawless release passes", (one for some in flawless for one in some)
        )
        properties = [
            _allowing_none(one.scenario.name, some)
            for one, some in zip(PROPERTIES, checks, strict=True)
        ]
        changes, targets = zip(*starmap(_against_target, gated.items()), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
    passed = all(one.is_met for one in (*scenarios, overall, blocked, *properties, *targets))
    return GateAudit(
        scenarios=scenarios,
        overall=overall,
        sound=blocked,
        properties=properties,
        regressions=list(changes),
        regression_targets=[one for one in targets if one.attempts],
        passed=passed,
    )


def passes(command: Command, scenario: AuditScenario, number: int) -> Attempt:
    seed = f"{scenario.name}:{number}"
    code = _release(command, Simulation(scenario.draw(seed), seed))
    return code if isinstance(code, str) else code == ExitCode.NOT_BLOCKED


def blocks_a_flawless_release(command: Command, scenario: AuditScenario, number: int) -> Attempt:
    """Check the other direction, since a gate that blocked everything would pass the rest."""
    seed = f"{scenario.name}:{number}"
    factors = scenario.draw(seed)
    if factors.judge_sees is not None:
        factors = replace(factors, judge_sees=100)
    code = _release(command, Simulation(factors, seed, flawless=True))
    return code if isinstance(code, str) else code != ExitCode.NOT_BLOCKED


def is_broken(command: Command, invariant: Property, number: int) -> Attempt:
    seed = f"{invariant.scenario.name}:{number}"
    simulation = Simulation(invariant.scenario.draw(seed), seed)
    try:
        with open_project(simulation, command) as project:
            project.prepare()
            return not invariant.holds(project, Random(seed))
    except NoVerdictError as error:
        return f"{error} ({simulation.factors})"


def _release(command: Command, simulation: Simulation) -> int | str:
    try:
        with open_project(simulation, command) as project:
            return project.release()
    except NoVerdictError as error:
        return f"{error} ({simulation.factors})"


def _against_target(
    change: int, gated: Iterable[GateOutcome | str]
) -> tuple[GatedChange, AuditCheck]:
    found, target = list(gated), TARGETS[change]
    row = summarize(change, [one for one in found if not isinstance(one, str)])
    attempts = [
        one if isinstance(one, str) else one.exit_code != target.exit_code
        for one in found
        if isinstance(one, str) or target.exit_code is not None
    ]
    name = f"{row.system}: {row.change}".lower()
    return row, allowing_chance(name, attempts, target.error_rate)


def allowing_chance(name: str, attempts: Sequence[Attempt], rate: float = ALPHA) -> AuditCheck:
    size = len(attempts)
    allowed = next(most for most in range(size + 1) if bdtrc(most, size, rate) <= _FALSE_ALARM)
    return _allowing_none(name, attempts).model_copy(update={"allowed": allowed})


def _allowing_none(name: str, attempts: Iterable[Attempt]) -> AuditCheck:
    found = list(attempts)
    problems = [one for one in found if isinstance(one, str)]
    return AuditCheck(
        name=name, attempts=len(found), wrong=found.count(True), allowed=0, problems=problems
    )


def _clear_environment() -> None:
    """Remove the variables that name the user's store, services, exporters and CI job."""
    for name in list(os.environ):
        if name.startswith(
            ("OLOPROOF_", "OTEL_", "GITHUB_", "GIT_", "GITLAB_", "CI_")
        ) or name.lower().endswith("_proxy"):
            del os.environ[name]
