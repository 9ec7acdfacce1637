"""Sees which environment variables are read, since no audit event tells."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

# Stands for the list of all names. Whoever has read it may have any of the values.
ALL = "*"
# Takes a variable's name, and the file of the code that asked for it.
Listener = Callable[[str, str], None]

_GO_BETWEENS = (__name__, "os", "collections.abc", "_collections_abc")
_PROXIES = [f"{scheme}_proxy" for scheme in ("http", "https", "all", "no")]
_listeners: list[Listener] = []
_last_listing = threading.local()


def _asker() -> Any:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return frame


def _tell(name: str, asker: Any) -> None:
    for listener in _listeners:
        listener(name, asker.f_code.co_filename)


class _WatchedEnviron(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, key: Any) -> Any:
        # A copy looks up the very objects that it was handed as names, and so asks for none.
        listed = getattr(_last_listing, "names", {})
        if isinstance(key, (str, bytes)) and listed.get(key) is not key:
            _tell(os.fsdecode(key), _asker())
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        names, asker = list(super().__iter__()), _asker()
        _last_listing.names = {name: name for name in names}
        # Every HTTP client has urllib search the whole environment, and only for these.
        seeks_proxies = asker.f_globals.get("__name__") == "urllib.request"
        for name in [*_PROXIES, *map(str.upper, _PROXIES)] if seeks_proxies else [ALL]:
            _tell(name, asker)
        return iter(names)


def _become(kind: type) -> None:
    """The objects stay the same, since modules hold them by `from os import environ`."""
    for mapping in (os.environ, os.environb):
        if type(mapping) in (os._Environ, _WatchedEnviron):
            mapping.__class__ = kind


def watch(listener: Listener) -> None:
    _listeners.append(listener)
    _become(_WatchedEnviron)


def unwatch(listener: Listener) -> None:
    _listeners.remove(listener)
    if not _listeners:
        _become(os._Environ)


def raw_values() -> dict[bytes, bytes]:
    """Return the environment itself. Using it counts as no read."""
    values: dict[bytes, bytes] = getattr(os.environ, "_data", {})
    return values
