"""Detects a stored baseline whose cases had other values in the metadata that templates read.

Cases are paired by id, input and expected value. Such a baseline would be paired with a candidate
that was asked something else, or judged by another rubric.
"""

from oloproof_runner.cache.case_fields import case_fields, field_values
from oloproof_runner.config.project import Project
from oloproof_runner.config.template_keys import judge_templates
from oloproof_runner.dataset.suite import Scenario, pair_key
from oloproof_runner.store import StoredRun
from oloproof_runner.values import jsontext
from oloproof_runner.values.templates import JUDGE_FIELD, Template


def has_edited_metadata(project: Project, stored: StoredRun) -> bool:
    if stored.run.suite_digest == project.suite.digest:
        return False
    system, config = stored.run.system, project.config
    # A bundle may withhold the declaration, and then today's system is the best guide.
    read = [*(case_fields(system) if system.declaration else config.system.kind.fields())]
    for _, text in judge_templates(config.evaluators):
        read += Template.parse(text, field=JUDGE_FIELD).fields
    if not (fields := [path for path in read if path.startswith("metadata")]):
        return False

    def values(row: Scenario) -> str:
        return jsontext.short_key(jsontext.dumps(field_values(fields, row)))

    ours = {
        (pair_key(row.id, row.input, row.expected), row.key, values(row)) for row in project.suite
    }
    pairs, keys = {pair for pair, _, _ in ours}, {key for _, key, _ in ours}
    unedited = {(pair, digest) for pair, _, digest in ours}
    return any(
        case.row_json is None or (case.pair_key, values(result.scenario)) not in unedited
        for result in stored.results()
        if (case := result.case).pair_key in pairs and case.key not in keys
    )
