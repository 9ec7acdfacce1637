"""What a source's results become."""

import math
from pathlib import Path

import pytest

from oloproof.importers.config import ImportConfig
from oloproof.importers.criteria import Declarations
from oloproof.importers.format import ResultFormat
from oloproof.importers.reading import ResultFile, Source, select
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.runs import RunBuilder
from oloproof_runner.errors import ConfigError
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import CaseRecord, Execution, Judgment
from oloproof_runner.settings import Settings

TOOL = ResultFormat("tool", "a tool's log", lambda _: False, lambda _: [])


def sample(name, value, **fields):
    score = value if isinstance(value, Score) else Score(value=value)
    return Sample(id=str(name), scores={"ok": score}, **fields)


def results(*samples, scorer=None, name="app", **fields):
    listed = [one if isinstance(one, Sample) else sample(n, one) for n, one in enumerate(samples)]
    return Results(name=name, scorers=[Scorer(name="ok", **scorer or {})], samples=listed, **fields)


def build(*sides, **declared):
    sources = [Source(["log"], TOOL, one) for one in sides]
    config = ImportConfig.load(Path("absent.yaml"), Settings())
    builder = RunBuilder(sources, Declarations(**declared), config, Settings())
    return [builder.build(one) for one in sources]


def of_kind(imported, kind):
    return [one for one in imported.records if isinstance(one, kind)]


def test_an_error_is_missing_and_a_skip_is_excluded():
    crashed = sample("a", False, error="boom")
    scores = True, math.nan, 10**400, Score(error="no"), Score(skipped=True), None
    [built] = build(results(*scores, crashed, scorer={"stated": 1 / 7}))
    assert [(one.status, one.passed, one.reason) for one in of_kind(built, Judgment)] == [
        ("OK", True, None),
        ("ERROR", None, "score_not_finite"),
        ("ERROR", None, "score_not_finite"),
        ("ERROR", None, "scorer_error"),
        ("NOT_APPLICABLE", None, "skipped"),
        ("ERROR", None, "score_absent"),
    ]
    assert built.run.imported.notes == [
        "The file states 0.1429 for ok, and the estimate is 1. It counts 5 calls with an error as "
        "missing and 1 skipped call as excluded, and never as a failure."
    ]


@pytest.mark.parametrize(
    ("is_finished", "completeness", "n_errors"), [(True, "COMPLETE", 5), (False, "PARTIAL", 0)]
)
def test_planned_calls_that_are_absent_still_count(is_finished, completeness, n_errors):
    planned = {"n_planned_cases": 3, "n_planned_replicates": 2, "is_finished": is_finished}
    [built] = build(results(True, **planned))
    assert (built.run.n_cases, built.run.replicates, built.run.completeness) == (3, 2, completeness)
    assert sum(one.status == "ERROR" for one in of_kind(built, Execution)) == n_errors


def test_a_second_try_is_the_same_system_whatever_time_its_file_is_named_by():
    names = "a_2025-09-09T13-31-53.431753.jsonl", "a_2025-09-10T08-00-01.5.jsonl", "b.jsonl"
    sources = [Source([name], TOOL, results(True)) for name in names]
    config = ImportConfig.load(Path("absent.yaml"), Settings())
    builder = RunBuilder(sources, Declarations(), config, Settings())
    first, second, other = (builder.build(one).run.system.identity for one in sources)
    assert first == second != other


def test_an_output_given_as_a_reason_is_not_stored_as_one():
    [built] = build(results(sample(1, Score(value=False, reason="Paris"), output="Paris")))
    assert [(one.explanation, one.rationale) for one in of_kind(built, Judgment)] == [(None, None)]


def test_the_files_order_changes_nothing():
    samples = [sample(f"{n:016x}", n < 2) for n in range(4)]
    one, other = build(results(*samples), results(*reversed(samples)))
    assert (one.records, one.run.imported) == (other.records, other.run.imported)
    assert len({case.pair_key for case in of_kind(one, CaseRecord)}) == 4


@pytest.mark.parametrize(
    ("ours", "theirs", "scorer", "declared", "kind", "bounds"),
    [
        (True, False, {}, {}, "rate", None),
        (True, 0.5, {}, {}, "mean", None),
        (None, 3.0, {"range": (1, 5)}, {}, "mean", (1, 5)),
        (True, True, {}, {"ranges": {"ok": (0, 5)}}, "mean", (0, 5)),
        (True, True, {}, {"default_range": (0, 5)}, "rate", None),
        (1.0, 0.0, {}, {"default_range": (0, 5)}, "mean", (0, 5)),
        (1.0, 0.0, {}, {}, "mean", None),
        (4.0, 3.0, {}, {"pass_at": {"ok": 4}}, "rate", None),
    ],
)
def test_both_sides_get_one_kind(ours, theirs, scorer, declared, kind, bounds):
    sides = build(results(ours, scorer=scorer), results(theirs, scorer=scorer), **declared)
    assert [(m.kind, m.range) for one in sides for m in one.run.metrics] == [(kind, bounds)] * 2


def test_a_pass_mark_is_inclusive_and_makes_a_new_version():
    [marked], [plain] = build(results(4.0, 3.9), pass_at={"ok": 4}), build(results(4.0, 3.9))
    assert [one.passed for one in of_kind(marked, Judgment)] == [True, False]
    assert marked.run.evaluators[0].version != plain.run.evaluators[0].version


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            results(sample(1, True, place="line 2"), sample(1, True)),
            "same id and replicate as line 2",
        ),
        (results(6.0, scorer={"range": (1, 5)}), "outside its range of 1 to 5"),
        (results(sample(1, True, replicate=10**12)), "OLOPROOF_MAX_CALLS"),
        (results(True, n_planned_cases=2 * 10**6), "OLOPROOF_MAX_IMPORTED_RESULTS"),
        (results(True, n_planned_cases=10**6), "plans 1,000,000 calls and holds only 1"),
        (results(sample(1, True, group_id="g"), sample(2, True)), "this case has no group"),
        (results(sample(" ", True)), "has no id"),
    ],
)
def test_results_that_contradict_themselves_are_refused(given, message):
    with pytest.raises(ConfigError, match=message):
        build(given)


def test_a_reason_takes_its_scorers_category_and_keys_are_masked(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-0123456789abcdefghij")
    told = sample(1, Score(value=False, reason=f"why {key}"), input=key, output=[key, math.nan])
    crashed = sample(2, None, error=f"401 for {key}")
    plain, judged = build(results(told, crashed, scorer={"is_plain": True}), results(told))
    [check], [verdict] = of_kind(plain, Judgment), of_kind(judged, Judgment)
    assert (check.rationale, verdict.explanation) == (None, None)
    assert check.explanation == verdict.rationale
    assert check.explanation.startswith("why ")
    assert key not in repr(plain.records)
    assert redact(plain.run, ()).imported.digest is None


def test_several_files_are_one_run_only_for_one_system():
    def files(*parts):
        return [ResultFile(f"{n}.log", TOOL, [one]) for n, one in enumerate(parts)]

    parts = results(True, suite="math", n_planned_cases=3), results(False, suite="code")
    merged = select(files(*parts), None, "--select").results
    assert ([one.id for one in merged.samples], merged.n_planned_cases) == (["math/0", "code/0"], 4)
    with pytest.raises(ConfigError, match="another format or system"):
        select(files(results(True), results(True, system={"model": "b"})), None, "--select")
