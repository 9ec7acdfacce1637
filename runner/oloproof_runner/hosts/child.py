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

_CANCEL_TIMEOUT_S = 1


def find_python(named: str | None) -> str:
    """Return the interpreter that was named, else the active environment's, else ours."""
    if named is not None:
        found = shutil.which(named)
        if found is None:
            raise ConfigError(
                Problem(f"{named} was not found or is not executable", key="--python")
            )
        return str(Path(found).absolute())
    active = os.environ.get("VIRTUAL_ENV")
    return (active and shutil.which(Path(active, "bin", "python").absolute())) or sys.executable


class ChildHost(Host):
    def __init__(self, root: Path, python: str, settings: Settings, *trees: Path) -> None:
        """`trees`, if given, are a work tree and the checkout to import from in its place."""
        super().__init__(root)
        self._trees = trees
        self._root, self._python, self._settings = root, python, settings
        self._process: ChildProcess | None = None
        self._loaded: dict[tuple[str, Role], LoadedFunction] = {}
        # Held to start the process, and by each call that is being tried alone.
        self._exclusive = asyncio.Lock()

    async def load(self, reference: str, role: Role) -> LoadedFunction:
        if (reference, role) not in self._loaded:
            async with self._exclusive:
                loaded = await self._import(await self._ensure_running(), reference, role)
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
        _, future = process.send({**request, "serial": role in self.serial_roles})
        limit = self._settings.import_timeout_s
        await asyncio.wait([future], timeout=limit)
        reply = future.result() if future.done() else None
        for path in (".env", *(reply["fingerprint"] if reply else ())):
            self.dependencies.mask_dotenv(path)
        if not future.done():
            cause = f"it took over {limit:g} s; OLOPROOF_IMPORT_TIMEOUT_S raises the limit"
        elif reply is None:
            cause = f"its process {process.exit_description}"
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
        hint = f"It is imported from {self._root} by {self._python}. Use --python to change that."
        raise ConfigError(Problem(f"cannot load {reference}: {cause}", suggestion=hint))

    def _state(self, reply: Message) -> str:
        """Return a digest of the interpreter, and of any variables that a wrapper script set."""
        started_with, given = reply["variables"], self.dependencies.variables
        added = {
            n: started_with[n]
            for n in copied_names(started_with)
            if started_with[n] != given.get(n)
        }
        return jsontext.digest([reply["interpreter"], added])

    async def _ensure_running(self) -> ChildProcess:
        """Return the child process. If it has died, start another and import everything again."""
        if self._process is not None and not self._process.ended.is_set():
            return self._process
        try:
            self._process = await ChildProcess(self.dependencies.record).start(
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
                reloaded = await self._import(self._process, reference, role)
            except ConfigError as error:
                raise HarnessError(f"the app crashed and failed to restart: {error}") from error
            if reloaded.fingerprint != before.fingerprint:
                self._note_files(reloaded.fingerprint)
                self.dependencies.late_readers.add(reference)
        return self._process

    async def _request(self, request: Message, timeout_s: float) -> Message:
        async with self._exclusive:
            process = await self._ensure_running()
        reply = await self._attempt(process, request, timeout_s, alone=False)
        if reply is not None:
            return reply
        # Any call in flight may have crashed the process, so each is retried alone.
        dead = process
        dead.n_retrying += 1
        async with self._exclusive:
            while (process := await self._ensure_running()).pending:
                await asyncio.wait(process.pending.values())
            reply = await self._attempt(process, request, timeout_s, alone=True)
        dead.n_retrying -= 1
        dead.cause_found |= reply is None or reply.get("error", {}).get("kind") == "timeout"
        if reply and self.counts_errors and not (dead.n_retrying or dead.cause_found):
            # One of the calls crashed it. If every retry succeeded, that error would go uncounted.
            message = (
                f"the app's process {dead.exit_description} during this call or a concurrent one, "
                "and none of them crashed it when retried alone"
            )
            return {
                "usage": reply.get("usage", {}),
                "error": {"kind": "process_died", "message": message},
            }
        message = f"the app's process {process.exit_description}"
        return reply or {"error": {"kind": "process_died", "message": message}}

    async def _attempt(
        self, process: ChildProcess, request: Message, timeout_s: float, *, alone: bool
    ) -> Message | None:
        """Send one request. Return None if the process ended and the call may not be the cause."""
        number, future = process.send(request)
        try:
            async with asyncio.timeout(timeout_s):
                return await future
        except TimeoutError:
            process.pending.pop(number, None)
        on_main_thread = self._runs_on_main_thread(request)
        if not alone and await self._cancel(process, number, on_main_thread):
            return timed_out(timeout_s)
        # A call on the main thread runs alone, so no other call can have caused its timeout.
        process.cause_found |= on_main_thread
        await process.kill()
        return timed_out(timeout_s) if alone or on_main_thread else None

    async def _cancel(self, process: ChildProcess, number: int, on_main_thread: bool) -> bool:
        """Cancel one call, and return whether the process can take more.

        It cannot if it does not answer, or if this call was waiting for a lock that another call
        holds.
        """
        _, future = process.send(
            {"op": "cancel", "target": number, "on_main_thread": on_main_thread}
        )
        await asyncio.wait([future], timeout=_CANCEL_TIMEOUT_S)
        reply = future.result() if future.done() else None
        return reply is not None and reply["healthy"]
