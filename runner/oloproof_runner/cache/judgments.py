"""Checks that a cached judgment came from the same judge that this run would call.

A matching key is not enough. An evaluator's version leaves out the port of a local judge, and a
provider can change the model that it serves under one name.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from oloproof_runner.cache.results import CachedResults
from oloproof_runner.records import THEN, Judgment, JudgmentStatus
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store

# Takes an evaluator's options, and returns the loopback URLs that it calls.
LoopbackUrls = Callable[[Mapping[str, Any]], list[str]]


class JudgmentCache:
    def __init__(
        self,
        cached: CachedResults[Judgment],
        store: Store,
        run: Run,
        loopback_urls: LoopbackUrls,
        *,
        confirm: bool,
    ) -> None:
        """With `confirm`, a judge is called once to check that it still serves the same model."""
        self._cached, self._confirm = cached, confirm
        self._on_other_ports = _judged_on_other_ports(store, run, cached.sources, loopback_urls)
        self._confirming: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._still_served: dict[object, bool] = {}

    async def judgment(
        self,
        version: str,
        key: str,
        evaluate: Callable[[], Awaitable[Judgment]],
        *,
        is_model_judge: bool,
    ) -> Judgment:
        """Return the cached judgment if it may be reused, and otherwise call `evaluate`."""
        cached = self._cached.get(key)
        if cached is None or (cached.reused_from, version) in self._on_other_ports:
            return await evaluate()
        if not (self._confirm and is_model_judge):
            return cached
        model = version, cached.served_model
        async with self._confirming[model]:
            if model not in self._still_served:
                fresh = await evaluate()
                self._still_served[model] = same = _may_be_same_model(cached, fresh)
                return cached if same and fresh.status == JudgmentStatus.ERROR else fresh
        return cached if self._still_served[model] else await evaluate()


def _may_be_same_model(cached: Judgment, fresh: Judgment) -> bool:
    # An outage says nothing about the model.
    if fresh.status == JudgmentStatus.ERROR and fresh.served_model is None:
        return True
    # A cascade need not reach its second stage, so only the stages in both are compared.
    before, now = ((one.served_model or "").split(THEN) for one in (cached, fresh))
    return all(was == name for was, name in zip(before, now, strict=False))


def _judged_on_other_ports(
    store: Store, run: Run, sources: set[str], loopback_urls: LoopbackUrls
) -> set[tuple[str, str]]:
    """Return each run id and evaluator version whose judge listened on another loopback port."""
    here = {one.version: urls for one in run.evaluators if (urls := loopback_urls(one.options))}
    return {
        (stored.run.id, one.version)
        for stored in (store.runs_among(sources) if here and sources else ())
        for one in stored.run.evaluators
        if one.version in here and loopback_urls(one.options) != here[one.version]
    }
