"""Runs the user's functions in one child process, so that a crash or a hang costs only its case."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from oloproof_runner.cache.variables import copied_names
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.guest import files
from oloproof_runner.guest.calls import Message
from oloproof_runner.hosts.base import Host, LoadedFunction, Role, timed_out
from oloproof_runner.hosts.dependencies import is_dotenv
from oloproof_runner.hosts.process import ChildProcess
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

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
        super().__init__(root)
        self._trees = trees
        self._root, self._python, self._settings = root, python, settings
        self._process: ChildProcess | None = None
        self._loaded: dict[tuple[str, Role], LoadedFunction] = {}
        # Held to start the process, and by each call that is being tried alone.
        self._turn = asyncio.Lock()

    async def load(self, reference: str, role: Role) -> LoadedFunction:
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
        for path, digest in digests.items():
            self.dependencies.note_read(files.SYSTEM, path, digest)

    async def _import(self, process: ChildProcess, reference: str, role: Role) -> LoadedFunction:
        request = {"op": "load", "reference": reference, "role": role}
        _, answered = process.send({**request, "serial": role in self.serial_roles})
        limit = self._settings.import_timeout_s
        await asyncio.wait([answered], timeout=limit)
        reply = answered.result() if answered.done() else None
        for path in (".env", *(reply["fingerprint"] if reply else ())):
            self.dependencies.mask_dotenv(path)
        if not answered.done():
            cause = f"it took over {limit:g} s; OLOPROOF_IMPORT_TIMEOUT_S raises the limit"
        elif reply is None:
            cause = f"its process {process.how_it_ended}"
        elif "error" in reply:
            cause = self.dependencies.secrets.scrub_error(reply["error"]["message"])
        else:
            self._on_main_thread = set(reply["on_main_thread"])
            state, fingerprint = self._state(reply), reply["fingerprint"]
            if role != "evaluator":
                # An identity leaves the store, so it covers no file of variables.
                self._note_files({p: fingerprint.pop(p) for p in [*fingerprint] if is_dotenv(p)})
            return LoadedFunction(
                reply["options"],
                fingerprint,
                reply["origin"],
                counts_tokens=reply["counts_tokens"],
                state=state,
                retriever_state=state,
            )
        hint = f"It is imported from {self._root} by {self._python}; --python names another."
        raise ConfigError(Problem(f"cannot load {reference}: {cause}", suggestion=hint))

    def _state(self, reply: Message) -> str:
        """The interpreter may be a script that sets variables of its own."""
        started_with, given = reply["variables"], self.dependencies.variables
        added = {
            n: started_with[n]
            for n in copied_names(started_with)
            if started_with[n] != given.get(n)
        }
        return jsontext.digest([reply["interpreter"], added])

    async def _running(self) -> ChildProcess:
        if self._process is not None and not self._process.ended.is_set():
            return self._process
        try:
            self._process = await ChildProcess(self.dependencies.hear).start(
                self._python,
                self._root,
                self.dependencies.variables,
                self._settings.max_response_bytes,
                *self._trees,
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
                self.dependencies.late_readers.add(reference)
        return self._process

    async def _request(self, request: Message, timeout_s: float) -> Message:
        async with self._turn:
            process = await self._running()
        reply = await self._try(process, request, timeout_s, alone=False)
        if reply is not None:
            return reply
        # Any call in flight may have brought the process down, so each gets a turn by itself.
        fallen = process
        fallen.suspects += 1
        async with self._turn:
            while (process := await self._running()).pending:
                await asyncio.wait(process.pending.values())
            reply = await self._try(process, request, timeout_s, alone=True)
        fallen.suspects -= 1
        fallen.has_culprit |= reply is None or reply.get("error", {}).get("kind") == "timeout"
        if reply and self.counts_errors and not (fallen.suspects or fallen.has_culprit):
            # One call did it. If second tries cleared them all, that error would go uncounted.
            message = (
                f"the app's process {fallen.how_it_ended} during this call or one beside it, and "
                "none of them did that again alone"
            )
            return {
                "usage": reply.get("usage", {}),
                "error": {"kind": "process_died", "message": message},
            }
        message = f"the app's process {process.how_it_ended}"
        return reply or {"error": {"kind": "process_died", "message": message}}

    async def _try(
        self, process: ChildProcess, request: Message, timeout_s: float, *, alone: bool
    ) -> Message | None:
        number, answered = process.send(request)
        try:
            async with asyncio.timeout(timeout_s):
                return await answered
        except TimeoutError:
            process.pending.pop(number, None)
        on_main_thread = self._takes_main_thread(request)
        if not alone and await self._abandon(process, number, on_main_thread):
            return timed_out(timeout_s)
        # No other call can have held up one that had the main thread.
        process.has_culprit |= on_main_thread
        await process.kill()
        return timed_out(timeout_s) if alone or on_main_thread else None

    async def _abandon(self, process: ChildProcess, number: int, on_main_thread: bool) -> bool:
        """Give up one call, and say whether the process is fit to go on.

        It is not if it cannot answer, or if this call was only waiting for another one's lock.
        """
        _, answered = process.send(
            {"op": "cancel", "target": number, "on_main_thread": on_main_thread}
        )
        await asyncio.wait([answered], timeout=_ANSWER_TO_CANCEL_S)
        reply = answered.result() if answered.done() else None
        return reply is not None and reply["fit"]
