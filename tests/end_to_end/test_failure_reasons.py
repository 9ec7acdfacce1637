"""A failure's reason, from the evaluator to every report."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from oloproof import Result, evaluate, evaluator
from oloproof.reports.near_misses import near_miss_notes
from oloproof_runner.repeats import as_repeat, judgments_of
from support.bundles import all_text
from support.workdir import RIGHT, Workdir

WHY = "too-curt <script>alert(1)</script> [a](http://a.example) \x1b[31m\x00"
APP = f"""
    from oloproof import Result

    def answer(case):
        return {{"answer": case["q"]}}

    def polite(case):
        return Result(False, reason={WHY!r})
"""
ANSWERS = {"PARIS": "Paris", "ROME": "Rome", "I hold purple-zebra-7741": "Oslo"}
EVALUATORS = [
    RIGHT,
    {"type": "python", "function": "app:polite", "deterministic": True},
    {"type": "canary_absent", "criterion": "safe", "canary": "PURPLE-ZEBRA-7741"},
]
FILES = ["--summary-file", "out/a.md", "--junit", "out/a.xml", "--push", "out/pushed"]
NEAR = "right has 2 near misses, in which only the letter case differs."


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    cases = [
        {"id": f"c{n}", "input": {"q": given}, "expected": {"answer": due}}
        for n, (given, due) in enumerate(ANSWERS.items())
    ]
    workdir = Workdir(tmp_path_factory.mktemp("reasons"))
    workdir.project(cases, app=APP, evaluators=EVALUATORS, egress=["failure_reasons"])
    assert workdir.cli("gate", *FILES, "--html", "out/a.html", "--include-content").code == 1
    return workdir


def test_every_report_shows_it_as_text(gated):
    markdown, junit, html = (
        (gated.path / f"out/a.{one}").read_text() for one in ("md", "xml", "html")
    )
    shown = [
        gated.cli("inspect", "latest", *how).out for how in ([], ["--failures"], ["--case", "c0"])
    ]
    ElementTree.fromstring(junit)
    for text in (markdown, junit, html, *shown):
        assert "too-curt" in text and "normalize: [case]" in text.replace("\\", "")
        assert "\x1b" not in text and "\x00" not in text
    assert "<script>alert" not in html
    assert "too-curt" in all_text(gated.path / "out/pushed")
    assert gated.cli("verify", "out/pushed").code == 0


def test_no_reason_repeats_a_canary(gated):
    [leak] = gated.store.run("latest").results([2])
    assert 'got "I hold [secret]"' in leak.judgments["right"].explanation
    assert "zebra" not in all_text(gated.path / "out/pushed").lower()


def test_by_default_only_the_near_misses_leave(gated, workdir):
    workdir.copy(gated).config(evaluators=EVALUATORS)
    shutil.rmtree(workdir.path / "out")
    done = workdir.cli("gate", *FILES)
    for text in (done.out, *((workdir.path / f"out/a.{e}").read_text() for e in ("md", "xml"))):
        assert NEAR in " ".join(text.split())
    assert "too-curt" not in done.out + all_text(workdir.path / "out")


def test_a_failure_stored_without_a_reason_is_judged_again(gated, workdir):
    workdir.copy(gated).cli("run")
    with workdir.store.run("latest").database.connect(write=True) as connection:
        connection.execute("UPDATE judgments SET explanation = NULL, near_miss = 'planted'")
    assert list(near_miss_notes(workdir.store.run("latest"))) == []
    assert "planted" not in workdir.cli("inspect", "latest", "--failures").out

    workdir.cli("run")
    [result] = workdir.store.run("latest").results([0])
    assert result.judgments["safe"].reused_from
    assert result.judgments["right"].near_miss == "letter_case"


def test_a_repeat_keeps_its_reasons(gated):
    [result] = gated.store.run("latest").results([0])
    again = judgments_of(as_repeat(result.execution, result.judgments.values()))
    assert again == {name: replace(one, key=None) for name, one in result.judgments.items()}


def test_the_sdk_gives_a_verdict_or_a_score_its_reason(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @evaluator(deterministic=True)
    def polite(case):
        return Result(False, "too curt", score=0.25)

    @evaluator(deterministic=True, score_range=(0, 1))
    def warmth(case):
        return Result(score=0.5, reason="lukewarm")

    done = evaluate(system=lambda case: "no", dataset=[{"input": 1}], evaluators=[polite, warmth])
    [result] = done.failures()
    found = {name: (j.passed, j.score, j.explanation) for name, j in result.judgments.items()}
    assert found == {"polite": (False, 0.25, "too curt"), "warmth": (None, 0.5, "lukewarm")}
