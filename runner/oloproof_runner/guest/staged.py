"""`@rag_system`: a class whose retrieval and generation are called and cached separately."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from oloproof_runner.guest.api import current_case
from oloproof_runner.guest.artifacts import Context, ContextItem, DroppedItem, Passage

Class = TypeVar("Class", bound=type)

RAG_OPTIONS = "__oloproof_rag__"
# A stage's reference is the class's reference with one of these suffixes.
RETRIEVE, GENERATE, RERANK = "#retrieve", "#generate", "#rerank"
# The artifact kind under which a stage returns its result to the runner. As an artifact, the result
# may hold dataclasses or pydantic models.
STAGE_RESULT = "#handed-over"


def rag_system(
    *,
    name: str,
    depth: int,
    top_k: int,
    token_budget: int | None = None,
    index_version: str | None = None,
    version: str | None = None,
    config: Mapping[str, Any] | None = None,
    citations_path: str = "citations",
) -> Callable[[Class], Class]:
    """Mark a class with `retrieve(input, depth)` and `generate(input, context)` as a system.

    With a token budget it also needs `count_tokens(passage)`.
    """
    options = {
        "name": name,
        "depth": depth,
        "top_k": top_k,
        "token_budget": token_budget,
        "index_version": index_version,
        "version": version,
        "config": None if config is None else dict(config),
        "citations_path": citations_path,
    }

    def mark(cls: Class) -> Class:
        setattr(cls, RAG_OPTIONS, {k: v for k, v in options.items() if v is not None})
        return cls

    return mark


def owner(reference: str) -> str:
    """Return the reference of the class or function that a stage's reference belongs to."""
    return reference.partition("#")[0]


def is_staged(system: Any) -> bool:
    return isinstance(getattr(system, RAG_OPTIONS, None), dict)


def require_arguments(function: Any, count: int, message: str) -> None:
    """Raise TypeError unless the function can be called with that many arguments."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in without a signature
        return
    try:
        signature.bind(*[None] * count)
    except TypeError:
        raise TypeError(f"{message}, but takes {signature}") from None


def _record_stage_result(result: Any) -> Any:
    async def awaited() -> None:
        _record_stage_result(await result)

    if inspect.isawaitable(result):
        return awaited()
    return current_case().artifact(STAGE_RESULT, result)


def wrap_reranker(function: Any) -> Callable[[Any], Any]:
    require_arguments(function, 2, "a reranker must take (input, passages)")

    def rerank(request: dict[str, Any]) -> Any:
        return _record_stage_result(
            function(request["input"], [Passage(**p) for p in request["passages"]])
        )

    return rerank


class Stages:
    """The stages of one `@rag_system` instance, each as a function of one request."""

    def __init__(self, system: Any) -> None:
        self.instance = system() if isinstance(system, type) else system
        for name, second in (("retrieve", "depth"), ("generate", "context")):
            if not callable(method := getattr(self.instance, name, None)):
                raise TypeError(f"it has no method {name}(input, {second})")
            require_arguments(method, 2, f"its {name} must take (input, {second})")
        self.counts_tokens = callable(getattr(self.instance, "count_tokens", None))

    def functions(self, reference: str) -> dict[str, Callable[[Any], Any]]:
        return {reference + RETRIEVE: self._retrieve, reference + GENERATE: self._generate}

    def _retrieve(self, request: dict[str, Any]) -> Any:
        return _record_stage_result(self.instance.retrieve(request["input"], request["depth"]))

    def _generate(self, request: dict[str, Any]) -> Any:
        started = time.perf_counter()
        passages = [Passage(**passage) for passage in request["passages"]]
        context = self._assemble(passages, request["top_k"], request["token_budget"])
        _record_stage_result(
            {"context": context, "assembly_ms": (time.perf_counter() - started) * 1000}
        )
        return self.instance.generate(request["input"], passages[: len(context.items)])

    def _assemble(self, passages: list[Passage], top_k: int, budget: int | None) -> Context:
        """Build the context from the first `top_k` passages, stopping at the token budget."""
        items: list[ContextItem] = []
        dropped: list[DroppedItem] = []
        used = 0
        for position, passage in enumerate(passages, 1):
            doc, chunk = passage.doc_id, passage.chunk_id
            if position > top_k:
                dropped.append(DroppedItem(doc, "top_k", chunk, position))
                continue
            tokens: Any = None if budget is None else self.instance.count_tokens(passage)
            used += 0 if budget is None else tokens
            if budget is not None and (dropped or used > budget):
                dropped.append(DroppedItem(doc, "token_budget", chunk, position, tokens))
            else:
                items.append(ContextItem(doc, chunk, position, tokens, passage.text))
        return Context(items, dropped, budget)
