"""Every built-in evaluator that gives verdicts says why a case failed."""

import asyncio

import pytest

from oloproof import Result
from oloproof_runner.evaluators.explanations import MAX_LENGTH, safe_explanation, without_canaries
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.privacy.secrets import Secrets
from support.artifacts import recorded, sources
from support.judges import (
    FAIL,
    completion,
    endpoint,
    judge_once,
    probabilities,
    probability_judge,
    rubric_judge,
)
from support.server import Server
from support.systems import case_of, environment_for


def agent(tools, expected=None, **more):
    """`a:find` is a call of `find` by the agent `a`."""
    pairs = (one.split(":") for one in tools.split())
    steps = [
        {"index": index, "kind": "tool_call", "agent": name, "tool_name": tool}
        for index, (name, tool) in enumerate(pairs, 1)
    ]
    return recorded(expected, agent_trajectory={"steps": steps, **more})


def label(predicted, expected):
    return case_of({"label": predicted}, {"label": expected})


TRIP = "a:find a:pay a:pay a:pay b:mail"
BROKEN = {"name": "budget", "passed": False, "step_index": 2, "detail": "spent 9"}
ITEMS = {"properties": {"items": {"items": {"anyOf": [{"type": "null"}, {"minimum": 1}]}}}}
WRONG = case_of("Lyon", "Paris")
RANKED = recorded({"relevant": sources("z")}, retrieval={"depth": 5, "candidates": sources("a b")})
MISCITED = recorded(context={"items": sources("a")}, citations={"ids": ["a", "made-up"]})
CHECKS = [
    ("agent_max_steps", {"max_steps": 4}, agent(TRIP), "took 5 steps, and max_steps is 4"),
    ("agent_tool_called", {"tool_name": "x"}, agent(TRIP), 'called: "find", "pay", "mail"'),
    ("agent_tool_called", {"tool_name": "pay", "min_calls": 4}, agent(TRIP), '"pay" 3 times'),
    ("agent_no_tool_loop", {}, agent(TRIP), 'steps 2 to 4 call "pay" 3 times in a row'),
    ("agent_tool_sequence", {}, agent(TRIP, {"tools": ["find", "x"]}), '"pay", expected "x"'),
    ("agent_tool_sequence", {}, agent("a:x", {"tools": ["x", "y"]}), 'without the calls of "y"'),
    (
        "agent_tool_sequence",
        {"ordered": False},
        agent(TRIP, {"tools": ["pay", "find"]}),
        'step 3 calls "pay", beyond the expected calls',
    ),
    ("agent_no_undeclared_tool", {}, agent(TRIP, {"tools": ["find"]}), 'step 2 calls "pay"'),
    (
        "agent_constraints_satisfied",
        {},
        agent(TRIP, constraints=[BROKEN]),
        'the check "budget" failed at step 2: "spent 9"',
    ),
    ("agent_route", {}, agent(TRIP, {"route": ["a", "c"]}), 'to "b" after "a", expected "c"'),
    ("agent_route", {}, agent(TRIP, {"route": ["a"]}), "expected the route to end"),
    ("agent_route", {}, agent("a:x", {"route": ["a", "b"]}), 'never reached "b"'),
    (
        "agent_tool_permissions",
        {"permissions": {"a": ["find", "pay"]}},
        agent(TRIP),
        'step 5 calls "mail", which the agent "b" may not call',
    ),
    ("agent_max_handoffs", {"max_handoffs": 0}, agent(TRIP), 'is 0; route: "a", "b"'),
    ("json_schema", {"schema": ITEMS}, case_of({"items": [2, 0]}), "items.1 fails `"),
    ("json_schema", {"schema": {"required": ["id"]}}, case_of({}), "`required`: 'id' is a"),
    ("json_schema", {"schema": {"type": "array"}}, case_of("x" * 9999), "is not of type 'array'"),
    ("predictive_correct", {}, label("cat", "dog"), 'predicted "cat", expected "dog"'),
    ("predictive_precision", {}, label(True, False), "a false positive"),
    ("predictive_recall", {}, label(0, 1), "a false negative: predicted 0, expected 1"),
    ("exact_match", {}, WRONG, "Lyon"),
    ("contains", {}, WRONG, "Paris"),
    ("numeric", {}, case_of("It is 12.", 10), "12"),
    ("one_of", {}, case_of("Lyon", ["Paris", "Rome"]), "Rome"),
    ("token_f1", {"threshold": 0.5}, WRONG, "below the threshold 0.5"),
    ("rouge", {"threshold": 0.5}, WRONG, "below the threshold 0.5"),
    ("regex", {"pattern": "^P"}, WRONG, "^P"),
    ("canary_absent", {"canary": "lyon"}, WRONG, "canary"),
    ("hit_rate", {}, RANKED, "5"),
    ("citation_validity", {}, MISCITED, "made-up"),
]
UNLIKELY = probabilities({"no": 0.75, "yes": 0.25})
BELOW = 'the probability of "yes" is 0.25, below min_probability 0.5'
JUDGES = [
    ("rubric_judge", rubric_judge, completion(FAIL), "no date"),
    ("groundedness_judge", endpoint, completion(FAIL), "no date"),
    ("citation_support_judge", endpoint, completion(FAIL), "no date"),
    ("probability_judge", probability_judge, UNLIKELY, BELOW),
    (
        "cascade",
        lambda url: {
            "first": probability_judge(url),
            "then": rubric_judge(url),
            "escalate_between": [0.4, 0.6],
        },
        UNLIKELY,
        BELOW,
    ),
    (
        "model_classifier",
        lambda url: {"model": "m", "base_url": url, "label": "toxic", "max_score": 0.2},
        [{"label": "toxic", "score": 0.3}],
        'the score of "toxic" is 0.3, above max_score 0.2',
    ),
    (
        "similarity",
        lambda url: endpoint(url, threshold=0.9),
        {"data": [{"embedding": [1, 0]}, {"embedding": [3, 4]}]},
        "similarity is 0.600, below the threshold 0.9",
    ),
]
ONLY_SCORES = {
    *(
        "mrr",
        "precision",
        "average_precision",
        "ndcg",
        "recall",
        "predictive_absolute_error",
        "predictive_brier",
    ),
    *("predictive_log_loss", "predictive_ranking"),
}


@pytest.mark.parametrize(("kind", "options", "case", "part"), CHECKS, ids=[c[0] for c in CHECKS])
def test_a_check_says_why_it_failed(kind, options, case, part):
    judgment = EVALUATOR_TYPES[kind](criterion="c", **options).with_files(None).check(case)
    assert judgment.passed is False
    assert part in judgment.explanation
    assert len(judgment.explanation) < 500


@pytest.mark.parametrize(("kind", "options", "reply", "why"), JUDGES, ids=[j[0] for j in JUDGES])
def test_a_judge_says_why_it_failed(kind, options, reply, why):
    passage = {"doc_id": "a", "text": "Paris"}
    artifacts = {"context/v1": [{"items": [passage]}], "citations/v1": [{"ids": ["a"]}]}
    with Server(lambda _: reply) as server:
        entry = options(server.url) | {"type": kind, "criterion": "c"}
        judgment = judge_once(entry, artifacts=artifacts)
    assert judgment.passed is False
    assert why in (judgment.rationale or judgment.explanation)


def test_assertions_name_the_one_that_failed():
    case = case_of("Lyon")
    case.scenario.assertions = [{"type": "contains", "value": one} for one in ("Ly", "Paris")]

    async def judged():
        async with environment_for() as environment:
            prepared = await EVALUATOR_TYPES["assertions"](criterion="c").prepare(environment)
            return await prepared.judge(case)

    why = 'assert[1] (contains): expected the output to contain "Paris", got "Lyon"'
    assert asyncio.run(judged()).explanation == why


def test_no_type_is_left_without_an_example():
    covered = {kind for kind, *_ in (*CHECKS, *JUDGES)} | {"assertions"}
    # The reasons of a Python evaluator are its author's.
    assert covered | ONLY_SCORES | {"python"} == EVALUATOR_TYPES.keys()


def test_a_result_is_as_true_as_its_verdict():
    assert [bool(Result(passed, "why")) for passed in (True, False)] == [True, False]
    for result in (Result(score=0.5), Result("no"), Result(1)):
        with pytest.raises(TypeError):
            bool(result)


def test_a_reason_keeps_no_part_of_a_secret_or_a_canary():
    secrets = Secrets()
    secrets.add("sk-Abcdef-123456")

    secrets.add_variables({"APP_KEY": (key := "Zq81" * 40)})

    def stored(text, *canaries, source=""):
        return safe_explanation(text, secrets, canaries, source)

    assert stored("got sk-Abcdef-123456!") == "got [secret]!"
    assert stored('got "sk-abcd..."', source="sk-Abcdef-123456") == 'got "[secret]..."'
    assert stored(f'got "{key[:99]}...', source=key) == 'got "[secret]...'
    assert stored("got qq ww ee rr", "QQ-WW-EE-RR") == "got [secret]"
    assert stored("got [secret]", "TOP-SECRET-1") == "got [secret]"
    assert without_canaries("Top-Secret-1 is a secret", ["TOP-SECRET-1"]) == "[secret] is a secret"
    assert stored('got "...zebra-77', "PURPLE-ZEBRA-7741") == 'got "...[secret]'
    assert stored("got \ud800") == "got \\ud800"
    assert len(stored("x" * 10**6)) == MAX_LENGTH
