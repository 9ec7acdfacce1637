"""Systems, a judge and labellers whose true quality is known: just on the wrong side of a rule."""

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
    """Whether each system's answer is good: the kind that helps the rule to pass."""

    candidate: bool
    baseline: bool
    labelled: bool
    """The earlier system, whose outputs people labelled to measure the judge."""
    in_slice: bool
    has_expected: bool


class Simulation:
    """A suite from a known population. An answer belongs to its case, an error to its call."""

    def __init__(self, setup: Factors, seed: str, *, sound: bool = False) -> None:
        self.setup, self._seed = setup, seed
        self.sound = sound
        """While set, the candidate is flawless, the baseline no better and nothing errors."""
        self.also_errors: Callable[[Side, int], bool] = lambda _side, _number: False
        random = Random(f"{seed}:suite")
        bad_labelled = set(random.sample(range(N_CASES), _N_BAD_LABELLED))
        self.cases = [self._draw(random, number not in bad_labelled) for number in range(N_CASES)]
        # One more call than the limit allows, each in a case of its own.
        n_lost = round(_MISSING_LIMIT * N_CASES * setup.replicates) + 1
        eligible = [number for number, case in enumerate(self.cases) if case.has_expected]
        self._lost = set(random.sample(eligible, n_lost))
        self._n_calls: Counter[tuple[Side, int]] = Counter()
        self.rule = self._rule()

    def _draw(self, random: Random, labelled: bool) -> SimulatedCase:
        setup, lot = self.setup, random.random()
        in_slice = setup.slices == "none" or random.random() < 0.8
        if not in_slice:
            # Outside the slice the candidate gains, which must not count for it.
            ours, theirs = True, False
        elif setup.compares:
            gains = 0.1 if setup.rule == "superiority" else 0.02
            losses = gains + _SHORTFALL + (0 if setup.rule == "superiority" else _MARGIN)
            ours, theirs = lot >= losses, lot < 1 - gains
        else:
            answers_well = setup.errors == "crashes" or setup.rule == "missing limit"
            ours, theirs = answers_well or lot >= _BAD_SHARE + _SHORTFALL, True
        has_expected = setup.exclusions != "random" or random.random() < 0.8
        return SimulatedCase(ours, theirs, labelled, in_slice, has_expected)

    def _rule(self) -> dict[str, Any]:
        match self.setup.rule:
            case "floor":
                return {"min": 1 - _BAD_SHARE}
            case "ceiling":
                return {"max": _BAD_SHARE}
            case "count":
                n_bad = sum(case.has_expected and not case.candidate for case in self.cases)
                return {"max_failures": n_bad - 1}
            case "quantile":
                return {"metric": "tokens", "max": TOKEN_LIMIT}
            case "missing limit":
                return {"min": 0.5, "max_missing_fraction": _MISSING_LIMIT}
            case "superiority":
                return {"kind": "superiority"}
        return {"kind": self.setup.rule, "margin": _MARGIN}

    @property
    def quantile(self) -> float:
        return 1 - _BAD_SHARE

    def is_good(self, side: Side, number: int) -> bool:
        if self.sound and side != "labelled":
            return side == "candidate" or self.setup.rule == "equivalence" or number % 2 == 0
        return bool(getattr(self.cases[number], side))

    def call(self, side: Side, number: int) -> Output | None:
        """Return the system's output, or None for an error."""
        self._n_calls[side, number] += 1
        nth = self._n_calls[side, number]
        lot = self._lot("error", side, number, nth)
        if lot < self._chance_of_error(side, number, nth) or self.also_errors(side, number):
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
        setup, case = self.setup, self.cases[number]
        if self.sound or side == "labelled":
            return 0.0
        if side == "candidate" and setup.rule == "missing limit":
            return float(number in self._lost and nth % setup.replicates == 0)
        return {
            "none": 0.0,
            "random": 0.05,
            "on bad answers": 0.0 if case.candidate else 0.9,
            "on regressions": 0.9 if case.baseline and not case.candidate else 0.0,
            "crashes": _BAD_SHARE + _SHORTFALL,
            "every call": 1.0,
        }[setup.errors if side == "candidate" else setup.baseline_errors]

    def label(self, output: Output) -> bool:
        """Return the verdict that people would give."""
        return bool(output["answer"] == "yes")

    def judge(self, output: Output) -> bool:
        """Return the judge's verdict. It takes a bad output that it does not notice for good."""
        # A bad answer that both runs give is noticed in both or in neither.
        lot = self._lot("judge", output["side"] == "labelled", output["number"])
        noticed = lot < (self.setup.judge_sees or 0) / 100
        return self.label(output) if noticed else self._passes(good=True)

    def _passes(self, good: bool) -> bool:
        """A ceiling is on something unwanted, so there a good answer is one that does not match."""
        return good != (self.setup.rule == "ceiling")

    def _lot(self, *key: object) -> float:
        """The same whatever order the calls come in."""
        return Random(f"{self._seed}:{key}").random()
