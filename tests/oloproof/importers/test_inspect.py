import json
import math
import zipfile

import pytest

from oloproof_runner.errors import ConfigError
from support.read_results import read_as, values


def sample(number, value="C", score=(), **fields):
    return {
        "id": number,
        "epoch": 1,
        "input": f"question {number}",
        "target": "yes",
        "output": {"model": "m", "choices": [{"message": {"content": "Yes."}}]},
        "scores": {"match": {"value": value, "answer": "yes", **dict(score)}},
        **fields,
    }


def header(spec=(), **fields):
    usual = {"task": "t", "model": "m", "dataset": {}, "config": {}, "scorers": [{"name": "match"}]}
    return {"version": 2, "status": "success", "eval": usual | dict(spec), **fields}


@pytest.fixture
def read(tmp_path):
    def read(samples, spec=(), **fields):
        (path := tmp_path / "log").write_text(json.dumps(header(spec, samples=samples, **fields)))
        return read_as("inspect", path)

    return read


def test_what_inspect_would_count_as_zero_without_a_verdict_is_missing(read):
    unread = {"explanation": "Grade not found in model output: hm"}
    results = read(
        [
            *(sample(at, one) for at, one in enumerate(["C", "no", "maybe", [1], math.inf, None])),
            sample(6, "I", unread),
            sample(7, "I", {"reason": "timeout"}),
            sample(8, "I", error={"message": "down"}),
            sample(9, "I", limit={"type": "operator"}),
            sample(10, "C", invalidation={"author": "a"}),
            sample(11, "I", output={"error": "bad gateway"}),
            sample(12, "I", limit={"type": "token"}),
        ]
    )
    assert values(results, "match") == [True, False, *[None] * 10, False]


def test_a_reducer_has_a_metric_of_its_own_that_needs_every_epoch(read):
    samples = [
        sample(1),
        sample(1, "I", epoch=2),
        sample(2),
        sample(2, "I", {"reason": "timeout"}, epoch=2),
    ]
    reduced = [{"sample_id": 1, "value": "I"}, {"sample_id": 2, "value": "C"}]
    reductions = [{"scorer": "match", "reducer": one, "samples": reduced} for one in ("min", "own")]
    stated = {"name": "match", "scorer": "match", "metrics": {"stderr": {}, "macro_f1": {}}}
    results = read(
        samples, {"config": {"epochs": 2}}, reductions=reductions, results={"scores": [stated]}
    )
    assert values(results, "match") == [True, False, True, None]
    assert values(results, "match.min") == [False, False, None, None]
    assert [one.name for one in results.scorers if one.is_plain] == ["match", "match.min"]
    assert results.notes == ["Each scorer is read as its mean. Not read: macro_f1."]


def test_a_partial_grade_makes_a_mean_between_0_and_1(read):
    results = read([sample(1, "C"), sample(2, "P")])
    assert (values(results, "match"), results.scorers[0].range) == ([1, 0.5], (0, 1))
    assert read([sample(1, 0.5)]).scorers[0].range is None


def test_a_scorer_may_exclude_a_sample_but_a_later_edit_may_not(read):
    history = [{"value": "I"}, {"value": math.nan}]
    excluded = {"reason": "excluded"}
    results = read(
        [sample(1, math.nan, excluded), sample(2, math.nan, excluded | {"history": history})]
    )
    assert [one.scores["match"].skipped for one in results.samples] == [True, False]
    assert values(results, "match") == [None, None]


def test_letters_are_not_read_where_the_metric_converts_them_itself(read):
    metrics = [{"name": "accuracy", "options": {"to_float": "to_float"}}]
    results = read([sample(1, "C")], {"scorers": [{"name": "match", "metrics": metrics}]})
    assert values(results, "match") == [None]


def test_keys_that_two_scorers_share_get_the_scorers_names(read):
    scores = {"a": {"value": {"ok": 1, "n": 3}}, "b": {"value": {"ok": 0}}}
    gave_up = {"a": {"value": math.nan}, "b": {"value": {"ok": None}}}
    results = read([sample(1, scores=gave_up), sample(2, scores=scores)], {"scorers": []})
    assert {one.name: values(results, one.name) for one in results.scorers} == {
        "a.ok": [None, True],
        "n": [None, 3],
        "b.ok": [None, False],
    }


GRADING = [
    {"event": "model", "output": {"usage": {"input_tokens": 5, "input_tokens_cache_read": 2}}},
    {"event": "step", "action": "begin", "type": "scorer", "name": "match"},
    {"event": "model", "model": "grader", "output": {"usage": {"input_tokens": 100}}},
    {"event": "step", "action": "end", "type": "scorer", "name": "match"},
]


@pytest.mark.parametrize(
    ("logged", "spec", "is_plain"),
    [
        (sample(1), {}, True),
        (sample(1, events=GRADING), {}, False),
        (sample(1, target="certainly"), {}, False),
        (sample(1, 0.9), {}, False),
        (sample(1, score={"explanation": "It reads well."}), {}, False),
        (sample(1), {"scorers": [{"name": "match", "options": {"model": "g"}}]}, False),
        (sample(1), {"scorers": []}, False),
    ],
)
def test_a_scorer_is_plain_only_if_it_behaves_as_the_built_in_one(read, logged, spec, is_plain):
    assert read([logged], spec).scorers[0].is_plain is is_plain


def test_a_graders_calls_count_towards_its_version_and_not_the_tokens(read):
    results = read([sample(1, transcript={"events": GRADING})])
    assert results.samples[0].input_tokens == 7
    assert results.scorers[0].definition["models"] == ["grader"]


def test_no_option_or_argument_is_kept_as_text(read):
    secret = {"api_key": "sk-secret"}
    spec = {"scorers": [{"name": "match", "options": secret}], "task_args": secret}
    assert "sk-secret" not in repr(read([sample(1)], spec, plan={"config": secret}))


def test_version_1(read):
    logged = sample(1, scores=None, score={}) | {"score": {"value": "C", "answer": "yes"}}
    stated = {"scorer": {"name": "includes"}, "metrics": {"accuracy": {"value": 1}}}
    results = read(
        [logged], {"scorers": None, "dataset": {"samples": 9}}, version=1, results=stated
    )
    [scorer] = results.scorers
    assert (scorer.name, scorer.is_plain, scorer.stated) == ("includes", True, 1)
    assert (values(results, "includes"), results.n_planned_cases) == ([True], 9)


def test_ids_that_were_given_before_a_shuffle_are_kept(read):
    dataset = {"samples": 2, "sample_ids": [2, 1], "shuffled": True}
    assert [one.id for one in read([sample(1), sample(2)], {"dataset": dataset}).samples] == [
        "1",
        "2",
    ]


def test_early_stopping_is_a_selection_and_picking_every_sample_is_not(read):
    assert read([sample(1)], results={"early_stopping": {"early_stops": [{"id": 2}]}}).selection
    assert not read([sample(1)], {"dataset": {"samples": 1}, "config": {"sample_id": 1}}).selection


@pytest.mark.parametrize("status", ["started", "cancelled", "error"])
def test_only_success_is_finished(read, status):
    assert not read([sample(1)], status=status).is_finished


@pytest.mark.parametrize(
    ("samples", "spec", "fields", "message"),
    [
        ([sample(1, epoch=0)], {}, {}, "samples.0, epoch"),
        ([sample(1)], {}, {"version": 3}, "version is 3"),
        ([sample(1, scores=None)], {"scorers": []}, {}, "no scores"),
        ([sample(1)], {"metrics": [{"options": {"cluster": "topic"}}]}, {}, "lacks the key"),
        ([sample(1)], {"metrics": [{"options": {"cluster": c}} for c in "ab"]}, {}, "different"),
    ],
)
def test_refusals(read, samples, spec, fields, message):
    with pytest.raises(ConfigError, match=message):
        read(samples, spec, **fields)


def test_an_archive_without_its_header_is_unfinished(tmp_path):
    start = header({"dataset": {"sample_ids": [1, 2]}})
    del start["status"]
    with zipfile.ZipFile(path := tmp_path / "log", "w") as archive:
        archive.writestr("_journal/start.json", json.dumps(start))
        archive.writestr("samples/1_epoch_1.json", json.dumps(sample(1)))
    results = read_as("inspect", path)
    assert (results.is_finished, results.n_planned_cases, len(results.samples)) == (False, 2, 1)
