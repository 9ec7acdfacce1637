"""Before a validation: has the judge, as the project defines it today, judge the drawn outputs."""

import asyncio
from collections import Counter
from contextlib import closing
from dataclasses import replace

from oloproof.cli.context import CommandContext
from oloproof.labels import carryover
from oloproof.labels.label_store import LabelStore
from oloproof.labels.validation import EvaluatorVersion, versions
from oloproof.reports.figures import plural
from oloproof.screen import Screen
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.config.project import Project, load_config, load_project
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.guest.files import digest_of
from oloproof_runner.records import Judgment, JudgmentStatus
from oloproof_runner.runtime.budget import BudgetSpentError


def measure_on_earlier_labels(
    context: CommandContext,
    ledger: LabelStore,
    judge: EvaluatorVersion,
    screen: Screen,
    *,
    as_edited: bool,
) -> EvaluatorVersion:
    """Return the version that was measured: with `as_edited`, the one in the project's files."""
    if not ledger.draws_on(judge.topic, judge.evaluator.version):
        return judge
    same = _is_as_configured(context, judge)
    is_edited = as_edited and same is False
    if not is_edited:
        _take_stored_verdicts(ledger, judge, screen)
    if is_edited or (same and carryover.pending_cases(ledger, judge)):
        project = load_project(context.config, None, context.settings, environ=None)
        with closing(project.suite):
            judge = asyncio.run(_measure(context, project, ledger, judge, screen, as_edited))
    left = {
        pair.output for draw in carryover.pending(ledger, judge) for pair in draw.slots.values()
    }
    if left:
        screen.line(f"Drawn before, and not judged by this version: {plural(len(left), 'output')}.")
    return judge


def _is_as_configured(context: CommandContext, judge: EvaluatorVersion) -> bool | None:
    """Compare without importing anything. None if the project's file does not define the judge."""
    try:
        config = load_config(context.config, context.settings)
    except ConfigError:
        return None
    ran = judge.evaluator
    today = next((one for one in config.evaluators if one.criterion == ran.criterion), None)
    if today is None or config.project != judge.topic.project:
        return None
    # A run records a Python evaluator's options with those of its decorator.
    options = today.model_dump(mode="json", exclude_unset=today.type == "python")
    root = context.config.parent
    return all(ran.options.get(key) == value for key, value in options.items()) and all(
        digest_of(root / path) == was for path, was in ran.files.items()
    )


def _take_stored_verdicts(ledger: LabelStore, judge: EvaluatorVersion, screen: Screen) -> None:
    verdicts = carryover.stored_verdicts(ledger, judge)
    if verdicts and (count := carryover.keep(ledger, judge, verdicts)):
        screen.line(f"Its runs have judged {plural(count, 'output')} drawn before.")


async def _measure(
    context: CommandContext,
    project: Project,
    ledger: LabelStore,
    judge: EvaluatorVersion,
    screen: Screen,
    as_edited: bool,
) -> EvaluatorVersion:
    async with set_up(project, context.bench) as setup:
        name = judge.evaluator.criterion
        today = next(one for one in setup.describe_run().evaluators if one.criterion == name)
        if today.version != judge.evaluator.version:
            if not as_edited:
                return judge
            rates = {spec.id for spec in setup.project.config.metric_specs() if spec.kind.is_rate}
            if today.trust == Trust.DETERMINISTIC or name not in rates:
                raise ConfigError(f"{name} is not a judge that gives a pass or a fail any more")
            known = {(one.topic, one.evaluator.version): one for one in versions(ledger)}
            judge = known.get((judge.topic, today.version)) or replace(judge, evaluator=today)
        _take_stored_verdicts(ledger, judge, screen)
        await _call_judge(setup, ledger, judge, screen)
    return judge


async def _call_judge(
    setup: RunSetup, ledger: LabelStore, judge: EvaluatorVersion, screen: Screen
) -> None:
    if not (cases := carryover.pending_cases(ledger, judge)):
        return
    name, said = judge.evaluator.criterion, dict[str, Judgment]()
    screen.line(f"Asking {name} about {plural(len(cases), 'output')} drawn before.")
    try:
        await carryover.ask(setup, name, cases, said)
    except BudgetSpentError as error:
        raise HarnessError(f"{error}\n    Run it again: its verdicts so far are kept.") from error
    finally:
        verdicts = {
            digest: (one.passed, one.served_model or "")
            for digest, one in said.items()
            if one.passed is not None
        }
        carryover.keep(ledger, judge, verdicts)
    errors = Counter(one.reason for one in said.values() if one.status == JudgmentStatus.ERROR)
    causes = ", ".join(f"{reason} ({count:,})" for reason, count in errors.most_common())
    if errors and not ledger.pairs(judge.evaluator.version):
        raise HarnessError(f"{name} gave no verdict, so it was not measured: {causes}")
    if errors:
        screen.line(f"No verdict, to be asked again at the next validation: {causes}.")
