from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from oloproof.reports.builder import EVERYTHING, build_report
from oloproof.reports.case_model import CaseGroup, CaseLine, Changes
from oloproof.reports.markdown import render_markdown
from oloproof.reports.markdown_text import code
from oloproof.reports.model import ErrorGroup
from oloproof.screen import plain
from support.reports import Page, latest
from support.workdir import FLOOR, rows

PIECES = [
    *"`|\\<>*_~#-+!&$:;.,()[] \n\r\t\0\u2028\u202e\ud800",
    *("```", "\\|", "@octocat", "me@example.com", "www.", "www.example.com", "http://example.com"),
    *("[a](b)", "![a](b)", "[^1]", "<img src=x>", "</details>", "<!-- oloproof:default -->"),
    *("::error::x", "##[error]x", "#12", "GH-12", "deadbeef1", ":tada:", "&#64;", "1.", "[x] "),
    *("##vso[task.complete]", "##teamcity[buildStatus]", "word"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=1, max_size=8).map("".join)


@pytest.fixture(scope="module")
def report(comparison):
    return build_report(latest(comparison), EVERYTHING)


def saying(report, text):
    """Put the text wherever a user's words can stand."""
    figure = replace(report.rules[0].figure, metric=text, details=[text])
    rule = replace(report.rules[0], rule_id=text, requirement=text, advice=text, figure=figure)
    case = CaseLine(text, text, expected=text, output=text, baseline_output=text, reason=text)
    system = report.run.system.model_copy(update={"name": text, "version": text})
    return replace(
        report,
        run=report.run.model_copy(update={"system": system}),
        rules=[rule],
        errors=[ErrorGroup(text, text, 1, text, text)],
        changes=[Changes(text, 0, 1, [case])],
        groups=[
            CaseGroup(kind, text, "1 case", None, [case], 0) for kind in ("confirmed", "flaky")
        ],
        banner=replace(report.banner, title=f"Do not merge: case `{text}` regressed"),
        caveats=[f"`{text}`: It passed."],
        differences=[figure],
        notes=[f"Not {text}", text + " here"],
        relaxations=[f"x {text}"],
    )


def structure(page):
    return [tag for tag in page.tags if tag != "code"]


@settings(max_examples=300)
@given(texts.filter(str.split))
@example("a\\|b")
@example("`a``b` | @x")
@example("1.")
@example("www.")
def test_users_text_changes_no_structure_and_acts_nowhere(report, text):
    markdown = render_markdown(saying(report, text))
    page = Page.of_markdown(markdown)
    assert structure(page) == structure(Page.of_markdown(render_markdown(saying(report, "word"))))
    for active in ("@", "#", "$", "://", "GH-1", ":tada:", "deadbeef1", "|", "`"):
        assert active not in page.prose
    for read_raw in ("@octocat", "<!--", "-->", "##[", "##vso[", "##teamcity[", "::"):
        assert read_raw not in markdown
    markdown.encode()


@pytest.mark.parametrize("text", ["a|b", "a\\|b", "`x`", "<b>&amp;", "naïve 日本語", "*a_b*"])
def test_a_name_reads_as_it_was_written(report, text):
    rule = replace(report.rules[0], rule_id=text)
    markdown = render_markdown(replace(report, rules=[rule], next_step=None))
    assert Page.of_markdown(markdown).code[0] == text


def test_the_first_lines_say_whether_to_merge_and_who_takes_the_next_step(report):
    first, second, third = render_markdown(report).split("\n\n")[:3]
    assert first == "## ❌ Do not merge: a rule failed"
    assert second.startswith("**Next step (change author):** Fix the system")
    assert third == "**BLOCK** (exit 1). 2 rules: 1 FAIL, 1 INSUFFICIENT_EVIDENCE."


def test_it_gives_counts_next_steps_errors_and_regressions(report):
    markdown = render_markdown(report)
    for part in (
        "100 total, 100 eligible, 96 observed, 4 missing",
        "**79.2%** [66.4%, 87.3%]",
        "- `floor`: Get results for the 4 cases",
        "- 4 × `exception` in the system, for example case `c24`",
        "- `right`: 20 cases regressed, 1 improved\n  - `c0`",
        "  - and 15 more",
    ):
        assert part in markdown


def test_a_long_report_fits_keeps_every_kind_of_part_and_says_what_went(report):
    rules = [replace(report.rules[0], rule_id=f"rule-{n}") for n in range(800)]
    long = replace(report, rules=rules, relaxations=["rule floor: removed"])
    assert len(render_markdown(long)) > 200_000
    markdown = render_markdown(long, limit=65_536)
    shown = markdown.count("`rule-")
    assert 65_000 < len(markdown) <= 65_536
    assert markdown.startswith("## ❌ Do not merge")
    assert f"Left out to fit: {800 - shown} rules." in markdown
    assert all(part in markdown for part in ("removed", "20 cases regressed", report.run.id))
    assert markdown.count("<details>") == markdown.count("</details>") == 2


def test_every_limit_is_kept(report):
    whole = render_markdown(report)
    assert render_markdown(report, limit=len(whole)) == whole
    for limit in range(0, len(whole), 37):
        markdown = render_markdown(report, limit=limit)
        assert len(markdown) <= limit
        if limit > 80:
            assert "Do not merge" in markdown
            assert "left out" in markdown.lower()


def test_of_a_hundred_rules_the_passed_ones_are_folded_away(workdir):
    workdir.project(rows(100, wrong=10))
    workdir.policy(*(FLOOR | {"id": f"r{n}", "min": n / 200 if n else 0.99} for n in range(100)))
    done = workdir.cli("gate", "--summary", "markdown")
    unfolded, folded = done.out.split("<details><summary>99 rules passed</summary>")
    assert done.code == 1
    assert "`r0`" in unfolded
    assert "`r1`" in folded
    assert len(unfolded.splitlines()) < 15
    assert len(workdir.cli("gate", "latest").out.splitlines()) < 130


@pytest.mark.parametrize("command", ["[error]x", "vso[task.complete]", "teamcity[buildStatus]"])
def test_no_ci_system_finds_a_command_in_a_log(command):
    assert plain(f"a ###{command} ##b") == f"a ### {command} ##b"
    assert code(f"##{command}") == f"`##\u200b{command}`"
