"""Properties that every gate must have, on any cases. Each check returns whether it held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from oloproof.audit import repository
from oloproof.audit.project import AuditProject
from oloproof.audit.scenarios import NEED_A_BASELINE, AuditScenario
from oloproof.audit.simulation import N_CASES, Side
from oloproof_gatekeeper.vocabulary import ExitCode

# Each check runs a gate again, and nothing else may differ between the runs.
_REPEATABLE: dict[str, Sequence[Any]] = {
    "errors": ["none"],
    "baseline_errors": ["none"],
    "history": ["none"],
    "early_stopping": [False],
    "baseline": ["live", "stored"],
    "execution": ["whole"],
    "judge_sees": [None],
    "rule": ["floor", "ceiling", "count", "quantile", *NEED_A_BASELINE],
}


@dataclass(frozen=True)
class Property:
    scenario: AuditScenario
    holds: Callable[[AuditProject, Random], bool]


def _errors_earn_no_pass(project: AuditProject, _: Random) -> bool:
    simulation = project.simulation

    def passes_with_errors_in(side: Side) -> bool:
        # The answers whose loss would help most.
        simulation.also_errors = lambda called, number: (
            called == side and not simulation.is_good("candidate", number)
        )
        return project.gate() == ExitCode.NOT_BLOCKED

    sides: list[Side] = ["candidate", "baseline"] if simulation.factors.compares else ["candidate"]
    return project.gate() == ExitCode.NOT_BLOCKED or not any(map(passes_with_errors_in, sides))


def _errors_cause_no_failure(project: AuditProject, random: Random) -> bool:
    simulation, before = project.simulation, project.gate()
    lost = set(random.sample(range(N_CASES), N_CASES // 2))
    simulation.also_errors = lambda side, number: (
        side == "candidate" and number in lost and simulation.is_good(side, number)
    )
    return before == ExitCode.FAIL or project.gate() != ExitCode.FAIL


def _a_stored_run_keeps_its_verdict(project: AuditProject, _: Random) -> bool:
    return project.gate() == project.decide_again()


def _a_stricter_rule_still_blocks(project: AuditProject, random: Random) -> bool:
    simulation = project.simulation
    lost = random.choice([n for n, case in enumerate(simulation.cases) if case.has_expected])
    simulation.also_errors = lambda _side, number: number == lost
    simulation.rule = {"min": 0.99}
    project.write_policy(block_on=["FAIL"])
    before = project.gate()
    simulation.rule["max_missing_fraction"] = 0
    project.write_policy(block_on=["FAIL"])
    return before == ExitCode.NOT_BLOCKED or project.decide_again() != ExitCode.NOT_BLOCKED


def _shards_equal_one_run(project: AuditProject, _: Random) -> bool:
    def outcome(code: int) -> object:
        # A shard cannot know what the others found, so it may repeat more than one run does.
        repeats = project.simulation.factors.rule == "regressions"
        return code, [one["state"] if repeats else one for one in project.decisions]

    whole = outcome(project.gate())
    project.run_shards()
    return outcome(project.merge()) == whole


def _a_missing_shard_earns_no_pass(project: AuditProject, random: Random) -> bool:
    project.simulation.flawless = True
    project.write_policy(block_on=["FAIL"], block_on_partial_run=False)
    repository.commit()
    project.run_shards(without=random.randint(1, 3))
    return project.merge() != ExitCode.NOT_BLOCKED


def _a_resumed_run_equals_one_run(project: AuditProject, _: Random) -> bool:
    whole = project.gate(), project.decisions
    return (project.resume(), project.decisions) == whole


_SHARDED = _REPEATABLE | {"execution": ["sharded"]}

PROPERTIES = (
    Property(
        AuditScenario("shards give the decisions of one run", _SHARDED), _shards_equal_one_run
    ),
    Property(
        AuditScenario(
            "shards confirm the regressions of one run",
            _SHARDED | {"rule": ["regressions"], "baseline": ["live"]},
        ),
        _shards_equal_one_run,
    ),
    Property(
        AuditScenario("a missing shard never earns a pass", _SHARDED),
        _a_missing_shard_earns_no_pass,
    ),
    Property(
        AuditScenario(
            "a resumed run gives the decisions of one run", _REPEATABLE | {"execution": ["resumed"]}
        ),
        _a_resumed_run_equals_one_run,
    ),
    Property(
        AuditScenario(
            "turning answers into errors never earns a pass",
            # The rules that an error could help, were it only counted as a failure.
            _REPEATABLE | {"rule": ["ceiling", *NEED_A_BASELINE], "on_execution_error": ["fail"]},
        ),
        _errors_earn_no_pass,
    ),
    Property(
        AuditScenario(
            "turning answers into missing results never causes a failure",
            _REPEATABLE | {"on_execution_error": ["missing"]},
        ),
        _errors_cause_no_failure,
    ),
    Property(
        AuditScenario(
            "deciding a stored run again gives the same exit code", {"history": ["none"]}
        ),
        _a_stored_run_keeps_its_verdict,
    ),
    Property(
        AuditScenario(
            "a stricter rule never lets a blocked release through",
            _REPEATABLE | {"rule": ["floor"]},
        ),
        _a_stricter_rule_still_blocks,
    ),
)
