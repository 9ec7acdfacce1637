"""What a labeller must see of a row's `assert`: the rubrics of its judges, and their artifacts."""

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.row_options import Item, model_key, row_types
from oloproof_runner.values import jsontext
from oloproof_runner.values.templates import JUDGE_FIELD, FieldError, Template


def row_rubrics(scenario: Scenario) -> str:
    """Return the row's rubrics as one text, filled as they were for the judge."""
    texts = [_rubric(item, scenario) for item in scenario.assertions if model_key(item)]
    if len(texts) <= 1:
        return "".join(texts)
    numbered = (f"({number}) {text}" for number, text in enumerate(texts, 1))
    return " ".join(["Pass the output only if it meets all of these.", *numbered])


def row_artifacts(scenario: Scenario) -> tuple[str, ...]:
    judges = (row_types()[item["type"]] for item in scenario.assertions if model_key(item))
    return tuple(sorted({kind for cls in judges for kind in cls.shown_artifacts}))


def _rubric(item: Item, scenario: Scenario) -> str:
    cls = row_types()[item["type"]]
    written = cls.labeller_instructions(dict(item)) or getattr(cls, "default_rubric", "")
    text = jsontext.as_text(written).strip()
    # A question with several answers, or a check of one field, is unclear without these.
    keys = "field", "expected_field", "options", "pass_options", "levels", "pass_at_least"
    details = "".join(f" [{key}: {jsontext.as_text(item[key])}]" for key in keys if item.get(key))
    try:
        return Template.parse(text, field=JUDGE_FIELD).fill(scenario, jsontext.readable) + details
    except FieldError:
        return text + details
