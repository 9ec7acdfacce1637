"""Calls one of the user's functions, and turns whatever happens into a JSON reply."""

from __future__ import annotations

import asyncio
import inspect
import numbers
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from oloproof_runner.guest import api, files, staged
from oloproof_runner.guest.json_encoder import encode
from oloproof_runner.guest.main_thread import MainThread
from oloproof_runner.guest.threads import CallResult, ThreadPool

Message = dict[str, Any]
_MAX_ERROR_CHARACTERS = 20_000


def describe_error(error: BaseException, root: str) -> str:
    """Return an exception's message, with the innermost line of the project in its traceback."""
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    frames = [
        f"{Path(frame.f_code.co_filename).relative_to(root)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(root)
        and not files.is_library(frame.f_code.co_filename)
    ]
    return text[:_MAX_ERROR_CHARACTERS] + (f" (at {frames[-1]})" if frames else "")


def _may_need_its_own_thread(error: BaseException) -> bool:
    """Whether an error is of a kind that SQLite, signals or greenlets raise on another thread."""
    kinds = tuple(
        getattr(sys.modules[module], name)
        for module, name in (("sqlite3", "ProgrammingError"), ("greenlet", "error"))
        if hasattr(sys.modules.get(module), name)
    )
    for cause in filter(None, (error, error.__cause__, error.__context__)):
        modules = [f.f_globals.get("__name__") for f, _ in traceback.walk_tb(cause.__traceback__)]
        if isinstance(cause, kinds) or (isinstance(cause, ValueError) and "signal" in modules):
            return True
    return False


def _typed(value: Any) -> Message:
    """Return an evaluator's verdict or score, or only the type of anything else."""
    if isinstance(value, bool):
        return {"type": "bool", "value": value}
    if isinstance(value, numbers.Real):
        # As text, since JSON has no NaN.
        return {"type": "number", "value": str(value if isinstance(value, int) else float(value))}
    return {"type": type(value).__name__}


def _is_async(function: Any) -> bool:
    forms = function, inspect.unwrap(function), type(function).__call__
    return any(map(inspect.iscoroutinefunction, forms))


async def _run_in_task(start: Callable[[], Awaitable[Any]]) -> CallResult:
    """Run a coroutine in its own task, since the app may raise or swallow a cancellation."""

    async def timed() -> CallResult:
        started = time.perf_counter()
        try:
            return CallResult(await start(), None, time.perf_counter() - started)
        except BaseException as error:
            return CallResult(None, error, time.perf_counter() - started)

    task = asyncio.ensure_future(timed())
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


class Caller:
    """Holds the loaded functions, and calls each on the thread that it needs."""

    def __init__(self, root: str, max_bytes: int, main: MainThread | None) -> None:
        self.root = root
        self.max_bytes = max_bytes
        self.functions: dict[str, Callable[[Any], Any]] = {}
        self.threads, self.main = ThreadPool(), main
        self._serial: set[str] = set()
        self._async: set[str] = set()
        self._has_async_system = False
        self.on_main_thread: set[str] = set()
        """The references that are called one at a time on the main thread, with no loop running."""

    def assign_thread(self, reference: str, role: str, functions: list[Any], serial: bool) -> None:
        """Choose the thread for a reference's calls. All are assigned before the first call."""
        if serial:
            self._serial.add(reference)
        if all(map(_is_async, functions)):
            self._async.add(reference)
            self._has_async_system |= role in ("system", "rag")
        # Coroutines then run on the main thread too, since they may also be bound to it.
        needs_main_thread = self.main and self._serial - self._async and not self._has_async_system
        self.on_main_thread = self._serial | self._async if needs_main_thread else set()

    async def answer(self, request: Message) -> Message:
        if request["reference"].endswith(staged.GENERATE):
            return await self._generate(request)
        if request["op"] == "call":
            return await self._call(request)
        token = files.reader.set(request["reference"])
        try:
            return await (self._call if "is_model" in request else self._evaluate)(request)
        finally:
            files.reader.reset(token)

    async def _generate(self, request: Message) -> Message:
        opened: set[str] = set()
        tokens = files.reader.set(files.GENERATION), files.opened.set(opened)
        try:
            reply = await self._call(request)
        finally:
            files.reader.reset(tokens[0])
            files.opened.reset(tokens[1])
        return {**reply, "opened": list(opened)}

    async def _call(self, request: Message) -> Message:
        recorder = api.CaseRecorder(request["replicate"])
        token = api.recorder.set(recorder)
        try:
            output, error, seconds = await self._invoke(request["reference"], request["input"])
        finally:
            api.recorder.reset(token)
        reply: Message = {"latency_ms": seconds * 1000, "usage": recorder.used}
        if error is not None:
            return {**reply, "error": self._error_reply(error, request)}
        try:
            encoded = {"output_json": encode(output)}
            if recorder.recorded:
                encoded["artifacts_json"] = encode(recorder.recorded)
        except Exception as error:
            message = f"the system's output or artifacts are not JSON: {error}"
            return {**reply, "error": {"kind": "not_json", "message": message}}
        if sum(map(len, encoded.values())) > self.max_bytes:
            message = (
                f"the output is over {self.max_bytes:,} bytes; "
                "OLOPROOF_MAX_RESPONSE_BYTES raises the limit"
            )
            return {**reply, "error": {"kind": "too_large", "message": message}}
        return {**reply, **encoded}

    async def _evaluate(self, request: Message) -> Message:
        case = api.EvaluatedCase(request["case"])
        value, error, _ = await self._invoke(request["reference"], case)
        if error is not None:
            kind = {"kind": "assertion"} if isinstance(error, AssertionError) else {}
            return {"error": self._error_reply(error, request) | kind}
        if isinstance(value, api.NotApplicable):
            return {"not_applicable": value.reason}
        if not isinstance(value, api.Result):
            return _typed(api.plain_scalar(value))
        reason = value.reason and value.reason[:_MAX_ERROR_CHARACTERS]
        return {"passed": _typed(value.passed), "score": _typed(value.score), "reason": reason}

    async def _invoke(self, reference: str, argument: Any) -> CallResult:
        function = self.functions[reference]
        if self.main and staged.owner(reference) in self.on_main_thread:
            return await self.main.run(function, argument)
        if inspect.iscoroutinefunction(function):
            return await _run_in_task(lambda: function(argument))
        first = await self.threads.run(function, argument)
        if not inspect.isawaitable(first.result):
            return first
        rest = await _run_in_task(lambda: first.result)
        return rest._replace(seconds=first.seconds + rest.seconds)

    def _error_reply(self, error: BaseException, request: Message) -> Message:
        kind = "exit" if isinstance(error, SystemExit) else "exception"
        failure: Message = {"kind": kind, "message": describe_error(error, self.root)}
        if isinstance(error, api.TransientError):
            failure["kind"] = "transient_error"
            failure["retryable"] = bool(error.retryable)
            failure["retry_after"] = error.retry_after
            failure["rate_limited"] = error.status == 429
        elif "is_model" in request and type(status := getattr(error, "status_code", None)) is int:
            failure["status"] = status
        elif _may_need_its_own_thread(error) and (hint := self._main_thread_hint(request)):
            failure["message"] += f". If it needs the main thread, {hint}"
        return failure

    def _main_thread_hint(self, request: Message) -> str | None:
        """Return what the user can change so that this function runs on the main thread."""
        reference = staged.owner(request["reference"])
        if reference in self.on_main_thread | self._async:
            return None
        if reference not in self._serial:
            return f"set concurrency.{'system' if request['op'] == 'call' else 'judge'} to 1"
        return "make it async" if self.main else "call `evaluate` from that thread"
