import os
from pathlib import Path

import pytest

from oloproof.importers.registry import FORMATS
from oloproof.importers.source_file import SourceFile
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from support.read_results import claimed_by, read_as, values

LONG = "case_id,criterion,score,passed,score_min,score_max,judge\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (path := tmp_path / "scores").write_bytes(text.encode())
        return path

    return saved


def systems(path):
    return FORMATS["scores"].read(SourceFile(path, Settings()))


def test_a_row_for_each_criterion(saved):
    text = LONG + "a,ok,,yes,,,\nb,ok,,0,,,\na,tone,4,,1,5,gpt\nb,tone,,,,,\nc,ok,,,,,\n"
    results = read_as("scores", saved(text))
    assert [(x.name, x.range, x.definition, values(results, x.name)) for x in results.scorers] == [
        ("ok", None, {}, [True, False, None]),
        ("tone", (1, 5), {"judge": "gpt"}, [4, None, None]),
    ]
    assert not any(one.is_plain for one in results.scorers)


@pytest.mark.parametrize(
    "text",
    [
        "task,trial,reward\na,1,0.5\na,2,\nb,2,1\n",
        "\ufeffMy scores\r\nTask ID;Trial;reward;\r\na;1;0,5;\r\na;2;NaN;\r\n;;;\r\nb;2.0;1;\r\n",
        '{"id": "a", "epoch": 1, "reward": 0.5}\n{"id": "a", "epoch": 2, "reward": null}\n'
        '{"id": "b", "epoch": 2, "reward": 1}',
    ],
)
def test_a_column_for_each_criterion(saved, text):
    results = read_as("scores", saved(text))
    assert [(one.id, one.replicate) for one in results.samples] == [("a", 0), ("a", 1), ("b", 1)]
    assert values(results, "reward") == [0.5, None, 1]


def test_columns_that_are_no_scores(saved):
    text = "id,model,group,error,latency_ms,score\n1,a,g,timeout,9,0\n2,a,g,,8,1\n1,b,g,,7,1\n"
    first, second = systems(saved(text))
    assert (first.name, values(first, "score"), second.name) == ("a", [None, 1], "b")
    assert [(one.group_id, one.latency_ms) for one in first.samples] == [("g", 9), ("g", 8)]


def test_a_note_is_metadata_and_an_id_loses_a_data_frames_point(saved):
    [sample] = read_as("scores", saved("id,note,score\n7.0,slow,1\n")).samples
    assert (sample.id, sample.metadata, list(sample.scores)) == ("7", {"note": "slow"}, ["score"])


def test_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"id,score\na,1\n")
    os.close(writer)
    try:
        assert values(systems(Path(f"/dev/fd/{reader}"))[0], "score") == [1]
    finally:
        os.close(reader)


@pytest.mark.parametrize(
    "text",
    [
        "id,input,expected\n1,0,1\n",
        "id,text,label\n1,fine,1\n",
        "id,width,height\n1,20,30\n",
        '{"id": "a", "input": {"q": 1}, "score": 1}\n',
        '{"case_id": "a", "output": {"score": 1}}\n',
        "project: demo\ndataset: cases.jsonl\n",
    ],
)
def test_datasets_and_configs_are_not_claimed(saved, text):
    assert claimed_by(saved(text)) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,score\na,1\na,0\n", "line 3, case_id: this case already has a result"),
        ("id,score\na,secret\n", "line 2, score: this is not a score"),
        ('id,score\na,"1,234"\n', "this is not a score"),
        ("id,score\na,inf\n", "this is not a score"),
        ("id,status,score\na,crashed,0\n", "status: this is not a score"),
        ("id,score\na,1\nb,0\nAverage,0.5\n", "line 4, case_id: this looks like a row of totals"),
        ("id,score\n,1\n", "no id"),
        ("id,score\na\n", "1 cell"),
        ("id,score,Score\na,1,0\n", "same name"),
        ("id,trial,score\na,,1\n", "blank"),
        ("id,score\n", "no scores"),
        (LONG + "a,m,1,yes,,,\n", "not both"),
        (LONG + "a,m,,2,,,\n", "neither true nor false"),
        (LONG + "a,m,7,,1,5,\n", "outside its range"),
        (LONG + "a,m,1,,1,,\n", "give both"),
        (LONG + "a,m,,1,,,x\nb,m,,1,,,y\n", "line 3, judge"),
        ("case_id,criterion,score,scor_max\na,m,1,5\n", "scor_max: a scores file has no such"),
    ],
)
def test_refusals(saved, text, message):
    with pytest.raises(ConfigError, match=message) as raised:
        systems(saved(text))
    assert "secret" not in str(raised.value)
