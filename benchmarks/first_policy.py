"""Measures how often the limit that `plan --suggest` takes from one run blocks the next run.

Each trial draws a suite, runs it twice with no change, and decides the second run with the real
gatekeeper. A first run that supports no limit is not counted.

    python benchmarks/first_policy.py [TRIALS]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.intervals.method import Floats
from oloproof_gatekeeper.metrics.single_run import measure
from oloproof_gatekeeper.observations import MetricSpec, Observations, Series
from oloproof_gatekeeper.planning.limits import threshold
from oloproof_gatekeeper.policy import (
    Direction,
    IntervalThresholdRule,
    PolicyOptions,
    ReleasePolicy,
)
from oloproof_gatekeeper.results import AssessmentRequest

# Returns the values of two runs on one suite, with a row for each.
System = Callable[[Generator], Floats]


def passing(chances: Callable[[Generator], Floats], errors: float = 0) -> System:
    def system(random: Generator) -> Floats:
        drawn = chances(random)
        shape = (2, len(drawn))
        return np.where(random.random(shape) < errors, np.nan, random.random(shape) < drawn)

    return system


def flaky(n_cases: int, n_calls: int = 1, errors: float = 0) -> System:
    return passing(lambda random: np.repeat(random.beta(0.64, 0.86, n_cases), n_calls), errors)


def equally_flaky(n_cases: int, chance: float) -> System:
    return passing(lambda _: np.full(n_cases, chance))


def latency(n_cases: int, slowdown: float) -> System:
    return lambda random: random.lognormal(7, 0.5, (2, n_cases)) * np.array([[1], [slowdown]])


RATE: dict[str, Any] = {"kind": "rate"}
LATENCY: dict[str, Any] = {"kind": "quantile", "source": "latency_ms"}
# Each has a system, its metric, and the design of its run.
SCENARIOS: dict[str, tuple[System, dict[str, Any], dict[str, Any]]] = {
    "Steady: 54 of 60 always pass": (passing(lambda _: 1.0 * (np.arange(60) < 54)), RATE, {}),
    "Flaky, 60 cases": (flaky(60), RATE, {}),
    "Flaky, 60 cases, 3% errors": (flaky(60, errors=0.03), RATE, {}),
    "Flaky, 60 cases, 3 replicates": (flaky(60, 3), RATE, {"replicates": 3}),
    "Flaky, 30 clusters of 4": (flaky(30, 4), RATE, {"clusters": [n // 4 for n in range(120)]}),
    "Each of 10 cases passes 70%": (equally_flaky(10, 0.7), RATE, {}),
    "Each of 60 cases passes 50%": (equally_flaky(60, 0.5), RATE, {}),
    "Each of 60 cases passes 90%": (equally_flaky(60, 0.9), RATE, {}),
    "Each of 1,000 cases passes 90%": (equally_flaky(1000, 0.9), RATE, {}),
    "Random scores, 60 cases": (
        lambda random: random.integers(1, 6, (2, 60)).astype(float),
        {"kind": "mean", "range": (1, 5)},
        {},
    ),
    "Median latency, 60 cases, twice as slow": (latency(60, 2), LATENCY | {"quantile": 0.5}, {}),
    "p95 latency, 100 cases": (latency(100, 1), LATENCY | {"quantile": 0.95}, {}),
    "p95 latency, 100 cases, twice as slow": (latency(100, 2), LATENCY | {"quantile": 0.95}, {}),
}


def is_blocked(runs: Floats, spec: MetricSpec, design: dict[str, Any]) -> bool | None:
    keys = [str(n) for n in range(runs.shape[1] // design.get("replicates", 1))]
    first, second = (
        Observations(case_keys=keys, metrics=[spec], series={"s": Series(values=one)}, **design)
        for one in runs.tolist()
    )
    largest = 4 if first.clusters else None
    direction: Direction = "max" if spec.quantile else "min"
    evidence = next(measure(first, spec, PolicyOptions(max_cluster_size=largest)))
    if (limit := threshold(evidence, direction)) is None:
        return None
    rule = IntervalThresholdRule(id="limit", metric="m", direction=direction, threshold=limit)
    policy = ReleasePolicy(rules=[rule], max_cluster_size=largest)
    verdict = assess(AssessmentRequest(candidate=second, policy=policy, advise=False)).verdict
    return bool(verdict and verdict.exit_code)


def main(trials: int) -> None:
    print("| System | Second run blocked |\n|---|--:|")
    for name, (system, metric, design) in SCENARIOS.items():
        random, spec = np.random.default_rng(0), MetricSpec(id="m", series=["s"], **metric)
        found = [is_blocked(system(random), spec, design) for _ in range(trials)]
        print(f"| {name} | {np.mean([one for one in found if one is not None]):.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
