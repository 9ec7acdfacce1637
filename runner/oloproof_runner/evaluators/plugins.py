"""Evaluators that other packages add through the entry point group `oloproof.evaluators`.

A config or a request only chooses among the installed entry points, by name. It never names a
module to import.
"""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.evaluators.base import (
    CheckResult,
    Evaluator,
    PreparedEvaluator,
    UnjudgedError,
    is_reason_code,
    require_in_range,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.evaluators.process_pool import ProcessPool, pickled
from oloproof_runner.guest.api import Result
from oloproof_runner.guest.files import OUR_PACKAGES
from oloproof_runner.records import Judgment, JudgmentStatus
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from importlib.metadata import Distribution, EntryPoint

GROUP = "oloproof.evaluators"
_CODE_DIGITS = 16


class PluginError(ConfigError):
    """A plugin is installed under the name, and cannot be used."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(Problem(message, suggestion=advice))
        self.message, self.advice = message, advice


@dataclass(frozen=True)
class Plugin:
    entry: "EntryPoint"
    evaluator_class: type[Evaluator]
    code_digest: str
    """A digest of its distribution's version and files, as they were when it was imported."""

    async def prepare(self, evaluator: Evaluator, environment: Environment) -> PreparedEvaluator:
        # Child processes import the files anew, and their results would get the old version.
        if _code_digest(self.entry, self.evaluator_class) != self.code_digest:
            message = f"the plugin {self.entry.name!r} has changed since this process loaded it"
            raise PluginError(message, "Restart the service, or the Python session.")
        if found := next(_unversioned_options(evaluator, evaluator.type), None):
            advice = (
                "Every option is part of an evaluator's version. Use a plain field, a list in "
                "place of a set, and the name of an environment variable in place of a secret."
            )
            raise PluginError(f"the plugin's option {found}", advice)
        if isinstance(evaluator, ModelJudge):
            prepared = await evaluator.prepare(environment)
            return replace(prepared, version=self._version(prepared.version))
        try:
            pickled(evaluator)
        except Exception as error:
            message = f"the plugin {self.entry.name!r} cannot be sent to a child process: {error}"
            raise PluginError(message, "Build clients and locks in `warm_up`.") from error
        # In this process, a slow check would block other cases and be timed as their latency.
        pool = ProcessPool(environment)

        async def judge(case: Case) -> CheckResult:
            try:
                return _validated(evaluator, await pool.check(evaluator, case))
            except UnjudgedError as error:
                if is_reason_code(error.reason):
                    raise
                raise UnjudgedError("evaluator_exception", f"{error.reason}: {error}") from error

        version = self._version(evaluator.version_of())
        trust = Trust.UNVALIDATED if evaluator.calls_model else Trust.DETERMINISTIC
        # The files and variables that `check` reads are not tracked, so reuse is opt-in.
        cacheable = vars(self.evaluator_class).get("cacheable") is True
        return PreparedEvaluator(evaluator, judge, version, trust, lambda: cacheable, waits=True)

    def _version(self, of_options: str) -> str:
        """Return a digest whose end names the code, so that `made` needs no options."""
        whole = jsontext.digest([of_options, self.code_digest])
        return whole[:-_CODE_DIGITS] + self.code_digest[-_CODE_DIGITS:]

    def made(self, version: str) -> bool:
        """Whether a stored evaluator version came from the code that is installed now."""
        return version.endswith(self.code_digest[-_CODE_DIGITS:])


def _unversioned_options(value: object, path: str) -> Iterator[str]:
    """Describe each option whose JSON form loses its value, or differs between processes."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if field.exclude:
                yield f"{path}.{name} has exclude=True"
            yield from _unversioned_options(getattr(value, name), f"{path}.{name}")
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _unversioned_options(item, path)
    elif isinstance(value, set | frozenset):
        yield f"{path} is a set"
    elif isinstance(value, Secret | SecretStr | SecretBytes):
        yield f"{path} is a secret"


def _validated(evaluator: Evaluator, result: CheckResult) -> CheckResult:
    """Return a result that fits the declaration. A 0 where a verdict is due is no failure."""
    assert not isinstance(result, Result)  # The child has turned it into a Judgment.
    if isinstance(result, Judgment):
        if result.status != JudgmentStatus.OK:
            return result
        value = result.score if evaluator.gives_scores else result.passed
    else:
        value = result
    if value is None or isinstance(value, bool) == evaluator.gives_scores:
        due = "a number" if evaluator.gives_scores else "True or False (or declare `bounds`)"
        found = type(value).__name__
        raise ContractError(f"{evaluator.type} returned {found}; it must return {due}")
    if evaluator.gives_scores:
        require_in_range(value, evaluator.bounds, evaluator.type, "bounds")
    return result


def installed_names() -> list[str]:
    """Return the types that installed plugins offer, without importing any."""
    return sorted(_entry_points(*sys.path))


def load_plugin(name: str) -> Plugin | None:
    """Return the plugin that is installed under a name, if any, or raise PluginError."""
    entries = _entry_points(*sys.path).get(name)
    if not entries:
        return None
    if len(entries) > 1:
        packages = " and ".join(sorted(_distribution(entry).name for entry in entries))
        message = f"several plugins define the type {name!r}: {packages}"
        raise PluginError(message, "Uninstall all but one of them.")
    return _load(entries[0])


@cache
def _entry_points(*search_path: str) -> "dict[str, list[EntryPoint]]":
    """Scan the installed distributions, once for each value of `sys.path`."""
    from importlib.metadata import entry_points

    found = defaultdict(list)
    try:
        for entry in entry_points(group=GROUP):
            found[entry.name].append(entry)
    except (OSError, TypeError, ValueError) as error:
        message = f"cannot read the entry points of the installed packages: {error}"
        raise PluginError(
            message, "Reinstall the package with the bad entry_points.txt."
        ) from error
    return dict(found)


def _distribution(entry: "EntryPoint") -> "Distribution":
    assert entry.dist is not None
    return entry.dist


@cache
def _load(entry: "EntryPoint") -> Plugin:
    package = _distribution(entry)

    def unusable(why: str) -> PluginError:
        message = f"the plugin {entry.name!r} of {package.name} {package.version} {why}"
        return PluginError(message, f"Fix or upgrade {package.name}, or use another type.")

    try:
        # Standard output may be carrying `--json`.
        with redirect_stdout(sys.stderr):
            cls = entry.load()
        is_evaluator = isinstance(cls, type) and issubclass(cls, Evaluator)
        if is_evaluator:
            cls.model_rebuild()
    except (Exception, SystemExit) as error:
        raise unusable(f"failed to load: {type(error).__name__}: {error}") from error
    if not is_evaluator:
        raise unusable(f"names {entry.value}, which is not a subclass of Evaluator")
    if cls.model_fields["type"].default != entry.name:
        raise unusable(f'must declare `type: Literal["{entry.name}"] = "{entry.name}"`')
    if cls.check is Evaluator.check and not issubclass(cls, ModelJudge):
        raise unusable("defines no `check` method")
    return Plugin(entry, cls, _code_digest(entry, cls))


def _code_digest(entry: "EntryPoint", cls: type[Evaluator]) -> str:
    try:
        files = {name: _file_digest(path) for name, path in _files(entry, cls)}
    except OSError as error:
        message = f"cannot read a file of the plugin {entry.name!r}: {error}"
        raise PluginError(message, "Reinstall its package.") from error
    # An upgrade removes the metadata that a running process knows.
    package = _distribution(entry)
    version = package.version if package.read_text("entry_points.txt") else None
    return jsontext.digest([version, sorted(files.items())])


def _files(entry: "EntryPoint", cls: type[Evaluator]) -> Iterator[tuple[str, Path]]:
    """Yield a plugin's code and data files, each under a name that is the same on any machine."""
    candidates = [
        (path.as_posix(), Path(path.locate())) for path in _distribution(entry).files or ()
    ]
    # The record of an editable install lists none of its code.
    modules = [entry.module, *(b.__module__ for b in cls.__mro__ if issubclass(b, Evaluator))]
    for top in sorted({module.partition(".")[0] for module in modules} - {*OUR_PACKAGES}):
        module = sys.modules[top]
        for root in map(Path, getattr(module, "__path__", None) or [module.__file__ or ""]):
            if not root.is_dir():
                yield root.name, root
            candidates += ((p.relative_to(root.parent).as_posix(), p) for p in root.rglob("*"))
    for name, path in candidates:
        if _is_portable(name) and path.is_file():
            yield name, path


def _is_portable(name: str) -> bool:
    """Whether a file is the author's. Installers, Python and editors write the others."""
    return not any(
        part.startswith((".", "__pycache__", "__editable__"))
        or part.endswith((".dist-info", ".egg-info", ".pth"))
        for part in name.split("/")
    )


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
