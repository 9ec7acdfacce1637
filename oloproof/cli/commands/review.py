"""`oloproof review`: labels cases in the terminal, one at a time."""

import sys
from io import TextIOWrapper
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.context import ProjectContext
    from oloproof.labels.selection import LabelSelection, OutputSelector
    from oloproof.labels.validation import EvaluatorVersion
    from oloproof.labels.view import LabellerView
    from oloproof.screen import Screen
    from oloproof_gatekeeper.policy import ReleasePolicy

_ANSWERS = {word[:n]: word for word in ("pass", "fail", "skip", "quit") for n in (1, 4)}
_PROMPT = "p(ass), f(ail), s(kip) or q(uit), then a note if you like:"


def review(
    run: options.RunReference,
    criterion: options.Criterion,
    by: options.By,
    sample: options.Sample = None,
    seed: options.Seed = None,
    cases: options.Cases = None,
    failures: options.Failures = False,
    against: Annotated[
        str | None, Option(metavar="RUN", help="Label this baseline too, and compare the two.")
    ] = None,
    local: options.Local = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
) -> int:
    """Label cases in the terminal.

    Unless an option selects the cases, it draws a sample, validates the judge, and decides again.
    """
    from oloproof.gate.context import ProjectContext, import_statistics
    from oloproof.gate.delivery import Delivery
    from oloproof.labels.new_labels import labeller
    from oloproof.labels.review_plan import default_selection
    from oloproof.labels.selection import LabelSelection, OutputSelector
    from oloproof.labels.validation import EvaluatorVersion
    from oloproof.screen import Screen
    from oloproof_runner.config.experiment import refuse_subset
    from oloproof_runner.errors import ConfigError

    selection = None
    if failures or (sample, seed, cases) != (None, None, None):
        selection = LabelSelection(sample, seed, options.case_ids(cases), failures)
    context = ProjectContext(config)
    import_statistics()
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(errors="backslashreplace")
    by, screen, labels = labeller(by), Screen(), context.decider.labels
    runs = [context.store.run(reference) for reference in (run, against) if reference is not None]
    if len({stored.run.id for stored in runs}) < len(runs):
        raise ConfigError("--against names the run that is being reviewed")
    for stored in runs if selection is None or selection.is_random else ():
        refuse_subset(stored.run, context.store)
    release_policy = context.policy_for(runs[0].run, policy)
    # Built for every run now, so that a wrong criterion is refused before anyone has labelled.
    judges = [
        EvaluatorVersion(OutputSelector(labels, stored, criterion).evaluator, stored)
        for stored in runs
    ]
    chosen = selection or default_selection(labels, judges[0], release_policy)
    for stored in runs:
        if not _label(OutputSelector(labels, stored, criterion), chosen, by, screen):
            break
    if selection is not None:
        return 0
    _validate(context, judges[0], by, release_policy, screen)
    if len(runs) > 1:
        result = context.decider.decide(runs[0], runs[1], release_policy, "all")
    else:
        result = context.decider.recall(runs[0], release_policy)
    return Delivery(context).deliver(context.decider.with_stale_note(result)).exit_code


def _validate(
    context: "ProjectContext",
    judge: "EvaluatorVersion",
    by: str,
    policy: "ReleasePolicy | None",
    screen: "Screen",
) -> None:
    from oloproof.cli.label_output import next_steps, print_measurements
    from oloproof.labels.records import AuditEntry
    from oloproof.labels.rejudge import Rejudger
    from oloproof.labels.validation import submit
    from oloproof_gatekeeper.vocabulary import Trust

    labels = context.decider.labels
    if judge.trust(labels, policy) in (Trust.DETERMINISTIC, Trust.RETIRED):
        return
    rejudger = Rejudger(
        labels, context.config, context.settings, lambda: context.runner_context, screen.line
    )
    rejudger.rejudge(judge, as_edited=False)
    evidence = submit(labels, judge, AuditEntry(by=by, reason=None))
    state = judge.validation_state(labels, policy)
    print_measurements(evidence, state, screen)
    if state.trust == Trust.VALIDATED:
        screen.line(f"{judge.evaluator.criterion} is VALIDATED.")
    for step in next_steps(context, labels, judge, state, policy):
        screen.lines(step)
    screen.line()


def _label(
    selector: "OutputSelector", selection: "LabelSelection", by: str, screen: "Screen"
) -> bool:
    """Ask for each label and store it at once. Return False if the person quit."""
    from dataclasses import astuple

    from oloproof.cli.label_output import print_label_counts
    from oloproof.labels.new_labels import LabelCounts, NewLabel, record
    from oloproof.labels.review_plan import cases_to_review

    counts, answer = [LabelCounts()], None
    _print_rubric(selector, screen)
    for number, view in enumerate(cases_to_review(selector, selection), 1):
        of = f" of {selection.sample}" if selection.sample else ""
        screen.heading(f"Case {number}{of}: {view.output.scenario_id}")
        _print_case(view, screen, blind=selection.purpose == "measurement")
        answer, note = _ask(screen)
        if answer == "quit":
            break
        if answer != "skip":
            run, passed = selector.stored.run, answer == "pass"
            label = NewLabel(
                run, selector.evaluator, view.output, passed, by, selection.purpose, note
            )
            counts.append(record(selector.label_store, [label]))
    screen.line()
    print_label_counts(LabelCounts(*map(sum, zip(*map(astuple, counts), strict=True))), screen)
    return answer != "quit"


def _print_rubric(selector: "OutputSelector", screen: "Screen") -> None:
    from oloproof.labels.view import instructions

    screen.heading(f"{selector.evaluator.criterion} in {selector.stored.run.id}")
    if rubric := instructions(selector.evaluator):
        screen.lines(rubric, indent=2)


def _print_case(view: "LabellerView", screen: "Screen", *, blind: bool) -> None:
    from oloproof_runner.values import jsontext

    for title, value in view.content.items():
        if value is not None or title == "output":
            screen.line((title, "dim"), indent=2)
            screen.lines(jsontext.as_text(value), indent=4)
    if not blind and (view.output.verdict or view.output.failed):
        verdict = "pass" if view.output.verdict else "fail"
        screen.line(("judge ", "dim"), verdict, f" {view.rationale or ''}".rstrip(), indent=2)


def _ask(screen: "Screen") -> tuple[str, str]:
    while True:
        screen.line(_PROMPT)
        line = sys.stdin.readline()
        word, _, note = " ".join(line.split()).partition(" ")
        if answer := _ANSWERS.get(word.lower()) if line else "quit":
            return answer, note
