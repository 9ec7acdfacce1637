"""Runs the user's functions in one child process, so that a crash or a hang costs only its case."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.guest import files
from oloproof_runner.guest.calls import Message
from oloproof_runner.hosts.base import Host, Loaded, Role, timed_out
from oloproof_runner.hosts.process import Process
from oloproof_runner.settings import Settings

_ANSWER_TO_CANCEL_S = 1


def find_python(named: str | None) -> str:
    """Return the interpreter that was named, else the active environment's, else ours."""
    if named is not None:
        found = shutil.which(named)
        if found is None:
            raise ConfigError(Problem(f"{named} is not a program", key="--python"))
        return str(Path(found).absolute())
    active = os.environ.get("VIRTUAL_ENV")
    return (active and shutil.which(Path(active, "bin", "python").absolute())) or sys.executable


class ChildHost(Host):
    def __init__(self, root: Path, python: str, settings: Settings, *trees: Path) -> None:
        """`trees` are a work tree, and the checkout to import from in its place."""
        super().__init__()
        self._trees = trees
        self._root, self._python, self._settings = root, python, settings
        self._process: Process | None = None
        self._loaded: dict[tuple[str, Role], Loaded] = {}
        # Held to start the process, and by each call that is being tried alone.
        self._turn = asyncio.Lock()

    async def load(self, reference: str, role: Role) -> Loaded:
        if (reference, role) not in self._loaded:
            async with self._turn:
                loaded = await self._import(await self._running(), reference, role)
            self._loaded[reference, role] = loaded
            if role == "evaluator":
                helpers = loaded.fingerprint.keys() - {loaded.origin}
                self._note_files({p: loaded.fingerprint[p] for p in helpers if p.endswith(".py")})
        return self._loaded[reference, role]

    async def close(self) -> None:
        if self._process is not None:
            await self._process.stop()

    def _note_files(self, digests: dict[str, str]) -> None:
        self._note_reads([(files.SYSTEM, path, digest) for path, digest in digests.items()])

    async def _import(self, process: Process, reference: str, role: Role) -> Loaded:
        _, answered = process.send({"op": "load", "reference": reference, "role": role})
        limit = self._settings.import_timeout_s
        await asyncio.wait([answered], timeout=limit)
        if not answered.done():
            cause = f"it took over {limit:g} s; OLOPROOF_IMPORT_TIMEOUT_S raises the limit"
        elif (reply := answered.result()) is None:
            cause = f"its process {process.how_it_ended}"
        elif "error" in reply:
            cause = reply["error"]["message"]
        else:
            return Loaded(
                reply["options"],
                reply["fingerprint"],
                reply["origin"],
                counts_tokens=reply["counts_tokens"],
            )
        hint = f"It is imported from {self._root} by {self._python}; --python names another."
        raise ConfigError(Problem(f"cannot load {reference}: {cause}", suggestion=hint))

    async def _running(self) -> Process:
        if self._process is not None and not self._process.ended.is_set():
            return self._process
        try:
            self._process = await Process(self._note_reads).start(
                self._python, self._root, self._settings.max_response_bytes, *self._trees
            )
        except OSError as error:
            raise ConfigError(f"cannot start {self._python}: {error.strerror}") from error
        for (reference, role), before in self._loaded.items():
            try:
                again = await self._import(self._process, reference, role)
            except ConfigError as error:
                raise HarnessError(f"the app died and would not start again: {error}") from error
            if again.fingerprint != before.fingerprint:
                self._note_files(again.fingerprint)
                self.late_readers.add(reference)
        return self._process

    async def _request(self, request: Message, timeout_s: float) -> Message:
        async with self._turn:
            process = await self._running()
        reply = await self._try(process, request, timeout_s, alone=False)
        if reply is not None:
            return reply
        # Any call in flight may have brought the process down, so each gets a turn by itself.
        async with self._turn:
            while (process := await self._running()).pending:
                await asyncio.wait(process.pending.values())
            reply = await self._try(process, request, timeout_s, alone=True)
        message = f"the app's process {process.how_it_ended}"
        return reply or {"error": {"kind": "process_died", "message": message}}

    async def _try(
        self, process: Process, request: Message, timeout_s: float, *, alone: bool
    ) -> Message | None:
        number, answered = process.send(request)
        try:
            async with asyncio.timeout(timeout_s):
                return await answered
        except TimeoutError:
            process.pending.pop(number, None)
        if not alone and await self._abandon(process, number):
            return timed_out(timeout_s)
        await process.kill()
        return timed_out(timeout_s) if alone else None

    async def _abandon(self, process: Process, number: int) -> bool:
        """Give up one call, and say whether the process is fit to go on.

        It is not if it cannot answer, or if this call was only waiting for another one's lock.
        """
        _, answered = process.send({"op": "cancel", "target": number})
        await asyncio.wait([answered], timeout=_ANSWER_TO_CANCEL_S)
        reply = answered.result() if answered.done() else None
        return reply is not None and reply["fit"]
