"""Other people's files from Inspect AI, lm-eval, OpenAI Evals and tau-bench."""

import os
from pathlib import Path

import pytest

from support.read_results import mean, read_as

pytestmark = pytest.mark.component


def data(pattern):
    [path] = Path(os.environ["SHARED_DATA"]).glob(pattern)
    return path


@pytest.mark.parametrize(
    ("pattern", "name", "metric", "n_cases", "n_replicates", "value"),
    [
        ("results/log_streaming.eval", "inspect", "match", 2, 2, 0.75),
        ("results/data_arc_qwen.json", "inspect", "choice", 3, 1, 1 / 3),
        ("results/samples_gsm8k_*.jsonl", "lm-eval", "exact_match", 3, 1, 1 / 3),
        ("results/crossword-4.jsonl", "openai-evals", "accuracy", 100, 1, 0.55),
        ("results/crossword-turbo.jsonl", "openai-evals", "accuracy", 100, 1, 0.37),
        ("tau-bench/rewards.csv", "scores", "reward", 50, 4, 0.42),
    ],
)
def test_known_value(pattern, name, metric, n_cases, n_replicates, value):
    results = read_as(name, data(pattern))
    [scorer] = results.scorers
    assert (scorer.name, scorer.is_plain) == (metric, name != "scores")
    assert mean(results, metric) == pytest.approx(value)
    assert scorer.stated == (None if name in ("lm-eval", "scores") else pytest.approx(value))
    assert len({one.id for one in results.samples}) == n_cases
    assert len(results.samples) == n_cases * n_replicates
    assert results.is_finished


def test_the_crossword_files_hold_the_same_cases_and_scorer():
    new, old = (read_as("openai-evals", data(f"results/crossword-{n}.jsonl")) for n in (4, "turbo"))
    new_cases, old_cases = ({x.id: (x.input, x.expected) for x in r.samples} for r in (new, old))
    assert new_cases == old_cases
    assert new.scorers[0].definition == old.scorers[0].definition
