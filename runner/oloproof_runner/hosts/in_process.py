"""Runs the functions that were handed to the SDK, in the process that handed them over."""

import asyncio
import contextlib
import functools
import inspect
import json
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from oloproof_runner import jsontext
from oloproof_runner.errors import ConfigError
from oloproof_runner.guest import files
from oloproof_runner.guest.calls import Caller, Message
from oloproof_runner.guest.loading import declared_options, install
from oloproof_runner.hosts.base import Host, Loaded, Role, timed_out
from oloproof_runner.settings import Settings

_watchers: list[files.Watcher] = []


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
        if stages is None:
            fingerprint[reference] = _digest(function)
            return Loaded(options, fingerprint, reusable=reusable)
        members = _members(stages.instance)
        fingerprint[reference] = _digest(tuple(members.items()))
        early = tuple(m for m in members.items() if m[0] not in ("generate", "count_tokens"))
        # A retriever may call `generate`, as to rewrite its query.
        apart = {"generate", "count_tokens", "getattr"}.isdisjoint(_ingredients(early, set()))
        module = inspect.getmodule(type(stages.instance))
        origin = getattr(module, "__file__", None)
        return Loaded(
            options,
            fingerprint,
            origin and self._watcher.name(origin),
            reusable,
            stages.counts_tokens,
            _digest(early) if apart else fingerprint[reference],
        )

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
            self._note_reads(self._watcher.take())

    async def close(self) -> None:
        self._caller.threads.close()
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


def _digest(value: Any) -> str:
    return jsontext.short_key(repr(list(_ingredients(value, set()))))


def _members(instance: Any) -> dict[str, Any]:
    """Return the methods and attributes of an instance, without running a property."""
    names = (name for name in dir(instance) if not name.startswith("__"))
    found = {name: inspect.getattr_static(instance, name, None) for name in names}
    return {
        name: value.fget if isinstance(value, property) else getattr(value, "__func__", value)
        for name, value in found.items()
    }


def _ingredients(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield a function's code and the constants that it can reach, such as a prompt or a rate."""
    if isinstance(value, str | bytes | int | float | None):
        yield value
        return
    if id(value) in seen:
        return
    seen.add(id(value))
    for part in _parts(value):
        yield from _ingredients(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, types.CodeType):
        return [value.co_code, *value.co_consts, *value.co_names]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, types.MethodType):
        return [value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    if not isinstance(value, types.FunctionType):
        return list(getattr(value, "__dict__", {}).values()) if _is_callable_object(value) else []
    if files.is_library(value.__code__.co_filename):
        return [getattr(value, "__wrapped__", None)]
    defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    parts = [value.__code__, *defaults, *map(value.__globals__.get, _names(value.__code__))]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that is not assigned yet
            parts.append(cell.cell_contents)
    return parts


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):  # a comprehension or an inner function
            yield from _names(constant)


def _is_callable_object(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)
