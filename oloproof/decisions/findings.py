"""Doubts about the evidence that its numbers do not show. The gatekeeper withholds on each."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.sources import source_of
from oloproof_gatekeeper.policy import ComparisonRule, ReleasePolicy
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.calls import source_run_ids

STALE = Finding(
    reason=Reason.EVIDENCE_STALE,
    remedy="Run the suite again with `oloproof gate`, or decide it as it was with --allow-stale.",
)
_ONE_SERVER = (
    "One server answered for both sides. Serve the baseline's build at another address, and use "
    "--baseline-config. If this repository does not build that server, set "
    "`system.external_server: true`."
)
_ONE_SET_OF_ANSWERS = (
    "Both sides rest on the same reused answers of a server. Run the candidate again with "
    "--no-cache, or change its `version`."
)


def stale_note(changes: Sequence[str], own_config: Path | None) -> Note:
    """`own_config` is the run's, if the command read another."""
    text = f"This evidence is stale: {' and '.join(changes)} changed since the run."
    if own_config:
        text += f" The run was made with another config: add --config {own_config.name}."
    return Note(kind=NoteKind.STALE, text=text)


def on_comparisons(finding: Finding, policy: ReleasePolicy | None) -> Finding:
    ids = [rule.id for rule in policy.rules if isinstance(rule, ComparisonRule)] if policy else []
    return finding.model_copy(update={"rule_ids": ids})


def pair_findings(
    candidate: StoredRun, baseline: StoredRun | None, policy: ReleasePolicy | None
) -> Iterator[Finding]:
    """Yield the doubt that two runs are of two systems."""
    if baseline is None:
        return
    if _share_a_server(candidate, baseline) or _share_a_server(baseline, candidate):
        remedy = _ONE_SERVER
    elif _share_answers(candidate, baseline):
        remedy = _ONE_SET_OF_ANSWERS
    else:
        return
    yield on_comparisons(Finding(reason=Reason.BASELINE_NOT_DISTINCT, remedy=remedy), policy)


def _share_a_server(candidate: StoredRun, baseline: StoredRun) -> bool:
    ours, theirs = candidate.run, baseline.run
    source = source_of(Store.of_run(baseline), theirs)
    if source is None or source.may_share_server_with != ours.id:
        return False
    if ours.system.kind == "http":
        return True
    return not set(ours.local_servers or ()).isdisjoint(theirs.local_servers or ())


def _share_answers(candidate: StoredRun, baseline: StoredRun) -> bool:
    """Reuse shows that a function is unchanged. Of a server it only assumes so."""
    if candidate.run.system.kind != "http" and not candidate.run.local_servers:
        return False
    return not source_run_ids(candidate).isdisjoint(source_run_ids(baseline))
