import pytest
from pydantic import ValidationError

from oloproof import evaluators
from support.judges import (
    FAIL,
    PASS,
    build,
    completion,
    endpoint,
    judge_once,
    part,
    probabilities,
    probability_judge,
    prompt_of,
    rubric_judge,
)
from support.server import Server

NOWHERE = "http://127.0.0.1:9"
CHOICE = {"form": "choice", "options": {"ok": "fine", "bad": "wrong"}, "pass_options": ["ok"]}
SCORE = {"form": "score", "levels": {1: "poor", 2: "fair", 3: "good"}, "pass_at_least": 2}
ITEM = {"doc_id": "faq", "chunk_id": "2", "text": "Refunds take 5 days."}
CONTEXT = {"context/v1": [{"items": [ITEM], "dropped": [{"doc_id": "x", "text": "dropped"}]}]}
DOUBLING = {"calibration": {"slope": 2, "intercept": 0, "from_version": "sha256:0"}}


@pytest.mark.parametrize(
    ("options", "shares", "passed", "score"),
    [
        ({}, {"Yes": 0.4, " yes": 0.2, "no": 0.2, "The": 0.2}, True, 0.75),
        ({"min_probability": 0.8}, {"yes": 0.6, "no": 0.2}, False, 0.75),
        ({"min_probability": 0.7}, {"yes": 0.7, "no": 0.3}, True, 0.7),
        (DOUBLING, {"yes": 0.75, "no": 0.25}, True, 0.9),
        (CHOICE, {"B": 0.6, "A": 0.2, "a": 0.1, "C": 0.1}, False, 0.25),
        (SCORE, {"A": 0.4, "B": 0.35, "C": 0.25}, True, 0.6),
        ({}, {"yes": 0.5, "Maybe": 0.5}, None, None),
    ],
)
def test_a_probability_judge_reads_the_share_of_the_passing_answers(options, shares, passed, score):
    with Server(lambda _: probabilities(shares)) as server:
        judgment = judge_once(probability_judge(server.url, **options))
    assert (judgment.passed, judgment.score) == (passed, pytest.approx(score))
    asked = {"max_tokens": 1, "logprobs": True, "top_logprobs": 20}
    assert server.calls[0].json.items() >= asked.items()


def test_a_probability_judge_never_falls_back_on_the_text():
    with Server(lambda _: completion("yes")) as server:
        assert judge_once(probability_judge(server.url, **SCORE)).reason == "judge_no_logprobs"
    assert "\nA. 1: poor\nB. 2: fair\nC. 3: good\n" in prompt_of(server.calls[0])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"provider": "anthropic"}, "openai_compatible"),
        ({"form": "choice"}, "needs options"),
        ({"pass_at_least": "2"}, "belongs to form: score"),
        (CHOICE | {"pass_options": ["okay"]}, "not an answer"),
        (SCORE | {"pass_at_least": 1}, "every answer passes"),
    ],
)
def test_a_probability_judge_must_fit_its_form(options, said):
    with pytest.raises(ValidationError, match=said):
        build(probability_judge(NOWHERE, **options))


def test_the_order_of_levels_is_part_of_the_version():
    reverse = SCORE | {"levels": dict(reversed(SCORE["levels"].items()))}
    one, other = (build(probability_judge(NOWHERE, **form)) for form in (SCORE, reverse))
    assert one.version_of() != other.version_of()


@pytest.mark.parametrize(
    ("shares", "passed", "served", "tokens"),
    [
        ({"yes": 0.9, "no": 0.1}, True, "p-1", 10),
        ({"yes": 0.8, "no": 0.2}, False, "p-1 > m-1", 20),
        ({"yes": 0.1, "no": 0.9}, False, "p-1", 10),
        ({"Well": 1}, None, "p-1", 10),
    ],
)
def test_a_cascade_asks_its_second_judge_only_when_unsure(shares, passed, served, tokens):
    def answer(call):
        usage = {"prompt_tokens": 10}
        is_first = "logprobs" in call.json
        return probabilities(shares, usage=usage) if is_first else completion(FAIL, usage=usage)

    with Server(answer) as server:
        stages = {"first": build(probability_judge(server.url)), "then": rubric_judge(server.url)}
        entry = {"type": "cascade", "criterion": "c", "escalate_between": [0.2, 0.8], **stages}
        found = judge_once(entry)
    assert (found.passed, found.served_model, found.input_tokens) == (passed, served, tokens)


def test_judges_of_grounding_read_the_context_and_not_what_was_expected():
    artifacts = CONTEXT | {"citations/v1": [{"ids": ["faq#2"]}]}
    with Server(lambda _: completion(PASS)) as server:
        for kind in ("groundedness_judge", "citation_support_judge"):
            assert judge_once({"type": kind, **endpoint(server.url)}, artifacts=artifacts).passed
    for call in server.calls:
        assert part(call, "Context") == [{"id": "faq#2", "text": "Refunds take 5 days."}]
        assert "the truth" not in prompt_of(call)
    assert part(server.calls[1], "Citations") == ["faq#2"]


@pytest.mark.parametrize(
    ("artifacts", "reason"),
    [
        (CONTEXT, "judge_unreadable"),
        (None, "artifact_absent"),
        ({"context/v1": [{"items": [{"doc_id": "faq"}]}]}, "passage_text_absent"),
    ],
)
def test_groundedness_that_was_not_assessed_is_missing(artifacts, reason):
    with Server(lambda _: completion("I cannot assess this.")) as server:
        entry = {"type": "groundedness_judge", **endpoint(server.url)}
        assert judge_once(entry, artifacts=artifacts).reason == reason


@pytest.mark.parametrize(
    ("options", "inputs", "passed"),
    [
        ({"max_score": 0.2}, '{"answer": "a"}', False),
        ({"min_score": 0.3, "text": "output.answer", "premise": "input.q"}, ["q", "a"], True),
        ({"max_score": 0.3, "text": "output.answer"}, "a", True),
        ({"max_score": 1, "text": "output.answer", "label": "absent"}, "a", None),
    ],
)
def test_a_classifier_bounds_one_labels_score(options, inputs, passed):
    scores = [{"label": "calm", "score": 0.7}, {"label": "toxic", "score": 0.3}]
    with Server(lambda call: {"model_id": "org/tox"} if call.path == "/info" else scores) as server:
        entry = {"type": "model_classifier", "criterion": "c", "model": "tox", "label": "toxic"}
        entry |= {"base_url": server.url, **options}
        keys = {"OPENAI_API_KEY": "openai-key"}
        judgment = judge_once(entry, {"answer": "a"}, given={"q": "q"}, variables=keys)
    info, predict = server.calls
    assert (info.method, predict.path) == ("GET", "/predict")
    assert predict.json == {"inputs": inputs, "truncate": False}
    assert (judgment.passed, judgment.served_model) == (passed, "org/tox")
    assert "authorization" not in predict.headers


def test_the_sdk_has_a_class_for_each():
    names = "RubricJudge Groundedness CitationSupport ProbabilityJudge Cascade ModelClassifier"
    assert set(names.split()) <= set(dir(evaluators))
