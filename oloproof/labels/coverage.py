"""Which labels speak for a suite: those drawn from a suite that held at least 80% of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from oloproof.labels.records import VerdictPair
from oloproof_gatekeeper.observations import Observations
from oloproof_runner.values import jsontext

LEAST_SHARE = 0.8
_N_CHECKS = 4
# How seldom the check digits of unrelated cases may pass for those of the labelled ones.
_BY_CHANCE = 0.001


def alias_of(scenario_id: str, pair_key: str) -> str:
    """Name a case by a digest of its id, and one check digit of its input and expected value.

    One wrong guess in four at the content has the right digit, so a match confirms none. Over
    several cases the digits still tell two suites apart that use the same ids.
    """
    check = int(jsontext.short_key(pair_key), 16) % _N_CHECKS
    return f"{jsontext.short_key(scenario_id)[:12]}.{check}"


def _id_in(alias: str) -> str:
    return alias.partition(".")[0]


@dataclass
class SuiteCases:
    """The cases of the suite that a run is about."""

    observed: Observations
    read_aliases: Callable[[], Iterable[str]] = tuple
    """Called only for labels that come from a validation file."""

    def covered_by(self, pairs: Iterable[VerdictPair]) -> set[str]:
        """Return the suites, among those that the pairs were drawn from, that cover this one."""
        by_suite: dict[str, dict[str, VerdictPair]] = defaultdict(dict)
        for pair in pairs:
            by_suite[pair.suite][pair.alias or pair.case] = pair
        shares = {suite: self.share(drawn.values()) for suite, drawn in by_suite.items()}
        return {suite for suite, share in shares.items() if round(share, 9) >= LEAST_SHARE}

    def share(self, drawn: Collection[VerdictPair]) -> float:
        """Estimate how much of this suite was in the one that those cases were drawn from."""
        n_present = sum(pair.case in self._keys or pair.pair_key in self._keys for pair in drawn)
        aliases = [pair.alias for pair in drawn if not pair.case]
        size_now = len(self.observed.case_keys)
        size_then = min(pair.suite_size or size_now for pair in drawn)
        return (n_present + self._n_present(aliases)) / len(drawn) * size_then / size_now

    def _n_present(self, aliases: list[str]) -> float:
        """Estimate how many of those cases are here, less the digits that match by chance."""
        n_matching = sum(alias in self._aliases for alias in aliases)
        if n_matching == len(aliases):
            return n_matching
        from oloproof_gatekeeper.intervals import clopper_pearson

        ids = set(map(_id_in, self._aliases))
        n_differing = sum(_id_in(alias) in ids for alias in aliases) - n_matching
        least, _ = clopper_pearson.interval(n_matching, n_differing, 0, _BY_CHANCE)
        return n_matching - n_differing / (_N_CHECKS - 1) if least > 1 / _N_CHECKS else 0

    @cached_property
    def _keys(self) -> set[str]:
        return {*self.observed.case_keys, *(self.observed.pair_keys or ())}

    @cached_property
    def _aliases(self) -> set[str]:
        return set(self.read_aliases())
