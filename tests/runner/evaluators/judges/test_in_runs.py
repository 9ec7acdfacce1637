import asyncio

import pytest

from support.judges import (
    PASS,
    Provider,
    completion,
    probabilities,
    probability_judge,
    rubric_judge,
)
from support.server import Server, reply
from support.workdir import rows

FLOOR = {"id": "floor", "metric": "good", "min": 0.5}


def set_up(workdir, judge, cases, **config):
    workdir.project(cases, evaluators=[judge], **config)
    workdir.policy(FLOOR, require_validated_evaluators=False)


def test_judgments_are_reused_until_what_they_rest_on_changes(workdir):
    provider, cases = Provider(), rows(3)
    with Server(provider) as server:

        def calls_made(**options):
            before = len(server.calls)
            set_up(workdir, rubric_judge(server.url, **options), cases)
            workdir.cli("run")
            return len(server.calls) - before

        assert calls_made() == 3
        provider.model = "m-2"
        assert calls_made() == 0
        results = workdir.store.run("latest").results()
        assert {result.judgments["good"].served_model for result in results} == {"m-1"}
        assert (calls_made(rubric_text="Be strict."), calls_made(model="other")) == (3, 3)
        cases[1]["expected"] = "something else"
        assert calls_made() == 1


def test_gate_hears_the_judge_once_before_it_reuses_verdicts(workdir):
    provider = Provider()
    with Server(provider) as server:

        def gate(*options):
            before = len(server.calls)
            assert workdir.cli("gate", *options).code == 0
            results = workdir.store.run("latest").results()
            return len(server.calls) - before, {r.judgments["good"].served_model for r in results}

        set_up(workdir, rubric_judge(server.url), rows(8))
        assert [gate(), gate(), gate("--reuse")] == [(8, {"m-1"}), (1, {"m-1"}), (0, {"m-1"})]
        provider.model = "m-2"
        assert [gate(), gate()] == [(8, {"m-2"}), (1, {"m-2"})]
        server.answer = lambda _: reply(400, "out of order")
        assert gate() == (1, {"m-2"})


def test_an_unreadable_judge_leaves_cases_missing_and_is_asked_again_next_time(workdir):
    with Server(lambda _: completion('{"rationale": "short"}')) as server:
        set_up(workdir, rubric_judge(server.url), rows(8))
        done = workdir.cli("gate", "--json")
        [decision] = done.json["decisions"]
        assert (done.code, decision["cases"]["missing"], decision["estimate"]) == (3, 8, None)
        server.answer = lambda _: completion(PASS)
        assert workdir.cli("gate").code == 0


def test_judges_have_their_own_concurrency(workdir):
    async def once_three_wait(_):
        while server.most_in_flight < 3:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.02)
        return completion(PASS)

    with Server(once_three_wait) as server:
        set_up(workdir, rubric_judge(server.url), rows(12), concurrency={"system": 1, "judge": 3})
        assert (workdir.cli("gate").code, server.most_in_flight) == (0, 3)


@pytest.mark.parametrize("budget", [{"tokens": 3000}, {"usd": 3, "ignore_unknown_costs": True}])
def test_a_judge_spends_the_budget(workdir, budget):
    pricing = [{"model": "m", "input_per_mtok": 1000, "output_per_mtok": 0}]
    with Server(lambda _: completion(PASS, usage={"prompt_tokens": 1000})) as server:
        limits = {"budget": budget, "pricing": pricing, "concurrency": {"judge": 1}}
        set_up(workdir, rubric_judge(server.url), rows(40), **limits)
        done = workdir.cli("gate")
    assert (done.code, len(server.calls)) == (5, 3)
    assert "3,000 tokens, 3 USD" in done.out


def test_a_spent_quota_exits_2(workdir):
    with Server(lambda _: reply(429, '{"error": {"type": "insufficient_quota"}}')) as server:
        set_up(workdir, rubric_judge(server.url), rows(3))
        done = workdir.cli("gate")
    assert (done.code, "insufficient_quota" in done.err) == (2, True)


def test_a_key_that_the_provider_repeats_appears_nowhere(workdir, monkeypatch):
    key = "canary-key-41"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    answers = [
        reply(400, f'{{"error": "Incorrect key {key}"}}'),
        completion(f'{{"pass": false, "rationale": "you sent {key}"}}', key),
        completion("x" * 965 + key),
        completion("x" * 965 + key),
    ]
    with Server(lambda call: answers[call.number]) as server:
        judge = rubric_judge(server.url, provider="openai")
        set_up(workdir, judge, rows(3), concurrency={"judge": 1})
        shown = [workdir.cli("run", "--json"), workdir.cli("inspect", "--failures", "--show-judge")]
    assert "Incorrect key [secret]" in shown[1].out
    stored = repr(list(workdir.store.run("latest").records()))
    files = [path.read_bytes() for path in workdir.path.rglob("*") if path.is_file()]
    assert "canary" not in f"{shown}{stored}{files}"


def test_a_key_pasted_in_place_of_its_name_is_not_shown(workdir):
    set_up(workdir, rubric_judge("http://127.0.0.1:9", api_key_env="sk-canary-41"), rows(1))
    done = workdir.cli("check")
    assert (done.code, "api_key_env" in done.err, "canary" in done.err) == (2, True, False)


def test_a_cascade_is_read_from_the_config_with_its_rubric_file(workdir):
    def answer(call):
        return probabilities({"A": 0.5, "B": 0.5}) if "logprobs" in call.json else completion(PASS)

    with Server(answer) as server:
        levels = {"form": "score", "levels": {1: "poor", 2: "good"}, "pass_at_least": 2}
        first = probability_judge(server.url, **levels)
        then = rubric_judge(server.url, rubric_text=None, rubric_file="rubric.md")
        del first["criterion"]
        stages = {"first": first, "then": then, "escalate_between": [0.2, 0.8]}
        set_up(workdir, {"type": "cascade", "criterion": "good", **stages}, rows(8))
        absent = workdir.cli("gate")
        assert (absent.code, "rubric.md" in absent.err, server.calls) == (2, True, [])
        workdir.write("rubric.md", "Pass what is kind.")
        assert workdir.cli("gate").code == 0
    assert sum(b"Pass what is kind." in call.body for call in server.calls) == 8
