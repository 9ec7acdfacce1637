"""Sends a redacted bundle to the workspace, with the signatures that its runs have."""

import tempfile
from pathlib import Path

from oloproof.bundles.signatures import Signatures, signature_of
from oloproof.bundles.writer import write_bundle
from oloproof.decisions.findings import STALE
from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.result import GateResult
from oloproof.workspace.archive import write_archive
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.wire import SIGNATURES, TAR, RunSummary, check_name, project_path
from oloproof_gatekeeper.rules.withheld import withhold_all
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.store import Store


def pack(result: GateResult, archive: Path) -> None:
    """Write the tar archive of a push, with only the content that each run's `egress:` lists."""
    allowed = set(result.candidate.run.egress_to.workspace)
    baseline = result.baseline
    baseline_allowed = allowed & set(baseline.run.egress_to.workspace if baseline else ())
    store = Store.of_run(result.candidate)
    signatures = {
        stored.run.id: signature
        for stored, egress in ((result.candidate, allowed), (result.baseline, baseline_allowed))
        if stored and (signature := signature_of(store, stored.run.id, egress))
    }
    with tempfile.TemporaryDirectory(prefix="oloproof-bundle-") as name:
        folder = Path(name)
        write_bundle(result, folder, allowed, baseline_allowed, compress=True)
        (folder / SIGNATURES).write_text(Signatures(by_run=signatures).model_dump_json())
        with archive.open("wb") as file:
            write_archive(folder, file)


def valid_project(name: str) -> str:
    try:
        return check_name(name)
    except ValueError as error:
        raise ConfigError(Problem(f"in a workspace, {error}", key="project")) from error


def push(client: WorkspaceClient, result: GateResult) -> RunSummary:
    run = result.candidate.run
    refuse_as_evidence(run, Store.of_run(result.candidate))
    path = project_path(valid_project(run.project), "runs")
    client.handshake()
    with tempfile.NamedTemporaryFile(prefix="oloproof-push-") as archive:
        pack(result, Path(archive.name))
        chunks = iter(lambda: archive.read(1 << 16), b"")
        headers = {"Content-Type": TAR, "Content-Length": str(Path(archive.name).stat().st_size)}
        params = {"first_run": "true"} if result.noted(NoteKind.FIRST_RUN) else None
        return client.request(
            "POST", path, RunSummary, content=chunks, headers=headers, params=params
        )


def withheld_as_stale(summary: RunSummary, stale: Note) -> RunSummary:
    """Withhold the workspace's verdict, which cannot know that the project's files have changed."""
    verdict = withhold_all(summary.verdict, STALE)
    return summary.withholding(verdict, notes=[stale.text, *summary.notes])
