import numpy as np
import pytest

from oloproof_gatekeeper.audit import regressions
from oloproof_gatekeeper.audit.coverage import ALPHA, Effort
from oloproof_gatekeeper.audit.regression_systems import CHANGES
from oloproof_gatekeeper.rules.regressions import search


def test_the_quick_audit_is_near_the_documented_table():
    found = regressions.audit_regressions(Effort(quick=True))
    assert found.passed
    assert found.control.error == 1
    harmless, best, good, steady, one_breaks, falls, slips = found.changes
    assert (harmless.any_regressed, harmless.failed <= 0.05) == (1, True)
    assert harmless.extra_calls < 0.3
    assert min(best.failed, good.failed) >= 0.8
    assert max(best.extra_calls, good.extra_calls) < 0.32
    assert (steady.failed, steady.extra_calls) == (0, 0)
    assert (one_breaks.failed, one_breaks.extra_calls) == (1, pytest.approx(19 / 120))
    assert (falls.failed, falls.extra_calls) == (1, 0)
    assert 0.05 <= slips.failed <= 0.6


def test_the_audit_notices_a_rule_that_confirms_too_soon(monkeypatch):
    monkeypatch.setattr(search, "failures_to_confirm", lambda *_: 4)
    hardest = regressions.Scenario("all at 40%", lambda _: (np.full(60, 0.4),) * 2)
    assert not regressions.false_failures(hardest, 20).is_within(ALPHA)


def test_each_simulated_change_touches_the_cases_that_it_names():
    drawn = [one.draw(np.random.default_rng(0)) for one in CHANGES]
    assert [int((before != after).sum()) for before, after in drawn] == [0, 1, 1, 0, 1, 54, 54]
