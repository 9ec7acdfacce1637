"""What each stage of a RAG system depends on, which decides when its results can be reused."""

from pathlib import Path

from oloproof_runner.hosts.base import LoadedFunction
from oloproof_runner.hosts.dependencies import Dependencies
from oloproof_runner.records import FileRead
from oloproof_runner.run_record import SystemRecord
from oloproof_runner.systems.function import module_file
from oloproof_runner.systems.identity import system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.rag.options import RagConfig
from oloproof_runner.systems.rag.retriever_code import (
    RetrieverCode,
    may_reach,
    names_in,
    retriever_code,
)
from oloproof_runner.values import jsontext

_AFTER_RETRIEVAL = {"top_k", "token_budget", "citations_path"}


class RagIdentity:
    def __init__(self, kind: SystemKind[RagConfig], root: Path, loaded: LoadedFunction) -> None:
        reference = kind.options.object
        self._root, self._origin = root, loaded.origin
        self._files = {name: was for name, was in loaded.fingerprint.items() if name != reference}
        declaration = {"rag": kind.options.model_dump(), "origin": module_file(root, loaded)}
        # The config overrides the decorator's options, but the class may still read them.
        self.record: SystemRecord = system_record(
            kind,
            root,
            declaration,
            files=self._files,
            undisclosed=[loaded.fingerprint.get(reference), loaded.options],
        )
        files, self._code = dict(self._files), RetrieverCode("")
        if loaded.origin is not None and loaded.origin in files:
            self._code = retriever_code(root, files, loaded.origin, reference.partition(":")[2])
            del files[loaded.origin]
        options = {k: v for k, v in loaded.options.items() if k not in _AFTER_RETRIEVAL}
        settings = {**declaration, "rag": kind.options.model_dump(exclude=_AFTER_RETRIEVAL)}
        undisclosed = [self._code.digest, loaded.retriever, options]
        retriever = system_record(kind, root, settings, files=files, undisclosed=undisclosed)
        self.retriever = jsontext.digest(["retrieval", retriever.identity])
        self._generation_only: set[tuple[str, str]] = set()
        self._always_opened: set[str] | None = None

    def record_generation(self, opened: list[str]) -> None:
        """Record which files one complete call of `generate` opened."""
        before = self._always_opened
        self._always_opened = set(opened) if before is None else before.intersection(opened)

    def take_reads(self, dependencies: Dependencies) -> list[FileRead]:
        """Return the files read since the last call, marking those that only generation uses.

        A file is marked only while every `generate` opens it again. Otherwise it may be cached in
        memory, where `retrieve` can use it without opening it.
        """
        later = dependencies.take_generation_reads()
        self._generation_only.update(later)
        always = self._always_opened
        shared = {r for r in self._generation_only if always is not None and r[0] not in always}
        self._generation_only -= shared
        both = [*dependencies.take_system_reads(), *sorted(shared)]
        if self._code.left_out and any(self._uses_what_is_left_out(path) for path, _ in both):
            assert self._origin is not None
            both.append((self._origin, self._files[self._origin]))
        return [
            *(FileRead(path=path, digest=was, after_retrieval=True) for path, was in later),
            *(FileRead(path=path, digest=was) for path, was in both),
        ]

    def _uses_what_is_left_out(self, path: str) -> bool:
        """Whether a module imported during a call may use code that the digest leaves out."""
        file = Path(self._root, path)
        return path.endswith(".py") and may_reach(names_in(file), self._code.left_out)
