"""What `gate`, `run` and `compare` do, once their options are read."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.cli.context import Context
from oloproof.cli.delivering import Delivery
from oloproof.cli.launching import launch, progress_displays, send_spans
from oloproof.cli.output import print_json
from oloproof.cli.policies import PolicyChoice
from oloproof.endings import stale_notes
from oloproof.gate import baselines
from oloproof.gate.decisions import Terms
from oloproof.gate.pipeline import Contender, Pipeline
from oloproof.gate.result import GateResult
from oloproof.reports.documents import comparison_json, gate_json
from oloproof.reports.progress import Events
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_runner.config.project import Project
from oloproof_runner.errors import ConfigError, HarnessError, Problem, did_you_mean
from oloproof_runner.interface import Reuse
from oloproof_runner.store import StoredRun


@dataclass(frozen=True)
class BaselineSource:
    stored: str | None = None
    ref: str | None = None
    config: Path | None = None

    def __post_init__(self) -> None:
        if sum(way is not None for way in (self.stored, self.ref, self.config)) > 1:
            raise ConfigError("give only one of --baseline, --baseline-ref and --baseline-config")

    def project(self, context: Context, candidate: Project, stack: ExitStack) -> Project | None:
        if self.ref is not None:
            checkout = baselines.from_ref(candidate, context.config, self.ref, context.settings)
            return stack.enter_context(checkout)
        if self.config is not None:
            return baselines.from_config(candidate, self.config, context.settings)
        return None


def stored_baseline(context: Context, reference: str) -> StoredRun:
    """Return a stored run, or store and return the one in a bundle."""
    if not Path(reference).is_dir() and {"/", ":"}.isdisjoint(reference):
        return context.store.run(reference)
    from oloproof.bundles.fetching import fetch_run

    return fetch_run(reference, context.store)


def gate_afresh(
    context: Context,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    reuse: bool,
    no_cache: bool,
    max_runtime: float | None,
) -> int:
    with ExitStack() as stack:
        project = stack.enter_context(context.project(choice.deciding, need_policy=True))
        display = progress_displays(stack)
        allowed = Reuse(calls=not no_cache, judgments=not no_cache, confirm_judges=not reuse)
        baseline: Contender | StoredRun | None = None
        if source.stored is not None:
            baseline = stored_baseline(context, source.stored)
        elif other := source.project(context, project, stack):
            baseline = Contender(other, allowed, display("Running the baseline"))
        # CI cannot know that the server behind a URL is unchanged.
        fresh = allowed.model_copy(update={"calls": reuse})
        candidate = Contender(project, fresh, display("Running"))
        pipeline = Pipeline(context.runner, context.decider, candidate, baseline, "all")
        launch(pipeline, max_runtime)
    outcome = pipeline.outcome()
    send_spans(pipeline, outcome)
    delivered = _deliver_gate(outcome, "current", choice, delivery)
    _amend(context, delivered, choice)
    return delivered.exit_code


def gate_stored(
    context: Context, run: str, source: BaselineSource, choice: PolicyChoice, delivery: Delivery
) -> int:
    if source.ref is not None or source.config is not None:
        raise ConfigError(
            "`gate RUN` calls nothing; leave RUN out, or use --baseline RUN_OR_BUNDLE"
        )
    candidate = context.store.run(run)
    policy = context.required_policy_for(candidate.run, choice.deciding)
    baseline = None if source.stored is None else stored_baseline(context, source.stored)
    outcome = context.decider.decide(candidate, baseline, policy, "all" if baseline else "run")
    stale = stale_notes(candidate, context.config, context.settings)
    choice = replace(choice, notes=[*choice.notes, *stale])
    delivered = _deliver_gate(outcome, "stale" if stale else "current", choice, delivery)
    _keep(context, Terms.of(delivered, choice.notes, choice.relaxations))
    return delivered.exit_code


def _deliver_gate(
    outcome: GateResult, evidence: str, choice: PolicyChoice, delivery: Delivery
) -> GateResult:
    return delivery.hand_over(
        outcome,
        lambda: gate_json(outcome, evidence, choice.relaxations),
        choice.notes,
        choice.relaxations,
    )


def _keep(context: Context, terms: Terms) -> None:
    """Stored runs can be decided in a store that cannot be written."""
    with suppress(HarnessError):
        context.decider.keep(terms)


def _amend(context: Context, delivered: GateResult, choice: PolicyChoice) -> None:
    """The pipeline has recorded the bare verdict of a whole run."""
    if delivered.cut_short or delivered.undelivered or choice.notes or choice.relaxations:
        _keep(context, Terms.of(delivered, choice.notes, choice.relaxations))


def run_suite(
    context: Context,
    choice: PolicyChoice,
    delivery: Delivery,
    no_cache: bool,
    max_runtime: float | None,
) -> int:
    events = Events(print_json) if delivery.text_to_stderr else None
    with ExitStack() as stack:
        project = stack.enter_context(context.project(choice.deciding))
        reuse = Reuse(calls=not no_cache, judgments=not no_cache)
        candidate = Contender(project, reuse, events or progress_displays(stack)("Running"))
        pipeline = Pipeline(context.runner, context.decider, candidate)
        launch(pipeline, max_runtime)
    if events:
        events.show()
        events.emit("run_phase_changed", status="ANALYZING")
    outcome = pipeline.outcome()
    send_spans(pipeline, outcome)
    outcome = delivery.hand_over(outcome, dict, choice.notes, choice.relaxations)
    _amend(context, outcome, choice)
    code = outcome.exit_code
    if events:
        run = outcome.candidate.run
        if outcome.verdict:
            events.emit("run_decided", verdict=gate_json(outcome, None, choice.relaxations))
        events.emit(
            "run_finished", status=run.status, completeness=run.completeness, exit_code=code
        )
    return code


def compare_stored(
    context: Context,
    pair: list[str],
    choice: PolicyChoice,
    delivery: Delivery,
    metrics: list[str],
    with_slices: bool,
) -> int:
    candidate = context.store.run(pair[0])
    known = [spec.id for spec in candidate.run.metrics]
    if unknown := [name for name in metrics if name not in known]:
        hint = did_you_mean(unknown[0], known)
        raise ConfigError(Problem(f"no metric {unknown[0]!r}", key="--criterion", suggestion=hint))
    policy = context.policy_for(candidate.run, choice.deciding)
    baseline = stored_baseline(context, pair[1])
    outcome = context.decider.decide(candidate, baseline, policy, "comparison")
    terms = Terms.of(outcome, choice.notes, choice.relaxations)
    shown = {
        part: [
            one
            for one in getattr(outcome.assessment, part)
            if one.metric in (metrics or known) and (with_slices or one.scope == GLOBAL)
        ]
        for part in ("metrics", "differences")
    }
    narrowed = replace(outcome, assessment=outcome.assessment.model_copy(update=shown))
    delivered = delivery.hand_over(
        narrowed,
        lambda: comparison_json(narrowed, terms, choice.relaxations),
        [*choice.notes, f"This comparison is {terms.id[:19]}."],
        choice.relaxations,
    )
    _keep(context, terms.model_copy(update={"undelivered": delivered.undelivered}))
    return delivered.exit_code
