"""`oloproof inspect`: shows a stored run, comparison or diagnosis."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.decisions.records import GateRecord
    from oloproof.decisions.result import GateResult
    from oloproof.diagnosis.model import Diagnosis
    from oloproof_runner.store import Store

_CASES_IN_RUN_REPORT = 5


def inspect(
    subject: Annotated[
        str, Argument(metavar="ID", help="A run, comparison or diagnosis.")
    ] = "latest",
    failures: Annotated[
        bool, Option("--failures", help="List the cases that failed, then those that errored.")
    ] = False,
    case: Annotated[
        str | None, Option(metavar="ID", help="Show one case, with its attempts and spans.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="List at most N cases.")] = 50,
    show_judge: Annotated[bool, Option("--show-judge", help="List judges' reasons too.")] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """Show a stored run or comparison. Exits 0 whatever its verdict."""
    from oloproof.decisions.records import GateRecord
    from oloproof.diagnosis.model import find_diagnosis
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.stored_results import find_subject, result_of
    from oloproof.reports.case_list import print_failures
    from oloproof.screen import Screen
    from oloproof_runner.errors import ConfigError
    from oloproof_runner.store import NoSuchRunError

    context = ProjectContext(config)
    try:
        found = find_subject(context, subject)
    except NoSuchRunError:
        if not (diagnosis := find_diagnosis(context.store, subject)):
            raise
        _print_diagnosis(context.store, diagnosis, case, limit, json)
        return
    if json and (failures or case is not None):
        raise ConfigError("--json shows a whole run; `oloproof export` writes its cases as JSON")
    if isinstance(found, GateRecord):
        if case is not None:
            _print_case(context.store, [found.run_id, found.baseline_run_id], case)
        else:
            _print_result(result_of(context, found, policy), found, limit, json)
    elif case is not None:
        _print_case(context.store, [found.run.id], case)
    elif failures:
        print_failures(found, limit, show_judge, Screen())
    else:
        _print_result(result_of(context, found, policy), None, _CASES_IN_RUN_REPORT, json)


def _print_result(
    result: "GateResult", comparison: "GateRecord | None", n_cases: int, as_json: bool
) -> None:
    from oloproof.decisions.notes import remark
    from oloproof.reports.builder import build_report
    from oloproof.reports.cases import EVERYTHING
    from oloproof.reports.json_output import comparison_json, inspect_json
    from oloproof.reports.terminal import print_report
    from oloproof.screen import Screen
    from oloproof.stdout import print_json

    if not as_json:
        if parent := result.candidate.run.diagnoses:
            note = remark(f"`diagnose` made this run from the failed cases of {parent}.")
            result = result.with_notes([note])
        print_report(build_report(result, EVERYTHING, n_cases=n_cases), Screen())
    elif comparison:
        print_json(comparison_json(result, comparison))
    else:
        print_json(inspect_json(result, redecided=result.verdict is not None))


def _print_case(store: "Store", run_ids: list[str | None], case: str) -> None:
    from oloproof.reports.case_list import print_case
    from oloproof.screen import Screen

    for stored in [store.run(run_id) for run_id in run_ids if run_id]:
        print_case(stored, case, Screen())


def _print_diagnosis(
    store: "Store", diagnosis: "Diagnosis", case: str | None, limit: int, as_json: bool
) -> None:
    from oloproof.diagnosis.terminal import print_cases, print_diagnosis
    from oloproof.screen import Screen
    from oloproof.stdout import print_json

    if as_json:
        print_json(diagnosis.model_dump(mode="json"))
    elif case is not None:
        for run_id in (diagnosis.parent_run_id, *(one.run_id for one in diagnosis.child_runs)):
            _print_case(store, [run_id], case)
    else:
        print_diagnosis(diagnosis, Screen())
        print_cases(diagnosis, limit, Screen())
