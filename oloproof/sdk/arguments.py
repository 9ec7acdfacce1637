"""Turns the SDK's arguments into a project, a store and a runner's context."""

import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import Any, Protocol, TypedDict, cast

from pydantic import BaseModel

from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.sources import RunSources
from oloproof.gate.ci_variables import read_ci_job
from oloproof.labels.validation_files import read_all
from oloproof.sdk.results import printable
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.config.document import ConfigDocument
from oloproof_runner.config.project import Project, build_project, build_system
from oloproof_runner.engine.interface import Reuse
from oloproof_runner.engine.setup import RunnerContext
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.evaluators.python_code import model_functions
from oloproof_runner.guest.loader import declared_options
from oloproof_runner.guest.staged import is_staged
from oloproof_runner.hosts.in_process import InProcessHost
from oloproof_runner.settings import read_settings
from oloproof_runner.store import Store
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.systems.registry import answer_source


class Staged(Protocol):
    """An instance of a `@rag_system` class. The class itself is accepted too."""

    def retrieve(self, input: Any, depth: int, /) -> Any: ...

    def generate(self, input: Any, context: Any, /) -> Any: ...


Function = Callable[..., Any]
System = Function | Mapping[str, Any] | Staged
Dataset = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Iterable[Mapping[str, Any]]
Policy = ReleasePolicy | str | os.PathLike[str] | None
_PATH = (str, os.PathLike)


class Options(TypedDict, total=False):
    """All but `store` and `reuse` are keys of `oloproof.yaml`."""

    project: str
    columns: Mapping[str, str | Sequence[str] | Mapping[str, str]]
    sheet: str
    metrics: Iterable[Any]
    slices: Iterable[str]
    min_slice_support: int
    replicates: int
    concurrency: int | Mapping[str, int]
    budget: Mapping[str, float] | None
    pricing: Iterable[Mapping[str, Any]]
    predictive: Mapping[str, Any] | None
    egress: Iterable[str] | Mapping[str, Iterable[str]]
    validations: Iterable[str | os.PathLike[str]]
    store: str | os.PathLike[str] | None
    reuse: bool


def _dataset_files(dataset: Dataset) -> str | list[str] | None:
    """Return the `dataset` key for a path or a list of paths, and None for rows."""
    if isinstance(dataset, _PATH):
        return os.fspath(dataset)
    if isinstance(dataset, list | tuple) and dataset and all(isinstance(p, _PATH) for p in dataset):
        return [os.fspath(one) for one in dataset if isinstance(one, _PATH)]
    return None


class Arguments:
    """The checked options of one SDK call."""

    def __init__(self, options: Options) -> None:
        known = list(Options.__annotations__)
        if unknown := [name for name in options if name not in known]:
            raise ConfigError(
                *(
                    Problem("no such option", key=n, suggestion=did_you_mean(n, known))
                    for n in unknown
                )
            )
        self._values: dict[str, Any] = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in options.items()
            if value is not None
        }
        _require("reuse", self._values.get("reuse", True), "True or False", bool)
        _require("store", self._values.get("store", ""), "the path of a folder", *_PATH)
        self._functions: dict[str, Function] = {}
        self._root, self._settings = Path.cwd(), read_settings()
        home = self._values.pop("store", None) or self._settings.home or self._root / ".oloproof"
        self.store = Store(Path(home))
        named = self._values.pop("validations", ())
        paths = [named] if isinstance(named, str | os.PathLike) else named
        validations = read_all(map(Path, paths), self._settings)
        sources = RunSources(self.store, self._settings)
        self.decider = LocalDecider(
            self.store,
            validations=validations,
            sources=sources,
            on_pull_request=bool(read_ci_job().pull_request),
        )
        self._reuse: bool | None = self._values.pop("reuse", None)
        if isinstance(self._values.get("concurrency"), int):
            self._values["concurrency"] = {"system": self._values["concurrency"]}
        self.context = RunnerContext(
            self._settings, lambda root, _: InProcessHost(root, self._functions, self._settings)
        )

    def reuse(self, project: Project) -> Reuse:
        """Return what may be reused. Only the caller can know that a server is unchanged."""
        if self._reuse is None:
            return Reuse(calls=project.config.system.kind.source is not AnswerSource.SERVER)
        return Reuse(calls=self._reuse, judgments=self._reuse)

    def project(
        self, system: System, dataset: Dataset, evaluators: Iterable[Any], policy: Policy
    ) -> Project:
        _require("dataset", dataset, "a path or a list of rows or of paths", os.PathLike, Iterable)
        _require("evaluators", evaluators, "a list of evaluators", Iterable)
        _require("policy", policy, "a path or a ReleasePolicy", *_PATH, ReleasePolicy, NoneType)
        described = self._system(system)
        values = {
            "project": described.get("name", "project"),
            **self._values,
            "system": described,
            "evaluators": [self._evaluator(one) for one in evaluators],
        }
        files = _dataset_files(dataset)
        try:
            return build_project(
                self._root,
                {**values, "dataset": files} if files is not None else values,
                cast(Iterable[Mapping[str, Any]], dataset) if files is None else None,
                policy if isinstance(policy, ReleasePolicy | None) else Path(policy),
                self._settings,
                environ=os.environ,
            )
        except ConfigError as error:
            error.args = (error.text(printable(())),)
            raise

    def with_system(self, project: Project, system: System) -> Project:
        try:
            described = self._system(system)
            other = build_system(project.root, described, project.config.dataset)
        except ConfigError as error:
            raise ConfigError(*(f"baseline_{one}" for one in error.problems)) from error
        written = ConfigDocument({**project.origin.config.value, "system": described})
        project = replace(project, origin=replace(project.origin, config=written))
        return project.recheck(project.config.model_copy(update={"system": other}), imported=False)

    def _system(self, system: System) -> dict[str, Any]:
        if isinstance(system, Mapping):
            if any(answer_source(key) is AnswerSource.PYTHON for key in system):
                raise ConfigError("give the SDK the function or class itself, not its name")
            self._import_models(system.get("chat"))
            return dict(system)
        if is_staged(system):
            name = declared_options(system, "rag")["name"]
            return {"name": name, "rag": {"object": self.reference(system)}}
        if not callable(system):
            raise ConfigError("a system is a function, or a map like `system:` in oloproof.yaml")
        name = declared_options(system, "system").get("name", _name(system))
        return {"name": name, "callable": self.reference(system)}

    def _evaluator(self, evaluator: Any) -> Any:
        if isinstance(evaluator, type) or not callable(evaluator):
            self._import_models(evaluator)
            return evaluator
        declared = {"criterion": _name(evaluator)} | declared_options(evaluator, "evaluator")
        return {"type": "python", "function": self.reference(evaluator), **declared}

    def _import_models(self, given: Any) -> None:
        """Register the functions that a judge or a chat system names for `provider: python`."""
        options = given.model_dump() if isinstance(given, BaseModel) else given
        for name in model_functions(options) if isinstance(options, Mapping) else ():
            _require("function", name, "module:name", str)
            try:
                self._functions[name] = pkgutil.resolve_name(name)
            except (ImportError, AttributeError, ValueError) as error:
                raise ConfigError(f"cannot load {name}: {error}") from error

    def reference(self, function: Any) -> str:
        """Register a function and return its reference, which is unique even among lambdas."""
        reference = f"{getattr(function, '__module__', None) or 'functools'}:{_name(function)}"
        while self._functions.setdefault(reference, function) is not function:
            reference += "_"
        return reference


def _require(key: str, value: object, shape: str, *kinds: type) -> None:
    # A single row or evaluator is iterable too, but is not a list of them.
    is_one_item = isinstance(value, Mapping | BaseModel) and Iterable in kinds
    if is_one_item or not isinstance(value, kinds):
        raise ConfigError(Problem(f"must be {shape}, not {type(value).__name__}", key=key))


def _name(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
