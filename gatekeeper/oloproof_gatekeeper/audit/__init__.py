"""Measures how often each interval method is wrong, and admits those within their alpha."""

from collections.abc import Iterable

from oloproof_gatekeeper.audit import trials
from oloproof_gatekeeper.audit.coverage import ALPHA, CoverageCheck, Effort
from oloproof_gatekeeper.audit.regressions import RegressionsAudit, audit_regressions
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.intervals.registry import METHODS, Method

__all__ = ["Audit", "CoverageCheck", "MethodAudit", "audit"]

# What an approximate method may reach in its worst case. It decides only if the policy opts in.
_APPROXIMATE_ALLOWANCE = 4 * ALPHA


class MethodAudit(Model):
    method: str
    purpose: str
    approximate: bool
    allowed_error: float
    """For each side of the interval."""
    worst: CoverageCheck
    admitted: bool
    checks: list[CoverageCheck]


class Audit(Model):
    quick: bool
    alpha: float
    methods: list[MethodAudit]
    controls: list[MethodAudit]
    """Methods known to be wrong too often. Rejecting them shows that the audit can fail."""
    regressions: RegressionsAudit
    passed: bool
    """Whether every method and the regressions rule were admitted, and every control rejected."""


def audit(quick: bool = False) -> Audit:
    """Run the audit, with fixed seeds. `quick` takes seconds, on fewer sizes and draws."""
    effort = Effort(quick)
    methods = [_weigh(method, trials.OF_METHODS[method.id](effort)) for method in METHODS]
    controls = [_weigh(method, run(effort)) for method, run in trials.OF_CONTROLS]
    passed = all(one.admitted for one in methods) and not any(one.admitted for one in controls)
    rule = audit_regressions(effort)
    return Audit(
        quick=quick,
        alpha=ALPHA,
        methods=methods,
        controls=controls,
        regressions=rule,
        passed=passed and rule.passed,
    )


def _weigh(method: Method, measured: Iterable[CoverageCheck]) -> MethodAudit:
    checks = list(measured)
    allowed = _APPROXIMATE_ALLOWANCE if method.approximate else ALPHA
    return MethodAudit(
        method=method.id,
        purpose=method.purpose,
        approximate=method.approximate,
        allowed_error=allowed,
        worst=max(checks, key=lambda check: check.error),
        admitted=all(check.is_within(allowed) for check in checks),
        checks=checks,
    )
