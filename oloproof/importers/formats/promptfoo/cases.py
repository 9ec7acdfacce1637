"""One of promptfoo's rows as a sample, and the id of its case."""

import re
from collections.abc import Iterator
from typing import Any

from oloproof.importers.case_ids import content_id
from oloproof.importers.formats.promptfoo.grading import Metrics, call_error, describe
from oloproof.importers.formats.promptfoo.models import Response, Row, Test, Usage
from oloproof.importers.results import Sample

_MAX_DESCRIPTION = 80
_SHORTEST_QUOTE = 4


def expected_of(test: Test) -> dict[str, Any] | None:
    checks = sorted(map(describe, test.assertions or ()), key=content_id)
    threshold = {} if test.threshold is None else {"threshold": test.threshold}
    return {"assert": checks, **threshold} if checks else None


def read_sample(row: Row, place: str, metrics: Metrics) -> Sample:
    test, response = row.test_case or Test(), row.response or Response()
    declared = test.vars if isinstance(test.vars, dict) else None
    # promptfoo adds variables of its own, and earlier answers, which differ from run to run.
    variables = {
        key: value
        for key, value in (row.vars or declared or {}).items()
        if (declared is None or key in declared)
        and not key.startswith(("__", "_conversation"))
        and key != "sessionId"
    }
    expected, usage = expected_of(test), response.token_usage or Usage()
    is_cached = response.cached or (usage.cached and not usage.prompt and not usage.completion)
    is_named = test.description and not re.fullmatch(r"Row #[0-9]+", test.description)
    description = {"description": test.description} if is_named else {}
    return Sample(
        id=content_id(variables, expected),
        place=place,
        input=variables,
        expected=expected,
        metadata={**description, **(test.metadata or {})},
        output=response.output,
        error=call_error(row),
        scores=metrics.scores(row),
        # A cached reply has the time and the tokens of the cache, not of the system.
        latency_ms=None if is_cached else row.latency_ms,
        input_tokens=None if is_cached else usage.prompt,
        output_tokens=None if is_cached else usage.completion,
        cost_usd=(response.cost or None) if is_cached else response.cost,
    )


def add_descriptions(samples: list[Sample]) -> None:
    """Put a test's description before its digest, unless it quotes the test: ids leave."""
    names: dict[str, str] = {}
    for sample in samples:
        name = " ".join(str(sample.metadata.get("description", "")).split())
        if 0 < len(name) <= _MAX_DESCRIPTION and not _quotes(name.casefold(), sample):
            # Tests that differ only in their descriptions stay one case.
            names[sample.id] = min(name, names.get(sample.id, name))
    for sample in samples:
        if sample.id in names:
            sample.id = f"{names[sample.id]} [{sample.id}]"


def _quotes(name: str, sample: Sample) -> bool:
    texts = (" ".join(one.casefold().split()) for one in _texts([sample.input, sample.expected]))
    return any(name in one or (len(one) >= _SHORTEST_QUOTE and one in name) for one in texts)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        is_assertion = "type" in value and "value" in value
        value = [
            one for key, one in value.items() if not (is_assertion and key in ("type", "metric"))
        ]
    if isinstance(value, list):
        for one in value:
            yield from _texts(one)
    else:
        yield str(value)
