"""The key by which a case pairs with its edited self in another run."""

from collections.abc import Callable

from oloproof_runner.cache.case_fields import field_values
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.config.template_keys import judge_templates
from oloproof_runner.dataset.suite import Scenario, pair_key
from oloproof_runner.values.templates import JUDGE_FIELD, Template, fields_in


def pair_key_under(config: SuiteConfig) -> Callable[[Scenario], str]:
    """Return the function that gives a row's pair key.

    Metadata that a template reads counts like the input. Otherwise a case would pair with one that
    the system was asked differently, or that was judged by another rubric. So do the row's
    assertions, with the metadata that they read.
    """
    read = set(config.system.kind.fields())
    for _, text in judge_templates(config.evaluators):
        read.update(Template.parse(text, field=JUDGE_FIELD).fields)
    fields = sorted(path for path in read if path.startswith("metadata"))

    def key(row: Scenario) -> str:
        values = field_values(fields, row)
        if row.assertions:
            values.append([row.assertions, field_values(_metadata_in(row.assertions), row)])
        return pair_key(row.id, row.input, row.expected, *values)

    return key


def _metadata_in(templates: object) -> list[str]:
    return [path for path in fields_in(templates) if path.startswith("metadata")]
