"""Tracks which environment variables are read. Python has no audit event for that."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

# Stands for listing the whole environment. Code that does so may have read any value.
ALL = "*"
# Takes a variable's name, and the file of the code that asked for it.
ReadCallback = Callable[[str, str], None]

_WRAPPER_MODULES = (__name__, "os", "collections.abc", "_collections_abc")
_PROXIES = [f"{scheme}_proxy" for scheme in ("http", "https", "all", "no")]
_callbacks: list[ReadCallback] = []
_last_listing = threading.local()


def _calling_frame() -> Any:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _WRAPPER_MODULES:
        frame = frame.f_back
    return frame


def _notify(name: str, frame: Any) -> None:
    for callback in _callbacks:
        callback(name, frame.f_code.co_filename)


class _WatchedEnviron(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, key: Any) -> Any:
        # A copy of the environment looks up the same string objects that iteration gave it. That is
        # not a read by name.
        listed = getattr(_last_listing, "names", {})
        if isinstance(key, (str, bytes)) and listed.get(key) is not key:
            _notify(os.fsdecode(key), _calling_frame())
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        names, frame = list(super().__iter__()), _calling_frame()
        _last_listing.names = {name: name for name in names}
        # HTTP clients have urllib scan the whole environment, but only for the proxy settings.
        seeks_proxies = frame.f_globals.get("__name__") == "urllib.request"
        for name in [*_PROXIES, *map(str.upper, _PROXIES)] if seeks_proxies else [ALL]:
            _notify(name, frame)
        return iter(names)


def _set_environ_class(kind: type) -> None:
    """Change the class in place, since modules keep the object from `from os import environ`."""
    for mapping in (os.environ, os.environb):
        if type(mapping) in (os._Environ, _WatchedEnviron):
            mapping.__class__ = kind


def watch(callback: ReadCallback) -> None:
    _callbacks.append(callback)
    _set_environ_class(_WatchedEnviron)


def unwatch(callback: ReadCallback) -> None:
    _callbacks.remove(callback)
    if not _callbacks:
        _set_environ_class(os._Environ)


def raw_values() -> dict[bytes, bytes]:
    """Return the environment's underlying dict. Reading it is not tracked."""
    values: dict[bytes, bytes] = getattr(os.environ, "_data", {})
    return values
