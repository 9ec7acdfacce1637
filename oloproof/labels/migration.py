"""Fills in the fields that verdict pairs of format 1 lack, from the runs that are still stored."""

from collections.abc import Iterable, Sequence

from oloproof.labels.coverage import alias_of
from oloproof.labels.records import Draw, ValidationEvidence, VerdictPair
from oloproof_runner.store import Store
from oloproof_runner.store.queries.cases import find_case_identities


def with_aliases(store: Store, pairs: Sequence[VerdictPair]) -> list[VerdictPair]:
    keys = [pair.case for pair in pairs if not pair.alias]
    if not (rows := find_case_identities(store, keys)):
        return list(pairs)
    names = {
        key: {"alias": alias_of(scenario_id, pair_key), "pair_key": pair_key}
        for key, scenario_id, pair_key in rows
    }
    return [pair.model_copy(update=names.get(pair.case)) for pair in pairs]


def migrated_draws(store: Store, draws: list[Draw]) -> list[Draw]:
    """Fill in old draws. If a draw's run was deleted, its suite's size is assumed unchanged."""
    old = [draw for draw in draws if not all(pair.suite for pair in draw.slots.values())]
    if not old:
        return draws
    runs = {one.run.id: one.run for one in store.runs_among({draw.run_id for draw in old})}
    pairs = [pair for draw in old for pair in draw.slots.values()]
    named = dict(zip(pairs, with_aliases(store, pairs), strict=True))

    def complete(draw: Draw) -> Draw:
        slots = {slot: named.get(pair, pair) for slot, pair in draw.slots.items()}
        if not (run := runs.get(draw.run_id)):
            return draw.model_copy(update={"slots": slots})
        suite = {"suite": run.suite_digest, "suite_size": run.n_cases}
        slots = {slot: pair.model_copy(update=suite) for slot, pair in slots.items()}
        criteria = {one.version: one.criterion for one in run.evaluators}
        criterion = draw.criterion or criteria.get(draw.evaluator_version, "")
        return draw.model_copy(
            update={"slots": slots, "project": run.project, "criterion": criterion}
        )

    return list(map(complete, draws))


def with_suites(evidence: ValidationEvidence, draws: Iterable[Draw]) -> ValidationEvidence:
    """Fill in the evidence's old pairs from the draws that have the same outputs."""
    drawn = {pair.output: pair for draw in draws for pair in draw.slots.values()}
    added_fields = {"pair_key", "alias", "suite", "suite_size"}
    pairs = [
        pair.model_copy(update=drawn[pair.output].model_dump(include=added_fields))
        if not pair.suite and pair.output in drawn
        else pair
        for pair in evidence.pairs
    ]
    return evidence.model_copy(update={"pairs": pairs})
