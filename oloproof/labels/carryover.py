"""Carries sampled outputs over to a new version of a judge, or to a new served model.

Every sampled output carries over, labelled or skipped. Only the judge's first verdict on it counts.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from oloproof.labels.judge_status import full_model_name
from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import Draw
from oloproof.labels.validation import EvaluatorVersion, recent_runs
from oloproof.labels.view import outputs_among, view_of
from oloproof_runner.engine.scoring import Scorer
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import Judgment

Verdict = tuple[bool, str]
"""Whether it passed, and the served model."""


def pending(label_store: LabelStore, judge: EvaluatorVersion) -> list[Draw]:
    """Return the draws, reduced to the outputs that this version has yet to judge."""
    version, served = judge.evaluator.version, judge.served_models()
    draws = label_store.draws_on(judge.task, version)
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
    """Whether a model is one of `served`. Either may name a cascade by its first stage alone."""
    return not served or any(
        full_model_name(model, [other]) == full_model_name(other, [model]) for other in served
    )


def store_verdicts(
    label_store: LabelStore, judge: EvaluatorVersion, verdicts: Mapping[str, Verdict]
) -> int:
    """Store verdicts, keyed by their outputs' digests. Return how many outputs were new."""
    version, new = judge.evaluator.version, set()
    known = {(pair.suite, pair.output, pair.served_model) for pair in label_store.pairs(version)}
    served = {*judge.served_models(), *(model for _, model in verdicts.values())}
    served.update(model for _, _, model in known)
    for draw in pending(label_store, judge):
        slots = {}
        for slot, pair in draw.slots.items():
            if pair.output in verdicts:
                passed, model = verdicts[pair.output]
                model = full_model_name(model, served)
                if (pair.suite, pair.output, model) not in known:
                    slots[slot] = pair.model_copy(update={"judge": passed, "served_model": model})
                    new.add(pair.output)
        label_store.add_draw(draw.model_copy(update={"evaluator_version": version, "slots": slots}))
    return len(new)


def stored_verdicts(label_store: LabelStore, judge: EvaluatorVersion) -> dict[str, Verdict]:
    """Return the version's verdicts on pending outputs in its stored runs. The earliest counts."""
    pairs = [pair for draw in pending(label_store, judge) for pair in draw.slots.values()]
    evaluator, served = judge.evaluator, judge.served_models()
    runs = recent_runs(label_store.store, judge.task) if pairs else []
    return {
        output.digest: (output.verdict, output.served_model)
        for stored in runs
        if evaluator.version in {one.version for one in stored.run.evaluators}
        for output in outputs_among(stored, evaluator, pairs)
        if output.verdict is not None and _is_among(output.served_model, served)
    }


def pending_cases(label_store: LabelStore, judge: EvaluatorVersion) -> dict[str, Case]:
    """Return the pending outputs that are still stored, by their digests."""
    wanted: dict[str, dict[int, str]] = defaultdict(dict)
    for draw in pending(label_store, judge):
        wanted[draw.run_id] |= {slot: pair.output for slot, pair in draw.slots.items()}
    return dict(_cases(label_store, judge, wanted))


def _cases(
    label_store: LabelStore, judge: EvaluatorVersion, wanted: Mapping[str, Mapping[int, str]]
) -> Iterator[tuple[str, Case]]:
    for stored in label_store.store.runs_among(wanted):
        run, digests = stored.run, wanted[stored.run.id]
        for result in stored.results(dict.fromkeys(slot // run.replicates for slot in digests)):
            slot = result.case.position * run.replicates + result.replicate
            if slot not in digests or result.execution is None:
                continue
            # A judge of another type may read more of a case than its labeller was shown.
            if view_of(run, result, judge.evaluator).output.digest == digests[slot]:
                yield digests[slot], Case.of(result.scenario, result.execution)


async def judge_cases(
    setup: RunSetup, criterion: str, cases: Mapping[str, Case], results: dict[str, Judgment]
) -> None:
    """Judge the cases. Each goes into `results` as it ends, so that an interruption loses none."""
    evaluators = [one for one in setup.evaluators if one.evaluator.criterion == criterion]
    scorer, remaining = Scorer(evaluators, setup.environment, None), iter(cases.items())

    async def work() -> None:
        for digest, case in remaining:
            judgments: list[Judgment] = []
            await scorer.judge(case, case, judgments)
            results[digest] = judgments[0]

    workers = (work() for _ in range(setup.project.config.concurrency.judge))
    for error in await asyncio.gather(*workers, return_exceptions=True):
        if error is not None:
            raise error
