"""Reads the valid parts of `oloproof.yaml`, so that an error in one does not hide the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from oloproof_runner.config.document import ConfigDocument
from oloproof_runner.config.metrics import Metric
from oloproof_runner.config.suite_config import PredictiveReport, SuiteConfig
from oloproof_runner.config.validation import Validator
from oloproof_runner.errors import OptionError, Problem
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.predictive import Predictive, Scoring
from oloproof_runner.systems.config import SystemConfig

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ConfigDraft:
    """The parts of a config that later checks read. None is a part with a reported problem."""

    document: ConfigDocument
    config: SuiteConfig | None = None
    dataset: str | None = None
    system: SystemConfig | None = None
    evaluators: Sequence[Evaluator | None] = (None,)
    metrics: Sequence[Metric | None] = (None,)
    slices: Sequence[str | None] = (None,)
    replicates: int = 1

    @classmethod
    def of(
        cls, document: ConfigDocument, parts: Mapping[str, Any], config: SuiteConfig | None
    ) -> "ConfigDraft":
        return cls(
            document,
            config,
            _if_valid(parts.get("dataset"), str) or None,
            _if_valid(parts.get("system"), SystemConfig),
            _valid_items(parts.get("evaluators") or None, Evaluator),
            _valid_items(parts.get("metrics", []), Metric),
            _valid_items(parts.get("slices", []), str),
            _if_valid(parts.get("replicates"), int) or 1,
        )


def _if_valid(value: Any, kind: type[T]) -> T | None:
    return value if isinstance(value, kind) else None


def _valid_items(items: Any, kind: type[T]) -> list[T | None]:
    return [_if_valid(item, kind) for item in (items if isinstance(items, list) else [None])]


def draft_config(
    document: ConfigDocument | None, root: Path, problems: list[Problem]
) -> ConfigDraft:
    if document is None:
        return ConfigDraft(ConfigDocument())
    config, parts = Validator(document, problems).build(SuiteConfig, document.value)
    if config is not None:
        parts = dict(config)
    report = _if_valid(parts.get("predictive"), PredictiveReport)
    evaluators = _valid_items(parts.get("evaluators"), Evaluator)
    for index, evaluator in enumerate(evaluators):
        if evaluator is None:
            continue
        try:
            evaluators[index] = _with_defaults(evaluator, report).with_files(root)
        except OptionError as error:
            problems.append(
                document.problem_from_text(("evaluators", index, error.key), str(error))
            )
    parts["evaluators"] = evaluators
    if config is not None:
        config = config.model_copy(update={"evaluators": evaluators})
    return ConfigDraft.of(document, parts, config)


def _with_defaults(evaluator: Evaluator, report: PredictiveReport | None) -> Evaluator:
    if report is None or not isinstance(evaluator, Predictive):
        return evaluator
    defaults = {
        "field": report.score_field if isinstance(evaluator, Scoring) else report.label_field,
        "expected_field": report.expected_field,
        "positive": report.positive,
    }
    unset = type(evaluator).model_fields.keys() - evaluator.model_fields_set
    return evaluator.model_copy(update={key: defaults[key] for key in defaults.keys() & unset})
