from contextlib import closing

import pytest

from oloproof.gate.case_filters import CaseFilters, select_cases
from oloproof_runner.dataset.suite import Scenario, Suite
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError

METADATA = [
    {"tag": "refund", "critical": True, "turns": 3},
    {"tag": ["refund", "vip"], "critical": "TRUE"},
    {"tag": "shipping", "critical": False, "user": {"plan": "a=b"}},
    {},
]


@pytest.fixture(scope="module")
def suite():
    with closing(Suite()) as suite:
        for n, metadata in enumerate(METADATA):
            suite.add(Scenario(f"case-{n}", n, {"odd": n % 2 == 1}, metadata))
        yield suite


@pytest.mark.parametrize(
    ("filters", "positions"),
    [
        ({"ids": ["case-2", "case-0", "case-2"]}, [0, 2]),
        ({"where": ["metadata.tag=refund"]}, [0, 1]),
        ({"where": ["metadata.critical=True"]}, [0, 1]),
        ({"where": ["metadata.turns=3"]}, [0]),
        ({"where": ["metadata.user.plan=a=b"]}, [2]),
        ({"where": ["metadata.tag=vip", "metadata.tag=shipping"]}, [1, 2]),
        ({"where": ["metadata.tag=vip", "metadata.critical=true"]}, [1]),
        ({"where": ["expected.odd=True"]}, [1, 3]),
        ({"where": ["input=2"]}, [2]),
        ({"limit": 9}, [0, 1, 2, 3]),
        ({"ids": ["case-1", "case-2", "case-3"], "limit": 2}, [1, 2]),
        ({"ids": ["case-1", "case-2"], "where": ["metadata.tag=refund"]}, [1]),
    ],
)
def test_the_filters_select(suite, filters, positions):
    assert select_cases(suite, CaseFilters(**filters), None).positions == positions


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"ids": ["case-0", "Case-1"]}, "no case 'Case-1'\n    Did you mean 'case-1'?"),
        ({"ids": ["x"]}, "The cases have 'case-0', 'case-1'"),
        ({"where": ["tag=refund"]}, "--where metadata.tag=refund"),
        ({"where": ["metadata.tag"]}, "takes FIELD=VALUE"),
        ({"where": ["expected.od=true"]}, "Did you mean 'expected.odd'?"),
        ({"where": ["metadata.plan=a"]}, "Did you mean 'metadata.user.plan'?"),
        ({"where": ["metadata.tag=vip", "metadata.tag=refnud"]}, "Did you mean 'refund'?"),
        ({"ids": ["case-3"], "where": ["metadata.tag=vip"]}, "no case matches all"),
    ],
)
def test_a_filter_that_matches_nothing_is_refused(suite, filters, said):
    with pytest.raises(ConfigError) as refusal:
        select_cases(suite, CaseFilters(**filters), None)
    assert said in refusal.value.text({Egress.RAW_INPUTS})


@pytest.mark.parametrize("where", ["metadata.tag=refund!", "metadata.refund=1", "refund!"])
def test_a_log_gets_neither_the_condition_nor_the_rows_values(suite, where):
    with pytest.raises(ConfigError) as refusal:
        select_cases(suite, CaseFilters(where=[where]), None)
    assert "refund" not in str(refusal.value).replace("as: --where metadata.tag=refund", "")
