"""Verifies a bundle: recomputes its results from its records, and compares the two."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oloproof.bundles import earlier_methods
from oloproof.bundles import format as names
from oloproof.bundles.expectations import Expectations
from oloproof.bundles.format import Gate
from oloproof.bundles.reader import BadBundleError, Bundle, errors_in_file
from oloproof.bundles.signing import signer_of
from oloproof.bundles.signoffs import signoff_lines, with_bundled_approvals
from oloproof.bundles.slice_counts import can_be_counted, rules_on, with_counted_slices
from oloproof.bundles.writer import gate_of
from oloproof.decisions.decide import Gatekeeper, embedded_gatekeeper, without_other_baselines
from oloproof.decisions.result import GateResult
from oloproof.decisions.scopes import observe_for
from oloproof.labels.judge_trust import with_trust
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import AssessmentRequest, Difference, Estimate, Finding
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason
from oloproof_runner.config.experiment import refuse_subset
from oloproof_runner.errors import ConfigError
from oloproof_runner.privacy.slice_names import aliases, named_scopes
from oloproof_runner.store import Store

# Wording and the order of the repeats may differ between releases, and decide nothing.
_NOT_COMPARED = {"advice", "assumptions", "next_calls"}
# Another machine's libraries may round the last digits differently.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class OutdatedDecision:
    """A decision by an earlier release that the current release makes differently."""

    rule_id: str
    recorded_state: DecisionState
    state: DecisionState
    reasons: list[Reason]


@dataclass(frozen=True)
class Verification:
    mismatches: list[str]
    confirmed: list[str]
    """Ids of the rules whose recomputed decision matches the bundle's."""
    from_tallies: list[str]
    """The confirmed rules that were recomputed from slice counts and not from cases."""
    unverifiable: list[str]
    """Ids of the rules that depend on a slice for which the bundle has too little data."""
    unchecked_slices: list[str]
    """The slices whose exploratory figures cannot be recomputed."""
    outdated: list[OutdatedDecision]
    signoffs: list[dict[str, Any]]
    """The lines of the bundle's signoffs.jsonl."""
    outdated_figures: list[str]
    """The figures from an earlier release for which the current methods give another value."""
    signed_by: str | None = None
    """The public key whose signature the bundle has."""
    unmet: list[str] = field(default_factory=list)
    """A sentence for each expectation that the bundle does not meet."""

    @property
    def exit_code(self) -> ExitCode:
        if self.mismatches or self.unmet:
            return ExitCode.REFUSED
        if self.unverifiable or self.outdated:
            return ExitCode.INSUFFICIENT_EVIDENCE
        return ExitCode.NOT_BLOCKED


def verify(
    bundle: Bundle,
    gatekeeper: Gatekeeper = embedded_gatekeeper,
    expected: Expectations | None = None,
) -> Verification:
    """Verify a bundle. Raise BadBundleError if its records cannot be read or decided at all."""
    for one in bundle.runs:
        refuse_subset(one.run)
    signer = signer_of(bundle.manifest, bundle.address)
    for _ in bundle.documents(names.DIAGNOSES):
        pass
    signoffs = list(bundle.documents(names.SIGNOFFS))
    # A temporary store, because the user's may have a run with the same id.
    with tempfile.TemporaryDirectory(prefix="oloproof-verify-") as home:
        result = _decide_again(bundle, Store(Path(home)), gatekeeper)
    with errors_in_file(bundle.address, names.SIGNOFFS):
        result = with_bundled_approvals(result, signoffs, bundle.candidate.gate.reviews)
    request, claimed = result.request, bundle.candidate
    withheld, version = claimed.withheld_slices, bundle.manifest.version
    unverifiable = _unverifiable(request, withheld)
    revised = _revised_rules(result, version) - set(unverifiable)
    outdated = list(_outdated(claimed.gate, result, revised))
    unconfirmed = {*unverifiable, *(one.rule_id for one in outdated)}
    states_only = revised | _rules_with_other_details(request, withheld)
    gates = [
        _comparable(gate, unconfirmed, states_only) for gate in (claimed.gate, gate_of(result))
    ]
    mismatches = list(_mismatches("gate", *gates))
    if not unconfirmed and signoffs != signoff_lines(result):
        mismatches.append(f"{names.SIGNOFFS}: not every approval in it counts for this gate")
    if bundle.comparison:
        mismatches += _mismatches("comparison.id", bundle.comparison.id, result.id)
    outdated_figures = []
    hidden = _slices_not_for_logs(bundle, request)
    for where, figure, found in _figures(bundle, result, hidden):
        differing = list(_mismatches(where, figure.model_dump(mode="json"), found))
        stable = earlier_methods.stable_fields(figure, request, version) if found else None
        if differing and stable is not None:
            outdated_figures.append(where)
            counts = {key: found[key] for key in stable}
            differing = list(_mismatches(where, figure.model_dump(include=set(stable)), counts))
        mismatches += differing
    rules = [one.rule for one in result.verdict.decisions] if result.verdict else []
    confirmed = [] if mismatches else [rule for rule in rules if rule.id not in unconfirmed]
    return Verification(
        mismatches=mismatches,
        confirmed=[rule.id for rule in confirmed],
        from_tallies=[rule.id for rule in confirmed if getattr(rule, "scope", None) in withheld],
        unverifiable=unverifiable,
        unchecked_slices=[hidden.get(scope, scope) for scope in withheld],
        outdated=outdated,
        signoffs=[] if mismatches else signoffs,
        outdated_figures=[] if mismatches else outdated_figures,
        signed_by=signer,
        unmet=expected.unmet(claimed, signer) if expected else [],
    )


def _decide_again(bundle: Bundle, store: Store, gatekeeper: Gatekeeper) -> GateResult:
    gate, withheld = bundle.candidate.gate, bundle.candidate.withheld_slices
    runs = [store.import_run(one.run, bundle.records(one)) for one in bundle.runs]
    # Before format 4, the slices that a run recorded were those that decided.
    scoping = gate.policy if bundle.manifest.version >= 4 else None
    candidate, *baseline = (
        with_trust(observe_for(stored, scoping), one.standings)
        for stored, one in zip(runs, bundle.runs, strict=True)
    )
    request = AssessmentRequest(
        candidate=without_other_baselines(candidate, [one.run for one in runs[1:]]),
        baseline=next(iter(baseline), None),
        policy=gate.policy,
        rules=gate.rules,
        findings=gate.findings,
        advise=False,
    )
    try:
        if not all(scope.startswith("slice/") for scope in withheld):
            raise ValueError("only the cases of a slice can be withheld")
        assessment = gatekeeper(with_counted_slices(request, withheld))
    except (ValueError, ConfigError) as error:
        raise BadBundleError(f"{bundle.address}: {error}") from error
    cut_short = gate.cut_short and not all(one.complete for one in (candidate, *baseline))
    result = GateResult(
        runs[0], next(iter(runs[1:]), None), request, assessment, cut_short=cut_short
    )
    if (terms := gate.base_terms) is None:
        return result
    if terms.finding and not any(_is_alike(one, terms.finding) for one in gate.findings):
        raise BadBundleError(f"{bundle.address}: the gate lacks the finding of its base's terms")
    return replace(result, base_terms=terms, cut_short=cut_short or terms.is_incomplete)


def _is_alike(one: Finding, other: Finding) -> bool:
    return (one.reason, one.rule_ids) == (other.reason, other.rule_ids)


def _unverifiable(request: AssessmentRequest, withheld: dict[str, Any]) -> list[str]:
    policy = request.policy
    if policy is None:
        return []
    unverifiable = {
        rule.id
        for scope, counts in withheld.items()
        for rule in rules_on(request, scope)
        if counts is None or not can_be_counted(request, rule)
    }
    # A family's multiplicity correction makes each of its rules depend on the others.
    unverifiable.update(
        *(family.rules for family in policy.families if unverifiable & set(family.rules))
    )
    return [rule.id for rule in policy.rules if rule.id in unverifiable]


def _rules_with_other_details(request: AssessmentRequest, withheld: dict[str, Any]) -> set[str]:
    """Return the counted rules whose decision lists cases or clusters, which stand-ins change."""
    return {
        rule.id
        for scope in withheld
        for rule in rules_on(request, scope)
        if rule.kind == "regressions" or request.candidate.clusters
    }


def _revised_rules(result: GateResult, version: int) -> set[str]:
    """Return the ids of the rules that a bundle of this format may have decided differently."""
    request = result.request
    decisions = result.verdict.decisions if result.verdict else []
    revised = {
        one.rule_id for one in decisions if earlier_methods.may_have_changed(one, request, version)
    }
    families = request.policy.families if request.policy else []
    return revised.union(*(family.rules for family in families if revised & set(family.rules)))


def _outdated(claimed: Gate, result: GateResult, revised: set[str]) -> Iterator[OutdatedDecision]:
    recorded = {one.rule_id: one for one in claimed.verdict.decisions} if claimed.verdict else {}
    for now in result.verdict.decisions if result.verdict else ():
        then = recorded.get(now.rule_id) if now.rule_id in revised else None
        if then and (then.state, then.release_action) != (now.state, now.release_action):
            yield OutdatedDecision(now.rule_id, then.state, now.state, now.reasons)


def _comparable(gate: Gate, unconfirmed: set[str], revised: set[str]) -> dict[str, Any]:
    """Return a gate as JSON, with decisions keyed by rule id and without what cannot be checked."""
    document = gate.model_dump(mode="json")
    if gate.verdict:
        verdict = document["verdict"]
        decisions = {one["rule"]["id"]: one for one in verdict.pop("decisions")}
        verdict["rules"] = ", ".join(one.rule_id for one in gate.verdict.decisions)
        for rule_id, one in decisions.items():
            if rule_id not in unconfirmed:
                kept = ("rule", "state", "release_action") if rule_id in revised else one
                verdict[f"rule {rule_id}"] = {key: one[key] for key in kept}
        for key in ("exit_code", "release_action", "settled") if unconfirmed else ():
            document[key] = verdict[key] = document["signed_off"] = None
    return document


def _slices_not_for_logs(bundle: Bundle, request: AssessmentRequest) -> dict[str, str]:
    """Return an alias for each slice that the bundle may name, and a log may not."""
    if not any(one.run.egress_map for one in bundle.runs):
        return {}
    ours, *theirs = (set(one.run.egress_to.ci) for one in bundle.runs)
    scopes = [*(one.scope for one in _claimed_figures(bundle)), *bundle.candidate.withheld_slices]
    return aliases(scopes, named_scopes(request, ours, ours.intersection(*theirs)))


def _claimed_figures(bundle: Bundle) -> list[Estimate]:
    return [
        *bundle.candidate.metrics,
        *(bundle.comparison.differences if bundle.comparison else ()),
    ]


def _figures(
    bundle: Bundle, result: GateResult, hidden: dict[str, str]
) -> Iterator[tuple[str, Estimate, Any]]:
    """Yield the name of each figure that the bundle claims, the figure, and the recomputed one."""

    def name(one: Estimate) -> str:
        kind = "difference" if isinstance(one, Difference) else "metric"
        scope = hidden.get(one.scope, one.scope)
        return f"{kind} {one.metric}" + ("" if scope == GLOBAL else f" on {scope}")

    assessment, claimed = result.assessment, bundle.candidate
    found = {name(one): one for one in (*assessment.metrics, *assessment.differences)}
    for one in _claimed_figures(bundle):
        if one.scope not in claimed.withheld_slices:
            again = found.get(name(one))
            yield name(one), one, again and again.model_dump(mode="json")


def _mismatches(where: str, claimed: Any, found: Any) -> Iterator[str]:
    if isinstance(claimed, dict) and isinstance(found, dict):
        for key in claimed | found:
            if key not in _NOT_COMPARED:
                yield from _mismatches(f"{where}.{key}", claimed.get(key), found.get(key))
    elif where.endswith(".suspects") and len(claimed or ()) == len(found or ()):
        for index, pair in enumerate(zip(claimed or (), found or (), strict=True)):
            yield from _mismatches(f"{where}[{index}]", *pair)
    elif isinstance(claimed, float) and isinstance(found, float):
        if not math.isclose(claimed, found, rel_tol=_TOLERANCE, abs_tol=1e-12):
            yield f"{where}: the bundle says {claimed}, but its records give {found}"
    elif claimed != found:
        yield f"{where}: the bundle says {claimed!s:.80}, but its records give {found!s:.80}"
