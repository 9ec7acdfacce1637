"""The finding for a baseline whose repeats were not made by the model that made its run."""

from collections.abc import Iterable, Iterator

from oloproof_gatekeeper.policy import ReleasePolicy, rules_to_repeat
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.records import AND
from oloproof_runner.repeats import results_in
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.calls import count_served_models

_REMEDY = (
    "A repeat of the baseline failed with another model than its run had, which may hide a "
    "regression. If a variable names the model, write it in the code or the config. If the "
    "provider replaced it, make a new run of the baseline."
)


def other_model_findings(
    candidate: StoredRun, baseline: StoredRun, policy: ReleasePolicy | None
) -> Iterator[Finding]:
    """Yield it if such a repeat failed, since that could clear a suspect.

    No bundle shows a variable that only Python reads, but it shows the model that was chosen.
    """
    ids = [rule.id for rule in rules_to_repeat(policy)]
    repeated = _models(
        one.served_model
        for one in (candidate.repeats() if ids else ())
        if one.baseline == baseline.run.id and one.served_model
        if not all(result.passed for result in results_in(one.judgments_json).values())
    )
    if repeated and (stored := _models(count_served_models(baseline))) and repeated - stored:
        yield Finding(reason=Reason.BASELINE_NOT_DISTINCT, rule_ids=ids, remedy=_REMEDY)


def _models(served: Iterable[str]) -> set[str]:
    return {name for names in served for name in names.split(AND)}
