"""The keys under `system.rag`."""

from typing import Self

from pydantic import Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.systems.options import Version
from oloproof_runner.values.code_references import Reference
from oloproof_runner.values.dotted_paths import DottedPath


class RagConfig(Model):
    """A RAG system with separate stages. Keys left unset come from its `@rag_system`."""

    object: Reference
    """`module:Class`, or an instance, imported from the project's folder."""
    depth: int | None = Field(default=None, ge=1)
    """How many candidates to retrieve."""
    top_k: int | None = Field(default=None, ge=1)
    """How many of them may enter the context."""
    token_budget: int | None = Field(default=None, ge=1)
    """The context ends before the first passage that would exceed this many tokens."""
    index_version: Version | None = None
    """Change it when an index outside the project changes."""
    citations_path: DottedPath | None = None
    """Where the output lists the ids that it cites. The default is `citations`."""

    @model_validator(mode="after")
    def _keeps_no_more_than_it_retrieves(self) -> Self:
        if self.depth and self.top_k and self.top_k > self.depth:
            raise ValueError(f"top_k is {self.top_k}, but depth is {self.depth}; raise depth too")
        return self
