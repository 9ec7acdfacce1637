"""The repeats that a resumed or merged run takes over from the runs that it continues.

The first result of each repeat stands, so running a job again gives no suspect a second chance to
clear. Only a repeat that an outage or a cancellation left without a result gives way to a new call.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.policy import ReleasePolicy, rules_to_repeat
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.cache.earlier import source_of
from oloproof_runner.cache.selection_bias import incidental_repeat_errors, is_judge_outage
from oloproof_runner.config.project import Part
from oloproof_runner.records import CallStatus, JudgmentStatus, Repeat
from oloproof_runner.repeats import results_in
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun


def earlier_repeats(
    store: Store, candidate: Run, baseline: Run | None, part: Part, policy: ReleasePolicy | None
) -> Iterator[Repeat]:
    """Yield the repeats of the runs that the candidate continues, as its own."""
    sources = store.runs_among(candidate.assembly.run_ids if candidate.assembly else ())
    taken: dict[tuple[int, str | None], list[tuple[Repeat, bool]]] = defaultdict(list)
    todays_name = cache(partial(_todays_name, store, baseline))
    for stored in sorted(sources, key=lambda one: (one.run.created_at, one.run.id)):
        run = stored.run
        has_ended = run.completeness == Completeness.COMPLETE and not part.after_outage
        marked = _marked_as_lost(stored, policy)
        for (position, name), calls in groupby(marked, lambda o: (o[0].position, o[0].baseline)):
            kept = taken[position, todays_name(name)]
            kept[:] = [(repeat, is_lost) for repeat, is_lost in kept if not is_lost]
            # A later try holds copies of these results, or made its own without seeing them.
            n_known = len(kept)
            for repeat, is_lost in calls:
                if n_known:
                    n_known -= not is_lost
                elif not is_lost or has_ended or part.is_merge:
                    source = source_of(repeat.reused_from, run, is_merge=part.is_merge)
                    kept.append((replace(repeat, reused_from=source), is_lost))
    for (_, name), kept in taken.items():
        first = max(candidate.replicates, baseline.replicates if name and baseline else 0)
        for replicate, (repeat, _) in enumerate(kept, first):
            yield replace(repeat, baseline=name, replicate=replicate)


def has_lost_repeats(stored: StoredRun, policy: ReleasePolicy | None) -> bool:
    """Whether a resume would make any of the run's repeats again."""
    return any(is_lost for _, is_lost in _marked_as_lost(stored, policy))


def _todays_name(store: Store, baseline: Run | None, run_id: str | None) -> str | None:
    """Return the id of today's baseline if it has the calls of that one, and otherwise `run_id`."""
    if baseline is None or run_id is None:
        return run_id
    if baseline.assembly and run_id in baseline.assembly.run_ids:
        return baseline.id
    # Each job scores a stored baseline's outputs in a run of its own.
    for theirs in (one.run for one in store.runs_among([run_id] if baseline.rescores else [])):
        if (theirs.rescores, theirs.code_versions) == (baseline.rescores, baseline.code_versions):
            return baseline.id
    return run_id


def _marked_as_lost(
    stored: StoredRun, policy: ReleasePolicy | None
) -> Iterator[tuple[Repeat, bool]]:
    """Yield each repeat, and whether it lacks a result for a cause that hides no wrong answer."""
    metrics = {rule.metric for rule in rules_to_repeat(policy)}
    specs = [spec for spec in stored.run.metrics if spec.id in metrics]
    errors_count = any(spec.on_execution_error == "fail" for spec in specs)
    incidental = incidental_repeat_errors(stored) if specs and not errors_count else set()
    for repeat in stored.repeats():
        if repeat.status == CallStatus.OK:
            yield repeat, bool(specs) and _was_left_unjudged(repeat, specs)
        else:
            yield repeat, (repeat.position, repeat.baseline, repeat.replicate) in incidental


def _was_left_unjudged(repeat: Repeat, specs: Sequence[MetricSpec]) -> bool:
    """Whether no rule has a result from it, only because a judge was cut off or unreachable."""
    results = {
        criterion: result
        for criterion, result in results_in(repeat.judgments_json).items()
        if not (result.status == JudgmentStatus.ERROR and is_judge_outage(result.reason))
    }
    all_passed = all(result.passed for result in results.values())
    return all_passed and not any(results.keys() >= set(spec.series) for spec in specs)
