"""Audits the whole gate: how often does a release that misses its rule exit 0?

Every attempt is a real project, run through the command line against a simulated endpoint.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from random import Random

from scipy.special import bdtrc

from oloproof.audit.project import Command, NoVerdictError, open_project
from oloproof.audit.properties import PROPERTIES, Property
from oloproof.audit.scenarios import SCENARIOS, AuditScenario
from oloproof.audit.simulation import Simulation
from oloproof_gatekeeper.audit.coverage import ALPHA
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.vocabulary import ExitCode

__all__ = ["GateAudit", "Tally", "audit_gate"]

# A count of passes is too high when a gate that erred exactly α of the time would reach it no
# more often than this.
_FALSE_ALARM = 0.001
_RELEASES = 20
_MOST_WORKERS = 8
# Whether an attempt went wrong, or why it gave no verdict.
Attempt = bool | str


class Tally(Model):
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
    scenarios: list[Tally]
    """Releases that should not pass. One goes wrong by passing."""
    overall: Tally
    sound: Tally
    """Flawless releases in the same scenarios. One goes wrong by being blocked."""
    properties: list[Tally]
    passed: bool


def audit_gate(command: Command, quick: bool = False) -> GateAudit:
    """Seeded, so the same every time. `command` must be a function that can be pickled."""
    n_releases, n_sound, n_checks = (1, 1, 1) if quick else (_RELEASES, 2, 6)
    sound_in = SCENARIOS[:1] if quick else SCENARIOS
    spawn = multiprocessing.get_context("spawn")
    n_workers = min(_MOST_WORKERS, os.cpu_count() or 1)
    pool = ProcessPoolExecutor(n_workers, spawn, initializer=_forget_settings)
    try:

        def start(attempt: Callable[[int], Attempt], times: int) -> Iterator[Attempt]:
            return pool.map(attempt, range(times))

        releases = [start(partial(passes, command, one), n_releases) for one in SCENARIOS]
        sound = [start(partial(is_blocked_though_sound, command, one), n_sound) for one in sound_in]
        checks = [start(partial(is_broken, command, one), n_checks) for one in PROPERTIES]
        found = [list(attempts) for attempts in releases]
        for scenario, some in zip(SCENARIOS, found, strict=True):
            # One pass may be chance. Only the full number of attempts can tell.
            if True in some:
                some += pool.map(partial(passes, command, scenario), range(len(some), _RELEASES))
        scenarios = [by_chance(one.name, some) for one, some in zip(SCENARIOS, found, strict=True)]
        overall = by_chance("all of these", [one for some in found for one in some])
        blocked = _never("a flawless release passes", (one for some in sound for one in some))
        properties = [
            _never(one.scenario.name, some) for one, some in zip(PROPERTIES, checks, strict=True)
        ]
    finally:
        pool.shutdown(cancel_futures=True)
    passed = all(one.is_met for one in (*scenarios, overall, blocked, *properties))
    return GateAudit(
        scenarios=scenarios, overall=overall, sound=blocked, properties=properties, passed=passed
    )


def passes(command: Command, scenario: AuditScenario, number: int) -> Attempt:
    seed = f"{scenario.name}:{number}"
    code = _release(command, Simulation(scenario.draw(seed), seed))
    return code if isinstance(code, str) else code == ExitCode.NOT_BLOCKED


def is_blocked_though_sound(command: Command, scenario: AuditScenario, number: int) -> Attempt:
    """A gate that blocked everything would never pass a bad release either."""
    seed = f"{scenario.name}:{number}"
    setup = scenario.draw(seed)
    if setup.judge_sees is not None:
        setup = replace(setup, judge_sees=100)
    code = _release(command, Simulation(setup, seed, sound=True))
    return code if isinstance(code, str) else code != ExitCode.NOT_BLOCKED


def is_broken(command: Command, claim: Property, number: int) -> Attempt:
    seed = f"{claim.scenario.name}:{number}"
    simulation = Simulation(claim.scenario.draw(seed), seed)
    try:
        with open_project(simulation, command) as project:
            project.prepare()
            return not claim.holds(project, Random(seed))
    except NoVerdictError as error:
        return f"{error} ({simulation.setup})"


def _release(command: Command, simulation: Simulation) -> int | str:
    try:
        with open_project(simulation, command) as project:
            return project.release()
    except NoVerdictError as error:
        return f"{error} ({simulation.setup})"


def by_chance(name: str, attempts: Sequence[Attempt]) -> Tally:
    size = len(attempts)
    allowed = next(most for most in range(size + 1) if bdtrc(most, size, ALPHA) <= _FALSE_ALARM)
    return _never(name, attempts).model_copy(update={"allowed": allowed})


def _never(name: str, attempts: Iterable[Attempt]) -> Tally:
    found = list(attempts)
    problems = [one for one in found if isinstance(one, str)]
    return Tally(
        name=name, attempts=len(found), wrong=found.count(True), allowed=0, problems=problems
    )


def _forget_settings() -> None:
    """Keep a worker away from the user's store, services, exporters and CI job."""
    for name in list(os.environ):
        if name.startswith(("OLOPROOF_", "OTEL_", "GITHUB_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
