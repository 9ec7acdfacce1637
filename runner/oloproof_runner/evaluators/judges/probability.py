"""A judge that reads a model's probabilities for a one-token answer."""

import math
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges import prompts
from oloproof_runner.evaluators.judges.base import Decide, JudgmentUsage
from oloproof_runner.evaluators.judges.chat import Chat, ChatJudge
from oloproof_runner.records import Judgment
from oloproof_runner.values.dotted_paths import pick

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

_TASK = "Answer the question about the output below."
_TOP = 20
_REQUEST = {"temperature": 0, "max_tokens": 1, "logprobs": True, "top_logprobs": _TOP}
_KEYS_OF_FORM = {
    "yes_no": (),
    "choice": ("options", "pass_options"),
    "score": ("levels", "pass_at_least"),
}
# exp(log(0.5)) may come out a little above a half, and a half is too little.
_LEAST_SHARE = 0.5 + 1e-9
_EDGE = 1e-9


class Calibration(Model):
    """A line in log-odds, from the model's probability to the one that is used."""

    slope: float
    intercept: float
    from_version: str
    """The evaluator version that the line was fitted on. Only recorded."""

    def apply(self, probability: float) -> float:
        inside = min(max(probability, _EDGE), 1 - _EDGE)
        log_odds = self.slope * math.log(inside / (1 - inside)) + self.intercept
        return (1 + math.tanh(log_odds / 2)) / 2


class ProbabilityJudge(ChatJudge):
    """Passes when enough of the model's probability lies on the passing answers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["probability_judge"] = "probability_judge"
    provider: Literal["openai", "openai_compatible"]
    question: str = Field(pattern=r"\S")
    form: Literal["yes_no", "choice", "score"]
    min_probability: float = Field(gt=0, le=1)
    options: dict[str, str] | None = Field(default=None, min_length=2, max_length=_TOP)
    """For `choice`: each option's name and meaning."""
    pass_options: list[str] | None = Field(default=None, min_length=1)
    levels: dict[str, str] | None = Field(default=None, min_length=2, max_length=_TOP)
    """For `score`: each level's name and meaning, from low to high."""
    pass_at_least: str | None = None
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _fits_its_form(self) -> Self:
        for form, keys in _KEYS_OF_FORM.items():
            for key in keys:
                if form == self.form and getattr(self, key) is None:
                    raise ValueError(f"form: {form} needs {key}; add it")
                if form != self.form and getattr(self, key) is not None:
                    raise ValueError(f"{key} belongs to form: {form}; remove it")
        names = list(self._named)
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
    def _named(self) -> dict[str, str]:
        return self.options or self.levels or {}

    def _answers(self) -> dict[str, bool]:
        """Map each token that the model may answer with to whether it passes."""
        if self.form == "yes_no":
            return {"yes": True, "no": False}
        names = list(self._named)
        passing = self.pass_options or names[names.index(self.pass_at_least or "") :]
        return {ascii_uppercase[index]: name in passing for index, name in enumerate(names)}

    def _closing(self) -> str:
        if self.form == "yes_no":
            return "Answer with one word, yes or no."
        listed = zip(ascii_uppercase, self._named.items(), strict=False)
        options = "".join(f"{letter}. {name}: {meaning}\n" for letter, (name, meaning) in listed)
        return f"Options:\n{options}\nAnswer with one letter: {', '.join(self._answers())}."

    def decider(self, environment: "Environment") -> Decide:
        chat, closing = Chat(self, environment), self._closing()

        async def decide(case: Case, account: JudgmentUsage) -> Judgment:
            shown = {"Input": case.scenario.input, "Expected": case.expected, "Output": case.output}
            data = prompts.as_data(shown)
            prompt = prompts.prompt(_TASK, "Question", self.question, data, closing)
            reply = await chat.ask(prompt, _REQUEST, account)
            account.served.append(reply.served_model)
            reply.require_willing()
            probability = self._passing_share(reply.body)
            if self.calibration:
                probability = self.calibration.apply(probability)
            passed = round(probability, 12) >= self.min_probability
            return Judgment(passed=passed, score=probability)

        return decide

    def _passing_share(self, body: Any) -> float:
        tokens = pick(body, "choices.0.logprobs.content.0.top_logprobs")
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
        if (total := sum(mass.values())) <= _LEAST_SHARE:
            message = f"only {total:.0%} of the probability lies on {', '.join(answers)}"
            raise UnjudgedError("judge_ambiguous", message)
        return mass[True] / total
