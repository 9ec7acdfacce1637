"""Which slices may be named off the machine, and what the others are called there."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import AssessmentRequest, Estimate
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import may_name_slice

Result = TypeVar("Result", bound=Estimate)


def ruled_scopes(request: AssessmentRequest) -> set[str]:
    """The policy always leaves, and with it every scope that it spells out."""
    rules = request.policy.rules if request.policy else []
    return {GLOBAL, *(getattr(rule, "scope", GLOBAL) for rule in rules)}


def named_scopes(
    request: AssessmentRequest,
    allowed: Collection[Egress],
    allowed_of_baseline: Collection[Egress],
) -> set[str]:
    """Those of the policy, and the slices whose names are no content or are released."""
    named = ruled_scopes(request)
    for run, own in ((request.candidate, allowed), (request.baseline, allowed_of_baseline)):
        if run:
            least = max(run.min_slice_support, request.candidate.min_slice_support)
            named.update(
                s for s, at in run.slices.items() if may_name_slice(s, len(at), least, own)
            )
    return named


def aliases(scopes: Iterable[str], named: Collection[str]) -> dict[str, str]:
    """Number the scopes that are not named. Each keeps its key, which says how it is compared."""
    hidden = (scope for scope in dict.fromkeys(scopes) if scope not in named)
    return {scope: f"{scope.partition('=')[0]}=(withheld {n})" for n, scope in enumerate(hidden, 1)}


def renamed(results: Iterable[Result], names: Mapping[str, str]) -> list[Result]:
    return [
        one.model_copy(update={"scope": names[one.scope]}) if one.scope in names else one
        for one in results
    ]
