"""What `evaluators` does, once its options are read."""

import math
import os
from pathlib import Path

from oloproof.cli.context import CommandContext, import_statistics
from oloproof.cli.rejudge import measure_on_earlier_labels
from oloproof.cli.trusting import command, export_command, validate_command
from oloproof.labels import advice, validation_files
from oloproof.labels.judge_status import JudgeStatus, model_names
from oloproof.labels.label_store import LabelStore
from oloproof.labels.new_labels import labeller
from oloproof.labels.records import AuditEntry, ValidationEvidence
from oloproof.labels.validation import (
    EvaluatorVersion,
    ValidationState,
    find_judge,
    submit,
    versions,
)
from oloproof.reports.figures import plural
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.config.project import load_policy
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.values import jsontext

_SHORT_ID = len("sha256:") + 12


def act_of(by: str, reason: str | None) -> AuditEntry:
    return AuditEntry(by=labeller(by), reason=reason and jsontext.storable(reason))


def list_evaluators(
    context: CommandContext, criterion: str | None, policy: Path | None, as_json: bool
) -> None:
    ledger, bars = _ledger(context, None), _policy(context, policy)
    found = [one for one in versions(ledger) if criterion in (None, one.evaluator.criterion)]
    if criterion is not None and not found:
        raise ConfigError(f"no stored run has an evaluator {criterion!r}")
    appraised = [(one.evaluator, one.appraise(ledger, bars)) for one in found]
    if as_json:
        print_json(
            [
                {
                    "criterion": one.criterion,
                    "kind": one.type,
                    "status": appraisal.trust,
                    "version": one.version,
                    "judge_counts": dict(appraisal.counts) if appraisal.standing.pairs else None,
                    "highest_floor": appraisal.highest_floor,
                }
                for one, appraisal in appraised
            ]
        )
    elif appraised:
        header = "criterion", "kind", "status", "version", "caught", "highest floor"
        rows = [
            (
                one.criterion,
                one.type,
                appraisal.trust,
                one.version[:_SHORT_ID],
                _caught(appraisal) if appraisal.standing.pairs else "",
                _floor(appraisal),
            )
            for one, appraisal in appraised
        ]
        Screen().table(header, rows, indent=0)
    else:
        Screen().line("No evaluator has been run yet. `oloproof run` runs them.")


def validate_judge(
    context: CommandContext, reference: str, act: AuditEntry, policy: Path | None, out: Path | None
) -> None:
    ledger, bars, screen = _ledger(context, out), _policy(context, policy), Screen()
    judge = find_judge(ledger, reference)
    held, name = _to_be_replaced(context, judge, out), judge.evaluator.criterion
    judge = measure_on_earlier_labels(context, ledger, judge, screen, as_edited=reference == name)
    evidence = submit(ledger, judge, act)
    appraisal = judge.appraise(ledger, bars)
    print_measures(evidence, appraisal, screen)
    steps = next_steps(context, ledger, judge, appraisal, bars)
    if appraisal.trust != Trust.VALIDATED:
        # Otherwise CI would go on trusting the file, against the labels that are known here.
        if out and held and held.evaluator_version == evidence.evaluator_version:
            validation_files.write_evidence(out, ledger.redacted(evidence), appraisal.trust)
            _say_written(context, out, screen)
        raise ConfigError("\n".join([f"{name} is not validated.", *steps]))
    screen.line((f"{name} is VALIDATED", "bold green"), f" ({_short(judge)}).")
    if out is None:
        screen.line("That holds in this store. For CI, add --out FILE and commit the file.")
    else:
        validation_files.write_evidence(out, ledger.redacted(evidence), Trust.VALIDATED)
        _say_written(context, out, screen)
    for step in steps:
        screen.lines(step)


def retire_judge(
    context: CommandContext, reference: str, act: AuditEntry, out: Path | None
) -> None:
    ledger, screen = _ledger(context, out), Screen()
    judge = find_judge(ledger, reference)
    _to_be_replaced(context, judge, out)
    evidence = submit(ledger, judge, act, retire=True)
    screen.line(f"{judge.evaluator.criterion} is RETIRED ({_short(judge)}).")
    if out is None:
        screen.line("That holds in this store. For CI, add --out with its validation file.")
    else:
        validation_files.write_evidence(out, ledger.redacted(evidence), Trust.RETIRED)
        _say_written(context, out, screen)


def next_steps(
    context: CommandContext,
    ledger: LabelStore,
    judge: EvaluatorVersion,
    appraisal: ValidationState,
    policy: ReleasePolicy | None,
) -> list[str]:
    """Say what the judge lacks to decide its rules, with the commands that would supply it."""
    if appraisal.trust == Trust.VALIDATED:
        found = advice.to_measure_misses(ledger, judge, appraisal, policy)
    else:
        found = advice.to_validate(ledger, judge, appraisal)
    name = judge.evaluator.criterion
    commands = [command(context, "run")] if found.needs_run else []
    commands += (export_command(context, name, *sample) for sample in found.samples.items())
    steps = [*found.lines, *(f"    {one}" for one in commands)]
    if commands:
        steps.append(f"Import the labels, then run: {validate_command(context, name)}")
    return steps


def print_measures(
    evidence: ValidationEvidence, appraisal: ValidationState, screen: Screen
) -> None:
    _print_standing(appraisal.standing, screen)
    if appraisal.standing.pairs:
        counts = appraisal.counts
        screen.line(
            f"It caught {_caught(appraisal)} labelled failures, and passed "
            f"{counts.n_good_passed:,} of {counts.n_good:,} good outputs."
        )
    if floor := _floor(appraisal):
        cases = plural(appraisal.n_cases or 0, "case")
        screen.line(f"The highest floor that it could pass on {cases} is {floor}.")
    if evidence.versions_tried > 1:
        screen.line(
            f"{evidence.versions_tried:,} versions have been tried on these labels. A rubric that "
            "was tuned on them looks better than it is: label a fresh sample to check it."
        )


def _caught(appraisal: ValidationState) -> str:
    return f"{appraisal.counts.n_bad_caught:,} of {appraisal.counts.n_bad:,}"


def _floor(appraisal: ValidationState) -> str:
    """Rounded down, so that a rule with the floor that is shown can pass."""
    floor = appraisal.highest_floor
    return "" if floor is None else f"{math.floor(floor * 1000) / 1000:.1%}"


def _print_standing(standing: JudgeStatus, screen: Screen) -> None:
    for model, found in standing.measured.items():
        screen.line(
            f"Served by {model_names([model])}: {plural(found.n_labels, 'label')}, "
            f"{found.n_skipped:,} skipped. The judge passed {found.false_passes:,} that people "
            f"failed, and failed {found.false_failures:,} that they passed."
        )
        for title, measure, sign, side in (
            ("agreement", found.agreement, "", "at least"),
            ("bias", found.bias, "+", "within"),
        ):
            if measure.estimate is not None:
                ends = f"[{measure.interval.lower:{sign}.1%}, {measure.interval.upper:{sign}.1%}]"
                met = "shown" if measure.met else "not shown"
                bar = "no bar" if measure.bar is None else f"{side} {measure.bar:.1%}: {met}"
                screen.line(f"{title} {measure.estimate:{sign}.1%} {ends}, {bar}", indent=2)


def _short(judge: EvaluatorVersion) -> str:
    return judge.evaluator.version[:_SHORT_ID]


def _policy(context: CommandContext, named: Path | None) -> ReleasePolicy | None:
    path = context.policy_path(named)
    return load_policy(path, context.settings) if path else None


def _listed(context: CommandContext) -> dict[str, Path]:
    return {
        os.path.realpath(p): p for p in validation_files.listed_in(context.config, context.settings)
    }


def _ledger(context: CommandContext, out: Path | None) -> LabelStore:
    """The file that is to be written may be absent. If it is there, its pairs still count."""
    import_statistics()
    paths = _listed(context)
    if out is not None:
        context.output_guard().check(out, "--out", own_suffixes={".json"})
        paths.pop(os.path.realpath(out), None)
        paths |= {os.path.realpath(out): out} if out.exists() else {}
    return LabelStore(context.store, validation_files.read_all(paths.values(), context.settings))


def _to_be_replaced(
    context: CommandContext, judge: EvaluatorVersion, out: Path | None
) -> ValidationEvidence | None:
    """Return what the file holds. Another judge's is refused."""
    if out is None or not out.exists():
        return None
    held = validation_files.read_evidence(out, context.settings)
    if held.criterion != judge.evaluator.criterion:
        advice = "Give each judge a file of its own."
        message = f"holds the evidence of {held.criterion!r}"
        raise ConfigError(Problem(message, str(out), suggestion=advice))
    return held


def _say_written(context: CommandContext, out: Path, screen: Screen) -> None:
    name = os.path.relpath(out, context.config.parent)
    listing = f", and name it in {context.config}: validations: [{name}]"
    is_listed = os.path.realpath(out) in _listed(context)
    screen.line(f"Wrote {out}. Commit it{'.' if is_listed else listing}")
