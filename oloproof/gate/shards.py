"""Splits a suite and its budget into shards."""

import re
from collections import Counter
from dataclasses import replace

from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Shard
from oloproof_runner.runtime.budget import Budget
from oloproof_runner.values import jsontext

MAX_SHARDS = 1000
_FORM = re.compile(r"([0-9]{1,9})/([0-9]{1,9})")


def parse_shard(text: str) -> Shard:
    found = _FORM.fullmatch(text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS):
        hint = f"Give K/N, such as 2/4. K counts from 1 to N, and N is at most {MAX_SHARDS:,}."
        raise ConfigError(Problem(f"{text!r} is not a shard", key="--shard", suggestion=hint))
    return Shard(index=int(found[1]), count=int(found[2]))


def shard_of(case_id: str, count: int) -> int:
    """Return the number of a case's shard. No other case, and no order of rows, affects it."""
    return int(jsontext.short_key(case_id)[:12], 16) % count + 1


def positions_in(shard: Shard, suite: Suite) -> list[int]:
    return [at for at, case in enumerate(suite) if shard_of(case.id, shard.count) == shard.index]


def split(project: Project, shard: Shard) -> tuple[Project, Shard]:
    """Return the project with the shard's share of its budget, and the shard with its size."""
    sizes = Counter(shard_of(case.id, shard.count) for case in project.suite)
    sized = shard.model_copy(update={"n_cases": sizes[shard.index]})
    budget, total = project.config.budget, len(project.suite)
    if budget is None or not sized.n_cases:
        return project, sized
    start = sum(size for index, size in sizes.items() if index < shard.index)
    end = start + sized.n_cases

    def share(limit: int | None) -> int | None:
        # Rounded at both ends, so that the shares add up to the limit. Zero would be no limit.
        return limit and max(1, limit * end // total - limit * start // total)

    own = Budget(
        model_calls=share(budget.model_calls),
        tokens=share(budget.tokens),
        usd=budget.usd and budget.usd * sized.n_cases / total,
        ignore_unknown_costs=budget.ignore_unknown_costs,
    )
    return replace(project, config=project.config.model_copy(update={"budget": own})), sized
