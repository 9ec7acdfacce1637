"""Decides a bundle again from its records, and compares that with what it claims."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oloproof.bundles import format as names
from oloproof.bundles.format import Gate, Side
from oloproof.bundles.reading import BadBundleError, Bundle
from oloproof.bundles.tallies import ruled_metrics, with_stand_ins
from oloproof.bundles.writing import gate_of
from oloproof.gate.decisions import Gatekeeper, embedded_gatekeeper
from oloproof.gate.result import GateResult
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import Estimate, Question
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.observing import observe

# Sentences, which another release may word another way.
_WORDING = {"advice", "assumptions"}
# Another machine's libraries may round the last digits another way.
_TOLERANCE = 1e-9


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

    @property
    def exit_code(self) -> ExitCode:
        if self.mismatches:
            return ExitCode.REFUSED
        return ExitCode.INSUFFICIENT_EVIDENCE if self.unverifiable else ExitCode.NOT_BLOCKED


def verify(bundle: Bundle, gatekeeper: Gatekeeper = embedded_gatekeeper) -> Verification:
    """Raises BadBundleError if the records cannot be read or decided at all."""
    for name in (names.DIAGNOSES, names.SIGNOFFS):
        for _ in bundle.documents(name):
            pass
    # A store of its own, since the user's may hold a run of the same id.
    with tempfile.TemporaryDirectory(prefix="oloproof-verify-") as home:
        outcome = _decide_again(bundle, Store(Path(home)), gatekeeper)
    claimed, hidden = bundle.candidate, bundle.candidate.withheld_slices
    unverifiable = _unverifiable(outcome.question, hidden)
    mismatches = [
        *_gate_mismatches(claimed.gate, gate_of(outcome), unverifiable),
        *_figure_mismatches("metric", claimed.metrics, outcome.assessment.metrics, hidden),
    ]
    if comparison := bundle.comparison:
        mismatches += _differing("comparison.id", comparison.id, outcome.id)
        mismatches += _figure_mismatches(
            "difference", comparison.differences, outcome.assessment.differences, hidden
        )
    rules = [one.rule for one in outcome.verdict.decisions] if outcome.verdict else []
    confirmed = [] if mismatches else [rule for rule in rules if rule.id not in unverifiable]
    return Verification(
        mismatches=mismatches,
        confirmed=[rule.id for rule in confirmed],
        from_tallies=[rule.id for rule in confirmed if getattr(rule, "scope", None) in hidden],
        unverifiable=unverifiable,
        unchecked_slices=list(hidden),
    )


def _decide_again(bundle: Bundle, store: Store, gatekeeper: Gatekeeper) -> GateResult:
    gate, hidden = bundle.candidate.gate, bundle.candidate.withheld_slices
    runs = [store.adopt(side.run, bundle.records(side)) for side in bundle.sides]
    candidate, *baseline = map(_observe, runs, bundle.sides)
    question = Question(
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
        assessment = gatekeeper(with_stand_ins(question, hidden))
    except (ValueError, ConfigError) as error:
        raise BadBundleError(f"{bundle.address}: {error}") from error
    cut_short = gate.cut_short and not all(one.complete for one in (candidate, *baseline))
    return GateResult(runs[0], next(iter(runs[1:]), None), question, assessment, cut_short)


def _observe(stored: StoredRun, side: Side) -> Observations:
    observed = observe(stored)
    standing = {
        name: observed.series[name].model_copy(update=dict(standing))
        for name, standing in side.standings.items()
    }
    return observed.model_copy(update={"series": observed.series | standing})


def _unverifiable(question: Question, hidden: dict[str, Any]) -> list[str]:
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


def _gate_mismatches(claimed: Gate, found: Gate, unverifiable: list[str]) -> Iterator[str]:
    gates = [gate.model_dump(mode="json") for gate in (claimed, found)]
    for gate in gates:
        if verdict := gate["verdict"]:
            decisions = verdict.pop("decisions")
            verdict["rules"] = ", ".join(one["rule"]["id"] for one in decisions)
            verdict |= {
                f"rule {one['rule']['id']}": one
                for one in decisions
                if one["rule"]["id"] not in unverifiable
            }
            for key in ("exit_code", "release_action", "settled") if unverifiable else ():
                gate[key] = verdict[key] = None
    yield from _differing("gate", *gates)


def _figure_mismatches(
    kind: str, claimed: Sequence[Estimate], found: Sequence[Estimate], hidden: dict[str, Any]
) -> Iterator[str]:
    by_subject = {(one.metric, one.scope): one.model_dump(mode="json") for one in found}
    for one in claimed:
        if one.scope not in hidden:
            where = f"{kind} {one.metric}" + ("" if one.scope == GLOBAL else f" on {one.scope}")
            recomputed = by_subject.get((one.metric, one.scope))
            yield from _differing(where, one.model_dump(mode="json"), recomputed)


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
