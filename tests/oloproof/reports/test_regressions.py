"""What every format says about a regressions rule, a scoped rule and an undecided comparison."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from oloproof.reports.builder import EVERYTHING, build_report
from oloproof.reports.case_table import case_table
from oloproof.reports.headline import headline
from oloproof.reports.html import render_html
from oloproof.reports.json_output import gate_json
from oloproof.reports.junit import render_junit
from oloproof.reports.markdown import render_markdown
from oloproof.reports.model import Owner
from oloproof.reports.named_cases import regressed_cases
from oloproof.reports.next_step import next_step
from oloproof.reports.regressions import pass_caveat
from oloproof.reports.terminal import print_report
from oloproof.screen import Screen
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.egress import Egress
from support.reports import Page, latest
from support.workdir import NO_WORSE, RIGHT, Workdir, rows

# c17 breaks, c12 and c13 fail their first two calls, c19 errors, and c11 errors on its repeats.
APP = """
from collections import Counter
from oloproof import current_case

calls = Counter()

def earlier(case):
    return {"answer": case["q"], "said": "canary-baseline"}

def answer(case):
    n = case["q"]
    calls[n] += 1
    current_case().usage(input_tokens=8, output_tokens=2, cost_usd=0.01)
    if n == 19 or (n == 11 and calls[n] > 1):
        raise OSError("canary-error")
    is_wrong = n in (11, 17) or (n in (12, 13) and calls[n] < 3)
    return {"answer": "canary-output" if is_wrong else n}
"""
BROKE = {"id": "nothing-broke", "metric": "right", "kind": "regressions"}
CRITICAL = "slice/metadata.critical=true"
MUST_PASS = {
    "id": "must",
    "kind": "observed_count",
    "metric": "right",
    "max_failures": 0,
    "scope": CRITICAL,
}
CONFIRMED = "failed 16 of 16 calls; the baseline passed 5 of 5"


@pytest.fixture(scope="module")
def gated(own_environment, tmp_path_factory):
    workdir = Workdir(tmp_path_factory.mktemp("regressions"))
    cases = [row | {"metadata": {"critical": n in (13, 17)}} for n, row in enumerate(rows(60))]
    config = {
        "evaluators": [RIGHT, RIGHT | {"criterion": "same"}],
        "slices": ["metadata.critical"],
    }
    workdir.project(cases, app=APP, **config).policy(BROKE)
    earlier = {"name": "earlier", "version": "0", "callable": "app:earlier"}
    workdir.config("earlier.yaml", system=earlier, **config)
    assert workdir.cli("gate", "--baseline-config", "earlier.yaml").code == 1
    return workdir


@pytest.fixture(scope="module")
def result(gated):
    return latest(gated)


@pytest.fixture(scope="module")
def report(result):
    return build_report(result, EVERYTHING)


def decided(result, *rules, repeats=True, **options):
    """Decide the same runs under other rules."""
    candidate = result.request.candidate
    request = result.request.model_copy(
        update={
            "policy": ReleasePolicy.model_validate({"rules": rules, **options}),
            "candidate": candidate if repeats else candidate.model_copy(update={"repeats": []}),
        }
    )
    return replace(result, request=request, assessment=assess(request))


def texts(report):
    """Return the report on a terminal, in Markdown and in JUnit."""
    print_report(report, Screen(terminal := io.StringIO()))
    junit = "".join(ElementTree.fromstring(render_junit(report)).itertext())
    return terminal.getvalue(), render_markdown(report), junit


def named(report):
    lists = [*(one.cases for one in report.groups), *(one.regressed for one in report.changes)]
    shown = [*lists, report.failures if report.shows_failures else []]
    return [case.scenario_id for cases in shown for case in cases]


def test_every_format_leads_with_the_confirmed_case_and_lists_each_case_once(result, report):
    assert report.headline == "Case c17 regressed (1 rule: 1 FAIL)."
    assert report.next_step.owner == Owner.CHANGE
    assert render_markdown(report).startswith("## ❌ Do not merge: case `c17` regressed\n")
    assert named(report) == ["c17", "c11", "c19", "c12", "c13"]
    html = Page.of(render_html(result, include_content=True).split("<main>")[1])
    assert html.code[0] == "c17"
    for text in (*texts(report), html.prose):
        parts = [
            CONFIRMED,
            'expected answer to equal 17, got "canary-output"',
            "canary-baseline",
            "The candidate's repeats gave no result",
            "The candidate has no result",
            "2 flaky cases",
        ]
        assert sorted(parts, key=text.index) == parts


def test_long_outputs_are_cut_around_their_difference(workdir):
    app = """
    def earlier(case):
        return {"notes": "x" * 5000, "answer": case["q"], "said": "before"}

    def answer(case):
        if case["q"]:
            raise OSError("down")
        return {"notes": "x" * 5000, "answer": "after"}
    """
    evaluators = [RIGHT | {"on_execution_error": "fail"}]
    cases = [row | {"metadata": {"critical": bool(n)}} for n, row in enumerate(rows(2))]
    config = {"evaluators": evaluators, "slices": ["metadata.critical"]}
    workdir.project(cases, app=app, **config).policy(BROKE | {"confirm": False})
    earlier = {"name": "earlier", "version": "0", "callable": "app:earlier"}
    workdir.config("earlier.yaml", system=earlier, **config)
    workdir.cli("gate", "--baseline-config", "earlier.yaml")
    result = latest(workdir)
    report = build_report(result, EVERYTHING)
    line, row = report.groups[0].cases[0], case_table(result, EVERYTHING).rows[0]
    for side, text, word in (
        (row.candidate, line.output, "after"),
        (row.baseline, line.baseline_output, "before"),
    ):
        assert all(word in one for one in (text, side.preview, side.calls[0].texts["output"]))

    # The other case's error counts as a failure, and is not shown as a wrong answer.
    assert report.headline.startswith("Case c0 and 1 more regressed (")
    crashed = decided(result, BROKE | {"confirm": False, "scope": CRITICAL})
    assert headline(crashed, EVERYTHING).startswith("Case c1 regressed from a pass to an error")
    for text in texts(report)[:2]:
        assert "not wrong answers" in text
        assert "not failures" not in text


def test_a_case_is_listed_under_every_rule_that_it_failed(result):
    report = build_report(decided(result, BROKE, BROKE | {"id": "again"}), EVERYTHING)
    assert named(report).count("c17") == 1
    failures = ElementTree.fromstring(render_junit(report)).iter("failure")
    assert [one.get("message").endswith("starting with c17") for one in failures] == [True, True]


def test_a_shared_report_says_what_it_withholds_and_how_to_see_it(result, report):
    for text in texts(build_report(result, {Egress.RAW_INPUTS}))[1:]:
        assert "does not list it: `raw_outputs`, `failure_reasons`. To see a case" in text
    assert report.withheld_note is None


def test_a_flaky_case_is_a_regression_nowhere(result, report):
    [changes] = report.changes
    assert (changes.metric, changes.n_regressed, changes.n_suspects) == ("same", 0, 4)
    table = case_table(result, EVERYTHING)
    assert table.kinds == {"regressed": 1, "unresolved": 2, "flaky": 2, "failed": 4, "errored": 1}
    first = table.rows[0]
    assert first.scenario_id == "c17"
    assert (first.candidate.n_repeats, first.baseline.n_repeats) == (15, 4)
    assert [span.name for span in first.candidate.spans if not span.depth] == ["case"]


def test_a_case_that_passed_a_repeat_is_no_regression_even_without_a_verdict(result):
    undecided = replace(result, assessment=result.assessment.model_copy(update={"verdict": None}))
    regressed = {one.metric: list(cases) for one, cases in regressed_cases(undecided, EVERYTHING)}
    assert regressed["right"] == [11, 17]


def test_a_failure_in_a_later_replicate_is_no_regression(result):
    def twice(run, failing):
        values = [float(slot not in failing) for slot in range(120)]
        series = {
            name: one.model_copy(update={"values": values}) for name, one in run.series.items()
        }
        changes = {"replicates": 2, "series": series, "errored_calls": [], "repeats": []}
        return run.model_copy(update=changes)

    runs = {
        "candidate": twice(result.request.candidate, [7]),
        "baseline": twice(result.request.baseline, []),
    }
    passed = decided(replace(result, request=result.request.model_copy(update=runs)), BROKE)
    assert passed.exit_code == 0
    assert [one.metric for one, _ in regressed_cases(passed, EVERYTHING)] == ["same"]


def test_repeats_count_in_usage_and_in_no_metric(result, report):
    document = gate_json(result)
    assert document["calls"]["made"] == 60 + 22
    assert document["repeats"] == pytest.approx(
        {"candidate": 22, "baseline": 4, "share": 26 / 120, "tokens": 220, "usd": 0.22}
    )
    assert report.usage[1].startswith("Baseline: 64 calls made")
    assert report.usage[2] == (
        "Repeats, counted above: 22 calls of the candidate and 4 of the baseline "
        "(220 tokens, 0.22 USD), which adds 22% to the 120 calls of the suite"
    )
    assert report.metrics[0].details == ["55 of 59 passed"]
    errors = [(group.source, group.count, group.example_id) for group in report.errors]
    assert errors == [("system", 1, "c19"), ("repeats of the system", 3, "c11")]


def test_json_lists_every_suspect(result):
    found = gate_json(result)["decisions"][0]["regressions"]
    assert [one["status"] for one in found["suspects"]].count("flaky") == found["n_flaky"] == 2
    assert found["suspects"][0] == {
        "scenario_id": "c17",
        "status": "confirmed",
        "reason": "repeated",
        "candidate": {"passed": 0, "failed": 16, "missing": 0},
        "baseline": {"passed": 5, "failed": 0, "missing": 0},
        "evidence": CONFIRMED,
    }


def test_inspect_shows_the_repeats_of_both_sides(gated):
    text = gated.cli("inspect", "latest", "--case", "c17").out
    assert "15 repeats of this system:\n  1. right failed\n" in text
    assert "4 repeats of the baseline run_" in text
    assert "4. right passed, same output" in text


def test_content_needs_its_category_and_the_baselines_own_consent(result):
    def marks(allowed):
        shown = "".join(texts(build_report(result, allowed))) + repr(case_table(result, allowed))
        return {mark for mark in ("output", "baseline", "error") if f"canary-{mark}" in shown}

    assert marks({Egress.RAW_OUTPUTS}) == {"output"}
    assert marks({Egress.ERROR_DETAIL, Egress.SYSTEM_CONFIG, Egress.RAW_INPUTS}) == {"error"}
    assert "canary" not in str(gate_json(result))


def test_a_pass_states_its_error_rate_and_its_limits(result, report):
    passed = decided(result, BROKE | {"max_regressions": 3}, confidence_level=0.9)
    for text in texts(build_report(passed, EVERYTHING)):
        assert "A harmless change fails this rule at most 5% of the time" in text
        assert "nothing about traffic outside the suite" in text
        assert "judge" not in text
    [decision], run = passed.verdict.decisions, passed.request.candidate
    judged = {"right": run.series["right"].model_copy(update={"trust": Trust.VALIDATED})}
    request = passed.request.model_copy(
        update={"candidate": run.model_copy(update={"series": judged})}
    )
    assert pass_caveat(decision, replace(passed, request=request)).endswith("the judge saw.")
    assert not report.caveats


def test_a_fail_by_the_sign_test_says_so(result):
    failed = decided(result, BROKE, repeats=False, confidence_level=0.7)
    report = build_report(failed, EVERYTHING)
    assert report.headline.startswith("4 cases broke and 0 improved, which fails the sign test")
    assert [group.kind for group in report.groups] == ["broken", "unresolved"]
    assert report.rules[0].figure.estimate == "4 cases broke and 0 improved"
    assert "p-value 0.0625, limit 0.0750" in report.rules[0].figure.details[0]


def test_the_next_step_of_an_undecided_rule_follows_its_cause(result):
    def step(*rules, **options):
        return next_step(decided(result, *rules, **options))

    not_repeated = step(BROKE | {"scope": CRITICAL}, repeats=False)
    assert (not_repeated.owner, "--baseline-ref" in not_repeated.text) == (Owner.SUITE, True)
    assert step(BROKE | {"max_regressions": 2}).owner == Owner.INFRASTRUCTURE


def test_an_undecided_rule_names_the_case_that_may_have_regressed(result):
    undecided = decided(result, BROKE | {"scope": CRITICAL}, repeats=False)
    assert headline(undecided, EVERYTHING).startswith("Case c13 and 1 more may have regressed, but")
    assert headline(undecided, ()).startswith("There is not enough evidence")


def test_a_rule_shows_its_own_actions(result):
    warned = decided(result, BROKE | {"block_on": [], "warn_on": ["FAIL"]})
    report = build_report(warned, EVERYTHING)
    assert report.banner.title == "Not blocked, but case `c17` regressed"
    assert report.rules[0].requirement.endswith("(blocks on nothing; warns on FAIL)")
    assert list(gate_json(warned)["decisions"][0]["warn_on"]) == ["FAIL"]


def test_a_must_pass_rule_names_its_failed_cases_first(result):
    report = build_report(decided(result, BROKE | {"max_regressions": 3}, MUST_PASS), EVERYTHING)
    assert report.headline.startswith("Must-pass case c13 and 1 more failed")
    assert named(report) == ["c13", "c17", "c11", "c19", "c12"]
    assert [one.metric for one in report.other_metrics] == ["right", "same"]
    assert ("right", CRITICAL) not in [(one.metric, one.scope) for one in report.exploratory_slices]


@pytest.mark.parametrize(
    ("rule", "opening"),
    [(MUST_PASS, "2 must-pass cases failed"), (BROKE | {"scope": CRITICAL}, "1 case regressed")],
    ids=["must-pass", "regressions"],
)
def test_the_cases_of_a_slice_are_named_only_if_metadata_may_leave(result, rule, opening):
    scoped = decided(result, rule)
    report = build_report(scoped, ())
    assert report.headline.startswith(opening)
    assert not any(group.cases for group in report.groups)
    assert all("none is named here" in text for text in texts(report))
    assert "'c17'" not in str(gate_json(scoped))
    assert "c17" in named(build_report(scoped, {Egress.RAW_INPUTS}))[:2]


def test_a_flaky_case_that_may_not_be_named_is_no_regression_on_another_metric(result):
    assert not list(regressed_cases(decided(result, BROKE | {"scope": CRITICAL}), ()))


def test_the_table_of_cases_does_not_show_which_are_in_a_slice(result):
    table = case_table(decided(result, BROKE | {"scope": CRITICAL}), ())
    assert "flaky" not in table.kinds
    assert len({tuple(row.kinds) for row in table.rows[:4]}) == 1
    assert not any(row.candidate.repeats for row in table.rows)


def test_confirmed_cases_survive_the_cut_of_a_comment(report):
    confirmed, unresolved = report.groups[:2]
    [case] = confirmed.cases
    many = [replace(case, scenario_id=f"x{n}", output="y" * 300) for n in range(300)]
    groups = [replace(confirmed, cases=many[:20]), replace(unresolved, cases=many[20:])]
    markdown = render_markdown(replace(report, groups=groups), limit=16_000)
    assert len(markdown) <= 16_000
    assert all(f"`x{n}`" in markdown for n in range(21))
    assert "`x40`" not in markdown
    assert "**FAIL**" in markdown


def test_an_undecided_comparison_leads_with_its_regressions_listed_once(result):
    rule = NO_WORSE | {"margin": 0.03}
    assert "regressed" not in headline(decided(result, rule), EVERYTHING)
    undecided = decided(result, rule, repeats=False)
    report = build_report(undecided, EVERYTHING)
    assert report.exit_code == 3
    assert report.headline.startswith("4 cases regressed and none improved, but there is not")
    assert report.next_step.owner == Owner.CHANGE
    assert named(report) == ["c11", "c12", "c13", "c17"]
    assert report.changes[0].regressed[0].metric == "right, same"
    assert report.changes[1].summary == "4 cases regressed (all listed above), 0 improved"
    for text in texts(report)[:2]:
        assert text.index("c17") < text.index("at most 3.0 pts")
