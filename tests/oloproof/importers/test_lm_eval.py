import json
import math

import pytest

from oloproof_runner.errors import ConfigError
from support.read_results import read_as, values, write_rows


def row(doc_id, **fields):
    texts = {"target": "4", "resps": [["It is 4"]], "filtered_resps": ["4"], "doc_hash": "ab"}
    return {"doc_id": doc_id, "doc": {"q": doc_id}, "arguments": ["prompt"], **texts, **fields}


@pytest.fixture
def read(tmp_path):
    path = tmp_path / "samples_arc_easy_2025-01-02T03-04-05.6.jsonl"
    return lambda *rows: read_as("lm-eval", write_rows(path, rows))


def test_each_filter_is_a_metric_of_the_same_cases(read):
    marks = {"strict": [0, 0], "loose": [1, math.nan]}
    results = read(*(row(n, filter=f, exact_match=marks[f][n]) for f in marks for n in (0, 1)))
    assert {one.name: values(results, one.name) for one in results.scorers} == {
        "exact_match,strict": [False, False],
        "exact_match,loose": [True, None],
    }
    assert (results.suite, results.selection) == ("arc_easy", None)


def test_an_older_array_repeats_its_documents_for_unnamed_filters(tmp_path):
    (path := tmp_path / "x.jsonl").write_text(json.dumps([row(0, em=0), row(0, em=1)], indent=2))
    [sample] = read_as("lm-eval", path).samples
    assert {name: one.value for name, one in sample.scores.items()} == {
        "em,filter1": False,
        "em,filter2": True,
    }


def test_a_new_prompt_leaves_the_case_as_it_was(read):
    assert read(row(0, em=1)).samples == read(row(0, em=1, arguments=["other"])).samples


def test_figures_of_a_corpus_are_left_out(read):
    corpus = {"perplexity": -2.5, "bleu": ["a", "b"], "word_perplexity": [-9, 3]}
    assert [one.name for one in read(row(0, acc=1, **corpus)).scorers] == ["acc"]
    with pytest.raises(ConfigError, match="whole corpus"):
        read(row(0, **corpus))


@pytest.mark.parametrize(
    ("fields", "is_plain"),
    [
        ({"exact_match": 1}, True),
        ({"acc": 1, "resps": [[["-1.5", "False"]], [["-0.2", "True"]]]}, True),
        ({"acc": 1, "resps": [[[-1.5, False]]]}, True),
        ({"acc": 1}, False),
        ({"exact_match": 0.5}, False),
        ({"helpful": 1}, False),
    ],
)
def test_plain_metrics(read, fields, is_plain):
    assert read(row(0, **fields)).scorers[0].is_plain is is_plain


def test_numbers_that_were_written_as_text(read):
    [sample] = read(row(0, em="True", f1="0.5")).samples
    assert [one.value for one in sample.scores.values()] == [True, 0.5]


def test_a_part_that_holds_only_passes_is_a_selection(read):
    assert read(row(0, em=1), row(5, em=1)).selection
    assert not read(row(0, em=1), row(5, em=0)).selection
    assert not read(row(0, em=1), row(1, em=1)).selection


def test_no_response_is_no_failure(read):
    assert values(read(row(0, em=0, resps=[[None]])), "em") == [None]


@pytest.mark.parametrize("second", [{"filter": "none"}, {"doc": "other"}, {"resps": [["5"]]}])
def test_two_runs_in_one_file_are_refused(read, second):
    with pytest.raises(ConfigError, match="line 2: this doc_id is also on line 1"):
        read(row(0, em=1, filter="none"), row(0, em=1, **second))


def test_the_summary_names_the_file_to_give(read):
    with pytest.raises(ConfigError, match="samples_TASK_DATE"):
        read({"results": {}, "versions": {}, "config": {}})
