"""The kinds of system: one for each module in `kinds/`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from oloproof_runner.run_record import IMPORTED
from oloproof_runner.systems import kinds
from oloproof_runner.systems.kind import AnswerSource, SystemKind

_MODULES = [import_module(f"{kinds.__name__}.{one.name}") for one in iter_modules(kinds.__path__)]
SYSTEM_KINDS: dict[str, type[SystemKind[Any]]] = {one.KIND.key: one.KIND for one in _MODULES}


def answer_source(kind: str) -> AnswerSource:
    """Return the source for a stored run's kind. One from a later release counts as a server."""
    kind = {"python_chat": "callable", IMPORTED: "recorded"}.get(kind, kind)
    return SYSTEM_KINDS[kind].source if kind in SYSTEM_KINDS else AnswerSource.SERVER


def calls_a_server(kind: str) -> bool:
    return answer_source(kind) is AnswerSource.SERVER
