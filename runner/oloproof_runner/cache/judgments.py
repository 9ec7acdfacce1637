"""Which earlier judgments may stand for new ones, beyond a matching key."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from oloproof_runner.cache.reuse import CachedResults
from oloproof_runner.evaluators.base import PreparedEvaluator
from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.models.addresses import loopback_urls
from oloproof_runner.records import THEN, Judgment, JudgmentStatus, Run
from oloproof_runner.store import Store


class JudgmentCache:
    def __init__(
        self, shelf: CachedResults[Judgment], store: Store, run: Run, *, confirm: bool
    ) -> None:
        """With `confirm`, a served model's verdicts stand only if that model answers today."""
        self._shelf, self._confirm = shelf, confirm
        self._elsewhere = _judged_elsewhere(store, run, shelf.sources)
        self._asking: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._still_served: dict[object, bool] = {}

    async def judgment(
        self, member: PreparedEvaluator, key: str, afresh: Callable[[], Awaitable[Judgment]]
    ) -> Judgment:
        earlier = self._shelf.get(key)
        if earlier is None or (earlier.reused_from, member.version) in self._elsewhere:
            return await afresh()
        if not (self._confirm and isinstance(member.evaluator, ModelJudge)):
            return earlier
        model = member.version, earlier.served_model
        async with self._asking[model]:
            if model not in self._still_served:
                heard = await afresh()
                self._still_served[model] = same = _may_be_one_model(earlier, heard)
                return earlier if same and heard.status == JudgmentStatus.ERROR else heard
        return earlier if self._still_served[model] else await afresh()


def _may_be_one_model(earlier: Judgment, heard: Judgment) -> bool:
    """An outage says nothing of the model, and a cascade need not reach its second stage."""
    if heard.status == JudgmentStatus.ERROR and heard.served_model is None:
        return True
    before, now = ((one.served_model or "").split(THEN) for one in (earlier, heard))
    return all(was == name for was, name in zip(before, now, strict=False))


def _judged_elsewhere(store: Store, run: Run, sources: set[str]) -> set[tuple[str, str]]:
    """Return the runs, each with a version, whose judge listened on another loopback port."""
    here = {one.version: urls for one in run.evaluators if (urls := loopback_urls(one.options))}
    return {
        (stored.run.id, one.version)
        for stored in (store.runs_among(sources) if here and sources else ())
        for one in stored.run.evaluators
        if one.version in here and loopback_urls(one.options) != here[one.version]
    }
