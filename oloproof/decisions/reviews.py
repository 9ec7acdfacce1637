"""The reviews of a pull request, as the gate is given them. It has no token to read them itself."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import SignoffPolicy
from oloproof_gatekeeper.results import Verdict
from oloproof_gatekeeper.rules.signoff import Approval, Block, covers
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Provenance

Stage = Literal["open", "queued", "merged"]
_REASONS = frozenset(reason.value for reason in Reason)


class IgnoredReview(Model):
    """A review that tries to approve, and does not count."""

    by: str
    why: str


class Reviews(Model):
    """A gate that has these counts no local sign-off."""

    stage: Stage = "open"
    """Whether the gate is the pull request's own, its merge queue's, or its merged commit's."""
    provider: Literal["gitlab"] | None = None
    """None for GitHub."""
    pull_request: int | None = None
    head_commit: str | None = None
    """The commit that the reviews approve."""
    commit: str | None = None
    """The job's commit: the head, or a merge of it."""
    job: str = ""
    """Tells apart the gates that one commit gets. A rerun has the same."""
    base_commit: str | None = None
    """The base branch before the change, as a git ref. Its `signoff:` applies."""
    signoff: SignoffPolicy | None = None
    """The base branch's `signoff:`. None if its policy is unknown, and then no review counts."""
    approvals: tuple[Approval, ...] = ()
    ignored: tuple[IgnoredReview, ...] = ()
    unread: bool = False
    """Whether GitHub failed to give the reviews."""
    shown: dict[str, dict[str, bool]] = {}
    """By project, the blocks that its comment showed, and whether each was or may hide a FAIL."""
    prefix: str = ""
    """`PROJECT/` if the repository has other projects. A rule's name may start with it."""

    @property
    def subject(self) -> tuple[object, ...]:
        return self.stage, self.pull_request, self.head_commit, self.job

    @property
    def seen(self) -> dict[str, bool] | None:
        """After `for_project`, what the reviewers saw blocked. None if no comment recorded it."""
        return next(iter(self.shown.values()), None)

    def for_project(self, project: str, others: Collection[str]) -> Self:
        """Return the reviews without what concerns only the repository's other projects."""
        own, foreign = f"{project}/", tuple(f"{name}/" for name in others)
        approvals = []
        for one in self.approvals:
            names = [
                name for name in one.rules if name.startswith(own) or not name.startswith(foreign)
            ]
            if others:
                names = [name.removeprefix(own) or name for name in names]
            if names:
                approvals.append(one.model_copy(update={"rules": names}))
        shown = {name: blocks for name, blocks in self.shown.items() if name == project}
        update = {"approvals": tuple(approvals), "shown": shown, "prefix": own if others else ""}
        return self.model_copy(update=update)

    def for_run(self, provenance: Provenance | None) -> Self:
        """Return the reviews, with no approval if the run is of another commit than theirs."""
        if self.commit is None or provenance is None or provenance.commit is None:
            return self
        of_run = {provenance.commit, provenance.head_commit} - {None}
        if not of_run.isdisjoint((self.commit, self.head_commit)):
            return self
        void = [IgnoredReview(by=a.by, why="the run is of another commit") for a in self.approvals]
        return self.model_copy(update={"approvals": (), "ignored": (*self.ignored, *void)})

    def approvals_for(self, verdict: Verdict | None) -> tuple[Approval, ...]:
        """Return the approvals to apply to a verdict."""
        if self.signoff is None:
            return ()
        if self.stage == "open" or not (verdict and Reason.APPROVAL_REQUIRED in verdict.reasons):
            return self.approvals
        # The block that they approved is gone, but a person has consented to this release.
        required = {"rules": [Reason.APPROVAL_REQUIRED.value]}
        return tuple(one.model_copy(update=required) for one in self._given_before_the_merge())

    def resolved(self, blocks: Sequence[Block]) -> tuple[Approval, ...]:
        """Return the approvals of what blocked the pull request, and does not block its merge."""
        given = self._given_before_the_merge()
        return tuple(one for one in given if not any(covers(one, block) for block in blocks))

    def _given_before_the_merge(self) -> Iterator[Approval]:
        if self.stage == "open" or self.signoff is None:
            return
        seen = self.seen
        for one in self.approvals:
            named = seen is None or any(n in seen or (seen and n in _REASONS) for n in one.rules)
            if named and self.signoff.lists(one.by):
                yield one


def commit_before(before_push: str, commit: str) -> str:
    """Return a branch's commit before a push. One that creates the branch gives only zeros."""
    # After a rebase merge, the first parent is one of the pull request's own commits.
    return before_push if before_push.strip("0") else f"{commit}^"


def read_reviews_file(path: Path) -> Reviews:
    try:
        return Reviews.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        problem = Problem("is not a readable file of reviews", str(path), key="--reviews")
        raise ConfigError(problem) from error
