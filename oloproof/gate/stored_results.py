"""Finds a stored run or comparison, and decides it again for display or export."""

from contextlib import suppress
from itertools import count
from pathlib import Path

from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.gate.context import ProjectContext
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.store import NoSuchRunError, StoredRun

_NOT_GATED = Note(
    kind=NoteKind.NOT_GATED, text="No gate decided this run, so today's policy is applied."
)


def find_subject(context: ProjectContext, reference: str) -> StoredRun | GateRecord:
    """Return the run, or else the comparison, that a reference names."""
    try:
        return context.store.run(reference)
    except NoSuchRunError:
        context.refuse_result_file(Path(reference))
        if record := context.decider.records.comparison(reference):
            return record
        raise


def find_reported(context: ProjectContext, reference: str) -> StoredRun | GateRecord:
    """Like `find_subject`, but `latest` after `diagnose` is the run that was diagnosed."""
    found = find_subject(context, reference)
    return diagnosed_if_latest(context, found, reference) if isinstance(found, StoredRun) else found


def diagnosed_if_latest(
    context: ProjectContext, found: StoredRun, reference: str | None
) -> StoredRun:
    """Return the run that a reference found, or for `latest` the run that it diagnoses."""
    if reference == "latest" and found.run.diagnoses:
        return context.store.run(found.run.diagnoses)
    return found


def find_gated(context: ProjectContext, reference: str) -> StoredRun | GateRecord:
    """Like `find_reported`, but `latest` also skips the parts of the suite that were run since."""
    found = find_reported(context, reference)
    with suppress(NoSuchRunError):
        for age in count(1) if reference == "latest" else ():
            if not (isinstance(found, StoredRun) and found.run.has_selected_cases):
                break
            found = context.store.run(f"latest~{age}")
    return found


def find_comparison(context: ProjectContext, reference: str) -> GateRecord:
    if record := context.decider.records.comparison(reference):
        return record
    hint = "`oloproof compare` makes one, and prints its id."
    raise ConfigError(Problem(f"no comparison {reference!r}", suggestion=hint))


def result_of(
    context: ProjectContext, subject: StoredRun | GateRecord, policy: Path | None
) -> GateResult:
    """Decide it with the baseline of its gate, and that gate's policy unless `policy` is given.

    A complete run that was never gated is decided by the project's current policy.
    """
    if isinstance(subject, StoredRun):
        stored, record = subject, context.decider.records.gate_to_report(subject.run.id)
    else:
        stored, record = context.store.run(subject.run_id), subject
    chosen = context.policy_for(stored.run, policy) if policy else None
    is_settled = policy or (record and (record.policy or record.cut_short))
    if not is_settled and stored.run.completeness == "COMPLETE":
        with suppress(ConfigError):
            chosen = context.policy_for(stored.run, None)
    if record:
        return context.decider.decide_again(record, chosen)
    # Its gate may have crashed, and may have used another policy or a baseline.
    notes = [_NOT_GATED] if chosen and not policy else []
    return context.decider.recall(stored, chosen).with_notes(notes)
