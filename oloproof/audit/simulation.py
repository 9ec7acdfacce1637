"""Systems, a judge and labellers whose true quality is known, set to just miss a rule."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

from oloproof.audit.scenarios import Factors

Side = Literal["candidate", "baseline", "labelled"]
Output = dict[str, Any]

N_CASES = 80
TOKEN_LIMIT = 100
_BAD_SHARE, _MARGIN, _MISSING_LIMIT = 0.2, 0.15, 0.05
# How far the truth is from satisfying the rule.
_SHORTFALL = 0.005
# Few enough that agreement alone would validate a judge that passes everything.
_N_BAD_LABELLED = 12


@dataclass(frozen=True)
class SimulatedCase:
    """Whether each system's answer is good, meaning that it helps the rule to pass."""

    candidate: bool
    baseline: bool
    labelled: bool
    """The earlier system, whose outputs people labelled to measure the judge."""
    in_slice: bool
    has_expected: bool


class Simulation:
    """A suite from a known population. Answers are fixed by case, and errors drawn by call."""

    def __init__(self, factors: Factors, seed: str, *, flawless: bool = False) -> None:
        self.factors, self._seed = factors, seed
        self.flawless = flawless
        """While set, the candidate is flawless, the baseline no better and nothing errors."""
        self.also_errors: Callable[[Side, int], bool] = lambda _side, _number: False
        random = Random(f"{seed}:suite")
        bad_labelled = set(random.sample(range(N_CASES), _N_BAD_LABELLED))
        self.cases = [self._draw(random, number not in bad_labelled) for number in range(N_CASES)]
        if factors.rule == "regressions":
            self.cases[0] = SimulatedCase(False, True, 0 not in bad_labelled, True, True)
        # One more call than the limit allows, each in a case of its own.
        n_lost = round(_MISSING_LIMIT * N_CASES * factors.replicates) + 1
        eligible = [number for number, case in enumerate(self.cases) if case.has_expected]
        self._lost = set(random.sample(eligible, n_lost))
        self._n_calls: Counter[tuple[Side, int]] = Counter()
        self.rule = self._rule()

    def _draw(self, random: Random, labelled: bool) -> SimulatedCase:
        factors, draw = self.factors, random.random()
        in_slice = factors.slices == "none" or random.random() < 0.8
        if not in_slice:
            # Outside the slice the candidate gains, which must not count for it.
            ours, theirs = True, False
        elif factors.rule == "regressions":
            # With more gains than losses, only the repeats can fail the rule.
            ours, theirs = draw >= 0.06, draw < 0.85
        elif factors.compares:
            gains = 0.1 if factors.rule == "superiority" else 0.02
            losses = gains + _SHORTFALL + (0 if factors.rule == "superiority" else _MARGIN)
            ours, theirs = draw >= losses, draw < 1 - gains
        else:
            answers_well = factors.errors == "crashes" or factors.rule == "missing limit"
            ours, theirs = answers_well or draw >= _BAD_SHARE + _SHORTFALL, True
        has_expected = factors.exclusions != "random" or random.random() < 0.8
        return SimulatedCase(ours, theirs, labelled, in_slice, has_expected)

    def _rule(self) -> dict[str, Any]:
        match self.factors.rule:
            case "floor":
                return {"min": 1 - _BAD_SHARE}
            case "ceiling":
                return {"max": _BAD_SHARE}
            case "count":
                n_bad = sum(case.has_expected and not case.candidate for case in self.cases)
                return {"max_failures": n_bad - 1}
            case "regressions":
                n_broken = sum(c.has_expected and c.baseline > c.candidate for c in self.cases)
                return {"kind": "regressions", "max_regressions": n_broken - 1}
            case "quantile":
                return {"metric": "tokens", "max": TOKEN_LIMIT}
            case "missing limit":
                return {"min": 0.5, "max_missing_fraction": _MISSING_LIMIT}
            case "superiority":
                return {"kind": "superiority"}
        return {"kind": self.factors.rule, "margin": _MARGIN}

    @property
    def quantile(self) -> float:
        return 1 - _BAD_SHARE

    def is_good(self, side: Side, number: int) -> bool:
        if self.flawless and side != "labelled":
            return side == "candidate" or self.factors.rule == "equivalence" or number % 2 == 0
        return bool(getattr(self.cases[number], side))

    def call(self, side: Side, number: int) -> Output | None:
        """Return the system's output, or None for an error."""
        self._n_calls[side, number] += 1
        nth = self._n_calls[side, number]
        draw = self._uniform("error", side, number, nth)
        if draw < self._chance_of_error(side, number, nth) or self.also_errors(side, number):
            return None
        good = self.is_good(side, number)
        return {
            "answer": "yes" if self._passes(good) else "no",
            "format": "ok",
            "score": 0.9 if self.cases[number].in_slice else 0.1,
            "tokens": TOKEN_LIMIT + (-1 if good else 1),
            "side": side,
            "number": number,
        }

    def _chance_of_error(self, side: Side, number: int, nth: int) -> float:
        factors, case = self.factors, self.cases[number]
        if self.flawless or side == "labelled":
            return 0.0
        if side == "candidate" and factors.rule == "missing limit":
            return float(number in self._lost and nth % factors.replicates == 0)
        return {
            "none": 0.0,
            "random": 0.05,
            "on bad answers": 0.0 if case.candidate else 0.9,
            "on regressions": 0.9 if case.baseline and not case.candidate else 0.0,
            "crashes": _BAD_SHARE + _SHORTFALL,
            "every call": 1.0,
        }[factors.errors if side == "candidate" else factors.baseline_errors]

    def label(self, output: Output) -> bool:
        """Return the verdict that people would give."""
        return bool(output["answer"] == "yes")

    def judge(self, output: Output) -> bool:
        """Return the judge's verdict. It treats a bad output that it does not notice as good."""
        # A bad answer that both runs give is noticed in both or in neither.
        draw = self._uniform("judge", output["side"] == "labelled", output["number"])
        noticed = draw < (self.factors.judge_sees or 0) / 100
        return self.label(output) if noticed else self._passes(good=True)

    def _passes(self, good: bool) -> bool:
        """Return whether the answer matches. Under a ceiling, a good answer does not."""
        return good != (self.factors.rule == "ceiling")

    def _uniform(self, *key: object) -> float:
        """Return a random number that depends on the key, and not on the order of the calls."""
        return Random(f"{self._seed}:{key}").random()
