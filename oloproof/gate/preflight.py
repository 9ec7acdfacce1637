"""Checks a project by trying one case through the same engine as a run. Stores nothing."""

import asyncio
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oloproof.gate.context import ProjectContext
from oloproof.gate.estimates import outlook_lines, suite_outlook
from oloproof.reports.case_list import judgment_text
from oloproof.reports.failure_reasons import MAX_REASON_LENGTH, stored_reason
from oloproof.reports.repeated_inputs import repeated_inputs_note
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.config.project import Project
from oloproof_runner.engine.execution import Engine, TooManyErrorsError
from oloproof_runner.engine.interface import Listener
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import Execution, Judgment, JudgmentStatus, Record
from oloproof_runner.runtime.budget import Budget
from oloproof_runner.store.queries.inputs import count_inputs
from oloproof_runner.telemetry import spans
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import truncate

Json = dict[str, Any]


@dataclass(frozen=True)
class Preflight:
    document: Json
    """What `check --json` prints, redacted for standard output."""
    n_cases: int


def preflight(
    context: ProjectContext, policy: Path | None, case_id: str | None, *, call: bool
) -> Preflight:
    with context.project(policy) as project:
        position = _position(project, case_id)
        setup, records = asyncio.run(_try_cases(context, project, [position] if call else []))
        config = setup.project.config
        outlook = suite_outlook(context, setup.project, setup)
        inputs = count_inputs(project.suite)
    allowed = context.printable(sys.stdout)
    records = [redact(record, allowed) for record in records]
    execution = next((record for record in records if isinstance(record, Execution)), None)
    judgments = {record.criterion: record for record in records if isinstance(record, Judgment)}
    problems = [
        f"{name} cannot read the answer: {judgment.error_message or _withheld(judgment.reason)}"
        for name, judgment in judgments.items()
        if judgment.status == JudgmentStatus.ERROR
    ]
    if execution and execution.error_kind:
        message = execution.error_message or _withheld("its message is withheld")
        problems.append(f"the call ended in {execution.error_kind}: {message}")
    record = setup.system.record
    document: Json = {
        "type": "preflight",
        "ok": not problems,
        "exit_code": ExitCode.REFUSED if problems else ExitCode.NOT_BLOCKED,
        "system": f"{record.kind} {record.name}",
        "call": _call_json(execution),
        "evaluators": [
            {
                "criterion": one.criterion,
                "type": one.type,
                **_judgment_json(judgments.get(one.criterion)),
            }
            for one in config.evaluators
        ],
        "hashed": sorted(record.files),
        "decidable": outlook_lines(outlook),
        "n_distinct_inputs": inputs.n_distinct,
        "notes": [note] if (note := repeated_inputs_note(inputs)) else [],
        "problems": problems,
    }
    return Preflight(document, len(project.suite))


def _withheld(text: str | None) -> str:
    return f"{text} (--include-content prints more)"


def _position(project: Project, case_id: str | None) -> int:
    for position, scenario in enumerate(project.suite):
        if case_id in (None, scenario.id):
            return position
    raise ConfigError(Problem(f"the dataset has no case {case_id!r}", key="--case"))


async def _try_cases(
    context: ProjectContext, project: Project, positions: list[int]
) -> tuple[RunSetup, list[Record]]:
    records: list[Record] = []
    # The trial is never cut short, but shows a cost that `budget.usd` could not see.
    own = project.config.budget
    budget = Budget(usd=sys.float_info.max) if own and own.requires_costs else None
    unlimited = project.config.model_copy(update={"budget": budget})
    async with set_up(replace(project, config=unlimited), context.runner_context) as setup:
        once = setup.project.config.model_copy(update={"replicates": 1})
        trial = replace(setup, project=replace(setup.project, config=once))
        engine = Engine(trial, spans.start("check", {}), records.extend, Listener())
        with suppress(TooManyErrorsError):
            await engine.advance(positions)
    return setup, records


def _call_json(execution: Execution | None) -> Json:
    if execution is None:
        nothing = dict.fromkeys(["case_id", "error", "output_preview"])
        return {"called": False, "answered": False, **nothing}
    output = execution.output
    return {
        "called": True,
        "case_id": execution.scenario_id,
        "answered": execution.error_kind is None,
        "error": execution.error_message or execution.error_kind,
        "output_fields": sorted(output) if isinstance(output, dict) else [],
        "output_preview": execution.output_json and truncate(jsontext.readable(output)),
    }


def _judgment_json(judgment: Judgment | None) -> Json:
    if judgment is None:
        return {"status": "skipped", "detail": "not tried"}
    status = {True: "pass", False: "fail", None: judgment.status.lower()}[judgment.passed]
    parts = judgment_text(judgment), truncate(stored_reason(judgment), MAX_REASON_LENGTH)
    return {"status": status, "detail": ": ".join(filter(None, parts))}
