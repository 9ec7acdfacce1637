"""The options of `system.recorded`."""

from typing import Annotated

from pydantic import Field

from oloproof_gatekeeper.base_model import Model, is_unset

Name = Annotated[str, Field(min_length=1)]


class RecordedColumns(Model):
    """The column or dotted path of each part of an answer. Null leaves a part out."""

    case_id: Name = "case_id"
    output: Name = "output"
    input: Name | None = "input"
    """An answer counts only if this is the case's input."""
    replicate: Name | None = "replicate"
    """The trial's number or name, which no two rows of a case may share."""
    error: Name | None = "error"
    artifacts: Name | None = "artifacts"
    latency_ms: Name | None = "latency_ms"
    first_token_ms: Name | None = "first_token_ms"
    input_tokens: Name | None = "input_tokens"
    output_tokens: Name | None = "output_tokens"
    cost_usd: Name | None = "cost_usd"


class RecordedFile(Model):
    path: Name
    columns: RecordedColumns | None = None
    """For a file with names of its own."""
    sheet: Name | None = Field(default=None, exclude_if=is_unset)
    """The sheet to read, in a workbook that has several."""
