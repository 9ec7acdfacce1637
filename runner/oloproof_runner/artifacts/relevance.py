"""Reads a row's relevance labels and gold context, and finds relevant passages in a ranking."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from oloproof_runner.artifacts.kinds import field_errors
from oloproof_runner.artifacts.rag import Passage, Source
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick


class RelevanceLabel(Source):
    model_config = ConfigDict(extra="ignore")

    grade: Annotated[float, Field(ge=-1e9, le=1e9)] = 1
    """0 or less is not relevant. TREC grades junk below 0."""

    def matches(self, source: Source) -> bool:
        """Whether the label is for this source. With no chunk, it is for the whole document."""
        return self.doc_id == source.doc_id and self.chunk_id in (None, source.chunk_id)


class GoldPassage(Passage):
    model_config = ConfigDict(extra="ignore")


def expected_list(scenario: Scenario, key: str) -> Any:
    """Return `expected.<key>`, or None. A CSV cell holds a list as JSON."""
    value = pick(scenario.expected, key)
    if scenario.from_csv and isinstance(value, str):
        try:
            return jsontext.parse(value, 100)
        except ValueError:
            return value
    return None if value is ABSENT else value


@cache
def _list_of(cls: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[cls])


def _read(cls: Any, scenario: Scenario, key: str) -> Any:
    given = expected_list(scenario, key)
    try:
        return [] if given is None else _list_of(cls).validate_python(given)
    except ValidationError as error:
        advice = f'write {key} like [{{"doc_id": "faq-7"}}]'
        raise ValueError(f"{field_errors(error, f'expected.{key}')[0]}; {advice}") from error


def relevant_labels(scenario: Scenario) -> list[RelevanceLabel]:
    """Return the labels with a grade above 0, or raise ValueError."""
    return [label for label in _read(RelevanceLabel, scenario, "relevant") if label.grade > 0]


def gold_context(scenario: Scenario) -> list[GoldPassage]:
    """Return the passages in `expected.gold_context`, or raise ValueError."""
    return list(_read(GoldPassage, scenario, "gold_context"))


def ranked_by_score(passages: Sequence[Passage]) -> list[Passage]:
    """Sort by score and then by id, both descending, as trec_eval does."""
    return sorted(passages, key=lambda p: (p.score, p.doc_id, p.chunk_id or ""), reverse=True)


def best_position(labels: list[RelevanceLabel], sources: Sequence[Source]) -> int | None:
    """Return the rank, from 1, of the first relevant source."""
    ranks = (n for n, one in enumerate(sources, 1) if any(label.matches(one) for label in labels))
    return next(ranks, None)


def units_differ(labels: list[RelevanceLabel], sources: Sequence[Source]) -> bool:
    """Whether a label names a chunk of a document that came back without chunk ids."""
    chunked = {label.doc_id for label in labels if label.chunk_id is not None}
    return any(source.chunk_id is None and source.doc_id in chunked for source in sources)
