"""`system.rag`: calls `retrieve`, assembles the context, and calls `generate`."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from oloproof_runner.artifacts.kinds import KIND_OF, Artifacts, parse_artifact
from oloproof_runner.artifacts.rag import Citations, Context, Passage, Retrieval, StageTimings
from oloproof_runner.artifacts.relevance import gold_context
from oloproof_runner.cache.reuse import execution_key
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.guest.staged import GENERATE, RERANK, RETRIEVE, STAGE_RESULT
from oloproof_runner.hosts.base import LoadedFunction
from oloproof_runner.net.retry import Attempt
from oloproof_runner.records import Execution, FileRead
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.function import PythonSystem, given_options
from oloproof_runner.systems.identity import declared_artifacts
from oloproof_runner.systems.intervention import Intervention
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer
from oloproof_runner.systems.options import SystemOptions
from oloproof_runner.systems.rag.identity import RagIdentity
from oloproof_runner.systems.rag.options import RagConfig
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick


@dataclass(slots=True)
class _Retrieved:
    """The result of `retrieve`, with its time and cost, which still count when it is reused."""

    retrieval: dict[str, Any]
    artifacts: Artifacts
    latency_ms: float
    usage: dict[str, Any]

    @classmethod
    def of(cls, earlier: Execution) -> "_Retrieved":
        retrieval = jsontext.loads(earlier.artifacts_json or "")[KIND_OF[Retrieval]][0]
        return cls(retrieval, **jsontext.loads(earlier.retrieval_json or ""))


@dataclass(slots=True)
class _Progress:
    """State kept between attempts, so that a retry of `generate` does not retrieve again."""

    retrieved: _Retrieved | None = None


class RagSystem(PythonSystem):
    has_stages = True

    def __init__(
        self,
        kind: SystemKind[RagConfig],
        environment: Environment,
        loaded: LoadedFunction,
        intervention: Intervention | None,
    ) -> None:
        super().__init__(kind, environment, loaded)
        kind = _with_decorator(kind, loaded)
        self._rag = kind.options
        self._intervention = intervention
        self._timeout_s = kind.config.timeout_s
        self._identity = RagIdentity(kind, environment.root, loaded)
        self.artifact_kinds = declared_artifacts(kind)
        retriever = self._identity.retriever if loaded.reusable else None
        self.record = self._identity.record.model_copy(update={"retriever": retriever})

    def take_reads(self) -> list[FileRead]:
        return self._identity.take_reads(self.host.dependencies)

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        progress, earlier = _Progress(), None
        if self.record.retriever and not self._uses_gold_context:
            key = execution_key(self.record.retriever, scenario, execution.replicate)
            execution.retrieval_key = key
            earlier = self.earlier_retrievals.get(key) if self.earlier_retrievals else None
        reused = []
        if earlier:
            progress.retrieved = _Retrieved.of(earlier)
            reused = self._charges(progress.retrieved.usage, execution)
            execution.retrieval_reused_from = earlier.reused_from
        once = partial(self.attempt, progress=progress)
        await self._call_with_retries(once, scenario, execution, reused)

    @property
    def _uses_gold_context(self) -> bool:
        return self._intervention is not None and self._intervention.kind == "gold_context"

    async def attempt(
        self,
        scenario: Scenario,
        execution: Execution,
        attempt: Attempt,
        progress: _Progress | None = None,
    ) -> Answer:
        if self._uses_gold_context:
            passages = [passage.model_dump() for passage in gold_context(scenario)]
            whole = {"passages": passages, "top_k": len(passages), "token_budget": None}
            answer = await self._generate(scenario, execution, attempt, whole, None)
            answer.artifacts[KIND_OF[Context]][0]["source"] = "gold"
            return answer
        progress = progress or _Progress()
        if progress.retrieved is None:
            progress.retrieved = await self._retrieve(scenario, execution, attempt)
        else:
            self._charges(progress.retrieved.usage, execution)  # for the models that it named
        retrieved, rag = progress.retrieved, self._rag
        retrieval, top_k = retrieved.retrieval, rag.top_k
        if self._intervention:
            top_k = self._intervention.top_k or top_k
            if reranker := self._intervention.reranker:
                retrieval = await self._rerank(reranker, retrieval, scenario, execution, attempt)
        request = {
            "passages": retrieval["candidates"],
            "top_k": top_k,
            "token_budget": rag.token_budget,
        }
        answer = await self._generate(scenario, execution, attempt, request, retrieved.latency_ms)
        execution.retrieval_json = jsontext.dumps(
            {name: getattr(retrieved, name) for name in ("artifacts", "latency_ms", "usage")}
        )
        answer.artifacts = _merge_artifacts(
            {KIND_OF[Retrieval]: [retrieval]}, retrieved.artifacts, answer.artifacts
        )
        return answer

    async def _stage(
        self, reference: str, request: dict[str, Any], execution: Execution, attempt: Attempt
    ) -> tuple[Answer, Any, dict[str, Any]]:
        """Return the stage's answer, its result for the next stage, and the host's whole reply."""
        reply = await self.host.call(reference, request, execution.replicate, self._timeout_s)
        answer = self._answer(reply, execution, attempt)
        return answer, answer.artifacts.pop(STAGE_RESULT)[0], reply

    async def _retrieve(
        self, scenario: Scenario, execution: Execution, attempt: Attempt
    ) -> _Retrieved:
        request = {"input": scenario.input, "depth": self._rag.depth}
        answer, found, reply = await self._stage(
            self._rag.object + RETRIEVE, request, execution, attempt
        )
        retrieval = parse_artifact(Retrieval, found, scenario.id).model_dump()
        return _Retrieved(retrieval, answer.artifacts, reply["latency_ms"], reply["usage"])

    async def _rerank(
        self,
        reranker: str,
        retrieval: dict[str, Any],
        scenario: Scenario,
        execution: Execution,
        attempt: Attempt,
    ) -> dict[str, Any]:
        request = {"input": scenario.input, "passages": retrieval["candidates"]}
        _, ranked, _ = await self._stage(reranker + RERANK, request, execution, attempt)
        if not isinstance(ranked, list):
            raise ContractError(f"{reranker} must return a list of passages")
        passages = [
            parse_artifact(Passage, passage, scenario.id).model_dump() for passage in ranked
        ]
        if not _sources(passages) <= _sources(retrieval["candidates"]):
            message = f"{reranker} returned a passage that it was not given, for {scenario.id!r}"
            raise ContractError(Problem(message, suggestion="It may only reorder and drop them."))
        return {**retrieval, "candidates": passages}

    async def _generate(
        self,
        scenario: Scenario,
        execution: Execution,
        attempt: Attempt,
        request: dict[str, Any],
        retrieval_ms: float | None,
    ) -> Answer:
        answer, assembled, reply = await self._stage(
            self._rag.object + GENERATE, {"input": scenario.input, **request}, execution, attempt
        )
        self._identity.record_generation(reply["opened"])
        execution.latency_ms = (retrieval_ms or 0) + reply["latency_ms"]
        timings = {
            "retrieval_ms": retrieval_ms,
            "assembly_ms": assembled["assembly_ms"],
            "generation_ms": reply["latency_ms"] - assembled["assembly_ms"],
        }
        ours = {KIND_OF[Context]: [assembled["context"]], KIND_OF[StageTimings]: [timings]}
        cited = pick(jsontext.loads(answer.output_json), self._rag.citations_path or "citations")
        if cited not in (None, ABSENT) and KIND_OF[Citations] not in answer.artifacts:
            ours[KIND_OF[Citations]] = [cited]
        return Answer(answer.output_json, _merge_artifacts(ours, answer.artifacts))


def _sources(passages: list[dict[str, Any]]) -> Counter[tuple[str, str | None]]:
    return Counter((passage["doc_id"], passage["chunk_id"]) for passage in passages)


def _merge_artifacts(*parts: Artifacts) -> Artifacts:
    kinds = dict.fromkeys(kind for part in parts for kind in part)
    return {kind: [data for part in parts for data in part.get(kind, ())] for kind in kinds}


class _MergedOptions(SystemOptions):
    rag: RagConfig


def _with_decorator(kind: SystemKind[RagConfig], loaded: LoadedFunction) -> SystemKind[RagConfig]:
    """Return the config with the options of `@rag_system` wherever it sets none."""
    reference = kind.options.object
    own = {k: v for k, v in loaded.options.items() if k in RagConfig.model_fields}
    common = {k: v for k, v in loaded.options.items() if k not in own}
    own |= kind.options.model_dump(exclude_unset=True, exclude_none=True)
    try:
        merged = _MergedOptions.model_validate(common | given_options(kind.config) | {"rag": own})
    except ValidationError as error:
        problems = (
            Problem(e["msg"].removeprefix("Value error, "), key=f"{e['loc'][-1]} of {reference}")
            for e in error.errors()
        )
        raise ConfigError(*problems) from error
    rag = merged.rag
    if rag.depth is None or rag.top_k is None:
        advice = "Give both to @rag_system, or under system.rag."
        raise ConfigError(Problem(f"{reference} needs both depth and top_k", suggestion=advice))
    if rag.token_budget is not None and not loaded.counts_tokens:
        advice = "Add a method count_tokens(passage), or remove the budget."
        raise ConfigError(
            Problem(f"{reference} has a token_budget but cannot count tokens", suggestion=advice)
        )
    return replace(kind, config=merged, options=rag)
