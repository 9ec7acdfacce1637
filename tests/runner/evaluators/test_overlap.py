"""`token_f1` and `rouge`."""

import random

import pytest

from oloproof_runner.evaluators.overlap import MAX_LCS_WORDS, lcs_length
from support.checks import evaluator_of, failure, verdict

F1, ROUGE = {"type": "token_f1"}, {"type": "rouge"}
CAT, MAT = "The cat was found under the bed.", "the cat was under the bed"


@pytest.mark.parametrize(
    ("options", "output", "expected", "wanted"),
    [
        (F1, "The Eiffel Tower!", "eiffel tower", 1),
        (F1, "in Paris, France", "Paris", 1 / 2),
        (F1, "go go go", "go", 1 / 2),
        (F1, "Denver", ["Carolina", "Denver Broncos", ""], 2 / 3),
        (F1, "1889", 1889, 1),
        (F1, "", "A", 0),
        (F1, "the", "A", 0),
        (F1, "(a).", "A", 1),
        (F1, "A or B", "A", 1 / 2),
        (F1, "", "?", 0),
        *((F1, text, "5", 0) for text in ("-5", "\u22125", "-$5", ".5")),
        *((F1, text, "15", 0) for text in ("1.5", "1,5", "1/5", "1-5")),
        (F1, "$1,200.", "1200", 1),
        (F1, "COVID-19", "covid19", 1),
        (F1, None, "null", 0),
        (F1, "北京市。", "北京", 4 / 5),
        (F1 | {"normalize": True}, "-5", "5", 0),
        (F1, "x", [], "excluded: no_expected"),
        (F1, "x", {"text": ["x"]}, "refused"),
        (F1, {"answer": "x"}, "x", "missing: output_not_text"),
        (F1 | {"extract": "A: (.*)"}, "Paris", "Paris", 0),
        (F1 | {"threshold": 0.5}, "in Paris, France", "Paris", True),
        (F1 | {"threshold": 0.51}, "in Paris, France", "Paris", False),
        (F1 | {"threshold": 0.5, "parse": "json"}, "Paris", "Paris", False),
        (ROUGE, CAT, MAT, 12 / 13),
        (ROUGE, "c b a", "a b c", 1 / 3),
        (ROUGE | {"variant": "rouge1"}, "c b a", "a b c", 1),
        (ROUGE | {"variant": "rouge2"}, CAT, MAT, 8 / 11),
        (ROUGE | {"variant": "rouge2"}, "", "cat", 0),
        (ROUGE | {"variant": "rouge2"}, "Cat.", "cat", 1),
        (ROUGE | {"measure": "precision"}, CAT, MAT, 6 / 7),
        (ROUGE | {"measure": "recall"}, CAT, MAT, 1),
        (ROUGE | {"measure": "precision"}, "", MAT, 0),
        (ROUGE, "Привет, мир!", "привет друг", 1 / 2),
        (ROUGE, "नमस्ते दुनिया।", "नमस्ते दोस्त", 1 / 2),
        (ROUGE | {"variant": "rouge2"}, "我爱北京", "我爱南京", 1 / 3),
        pytest.param(ROUGE, "a", "a " * (MAX_LCS_WORDS + 1), "refused", id="long reference"),
    ],
)
def test_scores(options, output, expected, wanted):
    assert verdict(options, output, expected) == wanted


def test_a_threshold_turns_the_mean_into_a_rate():
    assert evaluator_of(ROUGE).metric().range == (0, 1)
    assert evaluator_of(ROUGE | {"threshold": 0.5}).metric().kind == "rate"
    assert failure(ROUGE | {"threshold": 0.5}, "c b a", "a b c").explanation == (
        'rouge is 0.333, below the threshold 0.5: expected "a b c", got "c b a"'
    )


def test_the_subsequence_is_that_of_the_plain_table():
    rng = random.Random(1)
    for _ in range(100):
        left, right = (rng.choices("abcd", k=rng.randrange(40)) for _ in range(2))
        row = [0] * (len(right) + 1)
        for word in left:
            above, row = row, [0]
            for index, other in enumerate(right):
                row.append(above[index] + 1 if word == other else max(row[-1], above[index + 1]))
        assert lcs_length(left, right) == row[-1]
