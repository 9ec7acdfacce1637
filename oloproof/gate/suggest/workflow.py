"""The workflow of `plan --suggest`: choose the run and the rules, then check the policy's text."""

from collections.abc import Sequence
from contextlib import suppress
from shlex import quote
from typing import NamedTuple

from oloproof.decisions.scopes import with_scopes
from oloproof.gate.context import ProjectContext
from oloproof.gate.stored_results import diagnosed_if_latest
from oloproof.gate.suggest.must_pass import must_pass_scopes
from oloproof.gate.suggest.policy_text import SuggestedRule, policy_text
from oloproof.gate.suggest.rules import RuleChooser
from oloproof.screen import visible
from oloproof_gatekeeper.observations import MetricKind, Observations
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    IntervalThresholdRule,
    PolicyOptions,
    RegressionsRule,
    ReleasePolicy,
    needs_baseline,
)
from oloproof_gatekeeper.results import AssessmentRequest, Decision
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Completeness, DecisionState, Reason, RunStatus, Trust
from oloproof_runner.config.document import raise_if_any
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.config.policy import draft_policy, metric_problems, scope_problems
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.config.yaml_reader import parse_yaml
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.run_record import IMPORTED, Run
from oloproof_runner.store import NoSuchRunError, StoredRun
from oloproof_runner.store.observations import observe
from oloproof_runner.store.queries.inputs import stored_scenarios
from oloproof_runner.store.queries.runs import last_whole_run
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.systems.registry import answer_source

_HOW_LIMITS_DECIDE = (
    "A min or a max passes only when the metric's whole interval is within it. A result between "
    "the one that passes and the one that fails is undecided, and blocks too."
)
_NEEDS_A_BASELINE = (
    "A regressions rule needs a baseline. Without one, `oloproof gate` leaves it undecided, which "
    "blocks with exit 3; `oloproof run` decides only the other rules."
)
_WAY_TO_A_BASELINE = {
    AnswerSource.PYTHON: "Give one with `oloproof gate --baseline-ref main`, as the workflow of "
    "`oloproof init --ci` does.",
    AnswerSource.SERVER: "A server's baseline must answer at another address: give it with "
    "`oloproof gate --baseline-config FILE`. If this repository builds neither that server nor "
    "its model, set `system.external_server: true` and use `--baseline-ref main`. The workflow of "
    "`oloproof init --ci` compares with main's stored run, which cannot be called again, so there "
    "a broken case blocks as undecided.",
}
_WHY_A_MARGIN = (
    "These results cannot be repeated, so a broken case looks like a flaky one, and the margin is "
    "wide enough for a flaky system to pass. More cases or replicates allow a smaller one."
)
_IF_DETERMINISTIC = (
    "If the system is deterministic, catch a single broken case: replace a pass rate's `kind` and "
    "`margin` with `kind: regressions` and `confirm: false`."
)
_UNCONFIRMED_REGRESSIONS = (
    "These results cannot be repeated, so a case that stops passing leaves a regressions rule "
    "undecided, which blocks. If the system is deterministic, add `confirm: false` to make that a "
    "FAIL. If it is flaky, use `kind: non_inferiority` with a `margin` instead."
)
_NO_REGRESSIONS_RULE = (
    "There is no regressions rule, so a few broken cases will go unnoticed. It takes a pass rate "
    "that can decide a release."
)
_LATENCY = (
    "To gate latency too, add this under `metrics:` in the config, and suggest from a new run:",
    "- {id: latency_p50, type: quantile, source: latency_ms, quantile: 0.5, replicates: first}",
)


class Suggestion(NamedTuple):
    text: str
    warnings: list[str]
    """What the policy lacks. The text says it too."""


def suggest_policy(context: ProjectContext, reference: str | None) -> Suggestion:
    """Return a policy that the run passes, or raise ConfigError if there can be none."""
    stored = _whole_run(context, reference)
    run, marked = stored.run, must_pass_scopes(stored)
    observed = _as_a_later_run(context, stored)
    observed = with_scopes(observed, run, RowScopes(marked), stored_scenarios(stored))
    chooser = RuleChooser(run, observed, marked, _green_on_baseline(context, stored))
    rules, left_out = _passing(context, run, observed, chooser)
    if not rules:
        message = f"no rule can be suggested from {run.id} yet"
        raise _refusal(context, message, left_out, run)
    policy = chooser.policy([one.rule for one in rules])
    if len(rules) < len(chooser.rules):
        left_out += _way_to_trust(run)
    declared = _deterministic_options(run)
    check = f"gate --from FILE{declared}" if run.imported else "plan"
    header = [
        f"Suggested by `oloproof plan --suggest` from {run.id} ({plural(run.n_cases, 'case')}). "
        "The limits leave room for a flaky system to pass again. They follow from how good it is "
        f"now, so tighten them to what you need, and check that with `oloproof {check}`."
    ]
    if any(isinstance(rule, IntervalThresholdRule) for rule in policy.rules):
        header.append(_HOW_LIMITS_DECIDE)
    errors = [_after_errors(chooser.n_errors)] if chooser.n_errors else []
    header += errors
    if any(map(needs_baseline, policy.rules)):
        header += _about_baselines(run, policy)
    else:
        left_out.append(_NO_REGRESSIONS_RULE)
    hints = _LATENCY if _lacks_latency(observed, run) else ()
    text = policy_text(header, policy, rules, [*left_out, *hints])
    _check(context, text, policy, observed, run)
    weak = [f"{one.rule.id}: {one.warning}" for one in rules if one.warning]
    if declared:
        weak.append(f"`oloproof gate --from` also needs{declared}, or it leaves rules undecided.")
    return Suggestion(text, [*errors, *weak, *left_out])


def _green_on_baseline(context: ProjectContext, stored: StoredRun) -> list[str]:
    """Return the criteria that the run's baseline never failed: a case may have just broken."""
    baseline = context.decider.own_baseline(stored)
    series = observe(baseline).series if baseline else {}
    return [key for key, one in series.items() if 1 in one.values and 0 not in one.values]


def _deterministic_options(run: Run) -> str:
    """Return the `--deterministic` options that the run was imported with."""
    return "".join(
        f" --deterministic {quote(one.criterion)}"
        for one in run.evaluators
        if one.type == IMPORTED and one.trust == Trust.DETERMINISTIC
    )


def _about_baselines(run: Run, policy: ReleasePolicy) -> list[str]:
    """Return how to give the comparison rules a baseline, and what could replace them."""
    if run.imported:
        command = f"oloproof gate --from NEW --baseline-from OLD{_deterministic_options(run)}"
        how = f"`{command}`, and repeat the import's other options"
    elif (source := answer_source(run.system.kind)) is AnswerSource.RECORDING:
        how = "`oloproof gate --baseline-ref main`"
    else:
        return [f"{_NEEDS_A_BASELINE} {_WAY_TO_A_BASELINE[source]}"]
    texts = [f"A comparison needs a baseline: give one with {how}."]
    if margins := {rule.metric for rule in policy.rules if isinstance(rule, ComparisonRule)}:
        has_rate = any(one.kind == MetricKind.RATE and one.id in margins for one in run.metrics)
        texts.append(f"{_WHY_A_MARGIN} {_IF_DETERMINISTIC}" if has_rate else _WHY_A_MARGIN)
    if any(isinstance(rule, RegressionsRule) for rule in policy.rules):
        texts.append(_UNCONFIRMED_REGRESSIONS)
    return texts


def _after_errors(n_cases: int) -> str:
    return (
        f"{plural(n_cases, 'case')} had an error or no result in this run, which makes the floors, "
        "ceilings and margins looser. The regressions and must-pass rules allow for no error, so "
        "they block while one lasts. Run the suite again, fix or remove any case that still has "
        "one, and suggest again."
    )


def _whole_run(context: ProjectContext, reference: str | None) -> StoredRun:
    """Return the named run or else the latest whole one, if it shows the project as it is today."""
    stored = context.store.run(context.require_own_run(reference or _last_whole_id(context)))
    stored = diagnosed_if_latest(context, stored, reference)
    run = stored.run
    refuse_as_evidence(run, context.store)
    if run.completeness != Completeness.COMPLETE or run.status == RunStatus.DECIDED_EARLY:
        how = "stopped early" if run.status == RunStatus.DECIDED_EARLY else "did not complete"
        message = f"{run.id} {how}, and a policy is suggested only from a run of the whole suite"
        raise _refusal(context, message, run=run)
    if stale := context.decider.staleness(stored):
        raise _refusal(context, f"{run.id}: {stale.text}")
    return stored


def _last_whole_id(context: ProjectContext) -> str:
    with suppress(NoSuchRunError):
        latest = context.store.run(context.require_own_run("latest")).run
        if run := last_whole_run(context.store, latest.project):
            return run.id
    raise _refusal(context, "there is no run of the whole suite to suggest a policy from")


def _refusal(
    context: ProjectContext, message: str, steps: Sequence[str] = (), run: Run | None = None
) -> ConfigError:
    """Return an error with the steps that lead to a run from which a policy can be suggested."""
    is_import = run.imported is not None if run else not context.config.exists()
    command = "import FILE" if is_import else "run"
    again = f"Run `oloproof {command}{context.config_option}`, and then this command again."
    steps = [*steps, *((run and _way_to_trust(run)) or [again])]
    # The shell empties the file before this command starts, and `run` refuses an empty policy.
    policy = context.policy_path(None)
    if policy and policy.is_file() and not policy.stat().st_size:
        if is_import:
            steps.append(f"{policy} is now empty. If it held a policy, restore it from git.")
        else:
            steps.insert(0, f"First delete the empty {policy}, or restore it from git.")
    return ConfigError(Problem(message, suggestion="\n    ".join(map(visible, steps))))


def _way_to_trust(run: Run) -> list[str]:
    """Return the step that lets a run's unvalidated imported scorers decide, if it has any."""
    options = [
        f"--deterministic {quote(one.criterion)}"
        for one in run.evaluators
        if one.type == IMPORTED and one.trust == Trust.UNVALIDATED
    ]
    step = (
        f"If no model gave the scores, add `{' '.join(options)}` to your `oloproof import` "
        "command, run it, and then this command again."
    )
    if len(options) > 1:
        step += " Name only the scorers that call no model."
    return [step] if options else []


def _as_a_later_run(context: ProjectContext, stored: StoredRun) -> Observations:
    """Return the run without what a later one will lack: labels of its own, and early stopping."""
    observed = context.decider.labels.apply(stored.run, observe(stored), PolicyOptions())
    series = {key: one.model_copy(update={"labels": {}}) for key, one in observed.series.items()}
    return observed.model_copy(update={"series": series, "look": None, "repeats": []})


def _decisions(
    context: ProjectContext, run: Run, observed: Observations, policy: ReleasePolicy
) -> list[Decision]:
    """Decide the run, with itself as the baseline."""
    request = AssessmentRequest(
        candidate=observed,
        baseline=observed,
        policy=policy,
        rules="all",
        is_imported=run.imported is not None,
    )
    verdict = context.decider.gatekeeper(request).verdict
    assert verdict is not None
    return verdict.decisions


def _holds(decision: Decision) -> bool:
    """Whether the rule passes, or counts cases and is held up only by the run's errors."""
    counts_cases = not isinstance(decision.rule, IntervalThresholdRule | ComparisonRule)
    has_errors = decision.reasons == [Reason.MISSING_COULD_CHANGE_OUTCOME]
    return decision.state == DecisionState.PASS or (counts_cases and has_errors)


def _passing(
    context: ProjectContext, run: Run, observed: Observations, chooser: RuleChooser
) -> tuple[Sequence[SuggestedRule], list[str]]:
    """Return the chosen rules that the gatekeeper passes, and why each of the others is absent."""
    if not chooser.rules:
        return [], chooser.left_out
    decisions = _decisions(
        context, run, observed, chooser.policy([one.rule for one in chooser.rules])
    )
    kept: list[SuggestedRule] = []
    dropped: dict[str, list[str]] = {}
    for one, decision in zip(chooser.rules, decisions, strict=True):
        if _holds(decision):
            kept.append(one)
        else:
            dropped.setdefault(_why_undecided(context, run, decision), []).append(one.rule.id)
    lines = [f"Left out {', '.join(ids)}: {why}" for why, ids in dropped.items()]
    return kept, [*lines, *chooser.left_out]


def _why_undecided(context: ProjectContext, run: Run, decision: Decision) -> str:
    advice = decision.advice
    types = {one.criterion: one.type for one in run.evaluators}
    needs_labels = advice is not None and advice.need == "labels" and decision.metric in types
    if decision.reasons[0] != Reason.EVALUATOR_NOT_VALIDATED or not needs_labels:
        return f"undecided ({decision.reasons[0]}). {advice.line if advice else ''}"
    command = f"oloproof evaluators validate {quote(decision.metric)} --by NAME"
    why = (
        f"{decision.metric} is not validated against human labels. "
        f"`{command}{context.config_option}` says which cases to label."
    )
    if types[decision.metric] == "python":
        why += " If it calls no model, declare `deterministic: true`."
    return why


def _lacks_latency(observed: Observations, run: Run) -> bool:
    has_interval = observed.clusters is None and not observed.time_ordered
    is_timed = answer_source(run.system.kind) is not AnswerSource.RECORDING
    return has_interval and is_timed and not any(m.source.endswith("_ms") for m in run.metrics)


def _check(
    context: ProjectContext, text: str, policy: ReleasePolicy, observed: Observations, run: Run
) -> None:
    """Raise unless the text reads back as the policy, and the run passes that."""
    problems: list[Problem] = []
    draft = draft_policy(parse_yaml(text, "the suggestion", context.settings, problems), problems)
    problems += metric_problems(draft, {spec.id: spec for spec in run.metrics})
    problems += scope_problems(draft, run.slices)
    raise_if_any(problems)
    if draft.policy != policy or not all(map(_holds, _decisions(context, run, observed, policy))):
        raise HarnessError(f"the policy suggested from {run.id} does not pass its own check")
