"""The notes that a report shows with the verdict. Code acts on a note's kind, never on its text."""

from enum import StrEnum

from oloproof_gatekeeper.base_model import Model


class NoteKind(StrEnum):
    POLICY_RELAXED = "policy_relaxed"
    """One way in which the policy is less strict than the base policy."""
    POLICY_NOT_COMPARED = "policy_not_compared"
    STALE = "stale"
    NOT_CHECKED_OUT = "not_checked_out"
    """Only in gates of format 1, which continued without the pull request's commit."""
    NOT_GATED = "not_gated"
    FIRST_RUN = "first_run"
    """Why the comparison rules were left out: the project has nothing to be compared with."""
    RESUME_COMMAND = "resume_command"
    """The command that finishes a gate that was cut short."""
    FALLBACK_REFUSED = "fallback_refused"
    """Why the fallback did not repeat a stored baseline's suspects."""
    JUDGE = "judge"
    """Computed again for each decision, and so never stored."""
    REMARK = "remark"


class Note(Model):
    kind: NoteKind
    text: str


def remark(text: str) -> Note:
    return Note(kind=NoteKind.REMARK, text=text)
