"""The egress categories of content, and the annotations that assign record fields to them."""

from enum import StrEnum
from typing import Annotated, TypeVar


class Egress(StrEnum):
    """A category of content. It leaves the machine only if `egress:` lists it."""

    RAW_INPUTS = "raw_inputs"
    RAW_OUTPUTS = "raw_outputs"
    JUDGE_RATIONALES = "judge_rationales"
    ARTIFACTS = "artifacts"
    ERROR_DETAIL = "error_detail"
    SYSTEM_CONFIG = "system_config"
    LABEL_NOTES = "label_notes"
    SPAN_NAMES = "span_names"


NOT_CONTENT = "not content"
_T = TypeVar("_T")
# Ids, statuses, timings and usage. A field with neither this nor a category is withheld.
Open = Annotated[_T, NOT_CONTENT]
# Stays in the store, whatever `egress:` lists.
Private = Annotated[_T, "private"]
