"""Calls one of the user's functions, and turns whatever happens into a JSON reply."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import json
import numbers
import time
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from oloproof_runner.guest import api, files, staged
from oloproof_runner.guest.threads import Threads

Message = dict[str, Any]
_MAX_ERROR_CHARACTERS = 20_000


def describe(error: BaseException, root: str) -> str:
    """Name an exception and the innermost line of the project that it passed through."""
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    frames = [
        f"{Path(frame.f_code.co_filename).relative_to(root)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(root)
        and not files.is_library(frame.f_code.co_filename)
    ]
    return text[:_MAX_ERROR_CHARACTERS] + (f" (at {frames[-1]})" if frames else "")


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON")


_encode_output = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_encode_artifacts = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


async def _in_own_task(start: Callable[[], Awaitable[Any]]) -> tuple[Any, Any]:
    """Keep the app's cancellations apart from ours: it may raise one, or ignore one."""

    async def outcome() -> tuple[Any, Any]:
        try:
            return await start(), None
        except BaseException as error:
            return None, error

    task = asyncio.ensure_future(outcome())
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


class Caller:
    def __init__(self, root: str, max_bytes: int) -> None:
        self.root = root
        self.max_bytes = max_bytes
        self.functions: dict[str, Callable[[Any], Any]] = {}
        self.threads = Threads()

    async def answer(self, request: Message) -> Message:
        function = self.functions[request["reference"]]
        if request["reference"].endswith(staged.GENERATE):
            return await self._generate(function, request)
        if request["op"] == "call":
            return await self._call(function, request["input"], request["replicate"])
        token = files.reader.set(request["reference"])
        try:
            return await self._evaluate(function, request["case"])
        finally:
            files.reader.reset(token)

    async def _generate(self, function: Callable[[Any], Any], request: Message) -> Message:
        opened: set[str] = set()
        tokens = files.reader.set(files.GENERATION), files.opened.set(opened)
        try:
            reply = await self._call(function, request["input"], request["replicate"])
        finally:
            files.reader.reset(tokens[0])
            files.opened.reset(tokens[1])
        return {**reply, "opened": list(opened)}

    async def _call(self, function: Callable[[Any], Any], given: Any, replicate: int) -> Message:
        recorder = api.CaseRecorder(replicate)
        token = api.recorder.set(recorder)
        started = time.perf_counter()
        try:
            output, error = await self._invoke(function, given)
        finally:
            api.recorder.reset(token)
        reply: Message = {"latency_ms": (time.perf_counter() - started) * 1000}
        reply["usage"] = recorder.used
        if error is not None:
            return {**reply, "error": self._failure(error)}
        try:
            encoded = {"output_json": _encode_output(output)}
            if recorder.recorded:
                encoded["artifacts_json"] = _encode_artifacts(recorder.recorded)
        except Exception as error:
            message = f"what the system returned or recorded is not JSON: {error}"
            return {**reply, "error": {"kind": "not_json", "message": message}}
        if sum(map(len, encoded.values())) > self.max_bytes:
            message = (
                f"the output is over {self.max_bytes:,} bytes; "
                "OLOPROOF_MAX_RESPONSE_BYTES raises the limit"
            )
            return {**reply, "error": {"kind": "too_large", "message": message}}
        return {**reply, **encoded}

    async def _evaluate(self, function: Callable[[Any], Any], case: Message) -> Message:
        value, error = await self._invoke(function, api.EvaluatedCase(case))
        if error is not None:
            return {"error": self._failure(error)}
        if isinstance(value, api.NotApplicable):
            return {"not_applicable": value.reason}
        if getattr(value, "shape", None) == ():  # numpy's booleans and numbers
            value = value.item()
        if isinstance(value, bool):
            return {"type": "bool", "value": value}
        if isinstance(value, numbers.Real):
            # As text, since JSON has no NaN.
            return {
                "type": "number",
                "value": str(value if isinstance(value, int) else float(value)),
            }
        return {"type": type(value).__name__}

    async def _invoke(self, function: Callable[[Any], Any], argument: Any) -> tuple[Any, Any]:
        """Return the function's result and None, or None and what it raised."""
        if inspect.iscoroutinefunction(function):
            return await _in_own_task(lambda: function(argument))
        result, error = await self.threads.run(function, argument)
        if inspect.isawaitable(result):
            return await _in_own_task(lambda: result)
        return result, error

    def _failure(self, error: BaseException) -> Message:
        kind = "exit" if isinstance(error, SystemExit) else "exception"
        failure: Message = {"kind": kind, "message": describe(error, self.root)}
        if isinstance(error, api.TransientError):
            failure["kind"] = "transient_error"
            failure["retryable"] = bool(error.retryable)
            failure["retry_after"] = error.retry_after
        return failure
