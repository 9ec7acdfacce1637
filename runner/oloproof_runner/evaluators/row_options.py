"""What an item of a row's `assert` may say, and the evaluator that it stands for.

A dataset is often written by other people than the config, or downloaded. So types and options are
allowed by list, and none of them can name code, an address, a key, a variable or a file.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from oloproof_runner.errors import OptionError
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.discovery import builtin_types
from oloproof_runner.values import jsontext

Item = Mapping[str, Any]

MODEL_KEYS = {
    "rubric_judge": "judge",
    "groundedness_judge": "judge",
    "citation_support_judge": "judge",
    "probability_judge": "judge",
    "similarity": "embeddings",
}
"""The types that call a model, each with the option of `assertions` that says which model."""

ROW_OPTIONS = frozenset(
    """type field parse extract normalize expected_field value strip casefold on_null_expected
    tolerance relative_tolerance percent threshold variant measure pattern pass_if canary
    tool_calls schema positive k relevance_unit order min_grade require_citations constraints
    max_handoffs max_steps max_repeats tool_name min_calls permissions ordered rubric_text
    question form min_probability options pass_options levels pass_at_least""".split()  # noqa: SIM905
)
"""An option is listed only if its value is plain data in every type that has it."""

# They say something only over many cases, as a metric of their own.
_METRICS_ONLY = frozenset(
    f"predictive_{name}"
    for name in ("absolute_error", "brier", "log_loss", "precision", "ranking", "recall")
)


@cache
def row_types() -> dict[str, type[Evaluator]]:
    """Return the types that a row may name."""
    return {
        name: cls
        for name, cls in builtin_types().items()
        if name in MODEL_KEYS or not (cls.calls_model or name in _METRICS_ONLY)
    }


def keys_of(cls: type[Evaluator]) -> list[str]:
    return [field.alias or name for name, field in cls.model_fields.items()]


def model_key(item: Item) -> str | None:
    """Return the option of `assertions` that gives the item's model, if it calls one."""
    return MODEL_KEYS.get(str(item.get("type")))


def may_read_artifacts(item: Item) -> bool:
    """Tell from an item's type alone, which is much cheaper than building its evaluator."""
    cls = row_types().get(str(item.get("type")), Evaluator)
    return bool(cls.shown_artifacts) or cls.needs_artifacts is not Evaluator.needs_artifacts


def row_evaluator(item: Item, given: Mapping[str, Any]) -> Evaluator:
    """Return an item's evaluator, or raise ValueError. `given` are the options from the config."""
    return _build(jsontext.dumps([item, given]))


@lru_cache(maxsize=128)
def _build(text: str) -> Evaluator:
    item, given = jsontext.loads(text)
    cls = row_types().get(str(item.get("type")))
    if cls is None:
        raise OptionError("type", "is not a type that a row may have; choose a built-in check")
    if not ROW_OPTIONS.issuperset(item):
        raise OptionError("type", "has an option that a row may not set; remove it")
    if isinstance(item.get("schema"), str):
        raise OptionError("schema", "a row cannot name a file; give the schema itself, as a map")
    own = keys_of(cls)
    evaluator = cls.model_validate(item | {key: given[key] for key in given if key in own})
    # No option of a row names a file, so this only checks a schema.
    return evaluator.with_files(Path())
