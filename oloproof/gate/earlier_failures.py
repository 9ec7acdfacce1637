"""Finds the rules that another run of the same unchanged system failed.

Without this, a flaky system could be gated again and again until it happened to pass.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from oloproof.decisions.findings import STALE
from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.notes import Note, remark
from oloproof.decisions.records import GateRecord, GateRecords
from oloproof.decisions.result import GateResult, Rules
from oloproof.decisions.run_history import (
    Blocks,
    RunHistory,
    RunSummary,
    base_rule_key,
    commit_of,
    emptied_metrics,
    measure_of,
    rule_key,
)
from oloproof.decisions.store_history import original_run, stored_blocks
from oloproof.gate.provenance import same_code
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import Rule, needs_baseline
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import DecisionState, Reason, ReleaseAction
from oloproof_runner.cache.changes import read_same_variables, system_files
from oloproof_runner.errors import ConfigError, HarnessError, OloproofError
from oloproof_runner.run_record import JobIdentity, Provenance, Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.file_reads import files_read

_REMEDY = (
    "{runs} failed {rules} with the same code, system, suite and evaluators, and another try does "
    "not undo that. Fix the cause, or have the release signed off. If the system changed in a way "
    "that git does not show, {new_version}."
)
_MAX_NAMED = 3


def with_earlier_failures(
    result: GateResult, decider: LocalDecider, histories: Mapping[str, RunHistory]
) -> GateResult:
    """Return the result, decided again with a `failed_before` finding if a new one is due."""
    finding, notes = find_earlier_failures(result, histories)
    result = result.with_notes(notes) if notes else result
    known = [one for one in result.request.findings if one.reason == Reason.FAILED_BEFORE]
    flagged = [rule_id for one in known for rule_id in one.rule_ids or ()]
    # A finding that adds no rule would only void the sign-offs of the one that the run has.
    if finding is None or not (
        new := [one for one in finding.rule_ids or () if one not in flagged]
    ):
        return result
    finding = finding.model_copy(update={"rule_ids": [*flagged, *new]})
    try:
        decider.records.save_finding(result.candidate.run.id, finding)
    except HarnessError:
        # A read-only store must neither stop the decision nor let the run pass.
        return decided_again(result, decider, result.request.rules, [finding])
    return decided_again(result, decider, result.request.rules)


def decided_again(
    result: GateResult, decider: LocalDecider, rules: Rules, unsaved: Sequence[Finding] = ()
) -> GateResult:
    """Decide the same runs by the same policy, with the findings that the store has now."""
    findings = [*unsaved, *(one for one in result.request.findings if one == STALE)]
    again = decider.decide(
        result.candidate, result.baseline, result.request.policy, rules, findings, result.base_terms
    )
    return replace(again, notes=result.notes)


def find_earlier_failures(
    result: GateResult, histories: Mapping[str, RunHistory], *, in_store: bool = True
) -> tuple[Finding | None, list[Note]]:
    """Return a `failed_before` finding if one is due, and a note for each place not searched.

    The store is searched, and so is each history. Their keys name them in the notes.
    Raises HarnessError if nothing was found and one of them gave no answer.
    """
    candidate, store = result.candidate, Store.of_run(result.candidate)
    provenance, rules = candidate.run.provenance, _rules_at_stake(result, store)
    if not ((rules or result.base_terms) and provenance and _same_code(provenance, provenance)):
        return None, []
    of_code = store.runs_of_code(provenance.commit, provenance.tree) if in_store else []
    repeats = [one for one in of_code if _is_repeat(candidate.run, one.run)]
    # Each repeat takes a dozen queries, and usually none of them failed.
    if not (histories or (repeats and GateRecords(store).any_failed([o.run.id for o in repeats]))):
        return None, []
    summaries, changed = _in_store(store, result, repeats, rules)
    notes, unanswered = [], None
    for place, history in histories.items():
        found, errors = _in_history(history, candidate.run, provenance)
        summaries += found
        if errors:
            Screen(sys.stderr).lines(f"Warning: cannot read {place}: {errors[0]}")
            text = f"Earlier failures of this code may have been missed, since {place} could "
            notes.append(remark(text + "not be read. The log says why."))
        # A refusal is no outage: credentials that can only push are allowed.
        if any(isinstance(one, HarnessError) for one in errors):
            unanswered = place
    others = _merged([one for one in summaries if one.run.id not in changed])
    if failures := list(_failures(result, rules, others)):
        return _finding(failures, candidate.run), notes
    if unanswered:
        raise HarnessError(f"Earlier failures of this code could not be looked up in {unanswered}")
    return None, notes


def _rules_at_stake(result: GateResult, store: Store) -> dict[Rule, str]:
    """Return the key of each rule whose decision could take the place of an earlier FAIL.

    An undecided one could, since it may be signed off or become a baseline.
    """
    baseline = original_run(store, result.baseline.run) if result.baseline else None
    emptied = emptied_metrics(result.assessment.metrics)
    return {
        one.rule: rule_key(one.rule, result.candidate.run, baseline)
        for one in (result.verdict.decisions if result.verdict else ())
        if one.state != DecisionState.FAIL
        if one.release_action != ReleaseAction.BLOCK
        or Reason.FAILED_BEFORE in one.reasons
        or not (one.withheld or one.evidence is None or one.rule.metric in emptied)
    }


def _failures(
    result: GateResult, rules: Mapping[Rule, str], newest_first: list[RunSummary]
) -> Iterator[tuple[str, str]]:
    """Yield the run and the rule of each FAIL that has no sign-off, in that run or a later one."""
    run, terms, approved = result.candidate.run, result.base_terms, set[str]()
    for other in newest_first:
        # A pull request counts no earlier sign-off: it may be its author's, or since withdrawn.
        if not (run.provenance and run.provenance.pull_request):
            approved.update(other.blocks.signed_off)
        failed = set(other.blocks.failed) - approved
        for rule, key in rules.items():
            is_alike = measure_of(other.run, rule.metric) == measure_of(run, rule.metric)
            # Errors that count as failures are an outage's doing, and a rerun is the right answer.
            if key in failed and is_alike and rule.metric not in other.emptied:
                yield other.run.id, rule.id
        if terms:
            start = base_rule_key(terms, "")
            for key in sorted(failed.difference(Blocks.of_base(terms, signed_off=False).failed)):
                if key.startswith(start):
                    yield other.run.id, key.removeprefix(start)


def _same_code(ours: Provenance | None, theirs: Provenance | None) -> bool:
    """Whether two runs are of the same code. A CI job edits its checkout alike on every attempt."""
    in_ci = ours and theirs and ours.ci_run and theirs.ci_run
    if ours and theirs and in_ci and ours.dirty and theirs.dirty:
        ours, theirs = (one.model_copy(update={"dirty": False}) for one in (ours, theirs))
    return same_code(ours, theirs)


def _is_repeat(run: Run, other: Run) -> bool:
    """Whether two runs tested the same thing, as far as a redacted record can show."""

    def subject(one: Run) -> object:
        role = one.provenance and one.provenance.role
        return one.project, one.system.identity, one.suite_digest, one.replicates, role, one.subset

    is_same_code = _same_code(run.provenance, other.provenance)
    is_other_entry = _are_matrix_entries(run.job, other.job)
    return (
        other.id != run.id
        and is_same_code
        and not is_other_entry
        and subject(run) == subject(other)
    )


def _are_matrix_entries(one: JobIdentity | None, other: JobIdentity | None) -> bool:
    """Whether two jobs' keys say that they may differ by variables, which no record shows."""
    if not (one and other and one.key and other.key) or one.key == other.key:
        return False
    # The Action's default key holds the job's name, so there another name alone changes the key.
    return one.name == other.name or not (one.attempt and other.attempt)


def _in_store(
    store: Store, result: GateResult, repeats: Sequence[StoredRun], rules: Mapping[Rule, str]
) -> tuple[list[RunSummary], set[str]]:
    """Return a summary of each of the store's repeats, and the ids of those that prove to be none.

    Only the store knows the variables and the files that a system read.
    """
    candidate, summaries, changed = result.candidate, [], set()
    compared = {key for rule, key in rules.items() if needs_baseline(rule)}
    for other in repeats:
        if not _read_the_same(candidate, other):
            changed.add(other.run.id)
        elif records := GateRecords(store).all_of(other.run.id):
            blocks = stored_blocks(store, other.run)
            if result.baseline and _had_other_baselines(store, records, result.baseline):
                failed = [key for key in blocks.failed if key not in compared]
                blocks = blocks.model_copy(update={"failed": failed})
            emptied = emptied_metrics(records[0].assessment.metrics)
            summaries.append(
                RunSummary(run=other.run, address=other.run.id, blocks=blocks, emptied=emptied)
            )
    return summaries, changed


def _had_other_baselines(store: Store, records: Sequence[GateRecord], baseline: StoredRun) -> bool:
    """Whether those gates' baselines all read other values than this one, which has no commit."""
    if commit_of(original_run(store, baseline.run)):
        return False
    theirs = store.runs_among([one.baseline_run_id for one in records if one.baseline_run_id])
    return bool(theirs) and not any(_read_the_same(baseline, one) for one in theirs)


def _read_the_same(one: StoredRun, other: StoredRun) -> bool:
    """Whether two runs agree on all that both read, but for files that they wrote themselves."""
    written, theirs = files_read(one)[1] | files_read(other)[1], dict(system_files(other))
    ours = ((path, was) for path, was in system_files(one) if path not in written)
    same_files = all(theirs.get(path, was) == was for path, was in ours)
    return same_files and read_same_variables(one, other)


def _in_history(
    history: RunHistory, run: Run, provenance: Provenance
) -> tuple[list[RunSummary], list[OloproofError]]:
    """Return a history's repeats of the run, and the errors. One bad bundle hides no other."""
    found, errors = [], list[OloproofError]()
    try:
        for entry in history.entries():
            listed = provenance.model_copy(update={"commit": entry.commit, "tree": entry.tree})
            if entry.run_id == run.id or not _same_code(provenance, listed):
                continue
            try:
                if (summary := history.summary(entry.run_id)) and _is_repeat(run, summary.run):
                    found.append(summary)
            except ConfigError as error:
                errors.append(error)
    except OloproofError as error:
        errors.append(error)
    return found, errors


def _merged(summaries: list[RunSummary]) -> list[RunSummary]:
    """Return one summary for each run, newest first. A sign-off in one place counts in all."""
    by_id: dict[str, RunSummary] = {}
    for summary in summaries:
        known = by_id.get(summary.run.id, summary)
        blocks = Blocks.union([known.blocks, summary.blocks])
        by_id[summary.run.id] = known.model_copy(update={"blocks": blocks})
    return [by_id[run_id] for run_id in sorted(by_id, reverse=True)]


def _finding(failures: list[tuple[str, str]], run: Run) -> Finding:
    run_ids, rule_ids = (list(dict.fromkeys(column)) for column in zip(*failures, strict=True))
    runs = ", ".join(run_ids[:_MAX_NAMED])
    if more := run_ids[_MAX_NAMED:]:
        runs += f" and {len(more):,} more"
    new_version = "say so with --system-version" if run.imported else "change its `version`"
    remedy = _REMEDY.format(runs=runs, rules=", ".join(rule_ids), new_version=new_version)
    return Finding(reason=Reason.FAILED_BEFORE, rule_ids=rule_ids, remedy=remedy)
