"""A round of batches, spread over lanes. It holds only ids, and a Temporal workflow can run it."""

import asyncio
from collections.abc import Awaitable, Callable

from oloproof.workspace.job_wire import Batch
from oloproof_gatekeeper.base_model import Model


class Round(Model):
    job_id: str
    spans: list[tuple[int, int]]
    """The start and end of each batch."""
    n_lanes: int


async def run_round(plan: Round, run: Callable[[Batch], Awaitable[None]]) -> None:
    """Each lane runs one batch at a time. The first error ends them all."""
    spans = iter(plan.spans)

    async def work(lane: int) -> None:
        for start, end in spans:
            await run(Batch(job_id=plan.job_id, start=start, end=end, lane=lane))

    lanes = [asyncio.create_task(work(lane)) for lane in range(plan.n_lanes)]
    try:
        await asyncio.gather(*lanes)
    finally:
        for lane in lanes:
            lane.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)
