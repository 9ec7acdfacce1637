"""Runs each of the service's runs on its own thread and event loop, since store calls block."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

from oloproof_runner.engine.interface import Listener, Session
from oloproof_runner.errors import ConfigError, HarnessError, OloproofError
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import Execution, Judgment
from oloproof_runner.run_record import Run
from oloproof_runner.run_status import StopReason
from oloproof_runner.service.wire import EndRequest, fields_of
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError

T = TypeVar("T")
Opener = Callable[[Listener], AbstractAsyncContextManager[Session]]
_WorkItem = tuple[Callable[[Session], Awaitable[Any]], Future[Any]]
_log = logging.getLogger(__name__)


class ProgressQueue(Listener):
    """Progress lines, which the run's thread adds and the service's thread takes."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque()

    def waiting(self, reason: str) -> None:
        self._lines.append(jsontext.dumps({"waiting": reason}))

    def executed(self, execution: Execution) -> None:
        self._lines.append(jsontext.dumps({"executed": _without_content(execution)}))

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        line = {
            "judged": _without_content(execution),
            "judgments": list(map(_without_content, judgments)),
        }
        self._lines.append(jsontext.dumps(line))

    def repeated(self) -> None:
        self._lines.append(jsontext.dumps({"repeated": True}))

    def take(self) -> list[str]:
        return [self._lines.popleft() for _ in range(len(self._lines))]


def _without_content(record: Execution | Judgment) -> dict[str, Any]:
    return fields_of(redact(record, ()))


class RunEndedError(HttpError):
    def __init__(self, run: Run) -> None:
        super().__init__(409, f"{run.id} has ended on the runner as {run.status}")
        self.run = run


class RunThread:
    """One run's thread. Create it, and call its methods, on the service's event loop."""

    def __init__(self, open_session: Opener) -> None:
        self.progress = ProgressQueue()
        self._session: Session | None = None
        self._error: HttpError | None = None
        self._end_request: EndRequest | None = None
        self._queue: asyncio.Queue[_WorkItem] = asyncio.Queue()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._serve(open_session))
        ended: Future[None] = Future()
        self.ended = asyncio.wrap_future(ended)
        threading.Thread(target=self._run_loop, args=[ended], daemon=True).start()

    @property
    def run(self) -> Run:
        assert self._session is not None
        return self._session.run

    async def submit(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Run `work` on the session, after any earlier work. An error in it ends the run."""
        reply: Future[T] = Future()
        self._call_on_run_loop(self._queue.put_nowait, (work, reply))
        answered = asyncio.wrap_future(reply)
        either: list[asyncio.Future[Any]] = [answered, self.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if reply.done():
            return reply.result()
        if self._error or self._session is None:
            raise self._error or HttpError(503, "the runner is stopping")
        raise RunEndedError(self.run)

    def end(self, end_request: EndRequest) -> None:
        self._call_on_run_loop(self._cancel, end_request)

    def _call_on_run_loop(self, function: Callable[[T], None], argument: T) -> None:
        # The loop of a run that has ended is closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, argument)

    def _cancel(self, end_request: EndRequest) -> None:
        """Cancel the run, only once, so that its clean-up is not interrupted."""
        if self._end_request is None:
            self._end_request = end_request
            self._task.cancel(end_request.reason)

    def _run_loop(self, ended: Future[None]) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.get_loop().run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self._error = self._http_error_for(error)
        finally:
            ended.set_result(None)

    async def _serve(self, open_session: Opener) -> None:
        async with open_session(self.progress) as session:
            self._session = session
            try:
                while True:
                    work, reply = await self._queue.get()
                    reply.set_result(await work(session))
            except asyncio.CancelledError:
                if self._end_request and self._end_request.error is not None:
                    raise HarnessError(self._end_request.error) from None
                raise
            finally:
                self._end_request = self._end_request or EndRequest()

    def _http_error_for(self, error: Exception) -> HttpError:
        if isinstance(error, HttpError):
            return error
        if self._session and self.run.stop_reason == StopReason.REFUSED:
            # The client finds the provider's words in the run, and prints them if it may.
            return HttpError(422, str(error))
        # Prefer `stop_detail`, in which any secret that the error quoted is masked.
        message = (self._session and self.run.stop_detail) or str(error)
        if not isinstance(error, OloproofError):
            _log.error("a run failed", exc_info=error)
            message = f"unexpected {type(error).__name__} on the runner; see its log"
        return HttpError(422 if isinstance(error, ConfigError) else 500, message)
