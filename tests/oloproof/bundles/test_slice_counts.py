"""Cases that match a slice's counts give the decisions that its own cases give."""

import random

import pytest

from oloproof.bundles.slice_counts import count_slice, decide_every_rule, with_counted_slices
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.observations import RepeatedCall
from oloproof_gatekeeper.policy import RegressionsRule, ReleasePolicy
from oloproof_gatekeeper.results import AssessmentRequest
from support.gatekeeper import at_least, comparing, failures_within, observe

TAG, TOOL = "slice/metadata.tag=a", "slice/first_tool=a"


def request_for(candidate, baseline, *rules):
    families = [{"id": "f", "rules": [r.id]} for r in rules if r.kind == "non_inferiority"]
    policy = ReleasePolicy(rules=list(rules), families=families)
    return AssessmentRequest(
        candidate=candidate, baseline=baseline, policy=policy, rules="all", advise=False
    )


def redacted(request):
    return with_counted_slices(request, dict.fromkeys(request.candidate.slices))


def outcomes(request):
    return [
        (one.state, one.reasons, one.withheld, one.evidence)
        for one in assess(request).verdict.decisions
    ]


@pytest.mark.parametrize("scope", [TAG, TOOL])
@pytest.mark.parametrize("seed", range(8))
def test_counts_decide_every_kind_of_rule(scope, seed):
    draw = random.Random(seed)

    def run(**options):
        values = draw.choices([1, 0, None], [12, 3, seed % 2], k=24)
        errored = [at for at, value in enumerate(values) if value is None]
        members = [at for at in draw.sample(range(24), 12) if scope == TAG or at not in errored]
        slices = {scope: sorted(members)}
        return observe(values, errored_calls=errored, slices=slices, min_slice_support=5, **options)

    cleared = [RepeatedCall(position=at, values={"s": 1}) for at in draw.sample(range(24), 16)]
    candidate, baseline = run(repeats=cleared), run()
    own = failures_within(2, scope=scope), at_least(0.4, scope=scope)
    regressions = RegressionsRule(id="broke", metric="m", scope=scope)
    no_worse = comparing("non_inferiority", 0.5, scope=scope, min_support=5)
    every = request_for(candidate, baseline, *own, regressions, no_worse)
    alone = request_for(candidate, None, *own)
    for counted, asked in [(every, every), (alone, alone), (every, alone)]:
        counts = {scope: count_slice(counted, scope)}
        assert outcomes(with_counted_slices(redacted(asked), counts)) == outcomes(asked)


def test_counts_do_not_decide_what_they_were_not_made_for():
    run = observe([1, 0, 1, 1], slices={TAG: [0, 1]})
    count, floor = failures_within(0, scope=TAG), at_least(0.5, scope=TAG)
    no_worse = comparing("non_inferiority", 0.5, scope=TAG, min_support=1)
    of_count, of_comparison = (
        count_slice(request_for(run, run, r), TAG) for r in (count, no_worse)
    )
    clustered = run.model_copy(update={"clusters": [0, 0, 1, 1]})
    assert decide_every_rule(request_for(run, None, floor), TAG, of_count)
    assert decide_every_rule(request_for(clustered, None, count), TAG, of_count)
    assert not decide_every_rule(request_for(clustered, None, floor), TAG, of_count)
    assert not decide_every_rule(request_for(run, run, no_worse), TAG, of_count)
    assert not decide_every_rule(request_for(run, run, count), TAG, of_comparison)
    scores = observe([1, 0, 1, 1], "mean", range=(0, 1))
    assert not decide_every_rule(request_for(scores, None, floor), TAG, of_count)


def test_a_slice_is_not_counted_if_its_rule_reads_the_others():
    run = observe([1, 1, None], slices={TOOL: [0, 1], "slice/first_tool=b": [2]})
    assert count_slice(request_for(run, None, failures_within(0, scope=TOOL)), TOOL) is None


def test_counts_of_one_metric_do_not_decide_a_comparison_of_another():
    run = observe([1, 1, 0, 0], slices={TAG: [0, 1]})
    spec, series = run.metrics[0], run.series["s"]
    other = spec.model_copy(update={"id": "other", "series": ["t"]})
    of_other = series.model_copy(update={"values": [0, 0, 1, 1]})
    both = run.model_copy(update={"metrics": [spec, other], "series": {"s": series, "t": of_other}})
    rule = comparing("non_inferiority", 0.5, scope=TAG, min_support=1)
    counted = request_for(both, both, rule)
    asked = request_for(both, both, rule.model_copy(update={"metric": "other"}))
    counts, unnamed = count_slice(counted, TAG), {'["pass","pass"]': 2}
    assert not decide_every_rule(asked, TAG, counts)
    assert decide_every_rule(counted, TAG, counts)
    assert not decide_every_rule(asked, TAG, unnamed)
    assert decide_every_rule(request_for(run, run, rule), TAG, unnamed)
