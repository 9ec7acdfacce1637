import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.metrics.pairs import baseline_positions, pair_cases
from support.gatekeeper import at_least, decide, observe


def cases(case_keys, pair_keys):
    return observe([1] * len(case_keys), case_keys=list(case_keys), pair_keys=list(pair_keys))


def test_an_identical_row_pairs_first_and_the_others_in_the_order_of_their_suites():
    baseline = cases("abcde", "ppqpr")
    candidate = cases("vbwxyz", "pppqps")
    assert baseline_positions(candidate, baseline) == [0, 1, 3, 2, None, None]


def test_a_run_has_a_pair_key_for_each_case():
    assert decide(cases("ab", "pq"), at_least(0)).state == "PASS"
    with pytest.raises(UnanswerableError, match="1 pair keys for 2 cases"):
        decide(cases("ab", "p"), at_least(0))


def test_replaced_cases_are_matched_with_the_highest_of_the_baseline_and_with_its_lowest():
    baseline = observe([0, 1, 1, 0, 1], case_keys=list("abcde"))
    candidate = observe([0, 0, 1], case_keys=list("axy"))
    pairs = pair_cases(candidate, baseline, candidate.metrics[0])
    highest, lowest = (
        list(zip(one.candidate.position, one.baseline.position, strict=True))
        for one in pairs.with_replacements()
    )
    assert highest == [(0, 0), (2, 1), (1, 2)]
    assert lowest == [(0, 0), (1, 3), (2, 1)]
