"""Adds inputs and outputs to results that have only scores, so that they can be labelled."""

from pathlib import Path
from typing import Any

from oloproof.importers.case_ids import content_id, hide_content_ids
from oloproof.importers.results import Results
from oloproof_runner.config.document import raise_if_any
from oloproof_runner.dataset.csv_reader import csv_rows
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.jsonl_reader import json_lines
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def add_answers(results: Results, path: Path, settings: Settings) -> None:
    """Set each sample's input, expected value and output from the row with its `case_id`."""
    problems: list[Problem] = []
    name, ids = display_path(path), {one.id for one in results.samples}
    if any(one.replicate for one in results.samples):
        advice = "Put each trial's output in the scores file."
        problems.append(
            Problem("it has one answer a case, but there are trials", name, None, None, advice)
        )
    is_table = path.suffix.lower() in (".csv", ".tsv")
    rows = (
        csv_rows(path, settings, problems, "case_id")
        if is_table
        else json_lines(path, settings, problems)
    )
    answers: dict[str, dict[str, Any]] = {}
    for line, row in rows:
        given = str(row.get("case_id")).strip()
        if (case_id := given if given in ids else content_id(given)) not in ids:
            problems.append(Problem("the scores have no such case", name, line, "case_id"))
        elif answers.setdefault(case_id, row) is not row:
            problems.append(Problem("an earlier row has this case", name, line, "case_id"))
    if not problems and (n_lacking := len(ids) - len(answers)):
        problems.append(Problem(f"it lacks {n_lacking:,} of the scored cases", name))
    raise_if_any(problems)
    for sample in results.samples:
        answer = answers[sample.id]
        sample.input, sample.expected = answer.get("input"), answer.get("expected")
        sample.output = answer.get("output")
    hide_content_ids(results.samples)
