"""Finds evaluator versions, and submits the evidence that validates or retires one."""

from dataclasses import dataclass

from oloproof.trust.ledger import Ledger
from oloproof.trust.migration import with_aliases
from oloproof.trust.pooling import Standing, distinct, lineup
from oloproof.trust.records import Act, Evidence
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.records import EvaluatorRecord
from oloproof_runner.store import StoredRun
from oloproof_runner.store.observing import served_models

_EVERY_RUN = 2**62


@dataclass(frozen=True)
class Version:
    evaluator: EvaluatorRecord
    stored: StoredRun | None
    """The newest run that used it. None if only a validation names it."""

    def served_models(self) -> list[str]:
        if self.stored is None:
            return []
        with self.stored.database.connect(write=False) as connection:
            served = served_models(self.stored, connection, self.evaluator.criterion)
        return sorted({lineup(model, served) for model in served})

    def trust(self, ledger: Ledger, policy: PolicyOptions | None) -> Trust:
        if self.evaluator.trust == Trust.DETERMINISTIC:
            return Trust.DETERMINISTIC
        return ledger.standing(self.evaluator.version, policy).trust(self.served_models())


def versions(ledger: Ledger) -> list[Version]:
    """Return the most recently used first. A fetched run, or a diagnosis's, counts as oldest."""
    found: dict[tuple[str, str], Version] = {}
    runs, fetched = ledger.store.runs(_EVERY_RUN), ledger.store.fetched_ids()
    for stored in sorted(runs, key=lambda one: one.run.id in fetched or bool(one.run.diagnoses)):
        for one in stored.run.evaluators:
            found.setdefault((one.criterion, one.version), Version(one, stored))
    for evidence in ledger.evidence():
        one = EvaluatorRecord(
            criterion=evidence.criterion,
            type=evidence.type,
            version=evidence.evaluator_version,
            trust=Trust.UNVALIDATED,
        )
        found.setdefault((one.criterion, one.version), Version(one, None))
    return list(found.values())


def find_version(ledger: Ledger, reference: str) -> Version:
    """Find a criterion's newest version, or a version by a unique start of its id."""
    known, start = versions(ledger), reference.removeprefix("sha256:")
    found = [one for one in known if one.evaluator.criterion == reference][:1] or [
        one for one in known if start and one.evaluator.version.startswith(f"sha256:{start}")
    ]
    if not found:
        names = sorted({one.evaluator.criterion for one in known})
        hint = did_you_mean(reference, names) if names else "Run the suite first: oloproof run"
        raise ConfigError(Problem(f"no stored run has an evaluator {reference!r}", suggestion=hint))
    if len({one.evaluator.version for one in found}) > 1:
        raise ConfigError(f"{reference!r} fits several versions; give more of the id")
    return found[0]


def find_judge(ledger: Ledger, reference: str) -> Version:
    found = find_version(ledger, reference)
    if found.evaluator.trust == Trust.DETERMINISTIC:
        raise ConfigError(f"{reference} is deterministic, and decides without validation")
    return found


def submit(
    ledger: Ledger,
    evaluator: EvaluatorRecord,
    act: Act,
    policy: PolicyOptions | None,
    *,
    retire: bool = False,
) -> tuple[Evidence, Standing]:
    """Put every drawn case of the version on record, whether or not they validate it."""
    earlier = ledger.evidence(evaluator.version)
    if not retire and any(one.retired for one in earlier):
        raise ConfigError(
            f"this version of {evaluator.criterion} is retired, which is final\n"
            "    Change its rubric or model, and validate the new version."
        )
    pairs = [*(pair for one in earlier for pair in one.pairs), *ledger.pairs(evaluator.version)]
    pairs = with_aliases(ledger.store, pairs)
    evidence = Evidence(
        criterion=evaluator.criterion,
        type=evaluator.type,
        evaluator_version=evaluator.version,
        submitted=act,
        retired=retire,
        pairs=distinct(pairs),
    )
    ledger.add_evidence(evidence)
    return evidence, Standing.of([evidence], (), policy)
