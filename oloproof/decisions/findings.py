"""Findings: problems with the evidence that its numbers do not show.

The gatekeeper withholds the decision of each rule that a finding affects.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from oloproof.decisions.imported import imported_findings
from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.repeat_findings import other_model_findings
from oloproof.decisions.sources import source_of
from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.calls import source_run_ids
from oloproof_runner.systems.registry import calls_a_server

STALE = Finding(
    reason=Reason.EVIDENCE_STALE,
    remedy="Run the suite again with `oloproof gate`, or decide it as it was with --allow-stale.",
)
_SAME_SERVER_REMEDY = (
    "The same server answered for the candidate and the baseline. Serve the baseline's build at "
    "another address, and use --baseline-config. If this repository does not build that server, "
    "set `system.external_server: true`."
)
_SAME_MODEL_REMEDY = (
    "Both sides sent the same prompt to one model server. If this repository builds neither that "
    "server nor its model, set `system.external_server: true`. Otherwise serve the baseline's "
    "build under another name or address, and use --baseline-config."
)
_SAME_ANSWERS_REMEDY = (
    "The candidate and the baseline reused the same answers from a server. Run the candidate "
    "again with --no-cache, or change its `version`."
)


def stale_note(changes: Sequence[str], own_config: Path | None) -> Note:
    """Return the note for a stale run. Give `own_config` if the command read another config."""
    text = f"This evidence is stale: {' and '.join(changes)} changed since the run."
    if own_config:
        text += f" The run was made with another config: add --config {own_config.name}."
    return Note(kind=NoteKind.STALE, text=text)


def on_comparisons(finding: Finding, policy: ReleasePolicy | None) -> Finding:
    """Return the finding, limited to the policy's comparison rules."""
    ids = [rule.id for rule in policy.rules if needs_baseline(rule)] if policy else []
    return finding.model_copy(update={"rule_ids": ids})


def pair_findings(
    candidate: StoredRun, baseline: StoredRun | None, policy: ReleasePolicy | None
) -> Iterator[Finding]:
    """Yield a finding if the two runs may have measured the same system, or selected cases."""
    if baseline is None:
        return
    orders = (candidate, baseline), (baseline, candidate)
    yield from imported_findings(candidate, baseline, policy)
    if any(share_a_server(Store.of_run(b), a.run, b.run) for a, b in orders):
        is_chat = candidate.run.system.kind == "chat"
        remedy = _SAME_MODEL_REMEDY if is_chat else _SAME_SERVER_REMEDY
    elif _share_answers(candidate, baseline):
        remedy = _SAME_ANSWERS_REMEDY
    else:
        yield from other_model_findings(candidate, baseline, policy)
        return
    yield on_comparisons(Finding(reason=Reason.BASELINE_NOT_DISTINCT, remedy=remedy), policy)


def share_a_server(store: Store, ours: Run, theirs: Run) -> bool:
    """Return whether the candidate's server may also have answered `theirs`, its baseline."""
    source = source_of(store, theirs)
    if source is None or source.may_share_server_with != ours.id:
        return False
    if calls_a_server(ours.system.kind):
        return True
    # A bundle says whether a run called a local server, but not which.
    if any(
        not one.local_servers or (one.assembly and one.assembly.from_bundles)
        for one in (ours, theirs)
    ):
        return all(one.called_local_server or one.local_servers for one in (ours, theirs))
    return not set(ours.local_servers or ()).isdisjoint(theirs.local_servers or ())


def _share_answers(candidate: StoredRun, baseline: StoredRun) -> bool:
    """Return whether both runs hold the same reused answers from a server.

    Reuse proves that a function is unchanged, but only assumes that a server is.
    """
    if not calls_a_server(candidate.run.system.kind) and not candidate.run.local_servers:
        return False
    source = source_of(Store.of_run(baseline), baseline.run)
    # The change that sets `external_server` has a baseline without it.
    is_external = any(
        s.run.system.declaration.get("external_server") for s in (candidate, baseline)
    )
    if source and source.is_baseline and is_external:
        # A chat system's identity holds all that a commit can change, as a function's does.
        return False
    return not source_run_ids(candidate).isdisjoint(source_run_ids(baseline))
