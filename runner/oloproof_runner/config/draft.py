"""Reads the valid parts of `oloproof.yaml`, so that an error in one does not hide the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from oloproof_runner.config.document import ConfigDocument, Where
from oloproof_runner.config.included_files import IncludedFiles
from oloproof_runner.config.metrics import Metric
from oloproof_runner.config.suite_config import PredictiveReport, SuiteConfig
from oloproof_runner.config.template_keys import (
    expand_version,
    is_version,
    judge_templates,
    replace_texts,
    system_fills_fields,
)
from oloproof_runner.config.validation import Validator
from oloproof_runner.dataset.source import Columns, file_names
from oloproof_runner.errors import OptionError, Problem
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.predictive import Predictive, Scoring
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.values.placeholders import FILE

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ConfigDraft:
    """The parts of a config that later checks read. None is a part with a reported problem."""

    document: ConfigDocument
    config: SuiteConfig | None = None
    dataset: str | list[str] | None = None
    system: SystemConfig | None = None
    evaluators: Sequence[Evaluator | None] = (None,)
    metrics: Sequence[Metric | None] = (None,)
    slices: Sequence[str | None] = (None,)
    replicates: int = 1
    columns: Columns | None = None
    sheet: str | None = None

    @classmethod
    def of(
        cls, document: ConfigDocument, parts: Mapping[str, Any], config: SuiteConfig | None
    ) -> "ConfigDraft":
        return cls(
            document,
            config,
            _valid_dataset(parts),
            _if_valid(parts.get("system"), SystemConfig),
            _valid_items(parts.get("evaluators") or None, Evaluator),
            _valid_items(parts.get("metrics", []), Metric),
            _valid_items(parts.get("slices", []), str),
            _if_valid(parts.get("replicates"), int) or 1,
            _if_valid(parts.get("columns"), Columns),
            _if_valid(parts.get("sheet"), str),
        )


def _if_valid(value: Any, kind: type[T]) -> T | None:
    return value if isinstance(value, kind) else None


def _valid_dataset(parts: Mapping[str, Any]) -> str | list[str] | None:
    """Return `dataset` if it can be read, for which `columns` and `sheet` must be valid too."""
    dataset, names = parts.get("dataset"), file_names(parts.get("dataset"))
    has_options = isinstance(parts.get("columns"), Columns | None) and isinstance(
        parts.get("sheet"), str | None
    )
    return dataset if names and has_options and dataset in (names, names[0]) else None


def _valid_items(items: Any, kind: type[T]) -> list[T | None]:
    return [_if_valid(item, kind) for item in (items if isinstance(items, list) else [None])]


def draft_config(
    document: ConfigDocument | None,
    root: Path,
    problems: list[Problem],
    variables: Mapping[str, str] | None = None,
) -> ConfigDraft:
    """Return the valid parts, with their files read in. `variables` are for the version."""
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
    _fill_known(document, parts, root, problems, variables or {})
    if config is not None:
        config = config.model_copy(update={key: parts[key] for key in ("system", "evaluators")})
    return ConfigDraft.of(document, parts, config)


def _fill_known(
    document: ConfigDocument,
    parts: dict[str, Any],
    root: Path,
    problems: list[Problem],
    variables: Mapping[str, str],
) -> None:
    """Put into the parts their files' text and the version's variables."""
    env_file = _if_valid(parts.get("env_file"), str)
    files = IncludedFiles(root, file_names(parts.get("dataset")), env_file)
    if system := _if_valid(parts.get("system"), SystemConfig):
        kind = system.kind
        try:
            parts["system"] = system.model_copy(update={kind.key: kind.with_files(files.read)})
        except OptionError as error:
            problems.append(document.problem_from_text(("system", kind.key, error.key), str(error)))
    prompts = dict(judge_templates(parts["evaluators"]))

    def fill(where: Where, text: str) -> str:
        try:
            if is_version(where):
                return expand_version(files.include(where, text), variables)
            if where in prompts or system_fills_fields(where):
                return files.include(where, text)
        except ValueError as error:
            problems.append(document.problem_from_text(where, str(error)))
            return FILE.sub("file", text)  # so that it is not also reported as unfilled
        return text

    for key in ("system", "evaluators"):
        parts[key] = replace_texts(parts.get(key), (key,), fill)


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
