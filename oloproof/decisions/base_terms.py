"""How a change did on the terms of its base branch, and which of those terms it changed.

Terms are all that decides a system besides its own answers: the cases, the evaluators, their
validations and the policy. Nothing here is content, so it goes into every report and bundle.
"""

from enum import StrEnum

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import SignoffPolicy
from oloproof_gatekeeper.results import Decision, Finding
from oloproof_gatekeeper.vocabulary import Reason


class Outcome(StrEnum):
    MET = "met"
    """The base's terms block nothing that the change's own do not."""
    NOT_MET = "not_met"
    BROKEN = "broken"
    """The base's files have errors, which the change may be repairing."""
    INCOMPLETE = "incomplete"


_REMEDIES = {
    Outcome.NOT_MET: (
        "Make the system pass on the base's terms too, or have the new terms approved."
    ),
    Outcome.BROKEN: "Have the new terms approved, since the base's could not be applied.",
    Outcome.INCOMPLETE: "Run the gate again, since it ended before the base's terms were decided.",
}


class CaseIds(Model):
    count: int = 0
    first_ids: list[str] = []


class TermChanges(Model):
    """How the terms differ from the base's."""

    removed_cases: CaseIds = CaseIds()
    edited_cases: CaseIds = CaseIds()
    n_added_cases: int = 0
    evaluators: list[str] = []
    """The criteria of the base's evaluators that were edited or removed."""
    validations: list[str] = []
    """The criteria whose validation files differ."""
    settings: list[str] = []
    """Other keys of the config, such as `replicates`."""
    baseline: bool = False
    """Whether the system of `--baseline-config` differs, or a committed `--baseline-from` file."""
    policy: bool = False
    relaxations: list[str] = []

    @property
    def changes_measurement(self) -> bool:
        """Whether the change's own run differs from one on the base's terms."""
        return bool(self.n_added_cases) or self._replaces_measurement

    @property
    def only_adds_cases(self) -> bool:
        """Whether it adds cases, and takes nothing away from the base's terms."""
        takes_away = self._replaces_measurement or self.validations or self.relaxations
        return bool(self.n_added_cases) and not takes_away

    @property
    def _replaces_measurement(self) -> bool:
        n_cases = self.removed_cases.count + self.edited_cases.count
        return bool(n_cases or self.evaluators or self.settings or self.baseline)


class BaseTerms(Model):
    """What is stored with a run whose terms differ from its base's."""

    outcome: Outcome
    commit: str
    own_gate: str
    """The id of the gate on the change's own terms, whose blocks `rule_ids` leaves out."""
    changes: TermChanges = TermChanges()
    blocking: list[Decision] = []
    """The base's decisions that count against the change."""
    rule_ids: list[str] = []
    """The rules that need an approval: those that do not already block on the change's terms."""
    run_id: str | None = None
    """The second run, if the base's terms needed one."""
    n_calls: int = 0
    """The calls that it and its baseline made."""
    usage: list[str] = []
    """What they used, as a report's lines."""
    stop_reason: str | None = None
    """Why that run or its baseline was cut short."""
    signoff: SignoffPolicy
    """The base's `signoff:`, which applies in place of the change's own."""

    @property
    def is_incomplete(self) -> bool:
        return self.outcome == Outcome.INCOMPLETE

    @property
    def finding(self) -> Finding | None:
        if self.outcome == Outcome.MET:
            return None
        return Finding(
            reason=Reason.PASSES_ONLY_ON_CHANGED_TERMS,
            rule_ids=self.rule_ids,
            remedy=_REMEDIES[self.outcome],
        )
