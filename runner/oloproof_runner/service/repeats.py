"""Checks and makes the repeats that a client asks for.

A client never sends a repeat. The service stores each one that it makes, numbered in order, so a
client can neither invent one, nor drop or reorder those it dislikes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.engine.interface import RepeatRequest, Session
from oloproof_runner.records import Repeat
from oloproof_runner.run_record import RUN_ID, Run
from oloproof_runner.service.run_thread import RunThread
from oloproof_server.routes import HttpError

RepeatCounts = Counter[tuple[int, str | None]]


def check_repeats(
    request: RepeatRequest, called: Run, candidate: Run, ran: bytearray, *, has_cases: bool
) -> None:
    """Raise unless the called run may make these repeats. `ran` marks the candidate's cases.

    A called run without `has_cases` stands for a stored baseline, which only the client may hold.
    """
    if called.status != RunStatus.RUNNING or candidate.status != RunStatus.RUNNING:
        raise HttpError(409, "repeats are made before the runs complete")
    if called.id == candidate.id:
        if request.baseline is not None:
            raise HttpError(422, "a run cannot be its own baseline")
    elif has_cases and request.baseline != called.id:
        raise HttpError(422, "baseline must name the called run")
    elif request.baseline == candidate.id or not RUN_ID.fullmatch(request.baseline or ""):
        raise HttpError(422, "baseline must be the id of the run that the called one stands for")
    if (called.suite_digest, called.code_versions[1:]) != (
        candidate.suite_digest,
        candidate.code_versions[1:],
    ):
        raise HttpError(422, "the two runs have other cases or other evaluators")
    if not set(request.criteria) <= {one.criterion for one in candidate.evaluators}:
        raise HttpError(422, "criteria names an evaluator that the run lacks")
    if not all(0 <= position < len(ran) and ran[position] for position, _ in request.calls):
        raise HttpError(409, "only a case that the candidate has run can be repeated")


def count_repeats(request: RepeatRequest, counts: RepeatCounts, replicates: int) -> None:
    """Add the calls to the counts, or raise if one does not have its case's next number."""
    added: RepeatCounts = Counter()
    for position, replicate in request.calls:
        key = position, request.baseline
        if replicate != (due := replicates + counts[key] + added[key]):
            raise HttpError(409, f"the next replicate of the case at {position} is {due}")
        added[key] += 1
    counts.update(added)


@dataclass
class _Collected:
    """Holds a baseline's repeats until the candidate's thread can store them."""

    run: Run
    repeats: list[Repeat] = field(default_factory=list)

    async def save_repeats(self, repeats: Sequence[Repeat]) -> None:
        self.repeats += repeats


async def make_repeats(
    request: RepeatRequest, called: RunThread, candidate: RunThread
) -> list[Repeat] | None:
    collected = _Collected(candidate.run)

    async def call(session: Session) -> list[Repeat] | None:
        if session.run.status != RunStatus.RUNNING:
            return []
        return await session.repeat(request, session if called is candidate else collected)

    async def save(session: Session) -> None:
        if session.run.status == RunStatus.RUNNING:
            await session.save_repeats(collected.repeats)

    try:
        return await called.submit(call)
    finally:
        if collected.repeats:
            await candidate.submit(save)
