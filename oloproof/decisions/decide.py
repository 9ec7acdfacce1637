"""Turns stored runs into a verdict: gathers their evidence, and sends it to the gatekeeper."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from oloproof.decisions.absent_cases import absent_case_findings, early_stop_findings
from oloproof.decisions.findings import pair_findings
from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.result import GateResult, Rules
from oloproof.decisions.scopes import observe_for
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import PolicyOptions, ReleasePolicy
from oloproof_gatekeeper.results import Assessment, AssessmentRequest, Finding
from oloproof_runner.config.experiment import refuse_as_evidence, refuse_subset
from oloproof_runner.engine.comparability import require_same_reading
from oloproof_runner.engine.price_changes import require_same_prices
from oloproof_runner.errors import ConfigError
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun

Gatekeeper = Callable[[AssessmentRequest], Assessment]
FindingsCheck = Callable[[AssessmentRequest], Iterable[Finding]]


def embedded_gatekeeper(request: AssessmentRequest) -> Assessment:
    """Assess the request in this process."""
    from oloproof_gatekeeper.gate import assess

    try:
        return assess(request)
    except UnanswerableError as error:
        raise ConfigError(str(error)) from error


class TrustSource(Protocol):
    """The source of judges' validations and labels: the local store, or the workspace."""

    def apply(self, run: Run, observed: Observations, policy: PolicyOptions | None) -> Observations:
        """Return the observations with each judge's trust and labels added."""

    def explain(
        self, stored: StoredRun, observed: Observations, policy: PolicyOptions | None
    ) -> list[str]:
        """Return the notes that a report shows about the run's judges."""


def build_request(
    observed: Sequence[tuple[Run, Observations]],
    policy: ReleasePolicy | None,
    rules: Rules,
    trust: TrustSource,
) -> AssessmentRequest:
    """Build the gatekeeper's request. `observed` holds the candidate, then any baseline."""
    for run, _ in observed:
        if policy or len(observed) > 1:
            refuse_as_evidence(run)
    candidate, *baseline = (
        trust.apply(run, observations, policy) for run, observations in observed
    )
    candidate = without_other_baselines(candidate, [run for run, _ in observed[1:]])
    # The repeats of a baseline's own gate were chosen by other results.
    baseline = [one.model_copy(update={"repeats": []}) for one in baseline]
    return AssessmentRequest(
        candidate=candidate,
        baseline=next(iter(baseline), None),
        policy=policy,
        rules=rules,
        is_imported=observed[0][0].imported is not None,
    )


def without_other_baselines(candidate: Observations, baselines: Iterable[Run]) -> Observations:
    """Drop the repeats of any other baseline, which say nothing about the one compared."""
    compared = {None, *(run.id for run in baselines)}
    repeats = [call for call in candidate.repeats if call.baseline in compared]
    return candidate.model_copy(update={"repeats": repeats})


def decide(
    candidate: StoredRun,
    baseline: StoredRun | None,
    policy: ReleasePolicy | None,
    rules: Rules,
    *,
    trust: TrustSource,
    gatekeeper: Gatekeeper,
    check: FindingsCheck = lambda _: (),
) -> GateResult:
    """Decide the candidate by the policy, or only measure it if there is none.

    `check` returns the findings that only the caller can know of.
    """
    for stored in filter(None, (candidate, baseline)) if policy or baseline else ():
        refuse_subset(stored.run, Store.of_run(stored))
    if baseline and baseline.run.id == candidate.run.id:
        raise ConfigError(
            f"{candidate.run.id} is both the candidate and the baseline, and would pass any "
            "non-inferiority rule\n    Name another run as the baseline, such as latest~1."
        )
    if baseline and policy:
        require_same_reading(candidate, baseline, policy)
        require_same_prices(candidate, baseline, policy)
    observed = [(one.run, observe_for(one, policy)) for one in (candidate, baseline) if one]
    request = build_request(observed, policy, rules, trust)
    if policy:
        findings = [*check(request), *pair_findings(candidate, baseline, policy)]
        findings += early_stop_findings(candidate.run, policy)
        request = request.model_copy(update={"findings": findings})
        findings = [*findings, *absent_case_findings(candidate, baseline, request, gatekeeper)]
        request = request.model_copy(update={"findings": findings})
    lines = trust.explain(candidate, request.candidate, policy)
    notes = tuple(Note(kind=NoteKind.JUDGE, text=line) for line in lines)
    return GateResult(candidate, baseline, request, gatekeeper(request), notes=notes)
