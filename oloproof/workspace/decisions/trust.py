"""A judge's trust in the workspace, which rests only on the labels of its own reviewers."""

from dataclasses import dataclass
from functools import lru_cache

from oloproof.labels.coverage import SuiteCases
from oloproof.labels.judge_status import JudgeStatus
from oloproof.labels.judge_trust import assemble, with_trust
from oloproof.workspace.db.database import as_json, from_json
from oloproof.workspace.db.labels import LabelTable, PairRow
from oloproof.workspace.wire import WorkspaceProject
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import PolicyOptions, ReleasePolicy
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun


@dataclass(frozen=True)
class WorkspaceTrust:
    """The `TrustSource` for one project's runs. It uses the project's policy, not the caller's."""

    project: WorkspaceProject
    labels: LabelTable

    def apply(self, run: Run, observed: Observations, policy: PolicyOptions | None) -> Observations:
        judges = assemble(
            run,
            observed,
            SuiteCases(observed),
            status=lambda judge: self.status(judge.version),
            sample=lambda judge: self.labels.of_run(run.id, judge.criterion),
        )
        return with_trust(observed, judges)

    def explain(
        self, stored: StoredRun, observed: Observations, policy: PolicyOptions | None
    ) -> list[str]:
        """Return no notes: the queue's page explains each judge, and hides that from reviewers."""
        return []

    def status(self, version: str) -> JudgeStatus:
        return judge_status(self.labels.pairs(self.project.name, version), self.project.policy)


def judge_status(rows: tuple[PairRow, ...], policy: ReleasePolicy | None) -> JudgeStatus:
    """The labels of a sample in progress can withdraw trust at once, but cannot earn it."""
    # A policy is not hashable, so its JSON is the cache key.
    return _cached_status(rows, policy and as_json(policy))


@lru_cache(maxsize=32)
def _cached_status(rows: tuple[PairRow, ...], policy_json: str | None) -> JudgeStatus:
    submitted = [row.as_pair() for row in rows if row.is_submitted]
    in_progress = [row.as_pair() for row in rows if not row.is_submitted]
    policy = from_json(ReleasePolicy, policy_json) if policy_json else None
    return JudgeStatus.from_pairs(submitted, in_progress, policy)
