"""Judges that apply a rubric and reply with a verdict."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from oloproof_runner.errors import OptionError
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges import prompts
from oloproof_runner.evaluators.judges.base import Decide, JudgmentUsage
from oloproof_runner.evaluators.judges.chat import ChatJudge, served_model
from oloproof_runner.evaluators.judges.verdicts import read_verdict
from oloproof_runner.records import Judgment

if TYPE_CHECKING:
    from oloproof_runner.models.chat import ChatClient

_TASK = "Judge the output below by the rubric."
# Keep the first two words: mock judges for the published tool find the output's end by them.
_CLOSING = (
    'Return exactly one JSON object that has two keys: "rationale", a sentence or two of your '
    'own, and "pass", true or false.'
)
_REMINDER = " Write nothing before or after the object, and quote nothing."


class _RubricJudgeBase(ChatJudge):
    """Asks a model for a verdict as JSON, and asks once more if the reply is unreadable."""

    rubric_text: str | None = Field(default=None, pattern=r"\S")
    rubric_file: str | None = Field(default=None, min_length=1)
    """A UTF-8 text file, relative to the config."""
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=512, ge=1)

    default_rubric: ClassVar[str | None] = None
    case_templates: ClassVar[tuple[str, ...]] = ("rubric_text",)

    @model_validator(mode="after")
    def _has_one_rubric(self) -> Self:
        if self.rubric_text and self.rubric_file:
            raise ValueError("has both rubric_text and rubric_file; keep one")
        if not (self.rubric_text or self.rubric_file or self.default_rubric):
            raise ValueError("has no rubric; add rubric_text or rubric_file")
        return self

    @property
    def rubric(self) -> str:
        return (self.rubric_text or self.default_rubric or "").strip()

    def with_files(self, root: Path) -> Self:
        if self.rubric_file is None:
            return self
        try:
            text = (root / self.rubric_file).read_text(encoding="utf-8-sig")
            if "\0" in text:
                raise UnicodeError
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
            message = (
                f"cannot read {self.rubric_file}: {cause}; name a UTF-8 file, relative to this one"
            )
            raise OptionError("rubric_file", message) from error
        if not text.strip():
            message = f"{self.rubric_file} holds no UTF-8 text; write the rubric in it"
            raise OptionError("rubric_file", message)
        return self.model_copy(update={"rubric_text": text, "rubric_file": None})

    def identity(self) -> dict[str, Any]:
        return (
            super().identity()
            | {"rubric_text": self.rubric}
            | prompts.Instructions(self.rubric).identity
        )

    def chat_decider(self, chat: "ChatClient") -> Decide:
        instructions = prompts.Instructions(self.rubric)

        async def decide(case: Case, usage: JudgmentUsage) -> Judgment:
            data, earlier_stages = prompts.case_data(self, case), list(usage.served_models)
            rubric, in_rubric = instructions.fill(case)

            async def ask(closing: str) -> str:
                prompt = prompts.prompt(_TASK, "Rubric", rubric, data, closing)
                request = self.chat_request(prompt, self.temperature, self.max_tokens)
                reply = await chat.send(request, usage.totals)
                usage.served_models = [*earlier_stages, served_model(reply)]
                return reply.complete_text()

            text = await ask(_CLOSING)
            try:
                return read_verdict(text, data + in_rubric)
            except UnjudgedError:
                return read_verdict(await ask(_CLOSING + _REMINDER), data + in_rubric)

        return decide


class RubricJudge(_RubricJudgeBase):
    """A model judges the output by a rubric, given the input and what was expected."""

    type: Literal["rubric_judge"] = "rubric_judge"

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (None,)


class Groundedness(_RubricJudgeBase):
    """A model judges whether the passages in the context support the output."""

    type: Literal["groundedness_judge"] = "groundedness_judge"
    criterion: str = Field(default="groundedness", min_length=1)

    default_rubric: ClassVar[str | None] = (
        "Pass only if the passages in the context back every claim that the output makes. "
        "A claim that is true but is not in the passages fails."
    )
    shown_artifacts: ClassVar[tuple[str, ...]] = (prompts.CONTEXT,)


class CitationSupport(_RubricJudgeBase):
    """A model judges whether each cited passage supports the claim that cites it."""

    type: Literal["citation_support_judge"] = "citation_support_judge"
    criterion: str = Field(default="citation_support", min_length=1)

    default_rubric: ClassVar[str | None] = (
        "Pass only if every citation names a passage in the context that backs the claim it is "
        "cited for. An output that makes a claim and cites nothing fails."
    )
    shown_artifacts: ClassVar[tuple[str, ...]] = (prompts.CONTEXT, prompts.CITATIONS)
