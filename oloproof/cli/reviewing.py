"""`review`: labelling in the terminal, one case at a time."""

import sys
from collections.abc import Iterator
from dataclasses import astuple
from io import TextIOWrapper
from pathlib import Path

from oloproof.cli.context import CommandContext, import_statistics
from oloproof.cli.delivering import Delivery
from oloproof.cli.evaluators import act_of, next_steps, print_measures
from oloproof.cli.rejudge import measure_on_earlier_labels
from oloproof.cli.trusting import print_receipt
from oloproof.labels.advice import labels_wanted
from oloproof.labels.new_labels import LabelCounts, NewLabel, record
from oloproof.labels.records import AuditEntry
from oloproof.labels.sampler import LabellerView
from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof.labels.validation import EvaluatorVersion, submit
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError
from oloproof_runner.values import jsontext

_USUAL_SAMPLE, _LARGEST_SAMPLE = 20, 100
_ANSWERS = {word[:n]: word for word in ("pass", "fail", "skip", "quit") for n in (1, 4)}
_PROMPT = "p(ass), f(ail), s(kip) or q(uit), then a note if you like:"


def review_runs(
    context: CommandContext,
    references: list[str],
    criterion: str,
    by: str,
    selection: LabelSelection | None,
    policy_path: Path | None,
) -> int:
    import_statistics()
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(errors="backslashreplace")
    act, screen, ledger = act_of(by, None), Screen(), context.decider.labels
    runs = [context.store.run(reference) for reference in references]
    if len({stored.run.id for stored in runs}) < len(runs):
        raise ConfigError("--against names the run that is being reviewed")
    policy = context.policy_for(runs[0].run, policy_path)
    # Built here only to refuse a wrong criterion before anyone has labelled.
    judges = [
        EvaluatorVersion(OutputSelector(ledger, stored, criterion).evaluator, stored)
        for stored in runs
    ]
    size = min(max(labels_wanted(ledger, judges[0], policy), _USUAL_SAMPLE), _LARGEST_SAMPLE)
    chosen = selection or LabelSelection(sample=size)
    for stored in runs:
        if not _label(OutputSelector(ledger, stored, criterion), chosen, act.by, screen):
            break
    if selection is not None:
        return 0
    _validate(context, judges[0], act, policy, screen)
    if len(runs) > 1:
        result = context.decider.decide(runs[0], runs[1], policy, "all")
    else:
        result = context.decider.recall(runs[0], policy)
    return Delivery(context).deliver(context.decider.with_changes(result)).exit_code


def _validate(
    context: CommandContext,
    judge: EvaluatorVersion,
    act: AuditEntry,
    policy: ReleasePolicy | None,
    screen: Screen,
) -> None:
    ledger = context.decider.labels
    if judge.trust(ledger, policy) in (Trust.DETERMINISTIC, Trust.RETIRED):
        return
    measure_on_earlier_labels(context, ledger, judge, screen, as_edited=False)
    evidence = submit(ledger, judge, act)
    appraisal = judge.appraise(ledger, policy)
    print_measures(evidence, appraisal, screen)
    if appraisal.trust == Trust.VALIDATED:
        screen.line(f"{judge.evaluator.criterion} is VALIDATED.")
    for step in next_steps(context, ledger, judge, appraisal, policy):
        screen.lines(step)
    screen.line()


def _cases(picker: OutputSelector, selection: LabelSelection) -> Iterator[LabellerView]:
    if not selection.is_random:
        yield from picker.show(picker.pick(selection))
        return
    # One at a time, so that quitting leaves only the case on the screen skipped.
    for _ in range(selection.sample or 0):
        if not (drawn := picker.pick(LabelSelection(sample=1))):
            return
        yield from picker.show(picker.to_label(drawn, selection))


def _label(picker: OutputSelector, selection: LabelSelection, by: str, screen: Screen) -> bool:
    """Store each label as it is given. Return False if the person quit."""
    receipts, answer = [LabelCounts()], None
    _print_standard(picker, screen)
    for number, shown in enumerate(_cases(picker, selection), 1):
        of = f" of {selection.sample}" if selection.sample else ""
        screen.heading(f"Case {number}{of}: {shown.output.scenario_id}")
        _print_case(shown, screen, blind=selection.purpose == "measurement")
        answer, note = _ask(screen)
        if answer == "quit":
            break
        if answer != "skip":
            run, passed = picker.stored.run, answer == "pass"
            said = NewLabel(
                run, picker.evaluator, shown.output, passed, by, selection.purpose, note
            )
            receipts.append(record(picker.ledger, [said]))
    screen.line()
    print_receipt(LabelCounts(*map(sum, zip(*map(astuple, receipts), strict=True))), screen)
    return answer != "quit"


def _print_standard(picker: OutputSelector, screen: Screen) -> None:
    screen.heading(f"{picker.evaluator.criterion} in {picker.stored.run.id}")
    options = picker.evaluator.options.get("then", picker.evaluator.options)
    if standard := options.get("rubric_text") or options.get("question"):
        screen.lines(standard.strip(), indent=2)


def _print_case(shown: LabellerView, screen: Screen, *, blind: bool) -> None:
    for title, value in shown.content.items():
        if value is not None or title == "output":
            screen.line((title, "dim"), indent=2)
            screen.lines(jsontext.as_text(value), indent=4)
    if not blind and shown.output.verdict is not None:
        verdict = "pass" if shown.output.verdict else "fail"
        screen.line(("judge ", "dim"), verdict, f" {shown.rationale or ''}".rstrip(), indent=2)


def _ask(screen: Screen) -> tuple[str, str]:
    while True:
        screen.line(_PROMPT)
        line = sys.stdin.readline()
        word, _, note = " ".join(line.split()).partition(" ")
        if answer := _ANSWERS.get(word.lower()) if line else "quit":
            return answer, note
