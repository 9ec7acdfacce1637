"""Runs the functions that were handed to the SDK, in the process that handed them over."""

import asyncio
import functools
import inspect
import json
import sys
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from oloproof_runner.errors import ConfigError
from oloproof_runner.guest import files
from oloproof_runner.guest.calls import Caller, Message
from oloproof_runner.guest.loading import declared_options, install
from oloproof_runner.hosts.base import Host, Loaded, Role, timed_out
from oloproof_runner.hosts.ingredients import code_digest, data_digest, ingredients, members
from oloproof_runner.settings import Settings

_watchers: list[files.Watcher] = []
# The digest of a function's data as a run left it, and as that run found it. What a function
# changes by itself, such as a cache or a log of its calls, does not make it another function.
_found_as: dict[str, str] = {}
# By folder, then by reader and path. A function may keep what it read during an earlier run.
_read_so_far: dict[Path, dict[tuple[str, str], str]] = {}


@functools.cache
def _listen() -> None:
    """Install one audit hook for all runs, since none can be removed."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        for watcher in _watchers:
            watcher.hear(event, arguments)

    sys.addaudithook(hear)


class InProcessHost(Host):
    def __init__(
        self, root: Path, functions: Mapping[str, Callable[[Any], Any]], settings: Settings
    ) -> None:
        super().__init__()
        self._caller = Caller(str(root), settings.max_response_bytes)
        self._caller.functions.update(functions)
        self._watcher = files.Watcher(root, ignores_bytecode=False)
        self._digested: list[tuple[Callable[[], Any], str]] = []
        self._has_recalled = False

    async def load(self, reference: str, role: Role) -> Loaded:
        function = self._caller.functions.get(reference)
        try:
            stages = install(function, reference, role, self._caller)
            options = declared_options(function, role)
        except TypeError as error:
            raise ConfigError(f"cannot use {reference}: {error}") from error
        # What a live function depends on cannot be seen whole, so reuse takes the user's word.
        reusable = "version" in options or options.get("cacheable", False)
        paths = {Path(path) for path in self._modules_behind(function)}
        fingerprint = {self._watcher.name(path): files.digest_of(path) for path in paths}
        digest = self._digest if reusable else lambda get: code_digest(get())
        if stages is None:
            fingerprint[reference] = digest(lambda: function)
            return Loaded(options, fingerprint, reusable=reusable)

        def members_but(*names: str) -> tuple[Any, ...]:
            return tuple(one for one in members(stages.instance).items() if one[0] not in names)

        fingerprint[reference] = digest(members_but)
        early = functools.partial(members_but, "generate", "count_tokens")
        # A retriever may call `generate`, as to rewrite its query.
        apart = {"generate", "count_tokens", "getattr"}.isdisjoint(ingredients(early()))
        module = inspect.getmodule(type(stages.instance))
        origin = getattr(module, "__file__", None)
        return Loaded(
            options,
            fingerprint,
            origin and self._watcher.name(origin),
            reusable,
            stages.counts_tokens,
            digest(early) if apart else fingerprint[reference],
        )

    def _digest(self, get: Callable[[], Any]) -> str:
        data = data_digest(get())
        data = _found_as.get(data, data)
        self._digested.append((get, data))
        return code_digest((code_digest(get()), data))

    async def _request(self, request: Message, timeout_s: float) -> Message:
        if self._watcher not in _watchers:
            _listen()
            _watchers.append(self._watcher)
        try:
            async with asyncio.timeout(timeout_s):
                # A copy, as a child process would get: the function may change its argument.
                return await self._caller.answer(json.loads(json.dumps(request)))
        except TimeoutError:
            return timed_out(timeout_s)
        finally:
            self._collect_reads()

    def _collect_reads(self) -> None:
        reads = self._watcher.take()
        so_far = _read_so_far.setdefault(self._watcher.root, {})
        so_far.update({(reader, path): digest for reader, path, digest in reversed(reads)})
        if not self._has_recalled:
            self._has_recalled = True
            reads += [(reader, path, digest) for (reader, path), digest in list(so_far.items())]
        self._note_reads(list(dict.fromkeys(reads)))

    async def close(self) -> None:
        self._caller.threads.close()
        _found_as.update({data_digest(get()): data for get, data in self._digested})
        if self._watcher in _watchers:
            _watchers.remove(self._watcher)

    def _modules_behind(self, function: Any) -> set[str]:
        """Return the files of the function's module, and of the project's modules that it names."""
        paths: set[str] = set()
        waiting = [getattr(function, "func", function)]
        while waiting:
            value = waiting.pop()
            named = isinstance(
                value, types.ModuleType | types.FunctionType | types.MethodType | type
            )
            module = inspect.getmodule(value if named else type(value))
            path = vars(module).get("__file__") if module else None
            if path and path not in paths and self._watcher.watches(path):
                paths.add(path)
                waiting.extend(vars(module).values())
        return paths
