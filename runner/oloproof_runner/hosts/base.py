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
    """Those given to its `@system` or `@evaluator`."""
    fingerprint: dict[str, str]
    """A digest for each file, or value, that the function rests on."""
    origin: str | None = None
    """The file of its module, relative to the project."""
    reusable: bool = True
    counts_tokens: bool = False
    """Whether a staged system has `count_tokens`."""
    retriever: str | None = None
    """A digest of the code in memory that a staged system's retrieval rests on."""
    state: str = ""
    """A digest of the interpreter, its libraries, and the values that a live system holds.

    Those may come from variables, so it is no part of an identity, which leaves the store.
    """
    retriever_state: str = ""
    """The same for a staged system's retrieval."""


def timed_out(seconds: float) -> Message:
    failure = {"kind": "timeout", "message": f"no result within {seconds:g} s"}
    return {"error": failure, "latency_ms": seconds * 1000}


class Host(ABC):
    def __init__(self, root: Path = Path()) -> None:
        self.dependencies = Dependencies(root)
        self.serial_roles: set[Role] = set()
        """Those whose functions are called one at a time."""
        self.counts_errors = False
        """Whether a verdict rests on how many calls end in an error."""
        self.times_calls = False
        """Whether one rests on how long they take. Evaluators would slow them, so they wait."""
        self.evaluator_states: dict[str, str] = {}
        """The `state` that each Python evaluator was loaded in, by its version."""
        self._on_main_thread: set[str] = set()
        self._main_threads_turn, self._phases = asyncio.Lock(), PhaseLock()

    @abstractmethod
    async def load(self, reference: str, role: Role) -> LoadedFunction:
        """Make a function ready to be called, or raise ConfigError."""

    @abstractmethod
    async def _request(self, request: Message, timeout_s: float) -> Message: ...

    @abstractmethod
    async def close(self) -> None:
        """Safe to repeat."""

    async def call(self, reference: str, given: Any, replicate: int, timeout_s: float) -> Message:
        request = {"op": "call", "reference": reference, "input": given, "replicate": replicate}
        return await self._ask(request, timeout_s)

    async def evaluate(self, reference: str, case: Message, timeout_s: float) -> Message:
        request = {"op": "evaluate", "reference": reference, "case": case}
        return await self._ask(request, timeout_s)

    def _takes_main_thread(self, request: Message) -> bool:
        return owner(request["reference"]) in self._on_main_thread

    async def _ask(self, request: Message, timeout_s: float) -> Message:
        # These waits are ours, so they do not count towards the timeout.
        async with (
            self._phases.of(request["op"]) if self.times_calls else nullcontext(),
            self._main_threads_turn if self._takes_main_thread(request) else nullcontext(),
        ):
            reply = await self._request(request, timeout_s)
        await self.dependencies.settle()
        return reply
