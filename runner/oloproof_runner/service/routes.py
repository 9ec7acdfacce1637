"""The HTTP routes of `oloproof serve runner`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel

from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.engine.interface import Session
from oloproof_runner.errors import OloproofError
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import FileRead
from oloproof_runner.run_record import RUN_ID, Run
from oloproof_runner.service.repeats import RepeatCounts, check_repeats, count_repeats, make_repeats
from oloproof_runner.service.run_thread import RunEndedError, RunThread
from oloproof_runner.service.sessions import SessionFactory
from oloproof_runner.service.wire import (
    AdvanceRequest,
    CompleteRequest,
    EndRequest,
    RepeatCallsRequest,
    RunRequest,
    StreamEvent,
    record_line,
)
from oloproof_runner.store import NoSuchRunError, StoredRun
from oloproof_runner.store.rows import query_run
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError, Route, Service, answer, read_body, stream, validating

M = TypeVar("M", bound=BaseModel)
_HEARTBEAT = "{}"
_HOLD_INTERVAL_S = 15
_PROGRESS_INTERVAL_S = 0.1
_BATCH_CHARACTERS = 1 << 20
_RUN_FAULTS = {404: "There is no such run.", 409: "The run's status forbids this request."}


@dataclass
class _OpenRun:
    thread: RunThread
    requested: bytearray
    """Marks each case that has been requested. Running one twice would count its evidence twice."""
    hold_timeout: asyncio.TimerHandle
    """Cancels the run if no client holds it in time."""
    repeats: RepeatCounts = field(default_factory=RepeatCounts)


class RunnerService(Service):
    """Runs cases and keeps their records.

    Start a run, hold it, advance it until its cases have run, repeat any suspects, complete it, end
    it, and fetch its records.
    """

    name = "runner"
    needs_token = True

    def __init__(self, sessions: SessionFactory) -> None:
        self._sessions, self._settings = sessions, sessions.settings
        self._threads: set[RunThread] = set()
        self._open_runs: dict[str, _OpenRun] = {}

    def routes(self) -> list[Route]:
        on_run = partial(Route, faults=_RUN_FAULTS, while_draining=True)
        busy = {503: "The service is stopping, or has reached its limit of concurrent runs."}
        return [
            Route("POST", "/v1/runs", self.begin, Run, RunRequest, status=201, faults=busy),
            on_run("GET", "/v1/runs/{id}/hold", self.hold, StreamEvent, streams=True),
            on_run(
                "POST",
                "/v1/runs/{id}/advance",
                self.advance,
                StreamEvent,
                AdvanceRequest,
                streams=True,
            ),
            on_run(
                "POST",
                "/v1/runs/{id}/repeat",
                self.repeat,
                StreamEvent,
                RepeatCallsRequest,
                streams=True,
            ),
            on_run("GET", "/v1/runs/{id}/observations", self.observe, Observations),
            on_run("POST", "/v1/runs/{id}/complete", self.complete, Run, CompleteRequest),
            on_run("POST", "/v1/runs/{id}/end", self.end, Run, EndRequest),
            on_run("GET", "/v1/runs/{id}/records", self.records, StreamEvent, streams=True),
        ]

    def interrupt(self) -> None:
        for thread in self._threads:
            thread.end(EndRequest())

    async def close(self) -> None:
        self.interrupt()
        await asyncio.gather(*(thread.ended for thread in self._threads))

    async def begin(self, request: web.Request) -> web.Response:
        """Validate a suite, load its code and create the run. No case runs yet."""
        body = await read_body(request)
        if len(self._threads) >= (limit := self._settings.max_service_runs):
            message = f"the runner has {limit} runs; OLOPROOF_MAX_SERVICE_RUNS raises the limit"
            raise HttpError(503, message)
        thread = RunThread(partial(self._sessions.open, BytesIO(body)))
        self._threads.add(thread)
        thread.ended.add_done_callback(lambda _: self._threads.discard(thread))
        try:
            run = await thread.submit(_run_of)
        except asyncio.CancelledError:
            thread.end(EndRequest())
            raise
        wait_s = self._settings.service_timeout_s
        hold_timeout = asyncio.get_running_loop().call_later(wait_s, thread.end, EndRequest())
        self._open_runs[run.id] = _OpenRun(thread, bytearray(run.n_cases), hold_timeout)
        thread.ended.add_done_callback(lambda _: self._open_runs.pop(run.id).hold_timeout.cancel())
        return answer(run, 201)

    async def hold(self, request: web.Request) -> web.StreamResponse:
        """Keep the run alive. It is cancelled when this connection closes, or if none opens."""
        found = await self._find_open(request)
        found.hold_timeout.cancel()
        try:
            return await stream(request, _heartbeats())
        finally:
            found.thread.end(EndRequest())

    async def advance(self, request: web.Request) -> web.StreamResponse:
        """Run those cases and stream their progress. More can follow while the run is RUNNING."""
        positions = (await _read(request, AdvanceRequest)).positions
        found = await self._find_open(request)
        if max(positions, default=0) >= len(found.requested):
            raise HttpError(422, f"the run has {len(found.requested)} cases")
        if len(set(positions)) < len(positions) or any(found.requested[p] for p in positions):
            raise HttpError(409, "a case runs only once")
        for position in positions:
            found.requested[position] = True

        async def run_cases(session: Session) -> list[str]:
            if session.run.status == RunStatus.RUNNING:
                await session.advance(positions)
            return []

        work = partial(found.thread.submit, run_cases)
        return await stream(request, _progress(found.thread, work))

    async def repeat(self, request: web.Request) -> web.StreamResponse:
        """Call cases again for a regressions rule, and store the repeats in the candidate's run.

        It streams progress, and then the repeats without their content.
        """
        asked = await _read(request, RepeatCallsRequest)
        called = await self._find_open(request)
        if (candidate := self._open_runs.get(asked.candidate)) is None:
            raise HttpError(409, "the candidate is not an open run")
        runs = called.thread.run, candidate.thread.run
        check_repeats(asked, *runs, candidate.requested, has_cases=any(called.requested))
        count_repeats(asked, candidate.repeats, max(one.replicates for one in runs))

        async def work() -> list[str]:
            made = await make_repeats(asked, called.thread, candidate.thread)
            if made is None:
                return [jsontext.dumps({"uncallable": True})]
            return [jsontext.dumps(record_line(redact(one, ()))) for one in made]

        return await stream(request, _progress(called.thread, work))

    async def observe(self, request: web.Request) -> web.Response:
        """Return the observations so far, in the form that the gatekeeper takes."""
        thread = (await self._find_open(request)).thread
        return await asyncio.to_thread(answer, await thread.submit(lambda one: one.observe()))

    async def complete(self, request: web.Request) -> web.Response:
        """Mark the run COMPLETE: all its cases have run, or all up to the look it stopped at."""
        stopping = (await _read(request, CompleteRequest)).stopping
        found = await self._find_open(request)
        if stopping and not 0 <= stopping.look < len(stopping.planned):
            raise HttpError(422, "stopping.look is not one of the planned looks")
        if sum(found.requested) != (
            stopping.planned[stopping.look] if stopping else len(found.requested)
        ):
            raise HttpError(409, "not all of the run's cases have run")

        async def work(session: Session) -> Run:
            await session.complete(stopping)
            return session.run

        return answer(await found.thread.submit(work))

    async def end(self, request: web.Request) -> web.Response:
        """End the run and store it. This cancels one that has not completed."""
        end_request = await _read(request, EndRequest)
        if found := self._open_runs.get(request.match_info["id"]):
            found.thread.end(end_request)
            await asyncio.shield(found.thread.ended)
        return answer((await self._find_stored(request)).run)

    async def records(self, request: web.Request) -> web.StreamResponse:
        """Stream every record of a run that has ended, content included."""
        stored = await self._find_stored(request)
        if stored.run.status == RunStatus.RUNNING:
            raise HttpError(409, "the run has not ended")
        return await stream(request, _read_in_thread(_record_batches(stored)))

    async def _find_open(self, request: web.Request) -> _OpenRun:
        if found := self._open_runs.get(request.match_info["id"]):
            return found
        raise RunEndedError((await self._find_stored(request)).run)

    async def _find_stored(self, request: web.Request) -> StoredRun:
        """Find a stored run by its full id only, since `latest` could be another client's run."""
        absent = HttpError(404, "the runner has no such run")
        if not RUN_ID.fullmatch(run_id := request.match_info["id"]):
            raise absent
        try:
            return await asyncio.to_thread(self._sessions.store.run, run_id)
        except NoSuchRunError:
            raise absent from None
        except OloproofError as error:
            raise HttpError(500, str(error)) from error


async def _read(request: web.Request, model: type[M]) -> M:
    body = await read_body(request)
    with validating():
        return model.model_validate_json(body, strict=True)


async def _run_of(session: Session) -> Run:
    return session.run


def _last_line(run: Run) -> str:
    return jsontext.dumps({"run": run.model_dump(mode="json")})


async def _heartbeats() -> AsyncIterator[list[str]]:
    while True:
        yield [_HEARTBEAT]
        await asyncio.sleep(_HOLD_INTERVAL_S)


async def _progress(
    thread: RunThread, work: Callable[[], Awaitable[list[str]]]
) -> AsyncIterator[list[str]]:
    """Yield the run's progress while the work lasts, then the work's lines and the run."""

    async def last_lines() -> list[str]:
        try:
            return [*await work(), _last_line(thread.run)]
        except RunEndedError:
            return [_last_line(thread.run)]
        except HttpError as error:
            return [jsontext.dumps({"fault": error.fault.model_dump()})]

    working = asyncio.create_task(last_lines())
    while not (await asyncio.wait([working], timeout=_PROGRESS_INTERVAL_S))[0]:
        yield thread.progress.take() or [_HEARTBEAT]
    yield [*thread.progress.take(), *working.result()]


def _record_batches(stored: StoredRun) -> Iterator[list[str]]:
    # The client may not have the runs whose answers this one reused, so send their file reads too.
    query = """SELECT DISTINCT path, digest, judging, written FROM file_reads WHERE run = ?
        OR NOT (judging OR written) AND run IN (
            SELECT number FROM runs WHERE id IN (SELECT reused_from FROM executions))
        ORDER BY ALL"""
    reads = [
        FileRead(path=path, digest=digest, judging=judging, written=written)
        for path, digest, judging, written in query_run(stored, query, stored.number)
    ]
    batch = [jsontext.dumps(record_line(read)) for read in reads]
    size = 0
    for record in stored.records():
        batch.append(jsontext.dumps(record_line(record)))
        if (size := size + len(batch[-1])) >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield [*batch, _last_line(stored.run)]


async def _read_in_thread(batches: Iterator[list[str]]) -> AsyncIterator[list[str]]:
    def take() -> list[str]:
        return next(batches, [])

    while batch := await asyncio.to_thread(take):
        yield batch
