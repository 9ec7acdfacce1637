"""Prints the CPU seconds of the slowest interval on N distinct scores, and its memory. N"""

import json
import random
import sys
import time
import tracemalloc

from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations, Series
from oloproof_gatekeeper.results import AssessmentRequest

SPECS = [
    MetricSpec(id="mean", kind=MetricKind.MEAN, series=["s"], range=(0, 1)),
    MetricSpec(id="quantile", kind=MetricKind.QUANTILE, series=["s"], quantile=0.95),
    MetricSpec(id="roc_auc", kind=MetricKind.ROC_AUC, series=["s"]),
]
n_cases, draw = int(sys.argv[1]), random.Random(0).random
keys, truths = [str(n) for n in range(n_cases)], [n % 2 == 0 for n in range(n_cases)]


def observations(spec: MetricSpec) -> Observations:
    series = Series(values=[draw() for _ in keys], truths=truths)
    return Observations(case_keys=keys, metrics=[spec], series={"s": series})


def cost(request: AssessmentRequest) -> tuple[float, int]:
    started = time.process_time()
    assessment = assess(request)
    seconds = time.process_time() - started
    assert all(one.interval for one in (*assessment.metrics, *assessment.differences))
    tracemalloc.start()
    assess(request)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


# With a baseline, each request holds the run's own interval and the difference's.
costs = [
    cost(AssessmentRequest(candidate=observations(s), baseline=observations(s))) for s in SPECS
]
print(json.dumps([max(column) for column in zip(*costs, strict=True)]))
