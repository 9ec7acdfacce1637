"""What `methods` prints."""

from oloproof.cli.output import print_json
from oloproof.reports.screen import Screen
from oloproof_gatekeeper.audit import audit
from oloproof_gatekeeper.methods import METHODS
from oloproof_gatekeeper.vocabulary import ExitCode


def list_methods(as_json: bool) -> int:
    if as_json:
        print_json({"methods": [method.model_dump() for method in METHODS]})
        return 0
    screen = Screen()
    for method in METHODS:
        screen.line((method.id, "bold"), "  approximate" if method.approximate else "  exact")
        screen.line(method.purpose, indent=2)
        screen.line(("Assumes: ", "dim"), method.assumption, indent=2)
    return 0


def run_audit(quick: bool, as_json: bool) -> int:
    """A failed audit is a fault of ours, so it exits 5 and not 1."""
    result = audit(quick)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        screen = Screen()
        screen.line(f"How often one side of a {1 - 2 * result.alpha:.0%} interval is wrong:")
        rows = (
            [
                one.method,
                f"{one.worst.error:.2%}",
                f"{one.allowed_error:.1%}",
                "admitted" if one.admitted else "rejected",
                f"{one.worst.trials:,} trials" if one.worst.trials else "exact",
                one.worst.scenario,
            ]
            for one in (*result.methods, *result.controls)
        )
        screen.table(["method", "worst", "allowed", "", "measured", "worst case"], rows)
    return 0 if result.passed else ExitCode.INCOMPLETE
