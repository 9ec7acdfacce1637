"""`oloproof methods`: lists the interval methods, or audits their error rates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.audit.gate_audit import GateAudit
    from oloproof.screen import Screen
    from oloproof_gatekeeper.audit.regressions import RegressionsAudit


def methods(
    context: Context,
    audit: Annotated[
        bool, Option("--audit", help="Measure the error rate of each method, and of the gate.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Run a shorter, coarser audit.")] = False,
    json: options.Json = False,
) -> int:
    """List the interval methods that may decide a rule, and what each assumes."""
    if audit or quick:
        return _audit(context.obj, quick, json)
    _list(json)
    return 0


def _list(as_json: bool) -> None:
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_gatekeeper.intervals.registry import METHODS

    if as_json:
        print_json({"methods": [method.model_dump() for method in METHODS]})
        return
    screen = Screen()
    for method in METHODS:
        screen.line((method.id, "bold"), "  approximate" if method.approximate else "  exact")
        screen.line(method.purpose, indent=2)
        screen.line(("Assumes: ", "dim"), method.assumption, indent=2)


def _audit(execute: Callable[[list[str]], int], quick: bool, as_json: bool) -> int:
    """Return the exit code. A failed audit is a bug in oloproof, so it gives 5 and not 1."""
    from oloproof.audit.gate_audit import audit_gate
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_gatekeeper.audit import audit
    from oloproof_gatekeeper.vocabulary import ExitCode

    result, gate = audit(quick), audit_gate(execute, quick)
    passed = result.passed and gate.passed
    if as_json:
        whole = {"gate": gate.model_dump(mode="json"), "passed": passed}
        print_json(result.model_dump(mode="json") | whole)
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
        _print_regressions(screen, result.regressions)
        _print_gate(screen, gate)
    return 0 if passed else ExitCode.INCOMPLETE


def _print_regressions(screen: "Screen", rule: "RegressionsAudit") -> None:
    from oloproof_gatekeeper.audit.coverage import ALPHA

    screen.line("")
    screen.line(f"The regressions rule on 60 cases, {rule.changes[0].trials:,} trials each:")
    changes = (
        [one.system, one.change, f"{one.failed:.1%}", f"{one.extra_calls:.0%}"]
        for one in rule.changes
    )
    screen.table(["system", "change", "fails", "extra calls"], changes)
    screen.line("")
    screen.line(f"How often it fails a harmless change, of {ALPHA:.1%} allowed:")
    checks = (
        [
            one.scenario,
            f"{one.error:.2%}",
            "admitted" if one.is_within(ALPHA) else "rejected",
            f"{one.trials:,} trials",
        ]
        for one in (*rule.false_failures, rule.control)
    )
    screen.table(["system", "fails", "", "measured"], checks)


def _print_gate(screen: "Screen", gate: "GateAudit") -> None:
    tables = {
        "How often a release that just misses its rule exits 0:": (
            "scenario",
            [*gate.scenarios, gate.overall],
        ),
        "How often each claim about the gate is broken:": ("claim", [gate.sound, *gate.properties]),
        "How often a regressions rule gives a change the wrong exit code:": (
            "change",
            gate.regression_targets,
        ),
    }
    for title, (subject, counts) in tables.items():
        screen.line("")
        screen.line(title)
        rows = (
            [
                one.name,
                f"{one.wrong} of {one.attempts}",
                str(one.allowed),
                "met" if one.is_met else "NOT MET",
            ]
            for one in counts
        )
        screen.table([subject, "wrong", "allowed", ""], rows)
    screen.line("")
    screen.line("The regressions rule on 60 cases, through `gate`:")
    changes = (
        [one.system, one.change, f"{one.n_failed} of {one.n_gates}", f"{one.extra_calls:.0%}"]
        for one in gate.regressions
    )
    screen.table(["system", "change", "fails", "extra calls"], changes)
    for one in (gate.overall, gate.sound, *gate.properties, *gate.regression_targets):
        for problem in one.problems:
            screen.line(f"No verdict: {problem}")
