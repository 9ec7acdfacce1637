"""The workflow of `run --shard`: run one part of the suite, push it, and decide nothing."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from oloproof.decisions.result import GateResult
from oloproof.gate.base_gate import open_base_gate
from oloproof.gate.base_parts import BaseParts
from oloproof.gate.baseline_job import Baseline, BaselineJob
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.baselines import is_python
from oloproof.gate.ci_variables import read_ci_job
from oloproof.gate.context import ProjectContext
from oloproof.gate.continuation import Continuation
from oloproof.gate.delivery import Delivery
from oloproof.gate.earlier_runs import EarlierRun, EarlierRuns
from oloproof.gate.job_identity import is_another_jobs, job_identity
from oloproof.gate.launch import launch, progress_displays, send_spans
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.saved_gates import save_if_incomplete
from oloproof.gate.shards import split
from oloproof.gate.unproven_variables import advice, unproven_variables
from oloproof.reports.headline import why_partial
from oloproof.reports.progress import ProgressEvents
from oloproof.reports.usage import RunUsage, repeat_totals
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.policy import rules_to_repeat
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.cache.earlier import lacks_call_slices
from oloproof_runner.config.project import Part, Project
from oloproof_runner.egress import Egress
from oloproof_runner.engine.call_slices import ruled_call_slices
from oloproof_runner.engine.interface import Reuse
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Shard
from oloproof_runner.run_status import StopReason
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.calls import usage_totals
from oloproof_runner.store.queries.cases import count_errors
from oloproof_runner.systems.kind import AnswerSource

_NO_BASELINE = (
    "Warning: with no baseline, this shard cannot repeat the suspects of a regressions rule. Nor "
    "can a merge against a stored baseline. Give each shard the merge's baseline options."
)


def run_shard(
    context: ProjectContext,
    shard: Shard,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    no_cache: bool,
    max_runtime: float | None,
    merge_command: str,
    job_key: str | None,
) -> int:
    """Run a shard of the candidate and of any baseline that must run. Return the exit code."""
    target = delivery.push
    assert target is not None
    events = ProgressEvents(print_json) if delivery.text_to_stderr else None
    with ExitStack() as run_locks, ExitStack() as stack:
        whole = stack.enter_context(context.project(choice.path))
        _require_mergeable(whole)
        project, shard = split(whole, shard)
        deadline = max_runtime and time.monotonic() + max_runtime
        display = progress_displays(displays := stack.enter_context(ExitStack()))
        # As in a gate, no call comes from the cache: the server behind a URL may have changed.
        reuse = Reuse(calls=False, judgments=not no_cache, confirm_judges=True)
        job = BaselineJob(context, run_locks, deadline, stack, reuse, display, rescores=False)
        base = open_base_gate(choice, project, source, job)
        finder = EarlierRuns(
            context, project, run_locks, deadline, choice.base_commit, job_identity(job_key)
        )
        earlier = _earlier_shards(finder, target, shard)
        continuation, part = Continuation.of(finder, earlier), Part(shard=shard, job=finder.job)
        found = _baseline(project, source, job, part, has_base=base is not None)
        baseline = found.run
        candidate = PlannedRun(project, reuse, events or display("Running"), part=part)
        pipeline = Pipeline(
            context.runner,
            context.decider,
            candidate,
            baseline,
            "all",
            run_locks=run_locks,
            fallback=found.fallback,
        )
        pipeline = continuation.applied_to(context, pipeline)
        launch(pipeline, deadline and deadline - time.monotonic())
        displays.close()
        result = pipeline.decide()
        send_spans(pipeline, result)
        if same := _same_results(result, earlier):
            address: str | None = same.pushes[0].location.address
        else:
            result, address = delivery.push_bundle(result, deadline)
        save_if_incomplete(context, result)
        runs, is_pushed = _runs(result, "Candidate", "Baseline"), address is not None
        if base and is_pushed and all(map(_has_finished, runs.values())):
            parts = BaseParts(
                job,
                project,
                base.base.commit,
                target,
                [target],
                continuation,
                shard,
                same.run.id if same else None,
            )
            # A shard runs a baseline on the base's terms only if it ran one on its own.
            base = replace(base, parts=parts, source=source if baseline else BaselineSource())
            if theirs := base.run_shard(result, baseline):
                runs |= _runs(theirs, "On the base's terms", "Their baseline")
                is_pushed = parts.was_pushed
        is_done = is_pushed and all(map(_has_finished, runs.values()))
        screen = Screen(sys.stderr if events else sys.stdout)
        if rules_to_repeat(project.policy) and not (source.can_run or source.stored):
            screen.lines(_NO_BASELINE)
        screen.lines("\n".join(_summary(runs, address, merge_command, is_pushed=is_pushed)))
    code = ExitCode.NOT_BLOCKED if is_done else ExitCode.INCOMPLETE
    if events:
        run = result.candidate.run
        state = {"status": run.status, "completeness": run.completeness}
        events.emit("run_finished", **state, exit_code=code, shard=str(shard), pushed_to=address)
    return code


def _baseline(
    project: Project, source: BaselineSource, job: BaselineJob, part: Part, *, has_base: bool
) -> Baseline:
    """Return the baseline's shard if it must run, or a stored run if the shard has suspects."""
    repeats = bool(rules_to_repeat(project.policy))
    found = source.for_project(project, job) if source.can_run or repeats else Baseline()
    if not isinstance(found.run, PlannedRun):
        return found if repeats else Baseline()
    if has_base and source.config and is_python(found.run.project):
        return Baseline()  # The merge runs it, to see which files it reads.
    return Baseline(replace(found.run, part=part))


def _require_mergeable(project: Project) -> None:
    """Refuse a project whose shards would lose, by redaction, what the merge needs."""
    # Outside CI the merge may use this store, which has the variables' digests.
    if read_ci_job().url and (names := unproven_variables(project)):
        message = f"the merge could not tell whether every shard had the same value of {names[0]}"
        raise ConfigError(
            Problem(message, key="--shard", suggestion=f"To show it, {advice(names[0])}.")
        )
    if not lacks_call_slices(set(Egress) - set(project.config.egress_to.push)):
        return
    if names := ruled_call_slices(project):
        message = f"a rule reads the slice {names[0]}, whose members only the outputs show"
    elif project.config.system.kind.source is AnswerSource.RECORDING:
        message = "only their outputs show that shards read the same recorded answers"
    else:
        return
    hint = "List raw_outputs and artifacts under `egress:` for `push`, or run the suite whole."
    raise ConfigError(Problem(message, key="--shard", suggestion=hint))


def _earlier_shards(finder: EarlierRuns, address: str, shard: Shard) -> list[EarlierRun]:
    """Return this commit's earlier tries at the shard, and its shards of any other number."""
    return [
        one
        for one in finder.find([address], in_store=True)
        if (theirs := one.run.shard)
        if theirs.count != shard.count or theirs.index == shard.index
        if one.stored or theirs.count != shard.count or not is_another_jobs(one.run, finder.job)
        if not finder.problem(one)
    ]


def _same_results(result: GateResult, earlier: list[EarlierRun]) -> EarlierRun | None:
    """Return the pushed shard that this one only repeated. Left alone, its merge still stands."""
    run, runs = result.candidate.run, _runs(result, "Candidate", "Baseline").values()
    if not run.assembly or any(map(_made_anything, runs)):
        return None
    taken = [one for one in earlier if one.run.id in run.assembly.run_ids]
    # Calls that were made since the last push are not at the address yet.
    while taken and not taken[-1].pushes and (stored := taken[-1].stored):
        if _made_anything(stored):
            break
        taken.pop()
    last = taken[-1] if taken else None
    is_whole = last and (last.run.shard, last.run.stop_reason) == (
        run.shard,
        StopReason.END_OF_SHARD,
    )
    return last if last and is_whole and last.pushes else None


def _made_anything(stored: StoredRun) -> bool:
    """Whether it made a call, a judgment or a repeat of its own."""
    repeats = (one.reused_from is None for one in stored.repeats())
    return any(one.made for one in usage_totals(stored)) or any(repeats)


def _runs(result: GateResult, ours: str, theirs: str) -> dict[str, StoredRun]:
    """Return the shards of a result by their titles. A stored baseline is none."""
    runs = {ours: result.candidate, theirs: result.baseline}
    return {title: stored for title, stored in runs.items() if stored and stored.run.shard}


def _has_finished(stored: StoredRun) -> bool:
    return stored.run.stop_reason == StopReason.END_OF_SHARD


def _summary(
    runs: dict[str, StoredRun], address: str | None, merge_command: str, *, is_pushed: bool
) -> Iterator[str]:
    run = next(iter(runs.values())).run
    assert run.shard is not None
    yield f"Shard {run.shard} has {run.shard.n_cases:,} of {plural(run.n_cases, 'case')}."
    for role, stored in runs.items():
        causes = ", ".join(f"{n:,} {cause}" for cause, n in count_errors(stored).items())
        yield f"{role}: {RunUsage.of(stored).line()}" + (f"; errors: {causes}" if causes else "")
        calls, judgments = repeat_totals(one for one in stored.repeats() if one.baseline)
        if calls.made or calls.reused:
            yield f"  Repeats of the baseline: {RunUsage(calls, judgments, 0).line()}"
    if run.read_uncommitted:
        yield (
            "Warning: its calls read a file that no commit holds, so only this machine can merge "
            "it. Commit the file, or list it in system.code_paths."
        )
    if address:
        yield f"Pushed to {address}"
    if unfinished := [one.run for one in runs.values() if not _has_finished(one)]:
        # When one run stops, the other is only interrupted by it.
        first = min(unfinished, key=lambda one: one.stop_reason == StopReason.INTERRUPTED)
        yield f"It did not finish: {why_partial(first)}. The same command calls only what is left."
    elif not is_pushed:
        yield "It was not pushed. The same command, on this machine, pushes it with no new call."
    else:
        yield f"Nothing is decided. Once every shard is pushed, run: {merge_command}"
