"""Decides which labels count for a suite: those sampled from one with 80% of its cases."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from oloproof.labels.records import VerdictPair
from oloproof_gatekeeper.observations import Observations
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.values import jsontext

_MIN_SHARE = 0.8
COVERAGE_RULE = (
    f"Labels count for a suite only if {_MIN_SHARE:.0%} of its cases were in the suite that they "
    "were sampled from."
)
_N_CHECK_DIGITS = 4
# The accepted chance that unrelated cases' check digits are mistaken for the labelled ones'.
_FALSE_MATCH_ALPHA = 0.001


def alias_of(scenario_id: str, pair_key: str) -> str:
    """Return a case's public name: a digest of its id, and a check digit of its content.

    One in four wrong guesses at the input and expected value has the right digit, so a match
    confirms no guess. Over several cases, the digits still distinguish suites with the same ids.
    """
    check = int(jsontext.short_key(pair_key), 16) % _N_CHECK_DIGITS
    return f"{jsontext.short_key(scenario_id)[:12]}.{check}"


def _id_in(alias: str) -> str:
    return alias.partition(".")[0]


@dataclass
class SuiteCases:
    """The cases of a run's suite, to compare with the cases that were labelled."""

    observed: Observations
    read_aliases: Callable[[], Iterable[str]] = tuple
    """Called only for labels that come from a validation file."""
    n_judged: int | None = None
    """How many of the cases the judge is asked about, if not all. Samples hold only those."""

    def judged_by(self, judge: EvaluatorRecord) -> "SuiteCases":
        return replace(self, n_judged=judge.n_judged_rows) if judge.n_judged_rows else self

    def covered_by(self, pairs: Iterable[VerdictPair]) -> set[str]:
        """Return the suites, among those that the pairs were drawn from, that cover this one."""
        by_suite: dict[str, dict[str, VerdictPair]] = defaultdict(dict)
        for pair in pairs:
            by_suite[pair.suite][pair.alias or pair.case] = pair
        shares = {suite: self.share(drawn.values()) for suite, drawn in by_suite.items()}
        return {suite for suite, share in shares.items() if round(share, 9) >= _MIN_SHARE}

    def share(self, drawn: Collection[VerdictPair]) -> float:
        """Estimate how much of this suite was in the one that those cases were drawn from."""
        n_present = sum(pair.case in self._keys or pair.pair_key in self._keys for pair in drawn)
        aliases = [pair.alias for pair in drawn if not pair.case]
        size_now = self.n_judged or len(self.observed.case_keys)
        size_then = min(pair.suite_size or size_now for pair in drawn)
        return (n_present + self._n_present(aliases)) / len(drawn) * size_then / size_now

    def _n_present(self, aliases: list[str]) -> float:
        """Estimate how many of the aliased cases are in this suite, less the chance matches."""
        n_matching = sum(alias in self._aliases for alias in aliases)
        if n_matching == len(aliases):
            return n_matching
        from oloproof_gatekeeper.intervals import clopper_pearson

        ids = set(map(_id_in, self._aliases))
        n_differing = sum(_id_in(alias) in ids for alias in aliases) - n_matching
        lower, _ = clopper_pearson.interval(n_matching, n_differing, 0, _FALSE_MATCH_ALPHA)
        return (
            n_matching - n_differing / (_N_CHECK_DIGITS - 1) if lower > 1 / _N_CHECK_DIGITS else 0
        )

    @cached_property
    def _keys(self) -> set[str]:
        return {*self.observed.case_keys, *(self.observed.pair_keys or ())}

    @cached_property
    def _aliases(self) -> set[str]:
        return set(self.read_aliases())
