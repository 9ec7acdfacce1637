"""The checks that a gate makes once it has a verdict, and before it delivers that."""

import time
from dataclasses import replace

from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.notes import NoteKind, remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import RunHistory, compared_metrics, emptied_metrics
from oloproof.gate.delivery import Delivery
from oloproof.gate.earlier_failures import decided_again, with_earlier_failures
from oloproof.gate.saved_gates import try_to_save
from oloproof_runner.errors import HarnessError
from oloproof_runner.run_record import Run

# A run that used all of --max-runtime still gets this long to look for earlier failures.
_MIN_SEARCH_S = 5


def with_final_checks(result: GateResult, delivery: Delivery, deadline: float | None) -> GateResult:
    """Return the result, or a new decision of it if a check found something, which is saved."""
    if result.verdict is None or result.cut_short:
        return result
    decider = delivery.context.decider
    checked = as_first_run(result, decider)
    try:
        histories = _histories(result.candidate.run, delivery, deadline)
        checked = with_earlier_failures(checked, decider, histories)
    except HarnessError as error:
        checked = replace(checked, undelivered=(*checked.undelivered, f"{error}."))
    if checked is not result and not result.noted(NoteKind.STALE):
        try_to_save(delivery.context, GateRecord.of(checked))
    return checked


def as_first_run(result: GateResult, decider: LocalDecider) -> GateResult:
    """Put the comparison rules back if a first run has turned out unfit to be a baseline.

    Otherwise every later run could be the first too, and no comparison would ever be made.
    """
    provenance, compared = result.candidate.run.provenance, compared_metrics(result.request.policy)
    if not (result.noted(NoteKind.FIRST_RUN) and compared):
        return result
    if not set(compared).isdisjoint(emptied_metrics(result.assessment.metrics)):
        why = "it lost too many cases to errors"
    elif provenance and provenance.dirty:
        why = "it used files that differ from its commit"
    else:
        return result
    notes = [note for note in result.notes if note.kind != NoteKind.FIRST_RUN]
    notes.append(remark(f"This run cannot be the project's first baseline, since {why}."))
    return decided_again(replace(result, notes=tuple(notes)), decider, "all")


def _histories(run: Run, delivery: Delivery, deadline: float | None) -> dict[str, RunHistory]:
    """Return the places besides the store that may hold an earlier FAIL, by name."""
    until = deadline and max(deadline, time.monotonic() + _MIN_SEARCH_S)
    histories: dict[str, RunHistory] = {}
    places = {
        delivery.continued_from: "the earlier runs' address",
        delivery.push: "the push target",
    }
    for address in filter(None, places):
        from oloproof.bundles.catalog import Catalog

        histories[places[address]] = Catalog(address, run.project, until)
    if delivery.workspace:
        histories["the workspace"] = delivery.workspace.history(run, until)
    return histories
