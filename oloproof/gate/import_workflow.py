"""The workflows of `gate --from`, `import` and `scores import`."""

import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import Rules
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery
from oloproof.gate.imports import ImportRequest, store_runs
from oloproof.gate.job_identity import job_identity
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.result_files import differ_from_commit, require_results_of_commit
from oloproof.gate.saved_gates import try_to_save
from oloproof.gate.workflow import gate_stored_run
from oloproof.importers.runs import ImportedRun
from oloproof.reports.json_output import comparison_json, inspect_json
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.config.project import POLICY_NAME
from oloproof_runner.errors import ConfigError, Problem

_LATEST = re.compile(r"latest(?:~([0-9]{1,8}))?")


def gate_files(
    context: ProjectContext,
    request: ImportRequest,
    runs: Sequence[ImportedRun],
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    rules: Rules = "all",
    max_runtime: float | None = None,
) -> int:
    """Store the runs, decide the rules, and return the exit code."""
    for side in runs:
        refuse_as_evidence(side.run)
    if context.policy_for(runs[0].run, choice.path) is None:
        raise ConfigError(_no_policy(context, request))
    if choice.base_commit:
        folder = context.config.absolute().parent
        require_results_of_commit(request.files, folder)
        is_edited = differ_from_commit(request.baseline_files, folder, choice.base_commit)
        choice = replace(choice, edits_baseline=is_edited)
    with ExitStack() as run_locks:
        job, has_stored = job_identity(source.job_key), source.stored is not None
        candidate, baseline = store_runs(context, runs, run_locks, job, has_stored)
        if baseline:
            source = replace(source, stored=baseline.run.id)
        elif latest := _LATEST.fullmatch(source.stored or ""):
            # It was named before the candidate became the latest run.
            source = replace(source, stored=f"latest~{int(latest[1] or 0) + 1}")
        return gate_stored_run(
            context, candidate.run.id, source, choice, delivery, rules, False, max_runtime
        )


def measure_files(context: ProjectContext, runs: Sequence[ImportedRun], delivery: Delivery) -> int:
    """Store the runs, and print their metrics and any differences. No rule is decided."""
    with ExitStack() as run_locks:
        candidate, baseline = store_runs(context, runs, run_locks)
        result = context.decider.decide(
            candidate, baseline, None, "comparison" if baseline else "run"
        )
        record = GateRecord.of(result)
        if baseline:
            try_to_save(context, record)
        return delivery.deliver(
            result,
            lambda one: (
                comparison_json(one, record) if baseline else inspect_json(one, redecided=False)
            ),
        ).exit_code


def _no_policy(context: ProjectContext, request: ImportRequest) -> Problem:
    declared, words = request.declared, [str(one) for one in request.files]
    options = {
        "--baseline-from": request.baseline_files,
        "--format": [request.format],
        "--select": [request.select],
        "--baseline-select": [request.baseline_select],
        "--deterministic": declared.deterministic,
        "--score-range": [f"{name}={low},{high}" for name, (low, high) in declared.ranges.items()],
        "--pass-at": [f"{name}={mark}" for name, mark in declared.pass_at.items()],
    }
    for option, values in options.items():
        words += (word for one in values if one is not None for word in (option, str(one)))
    default, config = str(context.config.parent / POLICY_NAME), context.config_option
    what = "comparison" if request.has_baseline else "metrics"
    advice = (
        f"For the {what} alone: oloproof import {shlex.join(words)}{config}\n"
        f"    Then, for a first policy: oloproof plan --suggest{config} > {shlex.quote(default)}"
    )
    return Problem("there is no policy to gate on", default, suggestion=advice)
