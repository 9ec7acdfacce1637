"""`similarity`, on a stand-in whose vectors count letters, and on a real server."""

import math

import pytest
from pydantic import ValidationError

from oloproof_runner.errors import ProviderError
from support.judges import build, judge_once, read_sheet, write_sheet
from support.llama import KEY as LLAMA_KEY
from support.llama import llama_server
from support.providers import KEY
from support.providers.embeddings import MODEL, Embeddings
from support.systems import case_of

SIMILAR = {"type": "similarity", "criterion": "close"}


@pytest.fixture(scope="module")
def api():
    with Embeddings() as running:
        yield running


def judged(api, output, **options):
    entry = SIMILAR | api.options(**{"value": "aab"} | options)
    return judge_once(entry, output, variables=api.variables)


def test_the_stand_in_serves_the_openai_sdk(api):
    import openai

    with openai.OpenAI(base_url=api.base_url, api_key=KEY, max_retries=0) as client:
        reply = client.embeddings.create(model=MODEL, input=["aab", "c"], dimensions=3)
        with pytest.raises(openai.BadRequestError):
            client.embeddings.create(model=MODEL, input=[""])
    assert [one.embedding for one in reply.data] == [[2, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("output", "options", "score", "sent"),
    [
        ("abb", {}, 0.8, ["aab", "abb"]),
        ("aab", {}, 1, ["aab"]),
        ("abb", {"value": ["xyz", "aab", " "]}, 0.8, ["xyz", "aab", "abb"]),
        ("abb", {"value": ["abb", "xyz"]}, 1, ["abb", "xyz"]),
        ("<think>zzz</think>xyz", {}, 0, ["aab", "xyz"]),
        ('```json\n{"a": "ABB"}\n```', {"parse": "json", "field": "a", "normalize": True}, 0.8, 0),
        ("zz: abb", {"extract": ": (.*)"}, 0.8, ["aab", "abb"]),
        ("abbzz", {"parameters": {"dimensions": 2}}, 0.8, 0),
        ("abb\ud800", {"parameters": {"dimensions": 2}}, 0.8, ["aab", "abb\\ud800"]),
    ],
)
def test_the_score_is_the_cosine(api, output, options, score, sent):
    judgment = judged(api, output, **options)
    assert (judgment.score, judgment.passed, judgment.served_model) == (score, None, MODEL)
    assert not sent or api.calls[-1].json["input"] == sent


def test_a_threshold_gives_a_verdict_with_the_score_and_its_cost(api):
    assert judged(api, "abb", threshold=0.8).passed is True
    price = {"model": MODEL, "input_per_mtok": 1e6, "output_per_mtok": 0}
    entry = SIMILAR | api.options(value="aab", threshold=0.81)
    judgment = judge_once(entry, "abb", variables=api.variables, pricing=[price])
    assert (judgment.passed, judgment.score) == (False, 0.8)
    assert (judgment.input_tokens, judgment.cost_usd) == (2, 2)


@pytest.mark.parametrize(("output", "options"), [(" ", {}), (None, {}), ("a", {"extract": "b"})])
def test_no_answer_is_a_failure_of_the_same_served_model(api, output, options):
    judgment = judged(api, output, threshold=0.5, **options)
    assert (judgment.passed, judgment.served_model) == (False, MODEL)
    assert judgment.explanation


def test_the_keys_of_a_map_are_never_compared(api):
    judgment = judged(api, {"aab": "z"}, threshold=0.5)
    assert (judgment.passed, judgment.reason) == (None, "output_not_text")
    assert judged(api, '{"aab": "z"}', threshold=0.5, parse="json").passed is False
    row = case_of("a", {"answer": "b"}).scenario
    assert "set expected_field" in build(SIMILAR | api.options()).row_problem(row)


def test_a_row_with_nothing_to_compare_is_excluded(api):
    evaluator = build(SIMILAR | api.options())
    found = [evaluator.row_exclusion(case_of("a", one).scenario) for one in (None, " ", "b")]
    assert found == ["no_expected", "no_expected", None]


def with_data(*vectors, indexes=(0, 1)):
    data = [{"index": i, "embedding": v} for i, v in zip(indexes, vectors, strict=False)]
    return lambda body: body | {"data": data}


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        (with_data([3, 4], [4, 3], indexes=(1, 0)), 0.96),
        (with_data([3, 4], [4, 3], indexes=(None, 1)), 0.96),
        (with_data([3e-200, 4e-200], [4e100, 3e100]), 0.96),
        (with_data([1, 0], [-1, 0]), 0),
        (with_data([1, 0], [1, 0], indexes=(0, 0)), "judge_bad_reply"),
        (with_data([1, 0]), "judge_bad_reply"),
        (with_data([1, 0], [0, 0]), "judge_bad_reply"),
        (with_data([1, 0], []), "judge_bad_reply"),
        (with_data([1, 0], [1, None]), "judge_bad_reply"),
        (with_data([1, 0], [1, 10**400]), "judge_bad_reply"),
        (with_data([1, 0], [1, 0, 0]), "judge_bad_reply"),
        (with_data([1, 0], [[1, 0]]), "judge_bad_reply"),
        (with_data([1, 0], [1, math.nan]), "judge_not_json"),
        (lambda body: body | {"usage": {"prompt_tokens": 128}}, "judge_prompt_cut"),
    ],
)
def test_a_reply_that_cannot_be_trusted_leaves_the_case_missing(api, monkeypatch, answer, wanted):
    monkeypatch.setattr(api, "answer", answer)
    judgment = judged(api, "abb " * 200)
    assert (judgment.reason or judgment.score, judgment.passed) == (wanted, None)


def test_a_text_that_is_too_long_is_missing_and_a_wrong_model_ends_the_run(api):
    judgment = judged(api, "a" * 40_000, threshold=0.5)
    assert (judgment.reason, judgment.passed) == ("judge_http_400", None)
    with pytest.raises(ProviderError, match="model or the address is unknown"):
        judged(api, "a", model="other")


def test_azure_and_an_address_with_the_route(api):
    azure = {"provider": "azure_openai", "base_url": api.url, "api_version": "2024-10-21"}
    assert judged(api, "abb", **azure).score == 0.8
    assert judged(api, "abb", base_url=f"{api.base_url}/embeddings").score == 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "anthropic"}, "openai_compatible"),
        ({"parameters": {"Input": "a"}}, "cannot set Input"),
        ({"base_url": "https://embeddings.example/v1"}, "only to its provider's own address"),
    ],
)
def test_options_that_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        build(SIMILAR | {"provider": "openai", "model": MODEL} | options)


def test_its_rule_is_decided_once_it_is_validated(api, workdir, monkeypatch):
    monkeypatch.setenv(api.key_variable, KEY)
    answers = ["", *["xyz"] * 19, *["aab"] * 20]
    cases = [{"id": f"c{n}", "input": {"q": a}, "expected": "aab"} for n, a in enumerate(answers)]
    entry = SIMILAR | api.options(threshold=0.9)
    workdir.project(cases, app="def answer(case):\n    return case['q']\n", evaluators=[entry])
    workdir.policy({"id": "floor", "metric": "close", "min": 0.1})
    assert "evaluator_not_validated" in workdir.cli("gate").out

    export = ["--criterion", "close", "--sample", 40, "--out", "sheet.csv"]
    assert workdir.cli("labels", "export", "latest", *export).code == 0
    sheet = workdir.path / "sheet.csv"
    assert "threshold" not in sheet.read_text()
    write_sheet(sheet, [row | {"passed": "aab" in row["output"]} for row in read_sheet(sheet)])
    assert workdir.cli("labels", "import", "sheet.csv", "--by", "a test").code == 0
    assert workdir.cli("evaluators", "validate", "close", "--by", "a test").code == 0

    n_calls = len(api.calls)
    assert workdir.cli("gate").code == 0
    assert len(api.calls) - n_calls == 1


@pytest.mark.component
def test_on_a_real_server():
    with llama_server("--embeddings", "--pooling", "mean", "--no-warmup") as url:
        entry = SIMILAR | {"provider": "llama_cpp", "model": "smol", "base_url": f"{url}/v1"}
        entry |= {"api_key_env": "KEY", "value": "Paris.", "attempts": 1}
        near, far, long = (
            judge_once(entry, output, variables={"KEY": LLAMA_KEY})
            for output in ("Paris!", "def f()", "word " * 600)
        )
    assert 0 <= far.score < near.score < 1
    assert (near.served_model, near.input_tokens > 0) == ("smol", True)
    assert (long.status, long.score) == ("ERROR", None)
