"""Runs a project on a runner service, and copies each run into the local store."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx

from oloproof.remote.connection import Connection, encode, error_for
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import as_row
from oloproof_runner.egress import Egress
from oloproof_runner.engine.interface import Listener, RepeatOwner, RepeatRequest, Reuse
from oloproof_runner.errors import ConfigError, Detail, HarnessError, OloproofError, Problem
from oloproof_runner.records import Record, Repeat
from oloproof_runner.run_record import Run, Stopping
from oloproof_runner.run_status import StopReason, stop_reason_for
from oloproof_runner.service.wire import (
    AdvanceRequest,
    CompleteRequest,
    EndRequest,
    RepeatCallsRequest,
    RunRequest,
    execution_from,
    judgment_from,
    record_from,
    repeat_from,
)
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext
from oloproof_server.wire import ErrorBody

_CHUNK_CHARACTERS = 1 << 16


class RemoteRunner:
    def __init__(self, url: str, store: Store, settings: Settings) -> None:
        self._connection = Connection("runner", url, settings)
        self._connection.handshake()
        self._store, self._settings = store, settings
        self._uncopied: list[RemoteSession] = []

    @asynccontextmanager
    async def start(
        self, project: Project, reuse: Reuse, listener: Listener
    ) -> AsyncIterator["RemoteSession"]:
        # Fail now if the store cannot be written, and not after the calls are paid for.
        self._store.open()
        async with AsyncExitStack() as stack:
            session = await self._begin(project, reuse, listener, stack)
            self._uncopied.append(session)
            try:
                listener.started(session.run)
                yield session
            except BaseException as error:
                self._finish(session, error)
                # Only the run has a provider's own words, which a log may not get.
                said = session.run.stop_detail or ""
                if session.run.stop_reason == StopReason.REFUSED and said not in str(error):
                    detail = Detail(Egress.ERROR_DETAIL, said)
                    raise ConfigError(Problem(str(error), detail=detail)) from error
                raise
            self._finish(session, None)

    async def _begin(
        self, project: Project, reuse: Reuse, listener: Listener, stack: AsyncExitStack
    ) -> "RemoteSession":
        connection, settings = self._connection, self._settings
        start_timeout = httpx.Timeout(connection.timeout)
        start_timeout.read = settings.service_timeout_s + settings.import_timeout_s
        with connection.translate_errors():
            client = await stack.enter_async_context(httpx.AsyncClient(**connection.options))
            body = _request_body(project, reuse)
            run = connection.parse(
                await client.post("/v1/runs", content=body, timeout=start_timeout), Run
            )
            session = RemoteSession(connection, client, run, listener)
            # If this process dies, this connection closes and the runner cancels the run.
            await stack.enter_async_context(session.stream("GET", "hold"))
        if run.suite_digest != project.suite.digest:
            raise HarnessError(f"{connection.name} did not read the cases as they were sent")
        return session

    def _finish(self, session: "RemoteSession", error: BaseException | None) -> None:
        """End the session, and copy the runs to the store once none is open.

        It is synchronous, so that no signal can cancel it between a run's end and its copy.
        """
        session.is_open = False
        if error and self._connection.timed_out:
            self._uncopied.clear()
            return
        try:
            session.end(error)
            if not any(one.is_open for one in self._uncopied):
                # In the order they began, which makes the candidate `latest`.
                ended, self._uncopied = self._uncopied, []
                for one in ended:
                    self._store.import_run(one.run, one.records())
        except OloproofError:
            self._uncopied.clear()
            # The first error is the one to report.
            if not isinstance(error, Exception):
                raise


class RemoteSession:
    def __init__(
        self, connection: Connection, client: httpx.AsyncClient, run: Run, listener: Listener
    ) -> None:
        self.run, self.is_open = run, True
        self._connection, self._client, self._listener = connection, client, listener
        self._path = f"/v1/runs/{run.id}"

    async def advance(self, positions: Sequence[int]) -> bool:
        body = encode(AdvanceRequest.model_construct(positions=list(positions)))
        await self._follow("advance", body)
        return self.run.status == RunStatus.RUNNING

    async def repeat(self, request: RepeatRequest, candidate: RepeatOwner) -> list[Repeat] | None:
        """The repeats come without their content, which is copied with the candidate's run."""
        body = encode(RepeatCallsRequest(candidate=candidate.run.id, **dict(request)))
        lines = await self._follow("repeat", body)
        if any("uncallable" in line for line in lines):
            return None
        with self._connection.translate_errors():
            return [repeat_from(line["record"]) for line in lines]

    async def save_repeats(self, repeats: Sequence[Repeat]) -> None:
        if repeats:
            raise HarnessError(f"{self._connection.name} stores only the repeats that it made")

    async def _follow(self, action: str, body: bytes) -> list[dict[str, Any]]:
        """Show the progress that an action streams, and return the lines of its result."""
        results = []
        with self._connection.translate_errors():
            async with self.stream("POST", action, body) as response:
                last = None
                async for text in response.aiter_lines():
                    last = self._handle_event(line := jsontext.loads(text))
                    if "record" in line or "uncallable" in line:
                        results.append(line)
            if last is None:
                raise httpx.ReadError("the stream was cut short")
        self.run = last
        return results

    async def observe(self) -> Observations:
        with self._connection.translate_errors():
            response = await self._client.get(f"{self._path}/observations")
            return self._connection.parse(response, Observations)

    async def complete(self, stopping: Stopping | None) -> None:
        request = CompleteRequest(stopping=stopping)
        self.run = self._connection.post(f"{self._path}/complete", request, Run)

    def end(self, error: BaseException | None) -> None:
        timed_out = error is not None and stop_reason_for(error) == StopReason.MAX_RUNTIME
        request = EndRequest(
            reason="max_runtime" if timed_out else "interrupted",
            error=jsontext.storable(str(error)) if isinstance(error, Exception) else None,
        )
        self.run = self._connection.post(f"{self._path}/end", request, Run)

    def records(self) -> Iterator[Record]:
        connection = self._connection
        with (
            connection.translate_errors(),
            httpx.Client(**connection.options) as client,
            client.stream("GET", f"{self._path}/records") as response,
        ):
            if not response.is_success:
                response.read()
                connection.raise_for_status(response)
            for line in map(jsontext.loads, response.iter_lines()):
                if "run" in line:
                    return
                yield record_from(line)
            raise httpx.ReadError("the stream was cut short")

    @asynccontextmanager
    async def stream(
        self, method: str, action: str, body: bytes | None = None
    ) -> AsyncIterator[httpx.Response]:
        async with self._client.stream(method, f"{self._path}/{action}", content=body) as response:
            if not response.is_success:
                await response.aread()
                self._connection.raise_for_status(response)
            yield response

    def _handle_event(self, line: dict[str, Any]) -> Run | None:
        if "executed" in line:
            self._listener.executed(execution_from(line["executed"]))
        elif "judged" in line:
            judgments = list(map(judgment_from, line["judgments"]))
            self._listener.judged(execution_from(line["judged"]), judgments)
        elif "repeated" in line:
            self._listener.repeated()
        elif "waiting" in line:
            self._listener.waiting(line["waiting"])
        elif "fault" in line:
            raise error_for(ErrorBody.model_validate(line["fault"]))
        return Run.model_validate(line["run"]) if "run" in line else None


def _as_text(trees: Sequence[Path]) -> tuple[str, str] | None:
    return (str(trees[0]), str(trees[1])) if trees else None


async def _request_body(project: Project, reuse: Reuse) -> AsyncIterator[bytes]:
    """Yield the request in chunks, so that the whole suite is never in memory."""
    request = RunRequest.model_construct(
        # Unset keys must stay unset, because decorators and other sections fill them in.
        config=project.config.model_dump(mode="json", by_alias=True, exclude_unset=True),
        cases=[],
        from_csv=project.suite.from_csv,
        dataset_digest=project.dataset_digest,
        provenance=project.provenance,
        subset=project.subset,
        policy=project.policy,
        reuse=reuse,
        root=str(project.root),
        system_root=str(project.system_root) if project.system_root else None,
        trees=_as_text(project.trees),
        evaluator_trees=_as_text(project.evaluator_trees),
    )
    head = jsontext.dumps(request.model_dump(mode="json", exclude={"cases"}))
    text = f'{head.removesuffix("}")},"cases":['
    for position, case in enumerate(project.suite):
        row = jsontext.dumps(as_row(case))
        text += f",{row}" if position else row
        if len(text) >= _CHUNK_CHARACTERS:
            yield text.encode()
            text = ""
    yield f"{text}]}}".encode()
