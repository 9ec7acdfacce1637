"""`type: python`, in a real child process."""

import asyncio

import pytest

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, ContractError
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.custom import PythonEvaluator
from oloproof_runner.records import Judgment
from support.systems import case_of, environment_for

# Each case's output is the expression that the evaluator returns for it.
CHECKS = """
import fractions, os, sys, time
from oloproof.evaluators import NotApplicable, Result, evaluator

def plain(case):
    return eval(case.output)

@evaluator(criterion="closeness", value_type="score", score_range=(0, 2), deterministic=True,
           cacheable=True, reads=("output", "artifacts.context"))
async def scored(case):
    return eval(case.output)

@evaluator(value_type="stars")
def misdeclared(case): ...
"""


@pytest.fixture
def judge(tmp_path):
    (tmp_path / "checks.py").write_text(CHECKS)

    async def result(prepared, expression):
        case = case_of(expression, "e", artifacts={"context/v1": [1.5]}, metadata={"lang": "pt"})
        try:
            found = await prepared.judge(case)
        except UnjudgedError as error:
            is_limit = error.reason == "evaluator_timeout"
            assert ("OLOPROOF_EVALUATOR_TIMEOUT_S" in str(error)) == is_limit
            return f"missing: {error.reason}"
        except ContractError:
            return "stops the run"
        if isinstance(found, Judgment) and not found.reason:
            return found.passed, found.score, found.explanation
        return f"excluded: {found.reason}" if isinstance(found, Judgment) else found

    async def run(name, expressions, options):
        async with environment_for(root=tmp_path, settings={"evaluator_timeout_s": 1}) as shared:
            prepared = await PythonEvaluator(function=f"checks:{name}", **options).prepare(shared)
            return prepared, [await result(prepared, expression) for expression in expressions]

    return lambda name, *expressions, **options: asyncio.run(run(name, expressions, options))


def test_a_verdict(judge):
    wanted = {
        "(case.input, case.expected, case.scenario.metadata['lang']) == ('q', 'e', 'pt')": True,
        "case.execution.attempts == 2": False,
        "NotApplicable('no_table')": "excluded: no_table",
        "NotApplicable('Alice is 41')": "excluded: not_applicable",
        "case.artifacts('context')": "missing: evaluator_exception",
        "sys.exit(0)": "missing: evaluator_exit",
        "os._exit(0)": "missing: evaluator_process_died",
        "time.sleep(600)": "missing: evaluator_timeout",
        "1": "stops the run",
        "None": "stops the run",
        "Result(False, reason='too long')": (False, None, "too long"),
        "Result(True, ['a'], score=3)": (True, 3, "['a']"),
        "Result(0, 'why')": "stops the run",
        "Result(Result(False))": "stops the run",
        "Result(score=1)": "stops the run",
        "'false'": "stops the run",
    }
    prepared, results = judge("plain", *wanted)
    assert results == list(wanted.values())
    assert (prepared.evaluator.criterion, prepared.trust) == ("plain", Trust.UNVALIDATED)
    assert not prepared.reusable()


def test_a_score_with_the_decorators_options(judge):
    wanted = {
        "case.artifacts('context')[0]": 1.5,
        "fractions.Fraction(1, 4)": 0.25,
        "2": 2,
        "float('nan')": "missing: score_not_finite",
        "float('inf')": "missing: score_not_finite",
        "2.5": "stops the run",
        "Result(score=0.5, reason='far')": (None, 0.5, "far"),
        "Result(score=float('nan'))": "missing: score_not_finite",
        "Result(score=2.5)": "stops the run",
        "Result(0.5)": "stops the run",
        "True": "stops the run",
    }
    prepared, results = judge("scored", *wanted)
    assert results == list(wanted.values())
    metric = prepared.evaluator.metric()
    assert (metric.id, metric.range, prepared.trust) == ("closeness", (0, 2), Trust.DETERMINISTIC)
    assert prepared.evaluator.needs_artifacts == ("context/v1",)
    assert prepared.reusable()


def test_the_file_wins_over_the_decorator(judge):
    prepared, _ = judge("scored", criterion="mine", deterministic=False)
    assert (prepared.evaluator.criterion, prepared.trust) == ("mine", Trust.UNVALIDATED)


@pytest.mark.parametrize(
    ("name", "options"), [("misdeclared", {}), ("scored", {"on_execution_error": "fail"})]
)
def test_options_that_cannot_work_are_refused(judge, name, options):
    with pytest.raises(ConfigError, match=f"checks:{name}"):
        judge(name, **options)


def test_the_version_follows_the_code(judge, tmp_path):
    before = judge("plain")[0].version
    assert judge("plain")[0].version == before
    (tmp_path / "checks.py").write_text(CHECKS.replace("eval(", "not eval("))
    assert judge("plain")[0].version != before


def test_judgments_that_rest_on_more_than_their_key_are_not_reused(judge, tmp_path):
    (tmp_path / "words.txt").write_text("a")
    assert not judge("scored", "len(open('words.txt').read())")[0].reusable()
    assert not judge("scored", reads=["execution"])[0].reusable()
