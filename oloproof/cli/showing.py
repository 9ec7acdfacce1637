"""What `inspect` and `runs` print."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oloproof.cli.context import CommandContext
from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.diagnosis.model import Diagnosis, find_diagnosis
from oloproof.diagnosis.terminal import print_cases, print_diagnosis
from oloproof.reports import case_list
from oloproof.reports.builder import EVERYTHING, build_report
from oloproof.reports.json_output import comparison_json, inspect_json
from oloproof.reports.terminal import print_report
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import NoSuchRunError, StoredRun

_NOT_GATED = Note(
    kind=NoteKind.NOT_GATED, text="No gate decided this run, so today's policy is applied."
)


@dataclass(frozen=True)
class CaseFilter:
    failures: bool
    case: str | None
    limit: int
    show_judge: bool


def find_subject(context: CommandContext, reference: str) -> StoredRun | GateRecord:
    """Return the run, or else the comparison, that a reference names."""
    try:
        return context.store.run(reference)
    except NoSuchRunError:
        if record := context.decider.records.comparison(reference):
            return record
        raise


def outcome_of(
    context: CommandContext, subject: StoredRun | GateRecord, policy: Path | None
) -> GateResult:
    """Decide on its gate's terms. A whole run that was never gated takes today's policy."""
    if isinstance(subject, StoredRun):
        stored, record = subject, context.decider.records.to_repeat(subject.run.id)
    else:
        stored, record = context.store.run(subject.run_id), subject
    chosen = context.policy_for(stored.run, policy) if policy else None
    is_settled = policy or (record and (record.policy or record.cut_short))
    if not is_settled and stored.run.completeness == "COMPLETE":
        with suppress(ConfigError):
            chosen = context.policy_for(stored.run, None)
    if record:
        return context.decider.decide_on(record, chosen)
    # Its gate may have died, and have had another policy or a baseline.
    notes = [_NOT_GATED] if chosen and not policy else []
    return context.decider.recall(stored, chosen).with_notes(notes)


def show(
    context: CommandContext,
    reference: str,
    policy: Path | None,
    selection: CaseFilter,
    as_json: bool,
) -> None:
    try:
        subject, screen = find_subject(context, reference), Screen()
    except NoSuchRunError:
        if not (diagnosis := find_diagnosis(context.store, reference)):
            raise
        _show_diagnosis(context, diagnosis, selection, as_json)
        return
    if as_json and (selection.failures or selection.case is not None):
        raise ConfigError("--json shows a whole run; `oloproof export` writes its cases as JSON")
    if selection.case is not None:
        ids = [subject.run_id, subject.baseline_run_id] if isinstance(subject, GateRecord) else []
        runs = (
            [subject]
            if isinstance(subject, StoredRun)
            else [context.store.run(i) for i in ids if i]
        )
        for stored in runs:
            case_list.print_case(stored, selection.case, screen)
    elif selection.failures and isinstance(subject, StoredRun):
        case_list.print_failures(subject, selection.limit, selection.show_judge, screen)
    elif not as_json:
        n_cases = selection.limit if isinstance(subject, GateRecord) else 5
        result = outcome_of(context, subject, policy)
        if parent := result.candidate.run.diagnoses:
            made = remark(f"`diagnose` made this run from the failed cases of {parent}.")
            result = result.with_notes([made])
        print_report(build_report(result, EVERYTHING, n_cases=n_cases), screen)
    elif isinstance(subject, GateRecord):
        print_json(comparison_json(outcome_of(context, subject, policy), subject))
    else:
        outcome = outcome_of(context, subject, policy)
        print_json(inspect_json(outcome, redecided=outcome.verdict is not None))


def _show_diagnosis(
    context: CommandContext, diagnosis: Diagnosis, selection: CaseFilter, as_json: bool
) -> None:
    if as_json:
        print_json(diagnosis.model_dump(mode="json"))
    elif selection.case is not None:
        for run_id in (diagnosis.parent_run_id, *(one.run_id for one in diagnosis.child_runs)):
            case_list.print_case(context.store.run(run_id), selection.case, Screen())
    else:
        print_diagnosis(diagnosis, Screen())
        print_cases(diagnosis, selection.limit, Screen())


def list_runs(context: CommandContext, limit: int, as_json: bool) -> None:
    runs = [stored.run for stored in context.store.runs(limit)]
    recorded = context.store.documents("verdict", run_ids=[run.id for run in runs])
    verdicts = {terms["run_id"]: terms["assessment"]["verdict"] or {} for terms in recorded}
    rows = [
        {
            "run_id": run.id,
            "created_at": run.created_at.isoformat(),
            "project": run.project,
            "system": run.system.name,
            "cases": run.n_cases,
            "status": run.status,
            "completeness": run.completeness,
            "release_action": verdicts.get(run.id, {}).get("release_action"),
            "exit_code": verdicts.get(run.id, {}).get("exit_code"),
        }
        for run in runs
    ]
    if as_json:
        print_json(rows)
    elif not rows:
        Screen().line("No runs yet. `oloproof gate` makes one.")
    else:
        fetched = context.store.fetched_ids()
        ours = (run.id for run in runs if run.id not in fetched)
        names = {run_id: f"latest~{age}" if age else "latest" for age, run_id in enumerate(ours)}
        header = ["", "run", "started (UTC)", "system", "cases", "status", "", "release"]
        cells = (
            [
                names.get(run.id, "fetched"),
                run.id,
                f"{run.created_at:%Y-%m-%d %H:%M}",
                run.system.name,
                f"{run.n_cases:,}",
                run.status,
                run.completeness,
                verdicts.get(run.id, {}).get(
                    "release_action", "diagnosis" if run.diagnoses else "no gate"
                ),
            ]
            for run in runs
        )
        Screen().table(header, cells, indent=0)
