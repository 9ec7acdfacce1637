"""What an app or an evaluator imports from `oloproof`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])

SYSTEM_OPTIONS = "__oloproof_system__"
EVALUATOR_OPTIONS = "__oloproof_evaluator__"


class TransientError(Exception):
    """A temporary failure of the system. The call is retried only with `retryable=True`."""

    # For a subclass whose `__init__` does not call this one.
    retryable = False
    retry_after: float | None = None
    status: int | None = None

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = None if retry_after is None else float(retry_after)
        self.status = status


class NotApplicable:
    """What an evaluator returns to exclude a case, with a reason such as `no_table`."""

    def __init__(self, reason: str = "not_applicable") -> None:
        self.reason = str(reason) or "not_applicable"


class Result:
    """What an evaluator returns to give a reason with its verdict or its score."""

    def __init__(
        self, passed: bool | None = None, reason: str | None = None, *, score: float | None = None
    ) -> None:
        self.passed, self.score = plain_scalar(passed), plain_scalar(score)
        self.reason = None if reason is None else str(reason)

    def __bool__(self) -> bool:
        if not isinstance(self.passed, bool):
            raise TypeError("a Result is true or false only if its `passed` is True or False")
        return self.passed

    def __repr__(self) -> str:
        return f"Result({self.passed!r}, reason={self.reason!r}, score={self.score!r})"


def plain_scalar(value: Any) -> Any:
    """Return a NumPy boolean or number as Python's own, and anything else as it is."""
    return value.item() if getattr(value, "shape", None) == () else value


def artifact_kind(name: str) -> str:
    """Return a kind's full name. Built-in kinds get a version: `context` is `context/v1`."""
    built_in = ("retrieval", "context", "citations", "stage_timings", "agent_trajectory")
    return f"{name}/v1" if name in built_in else name


class CaseRecorder:
    """Collects what one call used and produced besides its output."""

    def __init__(self, replicate: int) -> None:
        self.replicate = replicate
        self.used: dict[str, Any] = {}
        self.recorded: dict[str, list[Any]] = {}

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
    ) -> None:
        """Add to the tokens and cost of this call.

        `model` names the model that served them. Without `cost_usd`, `pricing` prices them.
        """
        used = self.used
        if model is not None:
            if not isinstance(model, str) or not model:
                raise ValueError(f"model must be a model's name, not {model!r}")
            group = "to_price" if cost_usd is None else "paid"
            used = used.setdefault(group, {}).setdefault(str(model), {})
        given = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": cost_usd}
        for name, amount in given.items():
            if amount is None:
                continue
            if not 0 <= amount < math.inf:
                raise ValueError(f"{name} must be a finite number, zero or more, not {amount!r}")
            used[name] = used.get(name, 0) + float(amount)

    def artifact(self, kind: str, data: Any) -> None:
        """Record data under a kind, for evaluators to read."""
        self.recorded.setdefault(artifact_kind(kind), []).append(data)

    def retrieval(self, retrieval: Any) -> None:
        self.artifact("retrieval", retrieval)

    def context(self, context: Any) -> None:
        self.artifact("context", context)

    def citations(self, ids: Any) -> None:
        self.artifact("citations", {"ids": ids} if isinstance(ids, (list, tuple)) else ids)

    def agent_trajectory(self, trajectory: Any) -> None:
        self.artifact("agent_trajectory", trajectory)


recorder: ContextVar[CaseRecorder] = ContextVar("oloproof_recorder")


def current_case() -> CaseRecorder:
    """Return the recorder of the call in progress."""
    try:
        return recorder.get()
    except LookupError:
        raise RuntimeError("current_case() works only while oloproof calls the system") from None


class EvaluatedCase:
    """What a custom evaluator receives."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.output = fields["output"]
        self.scenario = SimpleNamespace(**fields["scenario"])
        self.execution = SimpleNamespace(**fields["execution"])
        self.input = self.scenario.input
        self.expected = self.scenario.expected
        self._artifacts: dict[str, list[Any]] = fields["artifacts"]

    def artifacts(self, kind: str) -> list[Any]:
        """Return everything that the call recorded under a kind."""
        if artifact_kind(kind) not in self._artifacts:
            raise LookupError(f"add 'artifacts.{kind}' to the evaluator's reads")
        return self._artifacts[artifact_kind(kind)]


def _attach_options(attribute: str, function: Function | None, options: dict[str, Any]) -> Any:
    def mark(function: Function) -> Function:
        setattr(function, attribute, {k: v for k, v in options.items() if v is not None})
        return function

    return mark if function is None else mark(function)


@overload
def system(function: Function, /) -> Function: ...
@overload
def system(
    *,
    name: str | None = None,
    version: str | None = None,
    config: Mapping[str, Any] | None = None,
    timeout_s: float | None = None,
    records: Iterable[str] = (),
) -> Callable[[Function], Function]: ...
def system(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    version: str | None = None,
    config: Mapping[str, Any] | None = None,
    timeout_s: float | None = None,
    records: Iterable[str] = (),
) -> Any:
    """Mark a function as a system under test. It can still be called as before."""
    options = {
        "name": name,
        "version": version,
        "config": None if config is None else dict(config),
        "timeout_s": timeout_s,
        "records": list(records) or None,
    }
    return _attach_options(SYSTEM_OPTIONS, function, options)


@overload
def evaluator(function: Function, /) -> Function: ...
@overload
def evaluator(
    *,
    criterion: str | None = None,
    reads: Iterable[str] | None = None,
    cacheable: bool | None = None,
    version: str | None = None,
    value_type: str | None = None,
    score_range: Iterable[float] | None = None,
    deterministic: bool | None = None,
    on_execution_error: str | None = None,
) -> Callable[[Function], Function]: ...
def evaluator(
    function: Function | None = None,
    /,
    *,
    criterion: str | None = None,
    reads: Iterable[str] | None = None,
    cacheable: bool | None = None,
    version: str | None = None,
    value_type: str | None = None,
    score_range: Iterable[float] | None = None,
    deterministic: bool | None = None,
    on_execution_error: str | None = None,
) -> Any:
    """Mark a function of a case as an evaluator. The options are those of `type: python`."""
    options = {
        "criterion": criterion,
        "reads": None if reads is None else list(reads),
        "cacheable": cacheable,
        "version": version,
        "value_type": value_type,
        "score_range": None if score_range is None else list(score_range),
        "deterministic": deterministic,
        "on_execution_error": on_execution_error,
    }
    return _attach_options(EVALUATOR_OPTIONS, function, options)
