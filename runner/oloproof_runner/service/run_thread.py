"""One run on a thread and a loop of its own, since the store's calls block."""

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
from oloproof_runner.records import Execution, Judgment, Run
from oloproof_runner.service.wire import EndRequest, fields_of
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError

T = TypeVar("T")
Opener = Callable[[Listener], AbstractAsyncContextManager[Session]]
_Order = tuple[Callable[[Session], Awaitable[Any]], Future[Any]]
_log = logging.getLogger(__name__)


class ProgressQueue(Listener):
    """Lines that the run's thread adds and the service's takes."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque()

    def executed(self, execution: Execution) -> None:
        self._lines.append(jsontext.dumps({"executed": _bare(execution)}))

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        line = {"judged": _bare(execution), "judgments": list(map(_bare, judgments))}
        self._lines.append(jsontext.dumps(line))

    def take(self) -> list[str]:
        return [self._lines.popleft() for _ in range(len(self._lines))]


def _bare(record: Execution | Judgment) -> dict[str, Any]:
    return fields_of(redact(record, ()))


class RunEndedError(HttpError):
    def __init__(self, run: Run) -> None:
        super().__init__(409, f"{run.id} has ended on the runner as {run.status}")
        self.run = run


class RunThread:
    """Made and used on the service's loop."""

    def __init__(self, open_session: Opener) -> None:
        self.progress = ProgressQueue()
        self._session: Session | None = None
        self._refusal: HttpError | None = None
        self._ending: EndRequest | None = None
        self._orders: asyncio.Queue[_Order] = asyncio.Queue()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._live(open_session))
        ended: Future[None] = Future()
        self.ended = asyncio.wrap_future(ended)
        threading.Thread(target=self._run_loop, args=[ended], daemon=True).start()

    @property
    def run(self) -> Run:
        assert self._session is not None
        return self._session.run

    async def ask(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Do this after the start and all earlier work. An error in it ends the run."""
        reply: Future[T] = Future()
        self._call(self._orders.put_nowait, (work, reply))
        answered = asyncio.wrap_future(reply)
        either: list[asyncio.Future[Any]] = [answered, self.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if reply.done():
            return reply.result()
        if self._refusal or self._session is None:
            raise self._refusal or HttpError(503, "the runner is stopping")
        raise RunEndedError(self.run)

    def end(self, ending: EndRequest) -> None:
        self._call(self._cancel, ending)

    def _call(self, function: Callable[[T], None], argument: T) -> None:
        # The loop of a run that has ended is closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, argument)

    def _cancel(self, ending: EndRequest) -> None:
        """Only once, so that nothing interrupts the cleaning up."""
        if self._ending is None:
            self._ending = ending
            self._task.cancel(ending.reason)

    def _run_loop(self, ended: Future[None]) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.get_loop().run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self._refusal = self._refusal_for(error)
        finally:
            ended.set_result(None)

    async def _live(self, open_session: Opener) -> None:
        async with open_session(self.progress) as session:
            self._session = session
            try:
                while True:
                    work, reply = await self._orders.get()
                    reply.set_result(await work(session))
            except asyncio.CancelledError:
                if self._ending and self._ending.error is not None:
                    raise HarnessError(self._ending.error) from None
                raise
            finally:
                self._ending = self._ending or EndRequest()

    def _refusal_for(self, error: Exception) -> HttpError:
        if isinstance(error, HttpError):
            return error
        # The run's own account has lost any secret that the error repeated.
        message = (self._session and self.run.stop_detail) or str(error)
        if not isinstance(error, OloproofError):
            _log.error("a run failed", exc_info=error)
            message = f"unexpected {type(error).__name__} on the runner; see its log"
        return HttpError(422 if isinstance(error, ConfigError) else 500, message)
