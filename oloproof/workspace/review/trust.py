"""The workspace's side of a judge's trust: the labels that its own reviewers gave."""

import sqlite3
from collections.abc import Callable
from functools import lru_cache, partial

from oloproof.labels.coverage import SuiteCases
from oloproof.labels.judge_status import JudgeStatus
from oloproof.labels.judge_trust import JudgeTrust, Labels, assemble
from oloproof.labels.records import VerdictPair
from oloproof.workspace.db.database import as_json
from oloproof.workspace.wire import WorkspaceProject
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.records import EvaluatorRecord, Run
from oloproof_runner.values import jsontext

Rows = Callable[..., list[sqlite3.Row]]

# Samples of format 1 name no suite, and no size.
_PAIRS = """SELECT queue.weighed, case_key, coalesce(pair_key, ''), output, served_model, judge,
    human, coalesce(suite, ''), suite_size FROM queue JOIN samples ON sample = id
    WHERE queue.project = ? AND queue.version = ? AND (queue.weighed OR human IS NOT NULL)
    ORDER BY sample, slot"""


def trust_of_judges(
    rows: Rows, project: WorkspaceProject, run: Run, observed: Observations
) -> dict[str, JudgeTrust]:
    return assemble(
        run,
        observed,
        SuiteCases(observed),
        standing=lambda one: standing_of(rows, project, one.version),
        sample=partial(_sample, rows, run),
    )


def standing_of(rows: Rows, project: WorkspaceProject, version: str) -> JudgeStatus:
    found = tuple(map(tuple, rows(_PAIRS, project.name, version)))
    return _weigh(found, project.policy and as_json(project.policy))


def _sample(rows: Rows, run: Run, judge: EvaluatorRecord) -> Labels:
    query = "SELECT slot, human FROM queue WHERE run_id = ? AND criterion = ?"
    return {slot: _verdict(human) for slot, human in rows(query, run.id, judge.criterion)}


def _verdict(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)


@lru_cache(maxsize=32)
def _weigh(
    found: tuple[tuple[int, str, str, str, str, int, int | None, str, int | None], ...],
    policy: str | None,
) -> JudgeStatus:
    """The labels of a sample in progress can withdraw trust at once, but cannot earn it."""
    pairs: dict[bool, list[VerdictPair]] = {True: [], False: []}
    for weighed, case, pair_key, output, model, judge, human, suite, size in found:
        pairs[bool(weighed)].append(
            VerdictPair(
                case=case,
                pair_key=pair_key,
                output=output,
                served_model=model,
                judge=bool(judge),
                human=_verdict(human),
                suite=suite,
                suite_size=size,
            )
        )
    terms = ReleasePolicy.model_validate(jsontext.loads(policy)) if policy else None
    return JudgeStatus.weighed(pairs[True], pairs[False], terms)
