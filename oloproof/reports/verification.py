"""Prints the result of verifying a bundle."""

from collections.abc import Iterator

from oloproof.bundles.reader import Bundle
from oloproof.bundles.verify import Verification
from oloproof.screen import Screen
from oloproof_gatekeeper.text import plural

_MAX_MISMATCHES = 20


def print_verification(bundle: Bundle, verification: Verification, screen: Screen) -> None:
    if verification.mismatches:
        title, lines = ("Not verified (exit 2)", "bold red"), _mismatch_lines(verification)
    elif verification.outdated:
        title = ("Not confirmed (exit 3)", "bold yellow")
        lines = _outdated_lines(bundle, verification)
    else:
        partly = ("Partly verified (exit 3)", "bold yellow")
        title = partly if verification.unverifiable else ("Verified", "bold green")
        lines = _verified_lines(bundle, verification)
    screen.line(title, f": {bundle.address}")
    for line in lines:
        screen.line(line, indent=2)


def _digests_line(bundle: Bundle) -> str:
    return f"{plural(len(bundle.manifest.files), 'file')} match their digests."


def _mismatch_lines(verification: Verification) -> Iterator[str]:
    yield "The results in the bundle do not match those recomputed from its records:"
    yield from verification.mismatches[:_MAX_MISMATCHES]
    if (n_more := len(verification.mismatches) - _MAX_MISMATCHES) > 0:
        yield f"and {n_more:,} more"


def _outdated_lines(bundle: Bundle, verification: Verification) -> Iterator[str]:
    yield _digests_line(bundle)
    yield "An earlier release of oloproof decided this run, and this release decides differently:"
    for one in verification.outdated:
        reasons = ", ".join(one.reasons)
        yield f"{one.rule_id}: recorded as {one.recorded_state}, now {one.state} ({reasons})."
    yield "For a verdict that can be verified, run: oloproof gate"


def _verified_lines(bundle: Bundle, verification: Verification) -> Iterator[str]:
    runs = " against ".join(one.run.id for one in bundle.runs)
    gate = bundle.candidate.gate
    yield _digests_line(bundle)
    decisions = plural(len(verification.confirmed), "decision")
    yield f"The metrics and {decisions} match those recomputed from the records of {runs}."
    if verification.unverifiable:
        yield (
            f"Not recomputed: the verdict, and {', '.join(verification.unverifiable)}, because a "
            "slice's cases are withheld. For a bundle that has them, run: oloproof export RUN"
        )
    elif gate.release_action:
        yield f"The verdict is {gate.release_action} (exit {gate.exit_code:d})."
    if verification.from_tallies:
        yield f"Recomputed from slice counts, not cases: {', '.join(verification.from_tallies)}."
    if verification.unchecked_slices:
        slices = plural(len(verification.unchecked_slices), "slice")
        yield f"Not recomputed: the exploratory metrics of {slices}."
    if verification.outdated_figures:
        figures = ", ".join(verification.outdated_figures)
        yield f"Not confirmed, because an earlier release used another method: {figures}."
    if bundle.candidate.withheld:
        yield f"Content withheld: {', '.join(bundle.candidate.withheld)}."
