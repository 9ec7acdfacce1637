"""Decides a bundle again from its records, and compares that with what it claims."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oloproof.bundles import format as names
from oloproof.bundles import format_1
from oloproof.bundles.format import BundleRun, Gate
from oloproof.bundles.reader import BadBundleError, Bundle
from oloproof.bundles.slice_counts import ruled_metrics, with_counted_slices
from oloproof.bundles.writer import gate_of
from oloproof.decisions.decide import Gatekeeper, embedded_gatekeeper
from oloproof.decisions.result import GateResult
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import AssessmentRequest, Difference, Estimate
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.observations import observe

# Sentences, which another release may word another way.
_WORDING = {"advice", "assumptions"}
# Another machine's libraries may round the last digits another way.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class OutdatedDecision:
    """A decision of an earlier release, and what today's rules make of the same records."""

    rule_id: str
    recorded_state: DecisionState
    state: DecisionState
    reasons: list[Reason]


@dataclass(frozen=True)
class Verification:
    mismatches: list[str]
    confirmed: list[str]
    """Ids of the rules that the records decide as claimed."""
    from_tallies: list[str]
    """Those among them whose slice is known only by its tally."""
    unverifiable: list[str]
    """Ids of the rules that rest on a slice of which the bundle holds too little."""
    unchecked_slices: list[str]
    """The slices whose exploratory figures cannot be recomputed."""
    outdated: list[OutdatedDecision]
    outdated_figures: list[str]
    """The figures of an earlier release that today's methods give another value."""

    @property
    def exit_code(self) -> ExitCode:
        if self.mismatches:
            return ExitCode.REFUSED
        if self.unverifiable or self.outdated:
            return ExitCode.INSUFFICIENT_EVIDENCE
        return ExitCode.NOT_BLOCKED


def verify(bundle: Bundle, gatekeeper: Gatekeeper = embedded_gatekeeper) -> Verification:
    """Raises BadBundleError if the records cannot be read or decided at all."""
    for name in (names.DIAGNOSES, names.SIGNOFFS):
        for _ in bundle.documents(name):
            pass
    # A store of its own, since the user's may hold a run of the same id.
    with tempfile.TemporaryDirectory(prefix="oloproof-verify-") as home:
        outcome = _decide_again(bundle, Store(Path(home)), gatekeeper)
    question, claimed = outcome.question, bundle.candidate
    hidden, is_format_1 = claimed.withheld_slices, bundle.manifest.version == 1
    unverifiable = _unverifiable(question, hidden)
    revised = _revised_rules(outcome) - set(unverifiable) if is_format_1 else set()
    outdated = list(_outdated(claimed.gate, outcome, revised))
    unconfirmed = {*unverifiable, *(one.rule_id for one in outdated)}
    gates = [_comparable(gate, unconfirmed, revised) for gate in (claimed.gate, gate_of(outcome))]
    mismatches = list(_differing("gate", *gates))
    if bundle.comparison:
        mismatches += _differing("comparison.id", bundle.comparison.id, outcome.id)
    outdated_figures = []
    for where, figure, found in _figures(bundle, outcome):
        differing = list(_differing(where, figure.model_dump(mode="json"), found))
        lasting = format_1.lasting_fields(figure, question) if is_format_1 and found else None
        if differing and lasting is not None:
            outdated_figures.append(where)
            counts = {key: found[key] for key in lasting}
            differing = list(_differing(where, figure.model_dump(include=set(lasting)), counts))
        mismatches += differing
    rules = [one.rule for one in outcome.verdict.decisions] if outcome.verdict else []
    confirmed = [] if mismatches else [rule for rule in rules if rule.id not in unconfirmed]
    return Verification(
        mismatches=mismatches,
        confirmed=[rule.id for rule in confirmed],
        from_tallies=[rule.id for rule in confirmed if getattr(rule, "scope", None) in hidden],
        unverifiable=unverifiable,
        unchecked_slices=list(hidden),
        outdated=outdated,
        outdated_figures=[] if mismatches else outdated_figures,
    )


def _decide_again(bundle: Bundle, store: Store, gatekeeper: Gatekeeper) -> GateResult:
    gate, hidden = bundle.candidate.gate, bundle.candidate.withheld_slices
    runs = [store.import_run(side.run, bundle.records(side)) for side in bundle.runs]
    candidate, *baseline = map(_observe, runs, bundle.runs)
    question = AssessmentRequest(
        candidate=candidate,
        baseline=next(iter(baseline), None),
        policy=gate.policy,
        rules=gate.rules,
        findings=gate.findings,
        advise=False,
    )
    try:
        if not all(scope.startswith("slice/") for scope in hidden):
            raise ValueError("only the cases of a slice can be withheld")
        assessment = gatekeeper(with_counted_slices(question, hidden))
    except (ValueError, ConfigError) as error:
        raise BadBundleError(f"{bundle.address}: {error}") from error
    cut_short = gate.cut_short and not all(one.complete for one in (candidate, *baseline))
    return GateResult(
        runs[0], next(iter(runs[1:]), None), question, assessment, cut_short=cut_short
    )


def _observe(stored: StoredRun, side: BundleRun) -> Observations:
    observed = observe(stored)
    standing = {
        name: observed.series[name].model_copy(update=dict(standing))
        for name, standing in side.standings.items()
    }
    return observed.model_copy(update={"series": observed.series | standing})


def _unverifiable(question: AssessmentRequest, hidden: dict[str, Any]) -> list[str]:
    policy = question.policy
    if policy is None or question.baseline is None or question.rules == "run":
        return []
    blind = {
        rule.id
        for rule in policy.rules
        if (scope := getattr(rule, "scope", GLOBAL)) in hidden
        and (hidden[scope] is None or rule.metric not in ruled_metrics(question, scope))
    }
    # The correction of a family makes each of its rules depend on the others.
    blind.update(*(family.rules for family in policy.families if blind & set(family.rules)))
    return [rule.id for rule in policy.rules if rule.id in blind]


def _revised_rules(outcome: GateResult) -> set[str]:
    """Name the rules that format 1 may have decided another way."""
    question = outcome.question
    decisions = outcome.verdict.decisions if outcome.verdict else []
    revised = {one.rule_id for one in decisions if format_1.may_have_changed(one, question)}
    families = question.policy.families if question.policy else []
    return revised.union(*(family.rules for family in families if revised & set(family.rules)))


def _outdated(claimed: Gate, outcome: GateResult, revised: set[str]) -> Iterator[OutdatedDecision]:
    recorded = {one.rule_id: one for one in claimed.verdict.decisions} if claimed.verdict else {}
    for now in outcome.verdict.decisions if outcome.verdict else ():
        then = recorded.get(now.rule_id) if now.rule_id in revised else None
        if then and (then.state, then.release_action) != (now.state, now.release_action):
            yield OutdatedDecision(now.rule_id, then.state, now.state, now.reasons)


def _comparable(gate: Gate, unconfirmed: set[str], revised: set[str]) -> dict[str, Any]:
    """Return a gate with each decision under its rule's name, less what cannot be checked."""
    whole = gate.model_dump(mode="json")
    if gate.verdict:
        verdict = whole["verdict"]
        decisions = {one["rule"]["id"]: one for one in verdict.pop("decisions")}
        verdict["rules"] = ", ".join(one.rule_id for one in gate.verdict.decisions)
        for rule_id, one in decisions.items():
            if rule_id not in unconfirmed:
                kept = ("rule", "state", "release_action") if rule_id in revised else one
                verdict[f"rule {rule_id}"] = {key: one[key] for key in kept}
        for key in ("exit_code", "release_action", "settled") if unconfirmed else ():
            whole[key] = verdict[key] = None
    return whole


def _figures(bundle: Bundle, outcome: GateResult) -> Iterator[tuple[str, Estimate, Any]]:
    """Yield the name of each figure that the bundle claims, the figure, and the recomputed one."""

    def name(one: Estimate) -> str:
        kind = "difference" if isinstance(one, Difference) else "metric"
        return f"{kind} {one.metric}" + ("" if one.scope == GLOBAL else f" on {one.scope}")

    assessment, claimed = outcome.assessment, bundle.candidate
    found = {name(one): one for one in (*assessment.metrics, *assessment.differences)}
    for one in (*claimed.metrics, *(bundle.comparison.differences if bundle.comparison else ())):
        if one.scope not in claimed.withheld_slices:
            again = found.get(name(one))
            yield name(one), one, again and again.model_dump(mode="json")


def _differing(where: str, claimed: Any, found: Any) -> Iterator[str]:
    if isinstance(claimed, dict) and isinstance(found, dict):
        for key in claimed | found:
            if key not in _WORDING:
                yield from _differing(f"{where}.{key}", claimed.get(key), found.get(key))
    elif isinstance(claimed, float) and isinstance(found, float):
        if not math.isclose(claimed, found, rel_tol=_TOLERANCE, abs_tol=1e-12):
            yield f"{where}: the bundle says {claimed}, the records give {found}"
    elif claimed != found:
        yield f"{where}: the bundle says {claimed!s:.80}, the records give {found!s:.80}"
