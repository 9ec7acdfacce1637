"""The base class of the evaluators that read typed artifacts."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from oloproof_runner.artifacts.base import ArtifactModel
from oloproof_runner.artifacts.kinds import KIND_OF, A, single_artifact
from oloproof_runner.evaluators.base import Evaluator, UnjudgedError
from oloproof_runner.evaluators.case import Case

# Inside an evaluator's class, Python 3.14 reads `type` as the field of that name.
ArtifactClasses = tuple[type[ArtifactModel], ...]


class ArtifactEvaluator(Evaluator):
    """An evaluator that reads the artifacts of `artifact_classes`, and calls no model."""

    criterion: str = Field(default="", min_length=1)
    """The name of the metric. Defaults to a name made from the type and its options."""

    calls_model: ClassVar[bool] = False
    artifact_classes: ClassVar[ArtifactClasses]
    # The option that the SDK also accepts by position, as in `HitRate(3)`.
    positional_option: ClassVar[str | None] = None
    # A format string over the options.
    default_criterion: ClassVar[str] = "{type}"

    if not TYPE_CHECKING:

        def __init__(self, *given: Any, **options: Any) -> None:
            name = self.positional_option
            if len(given) > (name is not None and name not in options):
                raise TypeError(f"give {type(self).__name__} each option once, by keyword")
            super().__init__(**options, **({name: given[0]} if given else {}))

    def model_post_init(self, context: Any, /) -> None:
        vars(self)["criterion"] = self.criterion or self.default_criterion.format_map(vars(self))

    @property
    def needs_artifacts(self) -> tuple[str, ...]:
        return tuple(KIND_OF[cls] for cls in self.artifact_classes)


def require_artifact(cls: type[A], case: Case) -> A:
    """Return the call's only artifact of a class. With none or several, raise UnjudgedError."""
    if (artifact := single_artifact(cls, case.execution)) is not None:
        return artifact
    kind = KIND_OF[cls]
    count = len(case.artifacts(kind))
    raise UnjudgedError(
        "artifact_ambiguous" if count else "artifact_absent",
        f"the call recorded {kind} {count} times, and the evaluator needs it once",
    )
