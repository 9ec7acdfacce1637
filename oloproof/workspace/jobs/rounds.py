"""A round: the batches that a job runs before the scheduler next looks at it."""

import asyncio
from collections.abc import Awaitable, Callable

from oloproof.workspace.job_wire import Batch
from oloproof_gatekeeper.base_model import Model


class Round(Model):
    """One round's batches. It holds no content, so it can be a Temporal workflow's argument."""

    job_id: str
    spans: list[tuple[int, int]]
    """The start and end of each batch, in the job's running order."""
    n_lanes: int


async def run_round(round_: Round, run: Callable[[Batch], Awaitable[None]]) -> None:
    """Run the batches, one at a time on each lane. The first error cancels every lane."""
    spans = iter(round_.spans)

    async def work(lane: int) -> None:
        for start, end in spans:
            await run(Batch(job_id=round_.job_id, start=start, end=end, lane=lane))

    lanes = [asyncio.create_task(work(lane)) for lane in range(round_.n_lanes)]
    try:
        await asyncio.gather(*lanes)
    finally:
        for lane in lanes:
            lane.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)
