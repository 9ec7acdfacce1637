"""A list of files under `columns:`, in the features that read the dataset."""

from contextlib import chdir

import pytest

from oloproof import evaluate
from oloproof.evaluators import ExactMatch
from support.git import Repository
from support.workdir import Workdir

FILES = ["first.csv", "second.yaml"]
COLUMNS = {"id": "n", "input": {"q": "question"}, "expected": {"answer": "truth"}}
# The system echoes its input, so every case passes under this one.
LAX = COLUMNS | {"expected": {"answer": "question"}}


def project(work, wrong=0):
    work.project([], dataset=FILES, columns=COLUMNS)
    work.write(FILES[0], "n,question,truth\n" + "".join(f"a{n},q{n},q{n}\n" for n in range(15)))
    truths = [-1 if n < wrong else n for n in range(15)]
    work.write(
        FILES[1], "".join(f"- {{n: {n}, question: {n}, truth: {truths[n]}}}\n" for n in range(15))
    )
    return work


def test_a_run_is_stale_once_its_columns_or_any_of_its_files_change(workdir):
    assert project(workdir).cli("gate").code == 0
    assert workdir.cli("gate", "latest").code == 0
    assert workdir.cli("gate", "latest", "--summary-file", FILES[1]).code == 2
    workdir.config(dataset=FILES, columns=COLUMNS | {"metadata": "truth"})
    assert "evidence_stale" in workdir.cli("gate", "latest", "--json").out
    project(workdir, wrong=1)
    assert "evidence_stale" in workdir.cli("gate", "latest", "--json").out


@pytest.mark.parametrize("change", [{"columns": LAX}, {"dataset": FILES[0]}])
def test_a_change_to_the_columns_or_the_list_is_also_gated_on_the_bases_terms(tmp_path, change):
    repository = Repository.init(tmp_path / "repository")
    work = project(Workdir(repository.path), wrong=15)
    repository.commit()
    repository.branch("change")
    work.config(**{"dataset": FILES, "columns": COLUMNS} | change)
    repository.commit()
    done = work.cli("gate", "--base-ref", "main")
    assert done.code == 4
    assert "passes only on the terms that it changed" in done.out


def test_set_replaces_one_file_or_one_column(workdir):
    project(workdir, wrong=15).write("third.json", '[{"n": 0, "question": 0, "truth": 1}]')
    sets = "--set", "dataset.1=third.json", "--set", "columns.expected.answer=question"
    assert workdir.cli("run", *sets).code == 3
    results = list(workdir.store.run("latest").results())
    assert [one.judgments["right"].passed for one in results] == [True] * 16


def echo(case):
    return {"answer": case["q"]}


def test_the_sdk_takes_files_or_rows_with_columns(workdir):
    project(workdir, wrong=3)
    given = {"system": echo, "evaluators": [ExactMatch(criterion="right", field="answer")]}
    with chdir(workdir.path):
        in_memory = [{"n": 1, "question": "a", "truth": "a"}]
        assert evaluate(dataset=in_memory, columns=COLUMNS, **given).metrics[0].estimate == 1
        result = evaluate(dataset=[FILES[0], workdir.path / FILES[1]], columns=COLUMNS, **given)
    assert result.metrics[0].estimate == 27 / 30
    assert workdir.cli("gate", result.run.id, "--json").json["evidence"] == "current"
    project(workdir, wrong=4)
    assert "evidence_stale" in workdir.cli("gate", result.run.id, "--json").out
