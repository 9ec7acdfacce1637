from dataclasses import dataclass
from typing import Annotated

import pytest

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.results import Interval
from oloproof_runner.egress import Egress, Open
from oloproof_runner.privacy.redaction import may_name_slice, redact, withheld


@dataclass
class Row:
    said: Annotated[str | None, Egress.RAW_OUTPUTS] = "said"


class Summary(Model):
    interval: Open[Interval]
    row: Open[Row]


def test_an_interval_leaves_whole_beside_a_record_that_is_emptied():
    summary = Summary(interval=Interval(lower=0.25, upper=0.75), row=Row())
    assert redact(summary, []) == Summary(interval=summary.interval, row=Row(None))
    assert withheld(summary, []) == [Egress.RAW_OUTPUTS]


@pytest.mark.parametrize(
    ("scope", "n_cases", "allowed", "named"),
    [
        ("slice/route=billing", 500, [], False),
        ("slice/route=billing", 500, [Egress.SPAN_NAMES], True),
        ("slice/route=billing", 29, [Egress.SPAN_NAMES], False),
        ("slice/relevant_position=top", 29, [Egress.RAW_INPUTS], False),
        ("slice/relevant_position=top", 29, [Egress.ARTIFACTS], True),
    ],
)
def test_a_slice_made_from_artifacts_needs_their_categories(scope, n_cases, allowed, named):
    assert may_name_slice(scope, n_cases, 30, allowed) is named
