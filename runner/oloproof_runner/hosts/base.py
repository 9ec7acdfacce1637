"""The interface for loading and calling the user's Python functions, wherever they run."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from oloproof_runner.guest.calls import Message
from oloproof_runner.guest.staged import owner
from oloproof_runner.hosts.dependencies import Dependencies
from oloproof_runner.hosts.phase_lock import PhaseLock

Role = Literal["system", "rag", "reranker", "evaluator"]


@dataclass(frozen=True, slots=True)
class LoadedFunction:
    options: dict[str, Any]
    """The options given to its `@system` or `@evaluator`."""
    fingerprint: dict[str, str]
    """A digest for each file, or value, that the function depends on."""
    origin: str | None = None
    """The file of its module, relative to the project."""
    reusable: bool = True
    counts_tokens: bool = False
    """Whether a staged system has `count_tokens`."""
    retriever: str | None = None
    """A digest of the code in memory that a staged system's retrieval depends on."""
    state: str = ""
    """A digest of the interpreter, its libraries, and the values that an in-process system holds.

    Those values may come from environment variables, so this is kept out of the system's identity,
    which leaves the store.
    """
    retriever_state: str = ""
    """Like `state`, for a staged system's retrieval alone."""


def timed_out(seconds: float) -> Message:
    failure = {"kind": "timeout", "message": f"no result within {seconds:g} s"}
    return {"error": failure, "latency_ms": seconds * 1000}


class Host(ABC):
    def __init__(self, root: Path = Path()) -> None:
        self.dependencies = Dependencies(root)
        self.serial_roles: set[Role] = set()
        """The roles whose functions are called one at a time."""
        self.counts_errors = False
        """Whether a verdict depends on how many calls end in an error."""
        self.times_calls = False
        """Whether a verdict depends on latency. If so, evaluators never run during a call."""
        self.evaluator_states: dict[str, str] = {}
        """The `state` that each Python evaluator was loaded in, by its version."""
        self._on_main_thread: set[str] = set()
        self._main_thread_lock, self._phases = asyncio.Lock(), PhaseLock()

    @abstractmethod
    async def load(self, reference: str, role: Role) -> LoadedFunction:
        """Make a function ready to be called, or raise ConfigError."""

    @abstractmethod
    async def _request(self, request: Message, timeout_s: float) -> Message: ...

    @abstractmethod
    async def close(self) -> None:
        """Release the host's process or threads. It is safe to call this again."""

    async def call(
        self, reference: str, case_input: Any, replicate: int, timeout_s: float
    ) -> Message:
        request = {
            "op": "call",
            "reference": reference,
            "input": case_input,
            "replicate": replicate,
        }
        return await self._send(request, timeout_s)

    async def evaluate(self, reference: str, case: Message, timeout_s: float) -> Message:
        request = {"op": "evaluate", "reference": reference, "case": case}
        return await self._send(request, timeout_s)

    async def ask_model(
        self, reference: str, body: Message, timeout_s: float, *, is_judge: bool
    ) -> Message:
        """Call the function of a `provider: python` with a chat request."""
        request = {"reference": reference, "input": body, "replicate": 0, "is_model": True}
        return await self._send({"op": "evaluate" if is_judge else "call", **request}, timeout_s)

    def _runs_on_main_thread(self, request: Message) -> bool:
        return owner(request["reference"]) in self._on_main_thread

    async def _send(self, request: Message, timeout_s: float) -> Message:
        # Waiting for these locks is not the app's doing, so it does not count towards the timeout.
        async with (
            self._phases.phase(request["op"]) if self.times_calls else nullcontext(),
            self._main_thread_lock if self._runs_on_main_thread(request) else nullcontext(),
        ):
            reply = await self._request(request, timeout_s)
        await self.dependencies.hash_pending()
        return reply
