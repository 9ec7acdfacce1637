"""Puts stored runs to the gatekeeper, and remembers on what terms each run was gated."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from oloproof.gate.result import GateResult, Rules
from oloproof.trust.ledger import Ledger
from oloproof.trust.records import Evidence
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Assessment, Question
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError
from oloproof_runner.experiment import refuse_as_evidence
from oloproof_runner.records import Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.observing import observe

Gatekeeper = Callable[[Question], Assessment]


def embedded_gatekeeper(question: Question) -> Assessment:
    from oloproof_gatekeeper.gate import assess

    try:
        return assess(question)
    except UnanswerableError as error:
        raise ConfigError(str(error)) from error


class Terms(Model):
    """How a run was last gated or compared, and how that ended."""

    id: str
    created_at: datetime
    run_id: str
    baseline_run_id: str | None
    policy: ReleasePolicy | None
    rules: Rules
    assessment: Assessment
    cut_short: bool = False
    undelivered: tuple[str, ...] = ()
    notes: list[str] = []
    relaxations: list[str] = []

    @classmethod
    def of(
        cls, outcome: GateResult, notes: Sequence[str] = (), relaxations: Sequence[str] = ()
    ) -> "Terms":
        return cls(
            id=outcome.id,
            created_at=datetime.now(UTC),
            run_id=outcome.candidate.run.id,
            baseline_run_id=outcome.baseline and outcome.baseline.run.id,
            policy=outcome.question.policy,
            rules=outcome.question.rules,
            assessment=outcome.assessment,
            cut_short=outcome.cut_short,
            undelivered=outcome.undelivered,
            notes=list(notes),
            relaxations=list(relaxations),
        )


@dataclass(frozen=True)
class Decider:
    store: Store
    gatekeeper: Gatekeeper = embedded_gatekeeper
    validations: Sequence[Evidence] = ()
    egress: Collection[Egress] = frozenset(Egress)
    """What the project lists today. No outcome releases more, whatever its run was made with."""

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.store, self.validations)

    def question(
        self,
        observed: list[tuple[Run, Observations]],
        policy: ReleasePolicy | None,
        rules: Rules,
        *,
        advise: bool = True,
    ) -> Question:
        """`observed` holds the candidate, then the baseline if there is one."""
        for run, _ in observed:
            if policy or len(observed) > 1:
                refuse_as_evidence(run)
        candidate, *baseline = (self.ledger.apply(run, seen, policy) for run, seen in observed)
        return Question(
            candidate=candidate,
            baseline=baseline[0] if baseline else None,
            policy=policy,
            rules=rules,
            advise=advise,
        )

    def decide(
        self,
        candidate: StoredRun,
        baseline: StoredRun | None,
        policy: ReleasePolicy | None,
        rules: Rules,
    ) -> GateResult:
        if baseline and baseline.run.id == candidate.run.id:
            raise ConfigError(
                f"{candidate.run.id} is both the candidate and the baseline, and would pass any "
                "non-inferiority rule\n    Name another run as the baseline, such as latest~1."
            )
        observed = [(stored.run, observe(stored)) for stored in (candidate, baseline) if stored]
        question = self.question(observed, policy, rules)
        notes = self.ledger.explain(candidate, question.candidate, policy)
        listed = [category for category in candidate.run.egress if category in self.egress]
        candidate = replace(candidate, run=candidate.run.model_copy(update={"egress": listed}))
        return GateResult(
            candidate, baseline, question, self.gatekeeper(question), trust_notes=notes
        )

    def record(self, outcome: GateResult) -> Terms:
        return self.keep(Terms.of(outcome))

    def keep(self, terms: Terms) -> Terms:
        """Keep the terms, for the commands that later report on the run or the comparison."""
        body = terms.model_dump(mode="json")
        if terms.rules != "comparison":
            self.store.put("verdict", terms.run_id, terms.run_id, body)
        if terms.baseline_run_id:
            self.store.put("comparison", terms.id, terms.run_id, body)
        return terms

    def terms_of(self, run_id: str) -> Terms | None:
        found = self.store.documents("verdict", run_ids=[run_id])
        return Terms.model_validate(found[0]) if found else None

    def comparison(self, reference: str) -> Terms | None:
        """Find a comparison by a unique start of its id."""
        start = reference.removeprefix("sha256:")
        found = self.store.documents("comparison", id_start=f"sha256:{start}") if start else []
        if len(found) > 1:
            raise ConfigError(f"{reference!r} fits several comparisons; give more of the id")
        return Terms.model_validate(found[0]) if found else None

    def decide_on(self, terms: Terms, policy: ReleasePolicy | None = None) -> GateResult:
        baseline = self.store.run(terms.baseline_run_id) if terms.baseline_run_id else None
        outcome = self.decide(
            self.store.run(terms.run_id), baseline, policy or terms.policy, terms.rules
        )
        if policy:
            return outcome
        return replace(outcome, cut_short=terms.cut_short, undelivered=terms.undelivered)

    def recall(self, stored: StoredRun, policy: ReleasePolicy | None = None) -> GateResult:
        """Decide a run again as it was gated: beside the same baseline, and by the same policy
        unless another is given. A run that was cut short has no gate until it is given a policy.
        """
        if terms := self.terms_of(stored.run.id):
            return self.decide_on(terms, policy)
        outcome = self.decide(stored, None, policy, "run")
        return replace(outcome, cut_short=not policy and not outcome.question.candidate.complete)
