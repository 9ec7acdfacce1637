from types import SimpleNamespace

import pytest

from oloproof.decisions import decide
from oloproof_gatekeeper.observations import RepeatedCall
from support.gatekeeper import observe


@pytest.mark.parametrize(("baselines", "kept"), [([], [None]), (["new"], [None, "new"])])
def test_a_request_holds_only_the_repeats_of_the_runs_compared(monkeypatch, baselines, kept):
    monkeypatch.setattr(decide, "refuse_as_evidence", lambda run: None)
    calls = [RepeatedCall(position=0, baseline=one, values={}) for one in (None, "old", "new")]
    runs = [
        (SimpleNamespace(id=one, imported=None), observe([1], repeats=calls))
        for one in ("ours", *baselines)
    ]
    as_observed = SimpleNamespace(apply=lambda run, observed, policy: observed)
    request = decide.build_request(runs, None, "all", as_observed)
    assert [call.baseline for call in request.candidate.repeats] == kept
    assert not (request.baseline and request.baseline.repeats)
