"""`gate --merge`: chooses the shards of this commit, and says which are missing."""

from collections.abc import Iterator, Sequence

from oloproof.decisions.notes import remark
from oloproof.decisions.run_history import commit_of
from oloproof.gate.complete_runs import CompleteRun
from oloproof.gate.continuation import Continuation
from oloproof.gate.earlier_runs import EarlierRun, EarlierRuns
from oloproof.gate.job_identity import ADVICE, are_of_several_jobs
from oloproof.reports.headline import why_partial
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Run
from oloproof_runner.run_status import StopReason

_MAX_NAMED = 8


def find_to_merge(finder: EarlierRuns, address: str, push: str | None) -> Continuation:
    """Return the shards under an address, or the run that an earlier merge made of them."""
    found = [one for one in finder.find([address], in_store=False) if one.run.shard]
    problems = {one.run.id: finder.problem(one) for one in found}
    usable = [one for one in found if not problems[one.run.id]]
    if not usable:
        raise _no_shards(finder, address, found, problems)
    if are_of_several_jobs(one.run for one in usable):
        message = "has one shard from two jobs, whose systems may differ"
        raise ConfigError(Problem(message, address, suggestion=ADVICE))
    versions = usable[-1].run.code_versions
    shards = [one for one in usable if one.run.code_versions == versions]
    for one in usable:
        if one.run.code_versions != versions:
            problems[one.run.id] = "ran another system or other evaluators than the newest shard"
    count, missing = fewest_missing([one.run for one in shards])
    continuation = Continuation.of(finder, shards)
    if not missing and (merged := _earlier_merge(finder, [address, push or address], shards)):
        continuation.complete = CompleteRun(*finder.load(merged), merged.documents)
    continuation.is_merge, continuation.has_every_shard = True, not missing
    continuation.is_proven = all(map(finder.is_proven, shards))
    lines = [f"Merged from {plural(count, 'shard')}."]
    if missing:
        others = [(one.run, problems[one.run.id]) for one in found]
        others += ((run, _of_commit(run)) for run in reversed([*finder.other_shards(address)]))
        lines = list(_missing_lines(count, missing, others))
    if finder.provenance.commit is None:
        lines.append("There is no commit, so only `system.version` tells servers' builds apart.")
    continuation.notes += map(remark, lines)
    return continuation


def fewest_missing(runs: Sequence[Run]) -> tuple[int, list[int]]:
    """Return the newest number of shards that all finished, or else the newest and its gaps."""
    finished = {str(one.shard) for one in runs if one.stop_reason == StopReason.END_OF_SHARD}
    counts = dict.fromkeys(one.shard.count for one in reversed(runs) if one.shard)
    gaps = [(n, [k for k in range(1, n + 1) if f"{k}/{n}" not in finished]) for n in counts]
    return next((one for one in gaps if not one[1]), gaps[0])


def _earlier_merge(
    finder: EarlierRuns, addresses: Sequence[str], shards: Sequence[EarlierRun]
) -> EarlierRun | None:
    """Return the complete run of these same shards, so that what was found on it still holds."""
    ids = {one.run.id for one in shards}
    for one in reversed(finder.find(list(dict.fromkeys(addresses)), in_store=True)):
        run = one.run
        is_of_them = run.assembly and set(run.assembly.run_ids) == ids
        is_whole = is_of_them and run.completeness == Completeness.COMPLETE
        if is_whole and finder.is_proven(one) and not finder.problem(one):
            return one
    return None


def _missing_lines(
    count: int, missing: Sequence[int], others: Sequence[tuple[Run, str | None]]
) -> Iterator[str]:
    for index in missing[:_MAX_NAMED]:
        name = f"{index}/{count}"
        same = [(run, why) for run, why in others if str(run.shard) == name]
        if usable := [run for run, why in same if not why]:
            yield f"Shard {name} did not finish: {why_partial(usable[-1])}."
        elif same:
            run, why = max(same, key=lambda one: one[0].created_at)
            yield f"Shard {name} is missing. {run.id} does not count, since it {why}."
        else:
            yield f"Shard {name} is missing."
    if more := len(missing[_MAX_NAMED:]):
        yield f"So are {more:,} more."
    counts = {run.shard.count for run, why in others if run.shard and not why} - {count}
    if counts:
        yield f"Shards of {min(counts)} cannot stand in for shards of {count}."


def _of_commit(run: Run) -> str:
    commit = commit_of(run)
    return f"is of another commit, {commit[:7]}" if commit else "names no commit"


def _no_shards(
    finder: EarlierRuns, address: str, found: Sequence[EarlierRun], problems: dict[str, str | None]
) -> ConfigError:
    commit, name = finder.provenance.commit, finder.project.config.project
    message = f"has no usable shard of the project {name!r}"
    message += f" at commit {commit[:7]}" if commit else ""
    if found:
        message += f": the newest {problems[found[-1].run.id]}"
    elif other := next(finder.other_shards(address), None):
        message += f": the newest {_of_commit(other)}"
    hint = f"Run each shard from this checkout: oloproof run --shard K/N --push {address}"
    return ConfigError(Problem(message, address, suggestion=hint))
