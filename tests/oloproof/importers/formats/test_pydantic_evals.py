import json
import os
import subprocess
from statistics import fmean

import pytest

from oloproof_runner.errors import ConfigError
from support.imported import outcomes, plain_metrics, read_content, read_file

PROGRAM = """
import json, pathlib
from pydantic_evals import Case, Dataset, increment_eval_metric
from pydantic_evals.evaluators import EqualsExpected, Evaluator, IsInstance
from pydantic_evals.reporting import EvaluationReportAdapter

class Length(Evaluator):
    def evaluate(self, ctx):
        return 1 / (len(ctx.output) - 4)

def shout(text):
    increment_eval_metric("input_tokens", 7)
    return text[0].upper() + text[1:]

cases = [Case(inputs=a, expected_output=b) for a, b in [("a", "A"), ("bb", "x"), ("", "")]]
cases.append(Case(name="last", inputs="four", expected_output="Four"))
dataset = Dataset(name="d", cases=cases, evaluators=[EqualsExpected(), IsInstance("str"), Length()])
report = dataset.evaluate_sync(shout, repeat=2, progress=False)
pathlib.Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
print(json.dumps(report.averages().scores))
"""


def result(value, evaluator="Contains", arguments=None):
    return {"value": value, "reason": None, "source": {"name": evaluator, "arguments": arguments}}


def case(name, inputs, scores=None, failed=(), **assertions):
    failures = [{"name": one, "error_message": "x", "source": {"name": one}} for one in failed]
    return {
        "name": name,
        "inputs": inputs,
        "output": "answer",
        "assertions": assertions,
        "scores": scores or {},
        "labels": {"kind": result("polite")},
        "task_duration": 0.25,
        **({"evaluator_failures": failures} if failed else {}),
    }


@pytest.fixture
def read(tmp_path):
    return lambda *cases: read_content(tmp_path, "pydantic-evals", {"name": "t", "cases": cases})[0]


@pytest.mark.component
def test_the_real_tools_report(tmp_path):
    command = [os.environ["TEST_EVAL_TOOLS_PYTHON"], "-c", PROGRAM]
    stated = json.loads(subprocess.check_output(command, cwd=tmp_path))
    [results] = read_file(tmp_path / "report.json", "pydantic-evals")
    assert [one.replicate for one in results.samples] == [0] * 4 + [1] * 4
    assert outcomes(results, "EqualsExpected") == [True, False, True, "missing"] * 2
    assert outcomes(results, "assertions") == [1, 0.5, "missing", "missing"] * 2
    lengths = [one for one in outcomes(results, "Length") if one != "missing"]
    assert (len(lengths), fmean(lengths)) == (4, pytest.approx(stated["Length"]))
    assert plain_metrics(results) == {"assertions", "EqualsExpected", "IsInstance"}
    assert (results.samples[2].id, results.samples[0].input_tokens) == ("last", 7)


def test_only_the_tools_own_checks_are_plain(read):
    judge = result(True, "LLMJudge", {"model_settings": {"extra_headers": {"key": "sk-secret"}}})
    results = read(case("a", 1, Contains=result(True), Equals=judge, Mine=result(False, "Mine")))
    assert plain_metrics(results) == {"Contains"}
    assert outcomes(results, "assertions") == [pytest.approx(2 / 3)]
    assert results.samples[0].latency_ms == 250
    assert "sk-secret" not in repr(results)


def test_the_librarys_pooled_share_is_kept_for_the_report(read):
    results = read(case("a", 1, A=result(True)), case("b", 2, A=result(False), B=result(False)))
    assert (outcomes(results, "assertions"), results.scorers[0].stated) == ([1, 0], 1 / 3)


def test_a_new_rubric_changes_the_definition(read):
    one, two = (read(case("a", 1, J=result(True, "LLMJudge", [text]))) for text in "xy")
    assert one.scorers[1].definition != two.scorers[1].definition


def test_an_absent_result_is_excluded_unless_an_evaluator_failed(read):
    results = read(
        case("a", 1, LLMJudge_pass=result(True, "LLMJudge"), scores={"n": result(None, "N")}),
        case("b", 2, Contains=result(True)),
        case("c", 3, Contains=result(True), failed=["LLMJudge", "Never"]),
    )
    assert outcomes(results, "LLMJudge_pass") == [True, "excluded", "missing"]
    assert outcomes(results, "Contains") == ["excluded", True, True]
    assert outcomes(results, "Never") == ["excluded", "excluded", "missing"]
    assert outcomes(results, "n")[0] == "missing"


def test_a_result_that_may_have_taken_a_failed_evaluators_name_is_missing(read):
    both = case("a", 1, Contains=result(False), Contains_2=result(True))
    results = read(both, case("b", 2, Contains=result(True), failed=["Contains"]))
    assert outcomes(results, "Contains") == [False, "missing"]


def test_default_names_do_not_pair_cases(read):
    one, two = (
        {one.input: one.id for one in read(case("Case 1", a), case("Case 2", b)).samples}
        for a, b in ("xy", "yx")
    )
    assert one == two


def test_an_assertion_must_be_a_boolean(read):
    with pytest.raises(ConfigError, match=r"cases\.0\.assertions\.A\.value"):
        read(case("a", 1, A=result("yes")))
