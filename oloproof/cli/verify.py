"""What `verify` prints."""

from dataclasses import asdict

from oloproof.bundles.fetch import open_bundle
from oloproof.bundles.reader import Bundle
from oloproof.bundles.verify import Verification, verify
from oloproof.cli.context import import_statistics
from oloproof.reports.figures import plural
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_runner.settings import read_settings

_MOST_MISMATCHES = 20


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
    if found.outdated:
        _print_outdated(bundle, found, screen)
        return
    screen.line(partly if found.unverifiable else ("Verified", "bold green"), f": {bundle.address}")
    runs = " against ".join(side.run.id for side in bundle.runs)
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
    if found.outdated_figures:
        figures = ", ".join(found.outdated_figures)
        lines.append(f"From an earlier release's methods, so not confirmed: {figures}.")
    if bundle.candidate.withheld:
        lines.append(f"Withheld: {', '.join(bundle.candidate.withheld)}.")
    for line in lines:
        screen.line(line, indent=2)


def _print_outdated(bundle: Bundle, found: Verification, screen: Screen) -> None:
    screen.line(("Not confirmed (exit 3)", "bold yellow"), f": {bundle.address}")
    lines = [
        f"{plural(len(bundle.manifest.files), 'file')} match their digests. An earlier release "
        "decided this run, and today's rules do not give its verdict.",
        *(
            f"{one.rule_id}: recorded as {one.recorded_state}, today {one.state} "
            f"({', '.join(one.reasons)})."
            for one in found.outdated
        ),
        "Run `oloproof gate` again for a verdict that can be verified.",
    ]
    for line in lines:
        screen.line(line, indent=2)
