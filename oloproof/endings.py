"""How the last gate on a run ended, so that every later report says the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.gate.decisions import Decider, Terms
from oloproof.gate.result import GateResult
from oloproof.reports.building import STALE, build_report
from oloproof.reports.model import Report
from oloproof_runner.freshness import changes_since
from oloproof_runner.settings import Settings
from oloproof_runner.store import StoredRun
from oloproof_runner.store.observing import observe


@dataclass(frozen=True)
class Ending:
    """An outcome, and what its gate told of besides the verdict."""

    outcome: GateResult
    notes: Sequence[str] = ()
    relaxations: Sequence[str] = ()

    @classmethod
    def as_recorded(cls, decider: Decider, terms: Terms) -> "Ending":
        """With the answer that was given then. No gatekeeper is asked."""
        candidate = decider.store.run(terms.run_id)
        baseline = decider.store.run(terms.baseline_run_id) if terms.baseline_run_id else None
        observed = [(stored.run, observe(stored)) for stored in (candidate, baseline) if stored]
        question = decider.question(observed, terms.policy, terms.rules)
        outcome = GateResult(
            candidate,
            baseline,
            question,
            terms.assessment,
            cut_short=terms.cut_short,
            trust_notes=decider.ledger.explain(candidate, question.candidate, terms.policy),
            undelivered=terms.undelivered,
        )
        return cls(outcome, terms.notes, terms.relaxations)

    def beside(self, config: Path, settings: Settings) -> "Ending":
        """Say if the project has changed since, so that an old pass cannot vouch for new code."""
        if not config.exists():
            return self
        notes = [note for note in self.notes if not note.startswith(STALE)]
        return replace(self, notes=notes + stale_notes(self.outcome.candidate, config, settings))

    def report(self) -> Report:
        """With only the content that may leave."""
        allowed = self.outcome.candidate.run.egress
        return build_report(self.outcome, allowed, notes=self.notes, relaxations=self.relaxations)


def stale_notes(stored: StoredRun, config: Path, settings: Settings) -> list[str]:
    changes = changes_since(stored, config, settings)
    return [f"{STALE}: {' and '.join(changes)} changed since the run."] if changes else []
