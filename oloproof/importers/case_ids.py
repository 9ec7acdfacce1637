"""Ids for the cases that a source only numbers, or names with their content."""

import json
import re
from collections import Counter
from math import gcd
from typing import Any

from oloproof.importers.results import Sample
from oloproof_runner.values.jsontext import readable, short_key

_PROSE = re.compile(r"\s\S+\s+\S+\s+\S|[?\uff1f\u3002]")


def content_id(*parts: Any) -> str:
    """Return 16 hex digits that depend only on the parts, such as an input and its answer."""
    return short_key(json.dumps(parts, sort_keys=True))[:16]


def named_id(name: str, given: Any) -> str:
    """Return a case's name, or its digest if it repeats the input: ids leave the machine."""
    is_content = name == given or (" " in name and readable(name)[1:-1] in readable(given))
    return content_id(name) if is_content else name


def hide_content_ids(samples: list[Sample]) -> None:
    """Replace each id that repeats its input with a digest.

    In results with no inputs, an id that reads like a prompt is taken to be the input.
    """
    if all(one.input is None for one in samples):
        for sample in samples:
            sample.input = sample.id if _PROSE.search(sample.id.strip()) else None
    hidden = {one.id for one in samples if named_id(one.id, one.input) != one.id}
    for sample in samples:
        sample.id = content_id(sample.id) if sample.id in hidden else sample.id


def number_repeats(samples: list[Sample], replicates: int | None = None) -> None:
    """Make replicates of the samples that share an id, in the order given.

    Unless the source states `replicates`, it is the largest number that every id's count is a
    multiple of. Further copies get `#2` and so on, in one cluster: they are not independent cases.
    """
    counts = Counter(sample.id for sample in samples)
    replicates = replicates or gcd(*counts.values())
    has_copies = any(count > replicates for count in counts.values())
    seen: Counter[str] = Counter()
    for sample in samples:
        copy, sample.replicate = divmod(seen[sample.id], replicates)
        seen[sample.id] += 1
        if has_copies:
            sample.group_id = sample.group_id or sample.id
        if copy:
            sample.id += f"#{copy + 1}"
