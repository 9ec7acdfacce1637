"""Prints label counts, judges' measurements and next steps, for the commands about labels."""

import math
import shlex

from oloproof.gate.context import ProjectContext
from oloproof.labels import advice
from oloproof.labels.judge_status import JudgeStatus, model_names
from oloproof.labels.label_store import LabelStore
from oloproof.labels.new_labels import LabelCounts
from oloproof.labels.records import ValidationEvidence
from oloproof.labels.validation import EvaluatorVersion, ValidationState
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Trust


def command_line(context: ProjectContext, *words: object) -> str:
    """Return an `oloproof` command for the same project, quoted for a shell."""
    return shlex.join(map(str, ("oloproof", *words))) + context.config_option


def validate_command(context: ProjectContext, criterion: str) -> str:
    return command_line(context, "evaluators", "validate", criterion, "--by", "NAME")


def export_command(context: ProjectContext, criterion: str, run: str, size: int) -> str:
    return command_line(
        context, "labels", "export", run, "--criterion", criterion, "--sample", size
    )


def print_label_counts(counts: LabelCounts, screen: Screen) -> None:
    stored = counts.measuring + counts.undrawn + counts.second_opinions + counts.chosen
    screen.line(f"Stored {plural(stored, 'label')}.")
    for number, meaning in (
        (counts.measuring, "On randomly sampled cases, which measure the judge"),
        (counts.undrawn, "On outputs that will measure the judge once they are sampled"),
        (counts.second_opinions, "On outputs already labelled, where the first label counts"),
        (counts.chosen, "On selected cases, which do not measure the judge"),
        (counts.repeated, "Already stored"),
    ):
        if number:
            screen.line(f"{meaning}: {number:,}", indent=2)


def next_steps(
    context: ProjectContext,
    labels: LabelStore,
    judge: EvaluatorVersion,
    state: ValidationState,
    policy: ReleasePolicy | None,
) -> list[str]:
    """Return what the judge still needs to decide its rules, with the commands to run."""
    if state.trust == Trust.VALIDATED:
        needed = advice.to_measure_misses(labels, judge, state, policy)
    else:
        needed = advice.to_validate(labels, judge, state)
    name = judge.evaluator.criterion
    commands = [command_line(context, "run")] if needed.needs_run else []
    commands += (export_command(context, name, *sample) for sample in needed.samples.items())
    steps = [*needed.lines, *(f"    {one}" for one in commands)]
    if commands:
        steps.append(f"Import the labels, then run: {validate_command(context, name)}")
    return steps


def print_measurements(
    evidence: ValidationEvidence, state: ValidationState, screen: Screen
) -> None:
    _print_status(state.status, screen)
    if state.status.pairs:
        counts = state.counts
        screen.line(
            f"It caught {caught_text(state)} labelled failures, and passed "
            f"{counts.n_good_passed:,} of {counts.n_good:,} good outputs."
        )
    if floor := floor_text(state):
        cases = plural(state.n_cases or 0, "case")
        screen.line(f"The highest floor that it could pass on {cases} is {floor}.")
    if evidence.versions_tried > 1:
        screen.line(
            f"{evidence.versions_tried:,} versions have been tried on these labels. A rubric that "
            "was tuned on them looks better than it is: label a fresh sample to check it."
        )


def caught_text(state: ValidationState) -> str:
    return f"{state.counts.n_bad_caught:,} of {state.counts.n_bad:,}"


def floor_text(state: ValidationState) -> str:
    """Format the highest floor, rounded down so that a rule with the printed value can pass."""
    floor = state.highest_floor
    return "" if floor is None else f"{math.floor(floor * 1000) / 1000:.1%}"


def _print_status(status: JudgeStatus, screen: Screen) -> None:
    for model, measured in status.measured.items():
        screen.line(
            f"Served by {model_names([model])}: {plural(measured.n_labels, 'label')}, "
            f"{measured.n_skipped:,} skipped. The judge passed {measured.false_passes:,} that "
            f"people failed, and failed {measured.false_failures:,} that they passed."
        )
        for title, measure, sign, side in (
            ("agreement", measured.agreement, "", "at least"),
            ("bias", measured.bias, "+", "within"),
        ):
            if measure.estimate is not None:
                ends = f"[{measure.interval.lower:{sign}.1%}, {measure.interval.upper:{sign}.1%}]"
                met = "shown" if measure.met else "not shown"
                bar = "no threshold" if measure.bar is None else f"{side} {measure.bar:.1%}: {met}"
                screen.line(f"{title} {measure.estimate:{sign}.1%} {ends}, {bar}", indent=2)
