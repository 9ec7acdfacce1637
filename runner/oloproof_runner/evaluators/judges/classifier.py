"""A judge that scores a text with a classifier, served by Text Embeddings Inference."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from oloproof_gatekeeper.policy import Fraction
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import Decide, JudgmentUsage, ModelJudge
from oloproof_runner.models.addresses import portable_url
from oloproof_runner.models.config import BaseUrl, VariableName, check_key_destination
from oloproof_runner.models.options import RequestOptions
from oloproof_runner.models.providers.tei import TEI, TeiClassifier, score_of
from oloproof_runner.net.retry import Attempt
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.records import Judgment
from oloproof_runner.telemetry import genai
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, DottedPath, pick
from oloproof_runner.values.excerpts import quoted

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

_PARTS = ("output", "input", "expected", "metadata")


class ModelClassifier(RequestOptions, ModelJudge):
    """Passes when a classifier's score for one label lies within the bounds."""

    type: Literal["model_classifier"] = "model_classifier"
    model: str = Field(min_length=1)
    base_url: BaseUrl
    label: str = Field(min_length=1)
    min_score: Fraction | None = None
    max_score: Fraction | None = None
    text: DottedPath = "output"
    """What to classify, as a path from the case, such as output.answer."""
    premise: DottedPath | None = None
    """If set, the pair of premise and text is classified."""
    api_key_env: VariableName | None = None
    timeout_s: float = Field(default=30, gt=0)

    @field_validator("text", "premise")
    @classmethod
    def _check_path(cls, path: str | None) -> str | None:
        if path is not None and path.partition(".")[0] not in _PARTS:
            raise ValueError(f"not a path from the case; start it with one of {', '.join(_PARTS)}")
        return path

    @model_validator(mode="after")
    def _check_key_and_bound(self) -> Self:
        check_key_destination(self.base_url, self.api_key_env)
        for name in self.variables:
            check_key_destination(self.base_url, name, f"${{{name}}}")
        if self.rate_limit and self.rate_limit.tokens_per_minute:
            raise ValueError("a classifier reports no tokens; limit requests_per_minute")
        if (self.min_score is None) == (self.max_score is None):
            raise ValueError("needs one bound; give either min_score or max_score")
        return self

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        paths = (path.partition(".") for path in (self.text, self.premise) if path)
        return tuple(rest or None for part, _, rest in paths if part == "expected")

    def identity(self) -> dict[str, Any]:
        return (
            super().identity() | {"base_url": portable_url(self.base_url)} | self.request_identity()
        )

    def decider(self, environment: "Environment") -> Decide:
        from oloproof_runner.models.client import ModelClient

        client = ModelClient(
            environment,
            TEI,
            self.base_url,
            key_variable=self.api_key_env,
            needs_key=self.api_key_env is not None,
            timeout_s=self.timeout_s,
            role="judge",
            options=self,
            model=self.model,
        )
        classifier = TeiClassifier(client, environment.secrets)

        async def decide(case: Case, usage: JudgmentUsage) -> Judgment:
            text = _text(case, self.text)
            inputs = [_text(case, self.premise), text] if self.premise else text

            async def call(attempt: Attempt) -> Any:
                model = safe_model_name(self.model, environment.secrets)
                attempt.span.attributes |= genai.model_call("classify", TEI.name, model)
                usage.served_models = [served := await classifier.served_model()]
                attempt.span.attributes[genai.RESPONSE_MODEL] = served
                return await classifier.predict(inputs)

            score = score_of(self.label, await client.with_retries(call, usage.totals))
            high = 1 if self.max_score is None else self.max_score
            if (self.min_score or 0) <= score <= high:
                return Judgment(passed=True, score=score)
            bound = (
                f"above max_score {high}" if score > high else f"below min_score {self.min_score}"
            )
            why = f"the score of {quoted(self.label)} is {score:.6g}, {bound}"
            return Judgment(passed=False, score=score, explanation=why)

        return decide


def _text(case: Case, path: str) -> str:
    parts = case.output, case.scenario.input, case.expected, case.scenario.metadata
    value = pick(dict(zip(_PARTS, parts, strict=True)), path)
    if value is ABSENT or value is None:
        raise UnjudgedError("field_absent", f"the case has no field {path!r}")
    return jsontext.storable(jsontext.as_text(value))
