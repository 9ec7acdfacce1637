"""Samples, labels and validations in a store. Entries are added, never changed."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from oloproof.labels.coverage import LEAST_SHARE, SuiteCases, alias_of
from oloproof.labels.judge_status import JudgeStatus, first_verdicts, model_names, pairs_of
from oloproof.labels.judge_trust import assemble, trust_on, with_trust
from oloproof.labels.migration import completed, with_suites
from oloproof.labels.records import Draw, Label, LabelTask, ValidationEvidence, VerdictPair
from oloproof.labels.redaction import redact, restore
from oloproof.labels.sampler import outputs_among
from oloproof_gatekeeper.observations import JudgeCounts, Observations
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.dataset.suite import Suite, pair_key
from oloproof_runner.records import EvaluatorRecord, Run
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.store.queries.cases import case_identities

_KEY = "validation_key"


@dataclass(frozen=True)
class LabelStore:
    store: Store
    brought: Sequence[ValidationEvidence] = ()
    """From validation files."""

    def draws(self, version: str) -> list[Draw]:
        return completed(self.store, list(map(Draw.model_validate, self._read("draw", version))))

    def draws_on(self, topic: LabelTask, version: str) -> list[Draw]:
        """Return the version's draws, with those of the criterion's other versions."""
        return [
            draw
            for draw in self.draws("")
            if draw.topic == topic or draw.evaluator_version == version
        ]

    def labels(self, version: str, topics: Collection[LabelTask] = ()) -> list[Label]:
        """Return those given beside the version, or beside any version on those topics."""
        batches = self._read("labels", "" if topics else version)
        labels = (Label.model_validate(label) for batch in batches for label in batch)
        return [
            label
            for label in labels
            if label.evaluator_version == version or any(map(label.is_about, topics))
        ]

    def pairs(self, version: str) -> list[VerdictPair]:
        draws = self.draws(version)
        return pairs_of(draws, self.labels(version, {draw.topic for draw in draws}))

    def evidence(self, version: str | None = None) -> list[ValidationEvidence]:
        """Pairs that were drawn in this store come back whole, whatever form they were kept in."""
        stored = list(
            map(ValidationEvidence.model_validate, self._read("validation", version or ""))
        )
        brought = [one for one in self.brought if version in (None, one.evaluator_version)]
        if brought and (keys := self._read(_KEY, "")):
            own = [pair for one in stored for pair in one.pairs]
            brought = [restore(one, own, keys[0]) for one in brought]
        found = [*brought, *stored]
        if all(pair.suite for one in found for pair in one.pairs):
            return found
        return [with_suites(one, self.draws(one.evaluator_version)) for one in found]

    def redacted(self, evidence: ValidationEvidence) -> ValidationEvidence:
        """Return submitted evidence as a validation file may hold it."""
        if not self._read(_KEY, ""):
            self.store.put(_KEY, str(uuid4()), None, secrets.token_hex(32))
        published = {pair.case for one in self.brought for pair in one.pairs}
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

    def standing(self, version: str, policy: PolicyOptions | None) -> JudgeStatus:
        submitted = self.evidence(version)
        return JudgeStatus.of(submitted, self.pairs(version) if submitted else (), policy)

    def sample_labels(self, version: str, run_id: str) -> dict[int, bool | None]:
        """Return people's verdicts on the slots that were drawn from a run."""
        draws = [draw for draw in self.draws(version) if draw.run_id == run_id]
        human = first_verdicts(self.labels(version, {one.topic for one in draws})) if draws else {}
        return {slot: human.get(pair.output) for draw in draws for slot, pair in draw.slots.items()}

    def apply(self, run: Run, observed: Observations, policy: PolicyOptions | None) -> Observations:
        """Give each judge of a run what this store and the validation files know of it."""
        judges = assemble(
            run,
            observed,
            self.cases_of(run, observed),
            standing=lambda one: self.standing(one.version, policy),
            sample=lambda one: (
                self.sample_labels(one.version, run.id) or self._fetched(run, one.criterion)
            ),
        )
        return with_trust(observed, judges)

    def counts_before_a_run(
        self, evaluators: Iterable[EvaluatorRecord], suite: Suite, policy: PolicyOptions | None
    ) -> dict[str, JudgeCounts]:
        """Return the record of each judge that is validated for a suite, by its criterion."""
        judges = {
            one.criterion: standing
            for one in evaluators
            if one.trust != Trust.DETERMINISTIC
            and (standing := self.standing(one.version, policy)).validated_models
        }
        if not judges:
            return {}
        rows = [(row.key, row.id, pair_key(row.id, row.input, row.expected)) for row in suite]
        keys, ids, pair_keys = map(list, zip(*rows, strict=True))
        unrun = Observations(case_keys=keys, pair_keys=pair_keys, metrics=[], series={})
        cases = SuiteCases(unrun, lambda: map(alias_of, ids, pair_keys))
        found = {name: trust_on(cases, standing, ()) for name, standing in judges.items()}
        return {name: counts for name, (trust, counts) in found.items() if trust == Trust.VALIDATED}

    def cases_of(self, run: Run, observed: Observations) -> SuiteCases:
        def aliases() -> list[str]:
            # A runner service's run is not here until it ends, so until then it has none.
            stored = self.store.runs_among([run.id])
            cases = (case for one in stored for case in case_identities(one))
            return [alias_of(case.scenario_id, case.pair_key) for case in cases]

        return SuiteCases(observed, aliases)

    def explain(
        self, stored: StoredRun, observed: Observations, policy: PolicyOptions | None
    ) -> list[str]:
        """Say what is known of a run's judges that its decisions do not show."""
        return [*self._why_untrusted(observed, policy), *self._overruled(stored)]

    def _overruled(self, stored: StoredRun) -> Iterator[str]:
        """Labels correct only their own run, so a rerun must not hide what they found."""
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
                notes.append(
                    f"{name} was validated on other cases. Labels speak for a suite only if "
                    f"{LEAST_SHARE:.0%} of it was in the suite that they were drawn from."
                )
            if series.trust not in (Trust.UNVALIDATED, Trust.RECALIBRATION_REQUIRED):
                continue
            standing = self.standing(series.evaluator_version or "", policy)
            if validated := standing.validated_models:
                notes.append(
                    f"{name} was validated on {model_names(validated)}, and these verdicts came "
                    f"from {model_names(series.served_models)}."
                )
            elif standing.measured:
                notes += (f"{name}: {one.line}" for one in standing.measured.values())
            elif any(one.criterion == name for one in self.evidence()):
                notes.append(
                    f"The validation of {name} is for another version of the evaluator. Where the "
                    "labels are stored, `oloproof evaluators validate` measures this one on them."
                )
        return notes

    def _fetched(self, run: Run, criterion: str) -> dict[int, bool | None]:
        """The labelled sample that came with a run's bundle. Its trust is judged here, anew."""
        return {
            int(slot): label
            for origin in self.store.documents(ORIGIN, run_ids=[run.id])
            for slot, label in origin["standings"][criterion]["labels"].items()
        }

    def _read(self, kind: str, version: str) -> list[Any]:
        return self.store.documents(kind, id_start=version)

    def _add(self, kind: str, version: str, body: Any) -> None:
        # Filed under no run, so that deleting a run cannot delete what it showed of the judge.
        self.store.put(kind, f"{version}/{uuid4()}", None, body)
