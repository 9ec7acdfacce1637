"""How the last gate on a run really ended, so that a later report says the same."""

from collections.abc import Sequence
from contextlib import suppress

from oloproof.deciding import Decider, Outcome, Terms
from oloproof.reports.building import build_report
from oloproof.reports.model import Report
from oloproof_gatekeeper.model import Model
from oloproof_runner.errors import HarnessError
from oloproof_runner.store import Store
from oloproof_runner.store.observing import observe

_KIND = "ending"


class Ending(Model):
    terms: Terms
    cut_short: bool
    trust_notes: list[str]
    undelivered: tuple[str, ...]
    notes: list[str]
    relaxations: list[str]

    @classmethod
    def of(
        cls, outcome: Outcome, notes: Sequence[str] = (), relaxations: Sequence[str] = ()
    ) -> "Ending":
        return cls(
            terms=Terms.of(outcome),
            cut_short=outcome.cut_short,
            trust_notes=list(outcome.trust_notes),
            undelivered=outcome.undelivered,
            notes=list(notes),
            relaxations=list(relaxations),
        )

    @classmethod
    def find(cls, store: Store, run_id: str) -> "Ending | None":
        found = store.documents(_KIND, run_ids=[run_id])
        return cls.model_validate(found[0]) if found else None

    def keep(self, store: Store) -> None:
        """Stored runs can be gated in a store that cannot be written."""
        with suppress(HarnessError):
            store.put(_KIND, self.terms.run_id, self.terms.run_id, self.model_dump(mode="json"))

    def report(self, decider: Decider) -> Report:
        """Return the report of what was decided then, with only the content that may leave."""
        terms = self.terms
        candidate = decider.store.run(terms.run_id)
        baseline = decider.store.run(terms.baseline_run_id) if terms.baseline_run_id else None
        observed = [(stored.run, observe(stored)) for stored in (candidate, baseline) if stored]
        question = decider.question(observed, terms.policy, terms.rules)
        outcome = Outcome(
            candidate,
            baseline,
            question,
            terms.assessment,
            cut_short=self.cut_short,
            trust_notes=self.trust_notes,
            undelivered=self.undelivered,
        )
        return build_report(
            outcome, candidate.run.egress, notes=self.notes, relaxations=self.relaxations
        )
