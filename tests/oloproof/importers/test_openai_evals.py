import pytest

from oloproof_runner.errors import ConfigError
from support.read_results import read_as, values, write_rows

GRADED = "evals.elsuite.modelgraded.classify:ModelBasedClassify"
REPORT = {"final_report": {"accuracy": 0.5}}


def spec(cls="evals.elsuite.basic.match:Match", models=("m",), **config):
    config = {"eval_spec": {"cls": cls}, **config}
    return {"spec": {"eval_name": "e.dev", "completion_fns": models, "run_config": config}}


def event(index, kind, **data):
    return {"sample_id": f"e.dev.{index}", "type": kind, "data": data}


def call(index, text, tokens=1, system="Be brief."):
    prompt = [{"role": "system", "content": system}, {"role": "user", "content": "Why?"}]
    usage = {"prompt_tokens": tokens, "completion_tokens": 2}
    return event(index, "sampling", prompt=prompt, sampled=[text], usage=usage)


@pytest.fixture
def read(tmp_path):
    return lambda *rows: read_as("openai-evals", write_rows(tmp_path / "record", rows))


def test_errors_and_samples_without_a_match_are_missing(read):
    failed = event(1, "error", message="down"), event(1, "match", correct=False)
    results = read(spec(), REPORT, event(0, "match", correct=True), *failed, call(3, "a"))
    assert values(results, "accuracy") == [True, None, None]
    assert (results.is_finished, results.n_planned_cases, results.scorers[0].stated) == (
        True,
        4,
        0.5,
    )


def test_without_a_final_report_the_run_is_unfinished(read):
    results = read(spec(max_samples=5), event(70, "match", correct=True))
    assert (results.is_finished, results.n_planned_cases) == (False, 1)


def test_a_new_system_prompt_leaves_the_case_as_it_was(read):
    match = event(0, "match", correct=True)
    first, second = (read(spec(), call(0, "a", system=text), match) for text in "xy")
    assert first.samples == second.samples


def test_a_match_and_its_metrics(read):
    rows = event(0, "match", correct=True), event(0, "metrics", accuracy=1.0, f1_score=0.4)
    results = read(spec("evals.elsuite.basic.fuzzy_match:FuzzyMatch"), *rows)
    assert [(one.name, one.range, values(results, one.name)) for one in results.scorers] == [
        ("accuracy", None, [True]),
        ("f1_score", (0, 1), [0.4]),
    ]


def test_a_users_class_is_not_plain(read):
    assert not read(spec("mine:Match"), event(0, "match", correct=True)).scorers[0].is_plain


def test_a_grader_is_apart_from_the_system_and_its_unread_reply_is_missing(read):
    graded = call(0, "answer"), call(0, "Good. Y", 50), event(0, "metrics", choice="Y", score=1)
    results = read(
        spec(GRADED, ["m", "g"]), *graded, event(1, "metrics", choice="__invalid__", score=0)
    )
    first, [scorer] = results.samples[0], results.scorers
    assert (first.output, first.input_tokens, first.scores["score"].reason) == (
        "answer",
        1,
        "Good. Y",
    )
    assert values(results, "score") == [True, None]
    assert (results.name, scorer.is_plain, scorer.definition["model"]) == ("m", False, "g")


def test_choices_without_scores_become_rates(read):
    rows = [event(at, "metrics", choice=one) for at, one in enumerate(["A", "B", "__invalid__"])]
    report = {"final_report": {"invalid_request_during_completion": 2}}
    results = read(spec(GRADED), *rows, report)
    assert [one.name for one in results.scorers] == ["choice.A", "choice.B"]
    assert (values(results, "choice.A"), results.n_planned_cases) == ([True, False, None], 5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (spec(), "line 2: a second run"),
        (event(0, "match", correct="false"), "line 2, correct"),
        (call(0, "a"), "no sample has a match"),
    ],
)
def test_refusals(read, row, message):
    with pytest.raises(ConfigError, match=message):
        read(spec(), row)
