from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from oloproof_runner.guest import files
from oloproof_runner.guest.calls import Message

Role = Literal["system", "rag", "reranker", "evaluator"]


@dataclass(frozen=True, slots=True)
class Loaded:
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
    """A digest of the values in memory that a staged system's retrieval rests on."""


def timed_out(seconds: float) -> Message:
    return {"error": {"kind": "timeout", "message": f"no result within {seconds:g} s"}}


class Host(ABC):
    def __init__(self) -> None:
        self.late_readers: set[str] = set()
        """The evaluators that read a project file after they were imported."""
        self._system_reads: list[tuple[str, str]] = []
        self._generation_reads: list[tuple[str, str]] = []

    @abstractmethod
    async def load(self, reference: str, role: Role) -> Loaded:
        """Make a function ready to be called, or raise ConfigError."""

    @abstractmethod
    async def _request(self, request: Message, timeout_s: float) -> Message: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def call(self, reference: str, given: Any, replicate: int, timeout_s: float) -> Message:
        request = {"op": "call", "reference": reference, "input": given, "replicate": replicate}
        return await self._request(request, timeout_s)

    async def evaluate(self, reference: str, case: Message, timeout_s: float) -> Message:
        request = {"op": "evaluate", "reference": reference, "case": case}
        return await self._request(request, timeout_s)

    def take_system_reads(self) -> list[tuple[str, str]]:
        """Return the path and digest of the files that the system has read since the last time."""
        reads, self._system_reads = self._system_reads, []
        return reads

    def take_generation_reads(self) -> list[tuple[str, str]]:
        """The same for the files, other than modules, that a staged system read to generate."""
        reads, self._generation_reads = self._generation_reads, []
        return reads

    def _note_reads(self, reads: list[tuple[str, str, str]]) -> None:
        for reader, path, digest in reads:
            # A module is opened once, by whoever imports it first, so any might be the system's.
            if reader == files.SYSTEM or path.endswith(".py"):
                self._system_reads.append((path, digest))
            elif reader == files.GENERATION:
                self._generation_reads.append((path, digest))
            if reader not in (files.SYSTEM, files.GENERATION):
                self.late_readers.add(reader)
