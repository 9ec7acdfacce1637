"""Simulates whole gates on the regressions rule: how often it fails, and what its repeats cost."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from oloproof_gatekeeper.audit.coverage import ALPHA, CoverageCheck, Effort
from oloproof_gatekeeper.audit.regression_systems import CHANGES, N_CASES, Chances
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.intervals.method import Floats
from oloproof_gatekeeper.metrics.evidence import ScopeRows
from oloproof_gatekeeper.metrics.pairs import pair_cases
from oloproof_gatekeeper.observations import (
    MetricKind,
    MetricSpec,
    Observations,
    RepeatedCall,
    Series,
)
from oloproof_gatekeeper.policy import RegressionsRule
from oloproof_gatekeeper.results import Side
from oloproof_gatekeeper.rules.regressions.calls import read_calls
from oloproof_gatekeeper.rules.regressions.method import failures_to_confirm, worst_pass_rate
from oloproof_gatekeeper.rules.regressions.schedule import schedule
from oloproof_gatekeeper.rules.regressions.search import Search
from oloproof_gatekeeper.vocabulary import DecisionState


class ChangeResult(Model):
    """What became of one simulated change, as shares of its trials."""

    system: str
    change: str
    trials: int
    any_regressed: float
    """How often some case passed on the baseline and failed on the candidate."""
    failed: float
    extra_calls: float
    """The repeats, as a share of the calls of the two runs."""
    rounds: float
    """The mean number of rounds of repeats."""


class RegressionsAudit(Model):
    changes: list[ChangeResult]
    false_failures: list[CoverageCheck]
    """How often a harmless change fails, on the systems where that is likeliest."""
    control: CoverageCheck
    """The same with `confirm: false`. Rejecting it shows that the audit can fail."""
    passed: bool


@dataclass(frozen=True)
class Scenario:
    name: str
    draw: Callable[[Generator], Chances]
    kind: MetricKind = MetricKind.RATE
    replicates: int = 1
    error_share: float = 0
    """The share of the calls that do not pass which end in an error."""
    on_error: Literal["missing", "fail"] = "missing"
    cluster_size: int = 1
    """In each run, the cases of a cluster pass or fail by one draw."""
    confirm: bool = True


class _Gate(NamedTuple):
    any_regressed: bool
    failed: bool
    n_repeats: int
    n_rounds: int


def audit_regressions(effort: Effort) -> RegressionsAudit:
    # A gate takes many rounds of the rule, so the quick audit takes a smaller part than elsewhere.
    trials = 20 if effort.quick else 4000
    changes = []
    for system, change, draw in CHANGES:
        means = simulate(Scenario(f"{system}: {change}", draw), trials)
        changes.append(
            ChangeResult(
                system=system,
                change=change,
                trials=trials,
                any_regressed=means[0],
                failed=means[1],
                extra_calls=means[2] / (2 * N_CASES),
                rounds=means[3],
            )
        )
    checks = [false_failures(one, 50 if effort.quick else 2000) for one in _hardest()]
    control = false_failures(
        Scenario("control: flaky, with confirm: false", CHANGES[0].draw, confirm=False), 20
    )
    passed = all(check.is_within(ALPHA) for check in checks) and not control.is_within(ALPHA)
    return RegressionsAudit(changes=changes, false_failures=checks, control=control, passed=passed)


def false_failures(scenario: Scenario, trials: int) -> CoverageCheck:
    return CoverageCheck(scenario=scenario.name, error=simulate(scenario, trials)[1], trials=trials)


def simulate(scenario: Scenario, trials: int) -> list[float]:
    """Return the mean of each field of `_Gate`, from a seed that the scenario's name gives."""
    random = np.random.default_rng(zlib.crc32(scenario.name.encode()))
    means: list[float] = np.mean([_gate(scenario, random) for _ in range(trials)], axis=0).tolist()
    return means


def _hardest() -> Iterator[Scenario]:
    def unchanged(chance: float) -> Callable[[Generator], Chances]:
        return lambda _: (np.full(N_CASES, chance),) * 2

    worst = worst_pass_rate(failures_to_confirm(N_CASES, ALPHA))
    at_worst, each = unchanged(worst), f"every case at {worst:.0%}"
    yield Scenario(each, at_worst)
    yield Scenario(f"{each}, 3 replicates", at_worst, replicates=3)
    yield Scenario(f"{each}, errors as failures", at_worst, error_share=0.5, on_error="fail")
    yield Scenario(f"{each}, in clusters of 10", at_worst, cluster_size=10)
    yield Scenario(
        f"{each} for both of 2 replicates", unchanged(worst**0.5), MetricKind.EVERY_REPLICATE, 2
    )


def _gate(scenario: Scenario, random: Generator) -> _Gate:
    """Run both systems once, then make the repeats that the rule asks for."""
    spec = MetricSpec(
        id="right", kind=scenario.kind, series=["right"], on_execution_error=scenario.on_error
    )
    rule = RegressionsRule(id="rule", metric=spec.id, confirm=scenario.confirm)
    theirs, ours = scenario.draw(random)
    candidate, baseline = (_run(scenario, spec, chances, random) for chances in (ours, theirs))
    scope = ScopeRows(pair_cases(candidate, baseline, spec), np.arange(N_CASES), np.arange(0))
    calls = read_calls(candidate, baseline, spec, scope)
    search = Search(calls, rule, ALPHA, ALPHA)
    n_repeats = n_rounds = 0
    while (wanted := schedule(search)).candidate or wanted.baseline:
        asked: list[tuple[Side, int]] = [("candidate", at) for at in wanted.candidate]
        asked += [("baseline", pair.position) for pair in wanted.baseline]
        for side, at in asked:
            chance = (ours if side == "candidate" else theirs)[at]
            value = _result(scenario, chance, random.random())
            call = RepeatedCall(position=at, errored=value is None, values={"right": value})
            calls.repeats.setdefault((side, at), []).append(call)
        search.follow({at for _, at in asked})
        n_repeats, n_rounds = n_repeats + len(asked), n_rounds + 1
    failed = search.outcome().state == DecisionState.FAIL
    return _Gate(bool(search.suspects), failed, n_repeats, n_rounds)


def _run(scenario: Scenario, spec: MetricSpec, chances: Floats, random: Generator) -> Observations:
    clusters = np.arange(N_CASES) // scenario.cluster_size
    draws = random.random((N_CASES, scenario.replicates))[clusters].tolist()
    values = [
        _result(scenario, chance, draw)
        for chance, some in zip(chances.tolist(), draws, strict=True)
        for draw in some
    ]
    return Observations(
        case_keys=[str(position) for position in range(N_CASES)],
        replicates=scenario.replicates,
        metrics=[spec],
        series={"right": Series(values=values)},
        errored_calls=[slot for slot, value in enumerate(values) if value is None],
        clusters=clusters.tolist() if scenario.cluster_size > 1 else None,
    )


def _result(scenario: Scenario, chance: float, draw: float) -> float | None:
    if draw < chance:
        return 1.0
    return None if 1 - draw < (1 - chance) * scenario.error_share else 0.0
