"""The `python` evaluator, which runs a function from the user's project."""

import math
import re
from dataclasses import asdict
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.evaluators.base import (
    CheckResult,
    Evaluator,
    PreparedEvaluator,
    UnjudgedError,
    answer_in,
    excluded,
    require_in_range,
    timed_out,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.records import Judgment
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext
from oloproof_runner.values.code_references import Reference

_ARTIFACTS = "artifacts."


class PythonEvaluator(Evaluator):
    """Calls a Python function on each case. Unset options come from its `@evaluator`, if any."""

    type: Literal["python"] = "python"
    criterion: str = Field(default="", min_length=1)
    """The name of the metric. Defaults to the decorator's, or else the function's name."""
    function: Reference
    """`module:name`, imported from the project's folder."""
    deterministic: bool = False
    """Declares that the function calls no model, so that it needs no validation."""
    value_type: Literal["binary", "score"] = "binary"
    score_range: list[float] | None = Field(default=None, min_length=2, max_length=2)
    """[low, high]. Without it, the mean of the scores has no interval."""
    reads: list[str] = ["output", "expected"]
    """Add `artifacts.<kind>` for each kind of artifact that the function reads."""
    cacheable: bool = False
    """Whether a later run may reuse its judgments."""
    version: str | None = None

    def model_post_init(self, context: Any, /) -> None:
        # Set directly: validation would mark it as set, and override the decorator's criterion.
        vars(self)["criterion"] = self.criterion or re.split("[:.]", self.function)[-1]

    @field_validator("score_range")
    @classmethod
    def _ascends(cls, ends: list[float] | None) -> list[float] | None:
        if ends is not None and not 0 < ends[1] - ends[0] < math.inf:
            raise ValueError("write the range as [low, high], with low below high")
        return ends

    @property
    def gives_scores(self) -> bool:
        return self.value_type == "score" or self.score_range is not None

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if self.score_range is None else (self.score_range[0], self.score_range[1])

    @property
    def needs_artifacts(self) -> tuple[str, ...]:
        return tuple(
            artifact_kind(read.removeprefix(_ARTIFACTS))
            for read in self.reads
            if read.startswith(_ARTIFACTS)
        )

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (None,) if "expected" in self.reads else ()

    async def prepare(self, environment: Environment) -> PreparedEvaluator:
        host = environment.host
        loaded = await host.load(self.function, "evaluator")
        try:
            merged = self.model_validate(loaded.options | self.model_dump(exclude_unset=True))
        except ValidationError as error:
            problems = (
                Problem(": ".join([*map(str, e["loc"]), e["msg"]]), key=self.function)
                for e in error.errors()
            )
            raise ConfigError(*problems) from error

        # A judgment's cache key leaves out the call's timings and usage.
        reads_call = any(read.startswith("execution") for read in merged.reads)
        reads_call |= "stage_timings/v1" in merged.needs_artifacts
        cacheable = merged.cacheable and loaded.reusable and not reads_call

        async def judge(case: Case) -> CheckResult:
            timeout = environment.settings.evaluator_timeout_s
            reply = await host.evaluate(self.function, _serialize_case(case, merged), timeout)
            return merged._result(reply)

        version = merged.version_of(loaded.fingerprint)
        host.evaluator_states[version] = loaded.state
        return PreparedEvaluator(
            merged,
            judge,
            version,
            Trust.DETERMINISTIC if merged.deterministic else Trust.UNVALIDATED,
            # A file that it reads while judging is not in its version, and could have changed.
            reusable=lambda: cacheable and self.function not in host.dependencies.late_readers,
            waits=True,
            files={name: sha for name, sha in loaded.fingerprint.items() if name != self.function},
        )

    def _result(self, reply: dict[str, Any]) -> CheckResult:
        if error := reply.get("error"):
            if error["kind"] == "timeout":
                raise timed_out(error["message"])
            raise UnjudgedError(f"evaluator_{error['kind']}", error["message"])
        if reason := reply.get("not_applicable"):
            return excluded(reason)
        if "type" in reply:
            return self._score(reply) if self.gives_scores else self._verdict(reply)
        judgment = Judgment(explanation=reply["reason"] or None)
        if not self.gives_scores:
            judgment.passed = self._verdict(reply["passed"], "a Result whose `passed` is ")
        if self.gives_scores or reply["score"]["type"] != "NoneType":
            judgment.score = self._score(reply["score"], "a Result whose `score` is ")
        return judgment

    def _verdict(self, typed: dict[str, Any], within: str = "") -> bool:
        if typed["type"] != "bool":
            due = "True or False (or declare value_type: score)"
            raise self._wrong_type(within + typed["type"], due)
        return bool(typed["value"])

    def _score(self, typed: dict[str, Any], within: str = "") -> float:
        if typed["type"] != "number":
            raise self._wrong_type(within + typed["type"], "a number")
        score = float(typed["value"])
        require_in_range(score, self.bounds, self.function, "score_range")
        return score

    def _wrong_type(self, found: str, due: str) -> ContractError:
        return ContractError(f"{self.function} returned {found}; it must return {due}")


def _serialize_case(case: Case, evaluator: PythonEvaluator) -> dict[str, Any]:
    execution = asdict(case.execution)
    del execution["output_json"]
    recorded = jsontext.loads(execution.pop("artifacts_json") or "{}")
    scenario = case.scenario
    return {
        "output": answer_in(case.output),
        "scenario": {name: getattr(scenario, name) for name in scenario.__slots__},
        "execution": {**execution, "output": case.output},
        "artifacts": {kind: recorded.get(kind, []) for kind in evaluator.needs_artifacts},
    }
