"""A judge that reads a model's probabilities for a one-token answer."""

import math
from bisect import bisect
from itertools import accumulate
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges import prompts
from oloproof_runner.evaluators.judges.base import Decide, JudgmentUsage
from oloproof_runner.evaluators.judges.chat import ChatJudge, served_model
from oloproof_runner.models.base import text_of
from oloproof_runner.models.config import LogprobsProviderName
from oloproof_runner.records import Judgment
from oloproof_runner.values.dotted_paths import pick
from oloproof_runner.values.excerpts import quoted
from oloproof_runner.values.reasoning import mentions_reasoning_tag

if TYPE_CHECKING:
    from oloproof_runner.models.chat import ChatClient
    from oloproof_runner.models.reply import ChatReply

_TASK = "Answer the question about the output below."
_TOP_LOGPROBS = 20
_KEYS_OF_FORM = {
    "yes_no": (),
    "choice": ("options", "pass_options"),
    "score": ("levels", "pass_at_least"),
}
# The allowed answers must hold more than half. exp(log(0.5)) may round to just above 0.5.
_MIN_ANSWER_SHARE = 0.5 + 1e-9
_EPSILON = 1e-9


class Calibration(Model):
    """A linear map, in log-odds, from the model's probability to the calibrated one."""

    slope: float
    intercept: float
    from_version: str
    """The evaluator version that the map was fitted on. It is recorded, and not checked."""

    def apply(self, probability: float) -> float:
        clamped = min(max(probability, _EPSILON), 1 - _EPSILON)
        log_odds = self.slope * math.log(clamped / (1 - clamped)) + self.intercept
        return (1 + math.tanh(log_odds / 2)) / 2


class ProbabilityJudge(ChatJudge):
    """Passes when the probability of the passing answers is at least `min_probability`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["probability_judge"] = "probability_judge"
    provider: LogprobsProviderName
    question: str = Field(pattern=r"\S")
    form: Literal["yes_no", "choice", "score"]
    min_probability: float = Field(gt=0, le=1)
    options: dict[str, str] | None = Field(default=None, min_length=2, max_length=_TOP_LOGPROBS)
    """For `choice`: each option's name and meaning."""
    pass_options: list[str] | None = Field(default=None, min_length=1)
    levels: dict[str, str] | None = Field(default=None, min_length=2, max_length=_TOP_LOGPROBS)
    """For `score`: each level's name and meaning, from low to high."""
    pass_at_least: str | None = None
    calibration: Calibration | None = None

    case_templates: ClassVar[tuple[str, ...]] = ("question",)

    @model_validator(mode="after")
    def _check_form_options(self) -> Self:
        for form, keys in _KEYS_OF_FORM.items():
            for key in keys:
                if form == self.form and getattr(self, key) is None:
                    raise ValueError(f"form: {form} needs {key}; add it")
                if form != self.form and getattr(self, key) is not None:
                    raise ValueError(f"{key} belongs to form: {form}; remove it")
        names = list(self._choices)
        asked = self.pass_options or ([] if self.pass_at_least is None else [self.pass_at_least])
        if unknown := [name for name in asked if name not in names]:
            raise ValueError(f"{unknown[0]!r} is not an answer; choose from {', '.join(names)}")
        if all(self._answers().values()):
            raise ValueError("every answer passes; leave at least one that fails")
        return self

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (None,)

    @property
    def _choices(self) -> dict[str, str]:
        return self.options or self.levels or {}

    def _answers(self) -> dict[str, bool]:
        """Map each token that the model may answer with to whether it passes."""
        if self.form == "yes_no":
            return {"yes": True, "no": False}
        names = list(self._choices)
        passing = self.pass_options or names[names.index(self.pass_at_least or "") :]
        return {ascii_uppercase[index]: name in passing for index, name in enumerate(names)}

    def _answer_instruction(self) -> str:
        if self.form == "yes_no":
            return "Answer with one word, yes or no."
        listed = zip(ascii_uppercase, self._choices.items(), strict=False)
        options = "".join(f"{letter}. {name}: {meaning}\n" for letter, (name, meaning) in listed)
        return f"Options:\n{options}\nAnswer with one letter: {', '.join(self._answers())}."

    def identity(self) -> dict[str, Any]:
        return super().identity() | prompts.Instructions(self.question).identity

    def chat_decider(self, chat: "ChatClient") -> Decide:
        instruction = self._answer_instruction()
        question = prompts.Instructions(self.question)

        async def decide(case: Case, usage: JudgmentUsage) -> Judgment:
            data = prompts.case_data(self, case)
            prompt = prompts.prompt(_TASK, "Question", question.fill(case)[0], data, instruction)
            request = self.chat_request(prompt, 0, 1, _TOP_LOGPROBS)
            reply = await chat.send(request, usage.totals, is_starved=self._may_be_thinking)
            usage.served_models.append(served_model(reply, marks_thinking=True))
            reply.require_no_refusal()
            if _is_still_thinking(reply):
                raise reply.cut_off_error()
            probability = self._passing_share(pick(_first_answer_token(reply), "top_logprobs"))
            if self.calibration:
                probability = self.calibration.apply(probability)
            passed = round(probability, 12) >= self.min_probability
            why = None if passed else self._explanation(probability)
            return Judgment(passed=passed, score=probability, explanation=why)

        return decide

    def _explanation(self, probability: float) -> str:
        names = zip(self._choices or self._answers(), self._answers().values(), strict=True)
        passing = " or ".join(quoted(name) for name, passes in names if passes)
        kind = "calibrated probability" if self.calibration else "probability"
        return (
            f"the {kind} of {passing} is {probability:.6g}, "
            f"below min_probability {self.min_probability:g}"
        )

    def _may_be_thinking(self, reply: "ChatReply") -> bool:
        """Whether it was cut off in its reasoning, or in a tag that takes several tokens."""
        if reply.max_tokens != 1 or not reply.answer.startswith(("<", "[")):
            return _is_still_thinking(reply)
        try:
            self._passing_share(pick(reply.message.logprobs, "0.top_logprobs"))
        except UnjudgedError:
            return True
        return False

    def _passing_share(self, tokens: Any) -> float:
        if not isinstance(tokens, list) or not tokens:
            message = "the reply has no logprobs; use a model and a server that give them"
            raise UnjudgedError("judge_no_logprobs", message)
        answers, mass = self._answers(), {True: 0.0, False: 0.0}
        for entry in tokens:
            token, logprob = pick(entry, "token"), pick(entry, "logprob")
            # A server writes null for a probability of zero.
            if not isinstance(token, str) or logprob is None:
                continue
            if type(logprob) not in (int, float) or logprob > 1e-6:
                raise UnjudgedError("judge_bad_reply", "a logprob is not a number at or below 0")
            answer = token.strip().lower() if self.form == "yes_no" else token.strip()
            if answer in answers:
                mass[answers[answer]] += math.exp(logprob)
        if (total := sum(mass.values())) <= _MIN_ANSWER_SHARE:
            message = f"only {total:.0%} of the probability is on {', '.join(answers)}"
            raise UnjudgedError("judge_ambiguous", message)
        return mass[True] / total


def _is_still_thinking(reply: "ChatReply") -> bool:
    # A closing tag may be one that the reasoning quotes from the case.
    return reply.reached_token_limit() and bool(reply.reasoning or not reply.answer)


def _first_answer_token(reply: "ChatReply") -> Any:
    """Return the entry of `logprobs` at which the answer starts, or None if it has none.

    Some servers also list the tokens of the reasoning, where a `yes` is no verdict.
    """
    if not isinstance(entries := reply.message.logprobs, list) or not entries:
        return None
    if reply.reasoning and mentions_reasoning_tag(reply.answer):
        raise UnjudgedError("judge_ambiguous", "the reply closes its reasoning more than once")
    if reply.max_tokens == 1 and not reply.reasoning:
        return entries[0]
    tokens, answer = [text_of(pick(entry, "token")) for entry in entries], reply.answer.strip()
    # The list may end with the tokens that close the turn.
    for n_closing in range(min(len(tokens), 3)) if answer else ():
        text = "".join(tokens[: len(tokens) - n_closing]).rstrip()
        if text.endswith(answer):
            return entries[bisect(list(accumulate(map(len, tokens))), len(text) - len(answer))]
    return entries[0] if not reply.reasoning and answer.startswith(tokens[0].strip()) else None
