"""GSM8K's recorded solutions, scored by `numeric` from the example's YAML."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from support.checks import evaluator_of
from support.gsm8k import REPOSITORY
from support.systems import case_of

pytestmark = pytest.mark.component
EXAMPLE = REPOSITORY / "examples/gsm8k"
MODELS = {"run_id": "6b_verification", "baseline_run_id": "175b_finetuning"}


def recorded_grade(solution, answer):
    """The source grades the text after `A: ` on the last line, without commas."""
    return solution.splitlines()[-1].replace(",", "") == f"A: {answer.replace(',', '')}"


def lines_of(name):
    return Path(os.environ["SHARED_DATA"], "gsm8k", name).read_text().splitlines()


def solved(model):
    """Return each problem's solution and expected value."""
    solutions = {row["id"]: row[model] for row in map(json.loads, lines_of("solutions.jsonl"))}
    rows = map(json.loads, lines_of("cases.jsonl"))
    return [(solutions[row["id"]], row["expected"]) for row in rows]


def recorded_grades(model):
    return [recorded_grade(text, expected["answer"]) for text, expected in solved(model)]


@pytest.mark.parametrize(("model", "n_right"), [("6b_verification", 515), ("175b_finetuning", 458)])
def test_numeric_gives_every_solution_its_recorded_grade(model, n_right):
    [options] = yaml.safe_load((EXAMPLE / "recorded.yaml").read_text())["evaluators"]
    del options["criterion"]
    check = evaluator_of(options).check
    passed = [check(case_of(text, expected)) is True for text, expected in solved(model)]
    assert (len(passed), sum(passed)) == (1319, n_right)
    assert passed == recorded_grades(model)


def test_the_example_compares_the_models_from_yaml_alone(workdir):
    shutil.copytree(EXAMPLE, workdir.path, dirs_exist_ok=True)
    for name in "cases.jsonl", "solutions.jsonl":
        (workdir.path / name).write_text("\n".join(lines_of(name)[:20]))
    done = workdir.cli(
        *("gate", "--config", "recorded.yaml", "--baseline-config", "recorded_baseline.yaml"),
        *("--policy", "better.yaml", "--json"),
    )
    for side, model in MODELS.items():
        results = workdir.store.run(done.json[side]).results()
        assert [one.judgments["correct"].passed for one in results] == recorded_grades(model)[:20]
