import pytest

from oloproof_gatekeeper.audit import audit, trials
from oloproof_gatekeeper.audit.coverage import ALPHA, Effort, enumerated, simulated
from oloproof_gatekeeper.intervals import gaffke
from oloproof_gatekeeper.intervals.registry import METHODS
from support.gatekeeper import metric_of, observe, tally


def test_the_audit_admits_every_method_and_rejects_the_controls():
    report = audit(quick=True)
    assert [(one.method, one.admitted) for one in report.methods] == [(m.id, True) for m in METHODS]
    assert [(one.method, one.admitted) for one in report.controls] == [
        ("normal_approximation@1", False),
        ("plain_cluster_bootstrap@1", False),
    ]
    assert report.passed


def test_the_audit_notices_a_bound_that_is_slightly_too_narrow(monkeypatch):
    honest = gaffke.upper_bound
    monkeypatch.setattr(gaffke, "upper_bound", lambda seen, top, a: honest(seen, top, a * 1.2))
    first = next(trials.OF_METHODS[gaffke.PAIRED_METHOD.id](Effort(quick=True)))
    assert not first.is_within(ALPHA)


def test_enumeration_finds_the_worst_case():
    # One case, believed outright: a pass puts the lower bound above any true rate short of 1.
    check = enumerated("credulous", (1, 0), [1], lambda seen: (seen[0], 1))
    assert check.error == pytest.approx(0.9999)


def test_simulation_is_seeded_and_counts_the_worse_side():
    def measure():
        return simulated("uniform", 0.9, 2000, lambda random: (random.random(), 1))

    assert measure() == measure()
    assert measure().error == pytest.approx(0.1, abs=0.02)


def test_a_result_names_a_listed_method_and_its_assumption():
    method, result = METHODS[0], metric_of(observe(tally(3)))
    assert result.method == f"{method.name}@{method.version}"
    assert result.assumptions == [method.assumption]
