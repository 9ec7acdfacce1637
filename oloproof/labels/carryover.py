"""Measures a judge on the outputs that were drawn for its other versions, or other models.

Every drawn output carries over, labelled or skipped, and the judge's first verdict on it stands.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from oloproof.labels.judge_status import lineup
from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import Draw
from oloproof.labels.sampler import outputs_among, shown_in
from oloproof.labels.validation import EvaluatorVersion, recent_runs
from oloproof_runner.engine.scoring import Scorer
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import Judgment

Verdict = tuple[bool, str]
"""Whether it passed, and the served model."""


def pending(ledger: LabelStore, judge: EvaluatorVersion) -> list[Draw]:
    """Return the draws, cut down to the outputs that this version has yet to judge."""
    version, served = judge.evaluator.version, judge.served_models()
    draws = ledger.draws_on(judge.topic, version)
    seen = {
        (pair.suite, pair.output)
        for draw in draws
        for pair in draw.slots.values()
        if draw.evaluator_version == version and _is_among(pair.served_model, served)
    }
    found = []
    for draw in draws:
        slots = {n: pair for n, pair in draw.slots.items() if (pair.suite, pair.output) not in seen}
        seen.update((pair.suite, pair.output) for pair in slots.values())
        if slots:
            found.append(draw.model_copy(update={"slots": slots}))
    return found


def _is_among(model: str, served: Collection[str]) -> bool:
    """A cascade may be named by its first stage alone, on either side."""
    return not served or any(lineup(model, [other]) == lineup(other, [model]) for other in served)


def keep(ledger: LabelStore, judge: EvaluatorVersion, verdicts: Mapping[str, Verdict]) -> int:
    """Record verdicts, given by their outputs' digests. Return how many outputs were new."""
    version, new = judge.evaluator.version, set()
    known = {(pair.suite, pair.output, pair.served_model) for pair in ledger.pairs(version)}
    served = {*judge.served_models(), *(model for _, model in verdicts.values())}
    served.update(model for _, _, model in known)
    for draw in pending(ledger, judge):
        slots = {}
        for slot, pair in draw.slots.items():
            if pair.output in verdicts:
                passed, model = verdicts[pair.output]
                model = lineup(model, served)
                if (pair.suite, pair.output, model) not in known:
                    slots[slot] = pair.model_copy(update={"judge": passed, "served_model": model})
                    new.add(pair.output)
        ledger.add_draw(draw.model_copy(update={"evaluator_version": version, "slots": slots}))
    return len(new)


def stored_verdicts(ledger: LabelStore, judge: EvaluatorVersion) -> dict[str, Verdict]:
    """Return what the version said of pending outputs in its own runs. The earliest stands."""
    pairs = [pair for draw in pending(ledger, judge) for pair in draw.slots.values()]
    evaluator, served = judge.evaluator, judge.served_models()
    runs = recent_runs(ledger.store, judge.topic) if pairs else []
    return {
        output.digest: (output.verdict, output.served_model)
        for stored in runs
        if evaluator.version in {one.version for one in stored.run.evaluators}
        for output in outputs_among(stored, evaluator, pairs)
        if output.verdict is not None and _is_among(output.served_model, served)
    }


def pending_cases(ledger: LabelStore, judge: EvaluatorVersion) -> dict[str, Case]:
    """Return the pending outputs that are still stored, by their digests."""
    wanted: dict[str, dict[int, str]] = defaultdict(dict)
    for draw in pending(ledger, judge):
        wanted[draw.run_id] |= {slot: pair.output for slot, pair in draw.slots.items()}
    return dict(_cases(ledger, judge, wanted))


def _cases(
    ledger: LabelStore, judge: EvaluatorVersion, wanted: Mapping[str, Mapping[int, str]]
) -> Iterator[tuple[str, Case]]:
    for stored in ledger.store.runs_among(wanted):
        run, digests = stored.run, wanted[stored.run.id]
        for result in stored.results(dict.fromkeys(slot // run.replicates for slot in digests)):
            slot = result.case.position * run.replicates + result.replicate
            if slot not in digests or result.execution is None:
                continue
            # A judge of another type may read more of a case than its labeller was shown.
            if shown_in(run, result, judge.evaluator).output.digest == digests[slot]:
                yield digests[slot], Case.of(result.scenario, result.execution)


async def ask(
    setup: RunSetup, criterion: str, cases: Mapping[str, Case], said: dict[str, Judgment]
) -> None:
    """Add each judgment to `said` as it is made, so that an interruption loses none."""
    members = [one for one in setup.evaluators if one.evaluator.criterion == criterion]
    panel, waiting = Scorer(members, setup.environment, None), iter(cases.items())

    async def work() -> None:
        for digest, case in waiting:
            judgments: list[Judgment] = []
            await panel.judge(case, case, judgments)
            said[digest] = judgments[0]

    workers = (work() for _ in range(setup.project.config.concurrency.judge))
    for outcome in await asyncio.gather(*workers, return_exceptions=True):
        if outcome is not None:
            raise outcome
