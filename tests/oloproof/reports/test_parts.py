"""The figures behind a page, checked without a browser."""

from dataclasses import replace

import pytest

from oloproof.reports import case_table as tables
from oloproof.reports.builder import EVERYTHING, build_report, slice_aliases
from oloproof.reports.figures import plot
from oloproof.reports.html import render_html
from oloproof.reports.latency import duration, latency
from oloproof_gatekeeper.results import Interval
from support.reports import CANARIES, latest
from support.workdir import rows


@pytest.fixture(scope="module")
def result(comparison):
    return latest(comparison)


@pytest.mark.parametrize(
    ("lower", "upper", "estimate", "drawn"),
    [
        (0.5, 1.0, 0.75, ".|....[==o=]."),
        (-1.0, 1.0, 0.5, ".[====|==o=]."),
        (0.5, None, 1.0, ".|....[====o>"),
        (1.0, 1.0, 1.0, ".|.........o."),
    ],
)
def test_an_interval_is_drawn_against_its_threshold(lower, upper, estimate, drawn):
    assert plot(Interval(lower=lower, upper=upper), estimate, [0.0], str).text(13) == drawn


def test_the_page_has_content_only_when_asked(result):
    whole = render_html(result, include_content=True)
    assert all(mark in whole for marks in CANARIES.values() for mark in marks)
    assert "canary" not in render_html(result)


def test_only_a_slice_too_small_to_be_an_aggregate_loses_its_name(result):
    assert [figure.slice for figure in build_report(result, ()).metrics] == [
        *(None, "metadata.lang=(withheld 1)"),
        *("metadata.lang=en", "metadata.lang=pt"),
    ]


def test_a_slice_that_a_rule_spells_out_or_the_baseline_alone_fills_keeps_its_name(result):
    request, small = result.request, "slice/metadata.lang=canary-metadata"
    floor, no_worse = request.policy.rules
    rules = [floor, no_worse.model_copy(update={"scope": small})]
    changed = {
        "policy": request.policy.model_copy(update={"rules": rules}),
        "candidate": request.candidate.model_copy(update={"slices": {}}),
    }
    assert list(slice_aliases(result, ())) == [small]
    assert slice_aliases(replace(result, request=request.model_copy(update=changed)), ()) == {}


def test_a_diagnosis_names_factors_and_never_causes(result):
    section = render_html(result).split('id="diagnoses"')[1].split("</section>")[0]
    assert "Factor: retrieval coverage</strong>, in 2 of 20 cases" in section
    assert "cause" not in section
    assert "Try: depth: 20" in section


def test_informative_cases_come_first_and_a_cap_is_stated(result, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CASES", 26)
    table = tables.case_table(result, EVERYTHING)
    assert table.kinds == {"regressed": 20, "failed": 20, "errored": 4, "improved": 1}
    assert [(row.candidate.label, row.baseline.label) for row in table.rows] == [
        *[("failed", "passed")] * 20,
        *[("errored", "passed")] * 4,
        ("passed", "failed"),
        ("passed", "passed"),
    ]
    assert "shows 26 of the 100 cases" in table.limits[0]
    monkeypatch.setattr(tables, "MAX_CHARACTERS", 1)
    assert "shows 1 of the 100 cases" in tables.case_table(result, EVERYTHING).limits[0]


def test_cases_pair_by_content_and_not_by_place(workdir):
    workdir.project(rows(3, wrong=1)).cli("run")
    workdir.write("cases.jsonl", rows(4, wrong=1)[::-1])
    workdir.cli("gate", "--baseline", "latest")
    table = tables.case_table(latest(workdir), EVERYTHING)
    assert {row.scenario_id: row.baseline and row.baseline.preview for row in table.rows} == {
        "c3": None,
        **{f"c{n}": f'{{"answer": {n}}}' for n in range(3)},
    }


def test_a_long_output_is_cut_and_a_failed_replicate_is_never_hidden(workdir):
    app = """
        calls = []
        def answer(case):
            calls.append(case)
            return {"answer": 1 if len(calls) == 7 else 0, "text": "x" * 50_000}
    """
    workdir.project(rows(1), app=app, replicates=7, concurrency={"system": 1}).cli("run")
    table = tables.case_table(latest(workdir), EVERYTHING)
    side = table.rows[0].candidate
    assert (side.label, [call.replicate for call in side.calls]) == (
        "failed 1 of 7",
        [6, 0, 1, 2, 3],
    )
    assert side.calls[0].texts["output"].endswith("x\n... and 46,031 more characters")
    assert table.limits == ["Each case shows 5 replicates, failed and errored first."]


def test_latency_counts_each_answered_call_once(result):
    ours, theirs = latency(result).distributions
    calls = [one.execution for one in result.candidate.results()]
    times = sorted(call.latency_ms for call in calls if call.status == "OK")
    assert (sum(ours.bins), sum(theirs.bins)) == (96, 100)
    assert ours.quantiles["median"] == duration(times[47])
    assert ours.quantiles["slowest"] == duration(times[-1])
    assert list(map(duration, (0.5, 999.7, 61_000))) == ["0.5 ms", "1 s", "61 s"]


def test_classifier_grids_number_the_classes_that_they_may_not_name(workdir):
    truths = [("spam", 0.9), ("spam", 0.2), ("ham", 0.1), ("ham", 0.3)]
    cases = [
        {"id": str(n), "input": {"s": score}, "expected": {"label": label}}
        for n, (label, score) in enumerate(truths)
    ]
    app = "def answer(c):\n    return {'label': 'spam' if c['s'] > 0.5 else 'ham', 'score': c['s']}"
    predictive = {"positive": "spam", "thresholds": [0.15], "calibration_bins": 2}
    evaluators = [{"type": "predictive_correct", "criterion": "right"}]
    workdir.project(cases, app=app, evaluators=evaluators, predictive=predictive).cli("run")
    confusion, calibration, sweep = build_report(latest(workdir), EVERYTHING).grids
    assert confusion.rows == [
        ['"ham"', "2", "0", "100.0%"],
        ['"spam"', "1", "1", "50.0%"],
        ["precision", "66.7%", "100.0%", ""],
    ]
    assert calibration.rows == [
        ["0 to 0.5", "3", "20.0%", "33.3%"],
        ["0.5 to 1", "1", "90.0%", "100.0%"],
    ]
    assert sweep.rows == [["0.15", "3", "66.7%", "100.0%"]]
    page = render_html(latest(workdir))
    assert "class 2" in page
    assert "spam" not in page
