"""Finds evaluator versions, and submits the evidence that validates or retires one."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from oloproof.labels.judge_status import JudgeStatus, distinct, full_model_name
from oloproof.labels.judge_trust import trust_on
from oloproof.labels.label_store import LabelStore
from oloproof.labels.migration import with_aliases
from oloproof.labels.records import AuditEntry, LabelTask, ValidationEvidence
from oloproof_gatekeeper.observations import JudgeCounts
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.observations import observe
from oloproof_runner.store.queries.judgments import served_models

_EVERY_RUN, _RECENT = 2**62, 20


@dataclass(frozen=True)
class ValidationState:
    """A judge's trust on the suite of its newest run."""

    trust: Trust
    status: JudgeStatus
    """Computed from the labels that its trust rests on."""
    served_models: Sequence[str] = ()
    n_cases: int | None = None

    @cached_property
    def counts(self) -> JudgeCounts:
        return self.status.counts(self.served_models)

    @property
    def alpha(self) -> float:
        return (self.status.policy or PolicyOptions()).alpha

    @property
    def highest_floor(self) -> float | None:
        """The highest `min` that a run could pass, if the judge passed all its cases."""
        if self.trust != Trust.VALIDATED or self.n_cases is None:
            return None
        from oloproof_gatekeeper.judges.limits import highest_floor

        return highest_floor(self.counts, self.n_cases, self.alpha)


@dataclass(frozen=True)
class EvaluatorVersion:
    evaluator: EvaluatorRecord
    stored: StoredRun | None
    """The newest run that used it, or else the run of the version that it was edited from.

    None if only a validation names it.
    """

    @property
    def task(self) -> LabelTask:
        return LabelTask(self.stored.run.project if self.stored else "", self.evaluator.criterion)

    def served_models(self) -> list[str]:
        if self.stored is None or self.evaluator not in self.stored.run.evaluators:
            return []
        served = served_models(self.stored, self.evaluator.criterion)
        return sorted({full_model_name(model, served) for model in served})

    def trust(self, label_store: LabelStore, policy: PolicyOptions | None) -> Trust:
        return self.validation_state(label_store, policy).trust

    def validation_state(
        self, label_store: LabelStore, policy: PolicyOptions | None
    ) -> ValidationState:
        """Return its state as a gate on its newest run would find it."""
        if self.evaluator.trust == Trust.DETERMINISTIC:
            return ValidationState(Trust.DETERMINISTIC, JudgeStatus.of([], (), policy))
        status, served = label_store.status(self.evaluator.version, policy), self.served_models()
        if self.stored is None or not status.pairs:
            sizes = [pair.suite_size for pair in status.pairs if pair.suite_size]
            return ValidationState(status.trust(served), status, served, min(sizes, default=None))
        cases = label_store.cases_of(self.stored.run, observe(self.stored))
        trust, _ = trust_on(self.evaluator, cases, status, served)
        if status.trust(served) == Trust.VALIDATED:
            status = status.on(cases.judged_by(self.evaluator))
        return ValidationState(trust, status, served, self.stored.run.n_cases)


def versions(label_store: LabelStore) -> list[EvaluatorVersion]:
    """List the versions, most recently used first. Fetched runs and selections count as oldest."""
    found: dict[tuple[str, str], EvaluatorVersion] = {}
    store, fetched = label_store.store, label_store.store.fetched_ids()
    # The SDK's runs may have another project name than the config in their folder.
    runs = store.runs(_EVERY_RUN) or _runs_of(store, None)
    for stored in sorted(runs, key=lambda one: one.run.id in fetched or one.run.has_selected_cases):
        for one in stored.run.evaluators:
            found.setdefault((one.criterion, one.version), EvaluatorVersion(one, stored))
    for evidence in label_store.evidence():
        one = EvaluatorRecord(
            criterion=evidence.criterion,
            type=evidence.type,
            version=evidence.evaluator_version,
            trust=Trust.UNVALIDATED,
        )
        found.setdefault((one.criterion, one.version), EvaluatorVersion(one, None))
    return list(found.values())


def _runs_of(store: Store, project: str | None) -> list[StoredRun]:
    scoped = copy(store)
    scoped.project = project
    return scoped.runs(_EVERY_RUN)


def recent_runs(store: Store, task: LabelTask) -> list[StoredRun]:
    """Return the newest local runs with the task's criterion, but none of selected cases."""
    fetched, criterion = store.fetched_ids(), task.criterion
    judged = (
        stored
        for stored in _runs_of(store, task.project or None)
        if stored.run.id not in fetched
        and not stored.run.has_selected_cases
        and any(spec.id == criterion and spec.kind.is_rate for spec in stored.run.metrics)
        and any(one.criterion == criterion for one in stored.run.evaluators)
    )
    return list(islice(judged, _RECENT))


def find_version(label_store: LabelStore, reference: str) -> EvaluatorVersion:
    """Find a criterion's newest version, or a version by a unique prefix of its id."""
    known, start = versions(label_store), reference.removeprefix("sha256:")
    found = [one for one in known if one.evaluator.criterion == reference][:1] or [
        one for one in known if start and one.evaluator.version.startswith(f"sha256:{start}")
    ]
    if not found:
        names = sorted({one.evaluator.criterion for one in known})
        hint = did_you_mean(reference, names) if names else "Run the suite first: oloproof run"
        raise ConfigError(Problem(f"no stored run has an evaluator {reference!r}", suggestion=hint))
    if len({one.evaluator.version for one in found}) > 1:
        raise ConfigError(f"{reference!r} matches several versions; give more of the id")
    return found[0]


def find_judge(label_store: LabelStore, reference: str) -> EvaluatorVersion:
    found = find_version(label_store, reference)
    if found.evaluator.trust == Trust.DETERMINISTIC:
        raise ConfigError(f"{reference} is deterministic, and decides without validation")
    return found


def require_verdicts(judge: EvaluatorVersion) -> None:
    """Raise ConfigError for an evaluator that gives scores, which no label can measure."""
    from oloproof_gatekeeper.planning.wording import wording

    name = judge.evaluator.criterion
    if judge.stored and not any(m.id == name and m.kind.is_rate for m in judge.stored.run.metrics):
        advice = wording(judge.stored.run.imported is not None).validate_scores
        raise ConfigError(Problem(f"{name} gives scores", suggestion=advice))


def submit(
    label_store: LabelStore, judge: EvaluatorVersion, entry: AuditEntry, *, retire: bool = False
) -> ValidationEvidence:
    """Store all the version's sampled cases as evidence, whether or not they validate it."""
    evaluator = judge.evaluator
    earlier = label_store.evidence(evaluator.version)
    if not retire and any(one.retired for one in earlier):
        raise ConfigError(
            f"this version of {evaluator.criterion} is retired, which is final\n"
            "    Change its rubric or model, and validate the new version."
        )
    pairs = [
        *(pair for one in earlier for pair in one.pairs),
        *label_store.pairs(evaluator.version),
    ]
    pairs = with_aliases(label_store.store, pairs)
    evidence = ValidationEvidence(
        criterion=evaluator.criterion,
        type=evaluator.type,
        evaluator_version=evaluator.version,
        submitted=entry,
        retired=retire,
        versions_tried=max(
            [_versions_tried(label_store, judge), *(one.versions_tried for one in earlier)]
        ),
        pairs=distinct(pairs),
    )
    label_store.add_evidence(evidence)
    return evidence


def _versions_tried(label_store: LabelStore, judge: EvaluatorVersion) -> int:
    version = judge.evaluator.version
    labelled = {pair.output for pair in label_store.pairs(version) if pair.human is not None}
    tried = {
        draw.evaluator_version
        for draw in label_store.draws_on(judge.task, version)
        if any(pair.output in labelled for pair in draw.slots.values())
    }
    return len({version, *tried})
