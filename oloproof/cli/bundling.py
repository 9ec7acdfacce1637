"""What `export`, `push` and `verify` do, once their options are read."""

from dataclasses import asdict, dataclass
from pathlib import Path

from oloproof.bundles.exporting import export, export_evaluator
from oloproof.bundles.fetching import open_bundle
from oloproof.bundles.pushing import check_target, push
from oloproof.bundles.reading import Bundle
from oloproof.bundles.verifying import Verification, verify
from oloproof.cli.context import Context, import_statistics
from oloproof.cli.output import print_json, print_text
from oloproof.cli.showing import find_subject, outcome_of
from oloproof.deciding import Outcome, Terms
from oloproof.reports.figures import plural
from oloproof.reports.screen import Screen
from oloproof.trust.validating import find_version
from oloproof_runner.config.project import load_policy
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import read_settings

_MOST_MISMATCHES = 20


def export_subject(
    context: Context, reference: str, output: Path | None, policy: Path | None, as_json: bool
) -> None:
    subject = find_subject(context, reference)
    outcome = outcome_of(context, subject, policy)
    run_id = outcome.candidate.run.id
    name = f"comparison_{subject.id[7:31]}" if isinstance(subject, Terms) else run_id
    folder = str(export(outcome, output or context.store.home / "bundles" / name))
    if as_json:
        print_json({"bundle": folder, "run_id": run_id})
    else:
        print_text(folder)


def export_version(
    context: Context, reference: str, output: Path | None, policy: Path | None, as_json: bool
) -> None:
    import_statistics()
    ledger = context.decider.ledger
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

    context: Context
    reference: str
    is_comparison: bool
    policy: Path | None

    def open(self) -> Outcome:
        context = self.context
        if not self.is_comparison:
            subject = find_subject(context, self.reference)
        elif terms := context.decider.comparison(self.reference):
            subject = terms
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


def push_to_workspace(parcel: Parcel, as_json: bool) -> int:
    """Return the exit code of the workspace's decision."""
    from oloproof.cli.workspace_showing import print_decision
    from oloproof.workspace import pushing
    from oloproof.workspace.client import Client, saved_login

    if (login := saved_login()) is None:
        hint = "Run `oloproof login`, or add --to s3://bucket/prefix or --to FOLDER."
        raise ConfigError(Problem("there is nowhere to push to", suggestion=hint))
    client = Client(login, parcel.context.settings)
    outcome = parcel.open()
    summary = pushing.push(client, outcome)
    print_decision(summary, client.url, as_json, egress=sorted(set(outcome.candidate.run.egress)))
    return summary.verdict.exit_code


def verify_address(address: str, as_json: bool) -> int:
    with open_bundle(address, read_settings()) as bundle:
        import_statistics()
        found = verify(bundle)
    if as_json:
        gate = bundle.candidate.gate
        claims = {
            "bundle": bundle.address,
            "run_id": bundle.candidate.run.id,
            "baseline_run_id": bundle.comparison and bundle.comparison.baseline.run.id,
            "withheld": bundle.candidate.withheld,
            "gate": gate.model_dump(mode="json", include={"id", "release_action", "exit_code"}),
        }
        outcome = {"verified": not found.exit_code, "exit_code": found.exit_code}
        print_json(outcome | claims | asdict(found))
    else:
        _print_verification(bundle, found, Screen())
    return found.exit_code


def _print_verification(bundle: Bundle, found: Verification, screen: Screen) -> None:
    if found.mismatches:
        title = ("Not verified (exit 2)", "bold red")
        screen.line(title, f". The records of {bundle.address} do not give what it claims.")
        for mismatch in found.mismatches[:_MOST_MISMATCHES]:
            screen.line(mismatch, indent=2)
        if len(found.mismatches) > _MOST_MISMATCHES:
            screen.line(f"and {len(found.mismatches) - _MOST_MISMATCHES:,} more", indent=2)
        return
    partly = ("Partly verified (exit 3)", "bold yellow")
    screen.line(partly if found.unverifiable else ("Verified", "bold green"), f": {bundle.address}")
    runs = " against ".join(side.run.id for side in bundle.sides)
    gate = bundle.candidate.gate
    lines = [
        f"{plural(len(bundle.manifest.files), 'file')} match their digests.",
        f"The records of {runs} give its figures and {plural(len(found.confirmed), 'decision')}.",
    ]
    if found.unverifiable:
        lines.append(
            f"Not recomputed, nor is the verdict: {', '.join(found.unverifiable)}. The cases of a "
            "slice are withheld; an export holds them."
        )
    elif gate.release_action:
        lines.append(f"Its verdict is {gate.release_action}, exit {gate.exit_code}.")
    if found.from_tallies:
        lines.append(f"From a tally of the slice, not its cases: {', '.join(found.from_tallies)}.")
    if found.unchecked_slices:
        slices = plural(len(found.unchecked_slices), "slice")
        lines.append(f"Not recomputed: the exploratory figures of {slices}.")
    if bundle.candidate.withheld:
        lines.append(f"Withheld: {', '.join(bundle.candidate.withheld)}.")
    for line in lines:
        screen.line(line, indent=2)
