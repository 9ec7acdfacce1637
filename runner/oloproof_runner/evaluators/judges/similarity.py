"""The `similarity` evaluator, which compares two texts by their embeddings."""

import math
from operator import mul
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import field_validator

from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import Decide, JudgmentUsage, ModelJudge
from oloproof_runner.evaluators.text_base import ScoredTextEvaluator, WrongFormError, alternatives
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.providers.openai import OpenAIChat
from oloproof_runner.models.registry import CHAT_PROVIDERS
from oloproof_runner.records import Judgment
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.models.embeddings import EmbeddingsClient
    from oloproof_runner.runtime.environment import Environment

    EmbeddingsProviderName = str
else:
    EmbeddingsProviderName = Literal[
        tuple(name for name, one in CHAT_PROVIDERS.items() if isinstance(one, OpenAIChat))
    ]


class EmbeddingsConfig(ChatModelConfig):
    """The options that select an embedding model."""

    provider: EmbeddingsProviderName

    @field_validator("base_url")
    @classmethod
    def _without_the_route(cls, url: str | None) -> str | None:
        return url and url.removesuffix("/embeddings")

    @field_validator("parameters")
    @classmethod
    def _keeps_the_texts(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        for key in parameters:
            if key.lower() in ("input", "encoding_format"):
                raise ValueError(
                    f"cannot set {key}, since it would change what is compared or how the reply "
                    "is read; remove it"
                )
        return parameters


class Similarity(EmbeddingsConfig, ModelJudge, ScoredTextEvaluator):
    """The cosine similarity of the embeddings of the output and the closest expected text."""

    type: Literal["similarity"] = "similarity"

    calls_model: ClassVar[bool] = True

    @classmethod
    def labeller_instructions(cls, options: dict[str, Any]) -> Any:
        value = options.get("value")
        expected = "the expected value" if value is None else jsontext.readable(value)
        return f"Pass the output if it means the same as {expected}."

    def identity(self) -> dict[str, Any]:
        return super().identity() | self.model_identity()

    def decider(self, environment: "Environment") -> Decide:
        from oloproof_runner.models.embeddings import EmbeddingsClient

        return self.embeddings_decider(EmbeddingsClient(self, environment), environment)

    def embeddings_decider(self, client: "EmbeddingsClient", environment: "Environment") -> Decide:
        """Like `decider`, through a client that other evaluators may share."""
        read = self.text_reader(environment)

        async def decide(case: Case, usage: JudgmentUsage) -> Judgment:
            references = list(map(self.normalized, alternatives(self.expected(case.scenario))))
            try:
                output = await read(case)
                problem = None if output.strip() else f"{self.subject} is empty"
            except WrongFormError as error:
                output, problem = "", str(error)
            # Even a wrong answer gets a call: a validation holds only for the model that served.
            texts = dict.fromkeys(references[:1] if problem else [*references, output])
            reply = await client.embed(list(map(jsontext.storable, texts)), usage.totals)
            usage.served_models.append(reply.served_model)
            if problem:
                return self.wrong_answer(problem)
            vectors = dict(zip(texts, reply.vectors, strict=True))
            cosine, expected = max(
                (math.fsum(map(mul, vectors[one], vectors[output])), one) for one in references
            )
            score = min(max(round(cosine, 12), 0.0), 1.0)
            result = self.scored(score, output, expected)
            if isinstance(result, Judgment):
                result.score = score
                return result
            return Judgment(passed=None if self.gives_scores else True, score=score)

        return decide
