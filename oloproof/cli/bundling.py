"""What `export`, `push` and `verify` do, once their options are read."""

from dataclasses import dataclass
from pathlib import Path

from oloproof.bundles.export import export, export_evaluator
from oloproof.bundles.push import check_target, push
from oloproof.cli.context import CommandContext, import_statistics
from oloproof.cli.showing import find_subject, outcome_of
from oloproof.decisions.findings import STALE
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.labels.validation import find_version
from oloproof.stdout import print_json, print_text
from oloproof_gatekeeper.rules.withheld import withhold_all
from oloproof_runner.config.project import load_policy
from oloproof_runner.errors import ConfigError, Problem


def export_subject(
    context: CommandContext, reference: str, output: Path | None, policy: Path | None, as_json: bool
) -> None:
    subject = find_subject(context, reference)
    outcome = outcome_of(context, subject, policy)
    run_id = outcome.candidate.run.id
    name = f"comparison_{subject.id[7:31]}" if isinstance(subject, GateRecord) else run_id
    folder = str(export(outcome, output or context.store.home / "bundles" / name))
    if as_json:
        print_json({"bundle": folder, "run_id": run_id})
    else:
        print_text(folder)


def export_version(
    context: CommandContext, reference: str, output: Path | None, policy: Path | None, as_json: bool
) -> None:
    import_statistics()
    ledger = context.decider.labels
    version = find_version(ledger, reference)
    digest = version.evaluator.version
    path = context.policy_path(policy)
    status = version.trust(ledger, load_policy(path, context.settings) if path else None)
    default = context.store.home / "bundles" / f"evaluator_{digest.removeprefix('sha256:')}"
    folder = str(export_evaluator(version.evaluator, status, ledger, output or default))
    if as_json:
        print_json({"bundle": folder, "evaluator_version": digest})
    else:
        print_text(folder)


@dataclass(frozen=True)
class Parcel:
    """What a push sends."""

    context: CommandContext
    reference: str
    is_comparison: bool
    policy: Path | None

    def open(self) -> GateResult:
        context = self.context
        if not self.is_comparison:
            subject = find_subject(context, context.require_own(self.reference))
        elif record := context.decider.records.comparison(self.reference):
            subject = record
        else:
            hint = "`oloproof compare` makes one, and prints its id."
            raise ConfigError(Problem(f"no comparison {self.reference!r}", suggestion=hint))
        return outcome_of(context, subject, self.policy)


def push_to_target(parcel: Parcel, target: str, as_json: bool) -> None:
    check_target(target)
    outcome = parcel.open()
    address, run = push(outcome, target), outcome.candidate.run
    if as_json:
        print_json({"bundle": address, "run_id": run.id, "egress": sorted(set(run.egress))})
    else:
        print_text(address)


def push_to_workspace(parcel: Parcel, as_json: bool, *, needs_current: bool) -> int:
    """Return the exit code of the workspace's decision, which knows nothing of today's files."""
    from oloproof.cli.workspace_showing import print_decision
    from oloproof.workspace.client import WorkspaceClient, saved_login
    from oloproof.workspace.push import push as send

    if (login := saved_login()) is None:
        hint = "Run `oloproof login`, or add --to s3://bucket/prefix or --to FOLDER."
        raise ConfigError(Problem("there is nowhere to push to", suggestion=hint))
    client = WorkspaceClient(login, parcel.context.settings)
    outcome, decider = parcel.open(), parcel.context.decider
    summary = send(client, outcome)
    if needs_current and (stale := decider.staleness(outcome.candidate)):
        verdict = withhold_all(summary.verdict, STALE)
        notes = [stale.text, *summary.notes]
        summary = summary.model_copy(update={"verdict": verdict, "notes": notes})
    print_decision(summary, client.url, as_json, egress=sorted(set(outcome.candidate.run.egress)))
    return summary.verdict.exit_code
