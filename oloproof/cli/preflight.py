"""Tries one case through the same engine as a run, and keeps nothing."""

import asyncio
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from oloproof.cli.context import CommandContext
from oloproof.cli.estimating import outlook_lines
from oloproof.reports.case_list import judgment_text
from oloproof.reports.cases import truncate
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.config.project import Project
from oloproof_runner.engine.execution import Engine, TooManyErrorsError
from oloproof_runner.engine.interface import Listener
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import Execution, Judgment, JudgmentStatus, Record
from oloproof_runner.telemetry import spans
from oloproof_runner.values import jsontext

Json = dict[str, Any]


def preflight(
    context: CommandContext, policy: Path | None, case_id: str | None, *, call: bool, as_json: bool
) -> int:
    with context.project(policy) as project:
        position = _position(project, case_id)
        setup, records = asyncio.run(_try(context, project, [position] if call else []))
        config = setup.project.config.model_copy(update={"replicates": project.config.replicates})
        decidable = outlook_lines(context, replace(setup.project, config=config), setup)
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
        said = execution.error_message or _withheld("its message is withheld")
        problems.append(f"the call ended in {execution.error_kind}: {said}")
    record = setup.system.record
    document: Json = {
        "type": "preflight",
        "ok": not problems,
        "exit_code": ExitCode.REFUSED if problems else ExitCode.NOT_BLOCKED,
        "system": f"{record.kind} {record.name}",
        "call": _call(execution),
        "evaluators": [
            {"criterion": one.criterion, "type": one.type, **_judged(judgments.get(one.criterion))}
            for one in config.evaluators
        ],
        "hashed": sorted(record.files),
        "decidable": decidable,
        "problems": problems,
    }
    if as_json:
        print_json(document)
    else:
        _print(document, len(project.suite), Screen())
    return int(document["exit_code"])


def _withheld(words: str | None) -> str:
    return f"{words} (--include-content prints more)"


def _position(project: Project, case_id: str | None) -> int:
    for position, scenario in enumerate(project.suite):
        if case_id in (None, scenario.id):
            return position
    raise ConfigError(Problem(f"the dataset has no case {case_id!r}", key="--case"))


async def _try(
    context: CommandContext, project: Project, positions: list[int]
) -> tuple[RunSetup, list[Record]]:
    records: list[Record] = []
    once = project.config.model_copy(update={"replicates": 1, "budget": None})
    async with set_up(replace(project, config=once), context.bench) as setup:
        engine = Engine(setup, spans.step("check", {}), records.extend, Listener())
        with suppress(TooManyErrorsError):
            await engine.advance(positions)
    return setup, records


def _call(execution: Execution | None) -> Json:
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


def _judged(judgment: Judgment | None) -> Json:
    if judgment is None:
        return {"status": "skipped", "detail": "not tried"}
    status = {True: "pass", False: "fail", None: judgment.status.lower()}[judgment.passed]
    return {"status": status, "detail": judgment_text(judgment)}


def _print(document: Json, n_cases: int, screen: Screen) -> None:
    screen.line(f"The files are sound: {n_cases:,} cases for the {document['system']}.")
    if files := ", ".join(document["hashed"]):
        screen.line(f"Its results are reused until one of these changes: {truncate(files)}")
    if document["call"]["answered"]:
        answer = document["call"]["output_preview"] or "(--include-content prints it)"
        screen.line(f"On case {document['call']['case_id']} it answered {answer}")
        for one in document["evaluators"]:
            screen.line(f"{one['criterion']} ({one['type']}): {one['detail']}", indent=2)
    for line in document["decidable"]:
        screen.line(line)
    for problem in document["problems"]:
        screen.line(("Problem: ", "bold red"), problem)
    if document["ok"]:
        screen.line(("Ready.", "bold green"), " Next: oloproof gate")
