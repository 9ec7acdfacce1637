"""What has blocked a run in this machine's store. A bundle takes it along."""

from oloproof.decisions.records import GateRecord, GateRecords
from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import Blocks
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store


def blocks_of_result(result: GateResult) -> Blocks:
    """Return the blocks of a result, and of its candidate's other gates."""
    run, store = result.candidate.run, Store.of_run(result.candidate)
    baseline = original_run(store, result.baseline.run) if result.baseline else None
    last = Blocks.of(result.verdict, run, baseline, signed_off=result.signed_off)
    on_base = Blocks.of_base(result.base_terms, signed_off=result.signed_off)
    return Blocks.union([stored_blocks(store, run), last, on_base])


def stored_blocks(store: Store, run: Run) -> Blocks:
    records = GateRecords(store)
    gates = list(filter(None, [*records.all_of(run.id), records.gate_to_report(run.id)]))
    signed_off = any(one.signed_off for one in gates)
    on_base = Blocks.of_base(records.base_terms_of(run.id), signed_off=signed_off)
    return Blocks.union([on_base, *(_blocks_of_record(store, run, one) for one in gates)])


def original_run(store: Store, run: Run) -> Run:
    """Return the run whose outputs this one scored again, or else this one."""
    found = store.runs_among([run.rescores]) if run.rescores else []
    return found[0].run if found else run


def _blocks_of_record(store: Store, run: Run, record: GateRecord) -> Blocks:
    found = store.runs_among([record.baseline_run_id]) if record.baseline_run_id else []
    baseline = original_run(store, found[0].run) if found else None
    return Blocks.of(record.assessment.verdict, run, baseline, signed_off=record.signed_off)
