"""GSM8K's recorded solutions, scored by `numeric` from the example's YAML."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.gsm8k import REPOSITORY

pytestmark = pytest.mark.component


def recorded_grade(solution, answer):
    """The source grades the text after `A: ` on the last line, without commas."""
    return solution.splitlines()[-1].replace(",", "") == f"A: {answer.replace(',', '')}"


def test_numeric_gives_every_solution_its_recorded_grade(workdir):
    shutil.copytree(REPOSITORY / "examples/gsm8k", workdir.path, dirs_exist_ok=True)
    for name in "cases.jsonl", "solutions.jsonl":
        shutil.copyfile(Path(os.environ["SHARED_DATA"], "gsm8k", name), workdir.path / name)
    done = workdir.cli(
        *("gate", "--config", "recorded.yaml", "--baseline-config", "recorded_baseline.yaml"),
        *("--policy", "better.yaml", "--json"),
    )
    [difference] = done.json["differences"]
    assert (done.code, difference["candidate_only"], difference["baseline_only"]) == (0, 209, 152)
    lines = (workdir.path / "solutions.jsonl").read_text().splitlines()
    solutions = {row["id"]: row for row in map(json.loads, lines)}
    for side, model, n_right in (
        ("run_id", "6b_verification", 515),
        ("baseline_run_id", "175b_finetuning", 458),
    ):
        results = list(workdir.store.run(done.json[side]).results())
        passed = [one.judgments["correct"].passed for one in results]
        assert (len(passed), sum(passed)) == (1319, n_right)
        assert passed == [
            recorded_grade(solutions[one.scenario.id][model], one.scenario.expected["answer"])
            for one in results
        ]
