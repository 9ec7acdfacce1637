"""Relevance judgments, as TREC and BEIR write them. Each query is a case, whose input is its id."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetFormat, Record
from oloproof_runner.dataset.trec_lines import starts_like, trec_lines
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

_FIELDS = ("QUERY", "ITERATION", "DOCUMENT", "GRADE")
_GRADE = re.compile(r"[-+]?[0-9]{1,9}(\.[0-9]+)?")
_LINE = re.compile(rf"(\S+\s+){{3}}{_GRADE.pattern}")
# Stricter, so that the header or the title of an ordinary table never has this shape.
_TSV_LINE = re.compile(rf"\S+\s+Q?0\s+\S+\s+{_GRADE.pattern}")
_BEIR_FIELDS = ("query-id", "corpus-id", "score")
_BEIR_HEADER = re.compile(r"\s+".join(_BEIR_FIELDS))


def matches(path: Path) -> bool:
    line = _TSV_LINE if path.suffix.lower() == ".tsv" else _LINE
    return starts_like(path, line) or starts_like(path, _BEIR_HEADER)


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[Record]:
    name = display_path(path)
    queries: dict[str, tuple[int, dict[str, float]]] = {}
    is_beir = starts_like(path, _BEIR_HEADER)
    lines = trec_lines(path, settings, problems, _BEIR_FIELDS if is_beir else _FIELDS)
    for line, (query, *_, document, grade) in islice(lines, int(is_beir), None):
        grades = queries.setdefault(query, (line, {}))[1]
        if not _GRADE.fullmatch(grade):
            problems.append(Problem("the grade is not a number", name, line, None, "Write 0 or 1."))
        elif grades.setdefault(document, float(grade)) != float(grade):
            message = "an earlier line gives this query and document another grade"
            problems.append(Problem(message, name, line, suggestion="Keep one of the two."))
    for query, (line, grades) in queries.items():
        # Most of a pool is not relevant, and changes no measure. The order is the ids', so that
        # sorting the file changes no case.
        relevant = [{"doc_id": d, "grade": grades[d]} for d in sorted(grades) if grades[d] > 0]
        yield Record(line, {"id": query, "input": query, "expected": {"relevant": relevant}})


FORMAT = DatasetFormat((".qrels",), read, matches)
