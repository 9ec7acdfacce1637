"""A text classifier behind the protocol of Text Embeddings Inference."""

import asyncio
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from oloproof_gatekeeper.policy import Fraction
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import (
    Decide,
    JudgmentUsage,
    ModelClient,
    ModelJudge,
    bearer,
)
from oloproof_runner.models import addresses
from oloproof_runner.records import Judgment
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, DottedPath, pick

if TYPE_CHECKING:
    from oloproof_runner.net.retry import Attempt
    from oloproof_runner.runtime.environment import Environment

_PARTS = ("output", "input", "expected", "metadata")


class ModelClassifier(ModelJudge):
    """Passes when a classifier's score for one label lies within the bounds."""

    type: Literal["model_classifier"] = "model_classifier"
    model: str = Field(min_length=1)
    base_url: addresses.BaseUrl
    label: str = Field(min_length=1)
    min_score: Fraction | None = None
    max_score: Fraction | None = None
    text: DottedPath = "output"
    """What to classify, as a path from the case, such as output.answer."""
    premise: DottedPath | None = None
    """With one, the pair of premise and text is classified."""
    api_key_env: addresses.VariableName | None = None
    timeout_s: float = Field(default=30, gt=0)

    @field_validator("text", "premise")
    @classmethod
    def _starts_at_the_case(cls, path: str | None) -> str | None:
        if path is not None and path.partition(".")[0] not in _PARTS:
            raise ValueError(f"not a path from the case; start it with one of {', '.join(_PARTS)}")
        return path

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        addresses.refuse_crossed_key(self.base_url, self.api_key_env)
        if (self.min_score is None) == (self.max_score is None):
            raise ValueError("needs one bound; give either min_score or max_score")
        return self

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        paths = (path.partition(".") for path in (self.text, self.premise) if path)
        return tuple(rest or None for part, _, rest in paths if part == "expected")

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"base_url": addresses.portable(self.base_url)}

    def decider(self, environment: "Environment") -> Decide:
        variable = self.api_key_env
        line = ModelClient(
            environment, self.base_url, self.timeout_s, bearer, variable, needs_key=bool(variable)
        )
        asking_name, served = asyncio.Lock(), None

        async def served_model() -> str:
            nonlocal served
            async with asking_name:
                if served is None:
                    served = line.model_name(pick(await line.client.request("/info"), "model_id"))
                return served

        async def decide(case: Case, account: JudgmentUsage) -> Judgment:
            text = _text(case, self.text)
            inputs = [_text(case, self.premise), text] if self.premise else text

            async def attempt(_: "Attempt") -> Any:
                account.served = [await served_model()]
                # Left to itself, the server would score only the start of a long text.
                return await line.client.request("/predict", {"inputs": inputs, "truncate": False})

            score = self._score(await line.ask(attempt, account))
            high = 1 if self.max_score is None else self.max_score
            return Judgment(passed=(self.min_score or 0) <= score <= high, score=score)

        return decide

    def _score(self, reply: Any) -> float:
        entries = reply if isinstance(reply, list) else []
        scores = [pick(entry, "score") for entry in entries if pick(entry, "label") == self.label]
        if len(scores) != 1 or type(scores[0]) not in (int, float) or not 0 <= scores[0] <= 1:
            found = jsontext.readable(reply)
            message = f"the reply has no single score from 0 to 1 for {self.label!r}: {found}"
            raise UnjudgedError("judge_unreadable", message)
        return float(scores[0])


def _text(case: Case, path: str) -> str:
    parts = case.output, case.scenario.input, case.expected, case.scenario.metadata
    value = pick(dict(zip(_PARTS, parts, strict=True)), path)
    if value is ABSENT or value is None:
        raise UnjudgedError("field_absent", f"the case has no field {path!r}")
    return jsontext.storable(jsontext.as_text(value))
