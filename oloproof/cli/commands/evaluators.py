"""`oloproof evaluators`: lists evaluators, and validates or retires judges."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.context import ProjectContext
    from oloproof.labels.records import AuditEntry
    from oloproof.labels.validation import EvaluatorVersion
    from oloproof.labels.validation_target import ValidationTarget
    from oloproof.screen import Screen

Reason = Annotated[
    str | None, Option(metavar="TEXT", help="A reason to record in the validation file.")
]
Judge = Annotated[str, Argument(metavar="EVALUATOR", help="A criterion, or a version's id.")]
EvidenceFile = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Also write a file to list under `validations:`."),
]
_SHORT_ID = len("sha256:") + 12

evaluators = Typer(help="List, validate and retire judges.", rich_markup_mode=None)


@evaluators.command("list")
def list_(
    criterion: Annotated[
        str | None, Argument(metavar="CRITERION", help="List only this criterion's versions.")
    ] = None,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """List each evaluator version with its status and the failures it caught, newest first."""
    from oloproof.cli.label_output import caught_text, floor_text
    from oloproof.gate.context import ProjectContext
    from oloproof.labels.validation import versions
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(config)
    labels = _target(context, None).label_store(context.store)
    release_policy = context.policy(policy)
    found = [one for one in versions(labels) if criterion in (None, one.evaluator.criterion)]
    if criterion is not None and not found:
        raise ConfigError(f"no stored run has an evaluator {criterion!r}")
    states = [(one.evaluator, one.validation_state(labels, release_policy)) for one in found]
    if json:
        print_json(
            [
                {
                    "criterion": one.criterion,
                    "kind": one.type,
                    "status": state.trust,
                    "version": one.version,
                    "judge_counts": state.counts.model_dump() if state.status.pairs else None,
                    "highest_floor": state.highest_floor,
                }
                for one, state in states
            ]
        )
    elif states:
        header = "criterion", "kind", "status", "version", "caught", "highest floor"
        rows = [
            (
                one.criterion,
                one.type,
                state.trust,
                one.version[:_SHORT_ID],
                caught_text(state) if state.status.pairs else "",
                floor_text(state),
            )
            for one, state in states
        ]
        Screen().table(header, rows, indent=0)
    else:
        Screen().line("No evaluator has been run yet. To run the suite: oloproof run")


@evaluators.command()
def validate(
    evaluator: Judge,
    by: options.By,
    reason: Reason = None,
    out: EvidenceFile = None,
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    policy: options.Policy = None,
    python: options.Python = None,
) -> None:
    """Measure a judge against the labels of all sampled outputs. Exits 2 if it is not validated."""
    from oloproof.cli.label_output import next_steps, print_measurements
    from oloproof.gate.context import ProjectContext
    from oloproof.labels.rejudge import Rejudger
    from oloproof.labels.validation import find_judge, require_verdicts, submit
    from oloproof.screen import Screen
    from oloproof_gatekeeper.vocabulary import Trust
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(config, python, overrides=overrides)
    screen, entry = Screen(), _audit_entry(by, reason)
    target = _target(context, out)
    labels, release_policy = target.label_store(context.store), context.policy(policy)
    judge = find_judge(labels, evaluator)
    require_verdicts(judge)
    existing, name = target.existing(judge), judge.evaluator.criterion
    rejudger = Rejudger(
        labels, config, context.settings, lambda: context.runner_context, screen.line
    )
    judge = rejudger.rejudge(judge, as_edited=evaluator == name)
    evidence = submit(labels, judge, entry)
    state = judge.validation_state(labels, release_policy)
    print_measurements(evidence, state, screen)
    steps = next_steps(context, labels, judge, state, release_policy)
    if state.trust != Trust.VALIDATED:
        # Otherwise CI would keep trusting the file, although the local labels contradict it.
        if existing and existing.evaluator_version == evidence.evaluator_version:
            target.write(labels, evidence, state.trust)
            _print_written(target, screen)
        raise ConfigError("\n".join([f"{name} is not validated.", *steps]))
    screen.line((f"{name} is VALIDATED", "bold green"), f" ({_short_id(judge)}).")
    if out is None:
        screen.line(
            "This applies only to the local store. For CI, add --out FILE and commit the file."
        )
    else:
        target.write(labels, evidence, Trust.VALIDATED)
        _print_written(target, screen)
    for step in steps:
        screen.lines(step)


@evaluators.command()
def retire(
    evaluator: Judge,
    by: options.By,
    reason: Reason = None,
    out: EvidenceFile = None,
    config: options.Config = options.CONFIG,
) -> None:
    """Retire a judge's version permanently. Its rules then need manual review."""
    from oloproof.gate.context import ProjectContext
    from oloproof.labels.validation import find_judge, submit
    from oloproof.screen import Screen
    from oloproof_gatekeeper.vocabulary import Trust

    context, screen, entry = ProjectContext(config), Screen(), _audit_entry(by, reason)
    target = _target(context, out)
    labels = target.label_store(context.store)
    judge = find_judge(labels, evaluator)
    target.existing(judge)  # refuses another judge's file
    evidence = submit(labels, judge, entry, retire=True)
    screen.line(f"{judge.evaluator.criterion} is RETIRED ({_short_id(judge)}).")
    if out is None:
        screen.line(
            "This applies only to the local store. For CI, add --out with its validation file."
        )
    else:
        target.write(labels, evidence, Trust.RETIRED)
        _print_written(target, screen)


def _audit_entry(by: str, reason: str | None) -> "AuditEntry":
    from oloproof.labels.new_labels import labeller
    from oloproof.labels.records import AuditEntry
    from oloproof_runner.values import jsontext

    return AuditEntry(by=labeller(by), reason=reason and jsontext.storable(reason))


def _target(context: "ProjectContext", out: Path | None) -> "ValidationTarget":
    from oloproof.gate.context import import_statistics
    from oloproof.labels.validation_target import ValidationTarget

    import_statistics()
    if out is not None:
        context.output_guard().check(out, "--out", own_suffixes={".json"})
    return ValidationTarget(out, context.config, context.settings)


def _short_id(judge: "EvaluatorVersion") -> str:
    return judge.evaluator.version[:_SHORT_ID]


def _print_written(target: "ValidationTarget", screen: "Screen") -> None:
    assert target.path is not None
    name = os.path.relpath(target.path, target.config.parent)
    listing = f", and name it in {target.config}: validations: [{name}]"
    screen.line(f"Wrote {target.path}. Commit it{'.' if target.is_listed else listing}")
