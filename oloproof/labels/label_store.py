"""Reads and writes the samples, labels and validations in a store. Entries never change."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from oloproof.labels.coverage import COVERAGE_RULE, SuiteCases, alias_of
from oloproof.labels.judge_status import JudgeStatus, first_verdicts, model_names, pairs_of
from oloproof.labels.judge_trust import assemble, trust_on, with_trust
from oloproof.labels.migration import migrated_draws, with_suites
from oloproof.labels.records import Draw, Label, LabelTask, ValidationEvidence, VerdictPair
from oloproof.labels.redaction import redact, restore
from oloproof.labels.view import outputs_among
from oloproof_gatekeeper.observations import JudgeCounts, Observations
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.config.pairing import pair_key_under
from oloproof_runner.config.project import Project
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.store.queries.cases import case_identities

_KEY = "validation_key"


@dataclass(frozen=True)
class LabelStore:
    store: Store
    from_files: Sequence[ValidationEvidence] = ()
    """The evidence in the project's validation files."""

    def draws(self, version: str) -> list[Draw]:
        """Return a version's draws, or with the empty text those of every version."""
        stored = list(map(Draw.model_validate, self._read("draw", version)))
        return migrated_draws(self.store, stored)

    def draws_on(self, task: LabelTask, version: str) -> list[Draw]:
        """Return the version's draws, with those of the criterion's other versions."""
        return [
            draw
            for draw in self.draws("")
            if draw.task == task or draw.evaluator_version == version
        ]

    def labels(self, version: str, tasks: Collection[LabelTask] = ()) -> list[Label]:
        """Return the labels given for a version, or for any version of those tasks."""
        batches = self._read("labels", "" if tasks else version)
        labels = (Label.model_validate(label) for batch in batches for label in batch)
        return [
            label
            for label in labels
            if label.evaluator_version == version or any(map(label.is_about, tasks))
        ]

    def pairs(self, version: str) -> list[VerdictPair]:
        draws = self.draws(version)
        return pairs_of(draws, self.labels(version, {draw.task for draw in draws}))

    def evidence(self, version: str | None = None) -> list[ValidationEvidence]:
        """Return the submitted evidence. Redacted pairs from this store get their digests back."""
        stored = list(
            map(ValidationEvidence.model_validate, self._read("validation", version or ""))
        )
        from_files = [one for one in self.from_files if version in (None, one.evaluator_version)]
        if from_files and (keys := self._read(_KEY, "")):
            own = [pair for one in stored for pair in one.pairs]
            from_files = [restore(one, own, keys[0]) for one in from_files]
        found = [*from_files, *stored]
        if all(pair.suite for one in found for pair in one.pairs):
            return found
        return [with_suites(one, self.draws(one.evaluator_version)) for one in found]

    def redacted(self, evidence: ValidationEvidence) -> ValidationEvidence:
        """Return submitted evidence, redacted for a validation file."""
        if not self._read(_KEY, ""):
            self.store.put(_KEY, str(uuid4()), None, secrets.token_hex(32))
        published = {pair.case for one in self.from_files for pair in one.pairs}
        return redact(evidence, self._read(_KEY, "")[0], published)

    def add_draw(self, draw: Draw) -> None:
        if draw.slots:
            self._add("draw", draw.evaluator_version, draw.model_dump(mode="json"))

    def add_labels(self, labels: Iterable[Label]) -> None:
        batches = defaultdict(list)
        for label in labels:
            batches[label.evaluator_version].append(label.model_dump(mode="json"))
        for version, batch in batches.items():
            self._add("labels", version, batch)

    def add_evidence(self, evidence: ValidationEvidence) -> None:
        self._add("validation", evidence.evaluator_version, evidence.model_dump(mode="json"))

    def status(self, version: str, policy: PolicyOptions | None) -> JudgeStatus:
        submitted = self.evidence(version)
        return JudgeStatus.of(submitted, self.pairs(version) if submitted else (), policy)

    def sample_labels(self, version: str, run_id: str) -> dict[int, bool | None]:
        """Return people's verdicts on the slots that were drawn from a run."""
        draws = [draw for draw in self.draws(version) if draw.run_id == run_id]
        human = first_verdicts(self.labels(version, {one.task for one in draws})) if draws else {}
        return {slot: human.get(pair.output) for draw in draws for slot, pair in draw.slots.items()}

    def apply(self, run: Run, observed: Observations, policy: PolicyOptions | None) -> Observations:
        """Return the observations with each judge's trust, from the store and validation files."""
        judges = assemble(
            run,
            observed,
            self.cases_of(run, observed),
            status=lambda one: self.status(one.version, policy),
            sample=lambda one: (
                self.sample_labels(one.version, run.id) or self._fetched_sample(run, one.criterion)
            ),
        )
        return with_trust(observed, judges)

    def counts_before_a_run(
        self, evaluators: Iterable[EvaluatorRecord], project: Project
    ) -> dict[str, JudgeCounts]:
        """Return the counts of each judge that is validated for a suite, by its criterion."""
        judges = {
            one.criterion: (one, status)
            for one in evaluators
            if one.trust != Trust.DETERMINISTIC
            and (status := self.status(one.version, project.policy)).validated_models
        }
        if not judges:
            return {}
        pair_key = pair_key_under(project.config)
        rows = [(row.key, row.id, pair_key(row)) for row in project.suite]
        keys, ids, pair_keys = map(list, zip(*rows, strict=True))
        unrun = Observations(case_keys=keys, pair_keys=pair_keys, metrics=[], series={})
        cases = SuiteCases(unrun, lambda: map(alias_of, ids, pair_keys))
        found = {name: trust_on(one, cases, status, ()) for name, (one, status) in judges.items()}
        return {name: counts for name, (trust, counts) in found.items() if trust == Trust.VALIDATED}

    def cases_of(self, run: Run, observed: Observations) -> SuiteCases:
        def aliases() -> list[str]:
            # A runner service's run has no aliases until it ends and is stored here.
            stored = self.store.runs_among([run.id])
            cases = (case for one in stored for case in case_identities(one))
            return [alias_of(case.scenario_id, case.pair_key) for case in cases]

        return SuiteCases(observed, aliases)

    def explain(
        self, stored: StoredRun, observed: Observations, policy: PolicyOptions | None
    ) -> list[str]:
        """Return notes on a run's judges, with what its decisions do not show."""
        return [*self._why_untrusted(observed, policy), *self._overruled(stored)]

    def _overruled(self, stored: StoredRun) -> Iterator[str]:
        """Yield a note for each judge that passes outputs which labels have failed.

        Labels correct only their own run's estimate, and a rerun must not hide what they found.
        """
        for one in stored.run.evaluators:
            if one.trust == Trust.DETERMINISTIC:
                continue
            submitted = (pair for evidence in self.evidence(one.version) for pair in evidence.pairs)
            failed = [
                pair for pair in (*submitted, *self.pairs(one.version)) if pair.human is False
            ]
            if count := sum(bool(output.verdict) for output in outputs_among(stored, one, failed)):
                yield f"Labels fail {count} of the outputs that {one.criterion} passes here."

    def _why_untrusted(self, observed: Observations, policy: PolicyOptions | None) -> list[str]:
        notes = []
        for name, series in observed.series.items():
            if series.trust == Trust.NOT_VALIDATED_ON_SUITE:
                notes.append(f"{name} was validated on other cases. {COVERAGE_RULE}")
            if series.trust not in (Trust.UNVALIDATED, Trust.RECALIBRATION_REQUIRED):
                continue
            status = self.status(series.evaluator_version or "", policy)
            if validated := status.validated_models:
                notes.append(
                    f"{name} was validated on {model_names(validated)}, and these verdicts came "
                    f"from {model_names(series.served_models)}."
                )
            elif status.measured:
                notes += (f"{name}: {one.line}" for one in status.measured.values())
            elif any(one.criterion == name for one in self.evidence()):
                notes.append(
                    f"The validation of {name} is for another version of the evaluator. Where the "
                    "labels are stored, `oloproof evaluators validate` measures this one on them."
                )
        return notes

    def _fetched_sample(self, run: Run, criterion: str) -> dict[int, bool | None]:
        """Return the labelled sample from a fetched run's bundle. The bundle's trust is ignored."""
        return {
            int(slot): label
            for origin in self.store.documents(ORIGIN, run_ids=[run.id])
            for slot, label in origin["standings"][criterion]["labels"].items()
        }

    def _read(self, kind: str, version: str) -> list[Any]:
        return self.store.documents(kind, id_start=version)

    def _add(self, kind: str, version: str, body: Any) -> None:
        # Stored under no run, so that deleting a run cannot delete evidence against a judge.
        self.store.put(kind, f"{version}/{uuid4()}", None, body)
