"""The keys of `oloproof.yaml` that apply to imported results. The file is optional."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SerializeAsAny

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_runner.config.document import ConfigDocument, raise_if_any
from oloproof_runner.config.metrics import Metric
from oloproof_runner.config.slices import row_slices
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.config.validation import Validator
from oloproof_runner.config.yaml_reader import read_yaml
from oloproof_runner.egress import Egress, EgressMap
from oloproof_runner.errors import Problem, did_you_mean
from oloproof_runner.settings import Settings

# Not the folder's name, which differs from one checkout to the next.
DEFAULT_PROJECT = "imported"


class ImportKeys(Model):
    version: Literal[1] = 1
    project: str = Field(default=DEFAULT_PROJECT, min_length=1)
    metrics: list[SerializeAsAny[Metric]] = []
    slices: list[str] = []
    min_slice_support: int = Field(default=30, ge=1)
    egress: list[Egress] | EgressMap = []
    validations: list[str] = []


@dataclass(frozen=True)
class ImportConfig:
    keys: ImportKeys
    document: ConfigDocument
    has_own_suite: bool = False
    """Whether it also describes a suite to run. What fits only that suite is then passed over."""

    @classmethod
    def load(cls, path: Path, settings: Settings) -> Self:
        if not os.path.lexists(path):
            return cls(ImportKeys(), ConfigDocument())
        problems: list[Problem] = []
        document = read_yaml(path, settings, problems)
        raise_if_any(problems)
        assert document is not None
        given, unread = document.value, SuiteConfig.model_fields.keys() - ImportKeys.model_fields
        has_own_suite = isinstance(given, dict) and "evaluators" in given
        if isinstance(given, dict):
            given = {key: value for key, value in given.items() if key not in unread}
        keys, _ = Validator(document, problems).build(ImportKeys, given)
        raise_if_any(problems)
        assert keys is not None
        return cls(keys, document, has_own_suite)

    def slices(self) -> list[str]:
        by_row = row_slices(self.keys.slices)
        if not self.has_own_suite:
            message, advice = "imported results have no such slice", "Write it like metadata.lang."
            raise_if_any(
                [
                    self.document.problem(("slices", index), message, advice)
                    for index, one in enumerate(self.keys.slices)
                    if one not in by_row
                ]
            )
        return list(by_row)

    def metric_specs(
        self, own: Sequence[MetricSpec], replicates: int, *, strict: bool
    ) -> list[MetricSpec]:
        """Return the scorers' own metrics, and those of `metrics:` that the results can give."""
        scored = {spec.id: spec for spec in own}
        specs, problems = dict(scored), list[Problem]()
        for index, spec in enumerate(metric.spec() for metric in self.keys.metrics):
            misfits = list(_misfits(spec, scored, replicates))
            if spec.id in specs:
                misfits.append((f"{spec.id!r} already names a metric", "Choose another id."))
            problems += (self.document.problem(("metrics", index), *one) for one in misfits)
            specs |= {} if misfits else {spec.id: spec}
        raise_if_any(problems if strict and not self.has_own_suite else [])
        return list(specs.values())


def _misfits(
    spec: MetricSpec, scored: dict[str, MetricSpec], replicates: int
) -> Iterator[tuple[str, str]]:
    if spec.kind.is_ranking:
        yield "imported results have no ranking scores", "Remove this metric."
    if (spec.k or 1) > replicates:
        message = f"needs {spec.k} trials of each case, but the results have {replicates}"
        yield message, "Lower k, or run the tool with more repeats."
    for name in spec.series if spec.source == "judgment" else ():
        if name not in scored:
            yield f"no scorer is named {name!r}", did_you_mean(name, scored)
        elif spec.kind.is_rate and not scored[name].kind.is_rate:
            yield f"{name!r} gives scores, not pass or fail", f"Add --pass-at {name}=SCORE."
