"""The one metric that `runs` shows for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oloproof.reports.figures import number_formatter
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import Estimate
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.runs import criterion_means


@dataclass(frozen=True)
class MainMetric:
    spec: MetricSpec
    estimate: float | None

    def as_json(self) -> dict[str, Any]:
        return {"metric": self.spec.id, "estimate": self.estimate}

    def __str__(self) -> str:
        if self.estimate is None:
            return f"{self.spec.id}: no estimate"
        kind = "BINARY_RATE" if self.spec.kind.is_rate else None
        unit: dict[str, Any] = {"type": kind, "source": self.spec.source}
        return f"{self.spec.id} {number_formatter(Estimate.model_construct(**unit))(self.estimate)}"


def main_metrics(
    store: Store, runs: Sequence[StoredRun], gates: Mapping[str, Any], ruled: Sequence[str]
) -> dict[str, MainMetric]:
    """Return each run's main metric, by run id, without assessing any run.

    `gates` holds the stored gate records by run id, and `ruled` the metrics that today's policy
    reads. A run with no record, such as a gate's baseline, can show only a criterion's mean.
    """
    found, unrecorded = {}, []
    for stored in runs:
        run = stored.run
        if gate := gates.get(run.id):
            own = [rule["metric"] for rule in (gate["policy"] or {}).get("rules", ())]
            figures = (one for one in gate["assessment"]["metrics"] if one["scope"] == GLOBAL)
            estimates = {one["metric"]: one["estimate"] for one in figures}
            if spec := _first(run, [*own, *ruled], run.metrics):
                found[run.id] = MainMetric(spec, estimates.get(spec.id))
        elif spec := _first(run, ruled, list(filter(_is_a_criterions_mean, run.metrics))):
            unrecorded.append((stored, spec))
    means = criterion_means(store, unrecorded)
    return found | {one.run.id: MainMetric(spec, means.get(one.number)) for one, spec in unrecorded}


def _first(run: Run, ruled: Sequence[str], specs: Sequence[MetricSpec]) -> MetricSpec | None:
    by_id = {spec.id: spec for spec in specs}
    names = [*ruled, *(one.criterion for one in run.evaluators), *by_id]
    return next((by_id[name] for name in names if name in by_id), None)


def _is_a_criterions_mean(spec: MetricSpec) -> bool:
    return spec.source == "judgment" and spec.kind in (MetricKind.RATE, MetricKind.MEAN)
