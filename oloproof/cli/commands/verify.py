"""`oloproof verify`: checks a bundle, and recomputes its verdict."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.bundles.reader import Bundle
    from oloproof.bundles.verify import Verification
    from oloproof.screen import Screen

_MAX_MISMATCHES = 20


def verify(
    bundle: Annotated[
        str,
        Argument(help="The folder or s3:// address of a bundle, or of a push target."),
    ],
    json: options.Json = False,
) -> int:
    """Check a bundle's digests, and decide it again from its records.

    Exits 0 if everything matches, whatever the verdict; 2 if the bundle is damaged or anything
    differs; 3 if a rule depends on a slice whose cases were withheld.
    """
    from dataclasses import asdict

    from oloproof.bundles.fetch import open_bundle
    from oloproof.bundles.verify import verify
    from oloproof.gate.context import import_statistics
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.settings import read_settings

    with open_bundle(bundle, read_settings()) as opened:
        import_statistics()
        verification = verify(opened)
    if json:
        gate = opened.candidate.gate
        claims = {
            "bundle": opened.address,
            "run_id": opened.candidate.run.id,
            "baseline_run_id": opened.comparison and opened.comparison.baseline.run.id,
            "withheld": opened.candidate.withheld,
            "gate": gate.model_dump(mode="json", include={"id", "release_action", "exit_code"}),
        }
        status = {"verified": not verification.exit_code, "exit_code": verification.exit_code}
        print_json(status | claims | asdict(verification))
    else:
        _print_verification(opened, verification, Screen())
    return verification.exit_code


def _print_verification(bundle: "Bundle", verification: "Verification", screen: "Screen") -> None:
    from oloproof.reports.figures import plural

    if verification.mismatches:
        title = ("Not verified (exit 2)", "bold red")
        screen.line(title, f". The records of {bundle.address} do not match its results.")
        for mismatch in verification.mismatches[:_MAX_MISMATCHES]:
            screen.line(mismatch, indent=2)
        if len(verification.mismatches) > _MAX_MISMATCHES:
            screen.line(f"and {len(verification.mismatches) - _MAX_MISMATCHES:,} more", indent=2)
        return
    partly = ("Partly verified (exit 3)", "bold yellow")
    if verification.outdated:
        _print_outdated(bundle, verification, screen)
        return
    screen.line(
        partly if verification.unverifiable else ("Verified", "bold green"), f": {bundle.address}"
    )
    runs = " against ".join(side.run.id for side in bundle.runs)
    gate = bundle.candidate.gate
    decisions = plural(len(verification.confirmed), "decision")
    lines = [
        f"{plural(len(bundle.manifest.files), 'file')} match their digests.",
        f"The records of {runs} reproduce its figures and {decisions}.",
    ]
    if verification.unverifiable:
        rules = ", ".join(verification.unverifiable)
        lines.append(
            f"Not recomputed: {rules}, and so the verdict. The cases of a slice "
            "were withheld. `oloproof export` includes them."
        )
    elif gate.release_action:
        lines.append(f"Its verdict is {gate.release_action}, exit {gate.exit_code}.")
    if verification.from_tallies:
        lines.append(f"Recomputed from slice counts only: {', '.join(verification.from_tallies)}.")
    if verification.unchecked_slices:
        slices = plural(len(verification.unchecked_slices), "slice")
        lines.append(f"Not recomputed: the exploratory figures of {slices}.")
    if verification.outdated_figures:
        figures = ", ".join(verification.outdated_figures)
        lines.append(f"Not confirmed, because an earlier release's methods made them: {figures}.")
    if bundle.candidate.withheld:
        lines.append(f"Withheld: {', '.join(bundle.candidate.withheld)}.")
    for line in lines:
        screen.line(line, indent=2)


def _print_outdated(bundle: "Bundle", verification: "Verification", screen: "Screen") -> None:
    from oloproof.reports.figures import plural

    screen.line(("Not confirmed (exit 3)", "bold yellow"), f": {bundle.address}")
    lines = [
        f"{plural(len(bundle.manifest.files), 'file')} match their digests. An earlier release "
        "decided this run, and the current rules give another verdict.",
        *(
            f"{one.rule_id}: recorded as {one.recorded_state}, today {one.state} "
            f"({', '.join(one.reasons)})."
            for one in verification.outdated
        ),
        "Run `oloproof gate` again for a verdict that can be verified.",
    ]
    for line in lines:
        screen.line(line, indent=2)
