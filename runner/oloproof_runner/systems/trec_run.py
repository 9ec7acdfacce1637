"""Reads a TREC run as recorded answers: one retrieval for each query."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import Record
from oloproof_runner.dataset.trec_lines import starts_like, trec_lines
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

_FIELDS = ("QUERY", "Q0", "DOCUMENT", "RANK", "SCORE", "TAG")
_LINE = re.compile(r"(\S+\s+){3}[0-9]+\s+[-+.0-9]\S*\s+\S+")
# A run does not say how many results were asked for. This many is TREC's convention.
_DEPTH = 1000


def is_trec_run(path: Path) -> bool:
    return starts_like(path, _LINE)


def read_run(path: Path, settings: Settings, problems: list[Problem]) -> Iterator[Record]:
    """Yield a row for each query. As in trec_eval, the scores rank it, and RANK is ignored."""
    name, first_tag = display_path(path), None
    queries: dict[str, tuple[int, dict[str, float]]] = {}
    for line, (query, _, document, _, text, tag) in trec_lines(path, settings, problems, _FIELDS):
        scores, first_tag = queries.setdefault(query, (line, {}))[1], first_tag or tag
        if tag != first_tag:
            message = "the tag differs from the first line's, so the file holds several runs"
            problems.append(Problem(message, name, line, None, "Give each run a file of its own."))
            return
        if (score := _finite(text)) is None:
            advice = "Write it like 12.5."
            problems.append(Problem("the score is not a finite number", name, line, None, advice))
        elif document in scores:
            message = "an earlier line has this query and document"
            problems.append(Problem(message, name, line, suggestion="Keep one of the two."))
        else:
            scores[document] = score
    for query, (line, scores) in queries.items():
        ranked = sorted(((score, document) for document, score in scores.items()), reverse=True)
        candidates = [{"doc_id": document, "score": score} for score, document in ranked]
        retrieval = {"depth": max(_DEPTH, len(ranked)), "candidates": candidates}
        output = [document for _, document in ranked]
        yield Record(
            line, {"case_id": query, "output": output, "artifacts": {"retrieval": retrieval}}
        )


def _finite(text: str) -> float | None:
    try:
        return score if math.isfinite(score := float(text)) else None
    except ValueError:
        return None
