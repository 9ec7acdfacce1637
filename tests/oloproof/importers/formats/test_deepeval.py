import pytest

from oloproof_runner.errors import ConfigError
from support.imported import outcomes, plain_metrics, read_content


def metric(name, score, **keys):
    return {"name": name, "threshold": 0.5, "score": score, "success": score >= 0.5, **keys}


def case(order, text, *metrics, **keys):
    return {
        "name": f"test_case_{order}",
        "order": order,
        "input": text,
        "actualOutput": "answer",
        "success": all(one["success"] for one in metrics),
        "metricsData": list(metrics),
        **keys,
    }


BROKEN = {"name": "Tone", "threshold": 0.5, "success": False, "error": "429"}
EXACT = metric("Exact Match", 1)


@pytest.fixture
def read(tmp_path):
    def read(*cases, **keys):
        run = {"testCases": list(cases), "metricsScores": [], **keys}
        return read_content(tmp_path, "deepeval", {"testRunData": run})[0]

    return read


def test_each_metric_has_a_score_and_a_pass_and_an_error_is_neither(read):
    results = read(
        case(0, "a", metric("Tone", 0.75, evaluationModel="m"), EXACT, completionTime=1.5),
        case(1, "b", BROKEN, EXACT),
        case(2, "c", BROKEN, metric("Exact Match", 0)),
        case(3, "d", metric("Tone", 0.25)),
        case(4, "e", metric("Tone", 0.25), actualOutput=None),
        hyperparameters={"api_key": "sk-secret"},
    )
    assert outcomes(results, "Tone") == [0.75, "missing", "missing", 0.25, 0.25]
    assert outcomes(results, "Tone.success") == [True, "missing", "missing", False, False]
    assert outcomes(results, "Exact Match") == [1, 1, 0, "excluded", "missing"]
    assert outcomes(results, "success") == [True, "missing", False, False, False]
    assert plain_metrics(results) == {"Exact Match", "Exact Match.success"}
    assert (results.samples[0].latency_ms, results.is_finished) == (1500, True)
    assert "sk-secret" not in repr(results)


def test_the_typescript_librarys_run_is_read(tmp_path):
    entry = case(0, "a", metric("Tone", 0.75), metric("Bias", 0, skipped=True), success=True)
    run = {"testPassed": 1, "testFailed": 0, "cases": [{"entry": entry}]}
    [results] = read_content(tmp_path, "deepeval", run)
    assert [one.name for one in results.scorers] == ["success", "Tone", "Tone.success"]
    assert (outcomes(results, "Tone"), results.scorers[0].stated) == ([0.75], 1)


def test_the_temporary_file_of_a_stopped_run_is_partial(read):
    assert not read(case(0, "a", EXACT), runDuration=0.0).is_finished
    assert read(case(0, "a", EXACT), runDuration=0.0, testPassed=1).is_finished


def test_the_files_verdict_stands_where_a_low_score_is_good(read):
    results = read(case(0, "a", metric("Bias", 0.1, success=True)))
    assert outcomes(results, "Bias.success") == [True]


def test_ids_follow_names_or_content_and_never_order(read):
    def ids(*cases):
        return {one.input: one.id for one in read(*cases).samples}

    assert ids(case(0, "a", EXACT), case(1, "b", EXACT)) == ids(
        case(0, "b", EXACT), case(1, "a", EXACT)
    )
    names = {"a": "refund", "b": "test_x[my secret]", "c": "test_y", "d": "test_y"}
    found = ids(*(case(0, text, EXACT, name=name) for text, name in names.items()))
    assert (found["a"], len(set(found.values()))) == ("refund", 4)
    assert "secret" not in found["b"]


def test_repeats_are_replicates(read):
    results = read(*(case(n, "a", EXACT, name=f"test_x[{n + 1}-2]") for n in range(2)))
    assert [(one.id, one.replicate) for one in results.samples] == [
        (results.samples[0].id, n) for n in range(2)
    ]


def test_a_gap_in_the_order_is_an_absent_case(read):
    results = read(case(0, "a", EXACT), case(2, "c", EXACT))
    assert (results.is_finished, results.n_planned_cases) == (False, 3)


def test_conversations_and_spans_are_scored(read):
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    talk = case(0, None, metric("Role", 1), turns=turns, actualOutput=None)
    spans = {"llmSpans": [{"metricsData": [metric("Tone", score)]} for score in (0, 1)]}
    results = read(case(0, "a", EXACT, trace=spans), conversationalTestCases=[talk])
    assert outcomes(results, "Tone") == [0.5, "excluded"]
    assert outcomes(results, "success") == [False, True]
    assert (results.samples[1].input, results.samples[1].output) == (["hi"], turns)
    assert "success" not in plain_metrics(results)


@pytest.mark.parametrize(
    ("cases", "metrics", "scores"),
    [
        ("testCases", "metricsMetadata", "metricsScores"),
        ("test_cases", "metrics_metadata", "metrics_scores"),
    ],
)
def test_older_key_names(tmp_path, cases, metrics, scores):
    old = {"metric": "Tone", "score": 0.9, "threshold": 0.5, "success": True}
    run = {cases: [{"name": "t", "input": "a", "success": True, metrics: [old]}], scores: []}
    [results] = read_content(tmp_path, "deepeval", run)
    assert (outcomes(results, "Tone"), outcomes(results, "success")) == ([0.9], [True])


def test_bad_files_are_refused(read, tmp_path):
    with pytest.raises(ConfigError, match="only a link"):
        read_content(tmp_path, "deepeval", {"testRunLink": "x"})
    with pytest.raises(ConfigError, match=r"testCases\.0\.success"):
        read(case(0, "a", EXACT, success="false"))
    with pytest.raises(ConfigError, match="no metric's result"):
        read()
