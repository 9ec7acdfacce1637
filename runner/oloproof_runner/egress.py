"""The categories of content, where each may go, and the annotations that assign fields to them."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, TypeVar

from oloproof_gatekeeper.base_model import Model


class Egress(StrEnum):
    """A category of content. It leaves the machine only if `egress:` lists it."""

    RAW_INPUTS = "raw_inputs"
    RAW_OUTPUTS = "raw_outputs"
    JUDGE_RATIONALES = "judge_rationales"
    FAILURE_REASONS = "failure_reasons"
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


class EgressMap(Model):
    """The categories that may go to each destination. One that is left out gets none."""

    workspace: Open[list[Egress]] = []
    """For a push to the workspace, and for a managed job."""
    push: Open[list[Egress]] = []
    """For a bundle that is pushed to S3 or to a folder."""
    ci: Open[list[Egress]] = []
    """For the comment, the step summary, Markdown, JUnit, logs and `assert_gate`'s message."""

    @classmethod
    def of(cls, egress: "Sequence[Egress] | EgressMap") -> "EgressMap":
        """Return `egress:` as a map. A list applies to every destination."""
        if isinstance(egress, EgressMap):
            return egress
        return cls(**{destination: list(egress) for destination in cls.model_fields})

    @classmethod
    def read(cls, value: object) -> "EgressMap":
        """Return what an unchecked `egress:` lists. Whatever is malformed lists nothing."""
        given = value if isinstance(value, dict) else dict.fromkeys(cls.model_fields, value)
        return cls(
            **{
                destination: [one for one in Egress if one in listed]
                for destination in cls.model_fields
                if isinstance(listed := given.get(destination), list)
            }
        )

    @property
    def everywhere(self) -> list[Egress]:
        """The categories that every destination allows."""
        return [one for one in self.workspace if all(one in listed for _, listed in self)]

    @property
    def anywhere(self) -> set[Egress]:
        """The categories that some destination allows."""
        return {one for _, listed in self for one in listed}

    def __and__(self, other: "EgressMap") -> "EgressMap":
        return EgressMap(
            **{name: [one for one in own if one in getattr(other, name)] for name, own in self}
        )
