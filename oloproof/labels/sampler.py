"""Draws random samples of a run's outputs, in an order that cannot be redrawn."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Sequence

from oloproof.labels.coverage import alias_of
from oloproof.labels.judge_status import full_model_name
from oloproof.labels.records import Draw, VerdictPair
from oloproof.labels.view import Output
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.values import jsontext


def shuffled(outputs: Iterable[Output], seed: int) -> list[Output]:
    """Return one output of each case, in an order that depends only on the cases and the seed."""

    def random_key(name: object) -> bytes:
        return hashlib.sha256(f"{seed}:{name}".encode()).digest()

    by_case = {one.case: one for one in sorted(outputs, key=lambda one: random_key(one.slot))}
    return [by_case[case] for case in sorted(by_case, key=random_key)]


class Sampler:
    """Samples one run. A later draw continues the same order, so nobody can pick a lucky sample."""

    def __init__(
        self, run: Run, judge: EvaluatorRecord, outputs: Sequence[Output], earlier: Iterable[Draw]
    ) -> None:
        """`earlier` holds the criterion's draws, oldest first."""
        self._run, self._judge = run, judge
        self._population = jsontext.digest(sorted(one.digest for one in outputs))
        same = [draw for draw in earlier if draw.population == self._population]
        self.seed = same[0].seed if same else secrets.randbits(32)
        self._reach = max((draw.reach for draw in same if draw.seed == self.seed), default=0)
        own = (
            one for one in same if (one.run_id, one.evaluator_version) == (run.id, judge.version)
        )
        self._drawn = {slot for draw in own for slot in draw.slots}
        self._order = shuffled(outputs, self.seed)
        self._served = {one.served_model for one in outputs if one.verdict is not None}

    def draw(self, size: int, done: Collection[str]) -> tuple[Draw, list[Output]]:
        """Return a draw, to store before anyone sees it, and the next outputs not in `done`."""
        judged = [(n, one) for n, one in enumerate(self._order, 1) if one.verdict is not None]
        wanted = [(n, one) for n, one in judged if one.digest not in done][:size]
        reach = wanted[-1][0] if len(wanted) == size else len(self._order)
        self._reach = max(self._reach, reach)
        new = [one for n, one in judged if n <= self._reach and one.slot not in self._drawn]
        self._drawn.update(one.slot for one in new)
        draw = Draw(
            evaluator_version=self._judge.version,
            project=self._run.project,
            criterion=self._judge.criterion,
            run_id=self._run.id,
            population=self._population,
            seed=self.seed,
            reach=self._reach,
            slots={one.slot: self._pair(one) for one in new},
        )
        return draw, [one for _, one in wanted]

    def _pair(self, one: Output) -> VerdictPair:
        served = full_model_name(one.served_model, self._served)
        return VerdictPair(
            case=one.case,
            pair_key=one.pair_key,
            alias=alias_of(one.scenario_id, one.pair_key) if one.pair_key else "",
            output=one.digest,
            served_model=served,
            judge=bool(one.verdict),
            suite=self._run.suite_digest,
            suite_size=self._judge.n_judged_rows or self._run.n_cases,
        )
