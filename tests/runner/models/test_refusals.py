import asyncio
import json

import pytest

from oloproof_runner.egress import Egress
from oloproof_runner.engine import execution
from oloproof_runner.errors import ProviderError
from support import judges
from support.judges import PASS, completion, endpoint, judge_once, rubric_judge
from support.model_calls import JUDGE, TOOLS
from support.providers import KEY, STAND_INS, VLLM, OlderServer, Ollama
from support.server import Server, reply
from support.services import TOKEN, serving
from support.systems import call_once, case_of, environment_for
from support.workdir import FLOOR, NO_WORSE, RIGHT, rows

HOSTED = [one for one in STAND_INS if one not in (Ollama, OlderServer, VLLM)]


def refusal_of(api, *, variables=None, **options):
    with pytest.raises(ProviderError) as raised:
        judge_once(JUDGE | api.options(**options), variables=variables or api.variables)
    return raised.value


def echo(call):
    return {"answer": call.json["q"]}


@pytest.mark.parametrize("stand_in", HOSTED)
def test_each_provider_s_refusals_end_the_run(stand_in):
    with stand_in(PASS) as api:
        wrong = {n: "wrong-key-77" if v == KEY else v for n, v in api.variables.items()}
        errors = [
            refusal_of(api, variables=wrong),
            refusal_of(api, model="absent"),
            refusal_of(api, parameters={"made_up": 1}),
        ]
        api.has_credit = False
        errors.append(refusal_of(api))
    causes = [one.cause for one in errors]
    assert causes == ["key", "model", "parameter", "credit"]
    assert "wrong-key-77" not in errors[0].text(set(Egress))


def outcome(status, body, *, after_an_answer=False):
    """Return the cause that ends the run, or the reason why one case is missing."""
    text = body if isinstance(body, str) else json.dumps(body)

    async def run(server):
        async with environment_for() as environment:
            prepared = await judges.build(
                rubric_judge(server.url, temperature=0, max_tokens=9)
            ).prepare(environment)
            if after_an_answer:
                assert (await prepared.judge(case_of("a"))).passed
            server.answer = lambda _: reply(status, text)
            try:
                return (await prepared.judge(case_of("a"))).reason
            except ProviderError as error:
                return error.cause

    with Server(lambda _: completion(PASS)) as server:
        return asyncio.run(run(server))


def says(message, **more):
    return {"error": {"message": message, **more}}


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (429, says("Out of funds", type="insufficient_quota"), "credit"),
        (429, says("No", details={"error_code": "enforced_spend_limit_reached"}), "credit"),
        (400, says("You have reached your specified API usage limits."), "credit"),
        (403, says("Key limit exceeded"), "credit"),
        (200, says("Insufficient credits", code=402), "credit"),
        (401, "", "key"),
        (403, {"message": "The security token included in the request is expired"}, "key"),
        (404, {"error": "model 'm' not found"}, "model"),
    ],
)
def test_a_plain_refusal_ends_the_run_at_any_time(status, body, cause):
    assert outcome(status, body, after_an_answer=True) == cause


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (403, says("Country, region, or territory not supported"), "key"),
        (404, "<html>Not Found</html>", "model"),
        (400, says("`temperature` is deprecated for this model."), "parameter"),
        (400, says("max_tokens is too large: 99999. This model supports at most 9"), "parameter"),
        (400, says("Bad value", param="seed"), "parameter"),
    ],
)
def test_a_doubtful_refusal_ends_the_run_only_before_the_first_answer(status, body, cause):
    assert outcome(status, body) == cause
    assert outcome(status, body, after_an_answer=True) == f"judge_http_{status}"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, says("Too much", code="context_length_exceeded", param="messages")),
        (400, says("prompt is too long: 200049 tokens > 200000 maximum")),
        (400, says("input length and `max_tokens` exceed context limit: 196395 + 64000")),
        (400, {"message": "Input is too long for requested model."}),
        (400, says("The response was filtered", code="content_filter", param="prompt")),
        (400, says("Your prompt may violate our usage policy", code="invalid_prompt")),
        (400, says("messages.0: text content blocks must be non-empty")),
        (400, {"detail": [{"msg": "Bad", "input": {"content": "the temperature is mild"}}]}),
        (400, says("Invalid parameter: messages with role 'tool' must follow a call")),
        (400, says("Out of order")),
        (403, says("Your chosen model requires moderation and your input was flagged")),
        (403, "<html>Blocked by the firewall</html>"),
        (404, says("No endpoints found that support image input")),
        (413, ""),
        (429, says("You exceeded your current quota", status="RESOURCE_EXHAUSTED")),
    ],
)
def test_a_refusal_of_one_case_only_loses_that_case(status, body):
    assert outcome(status, body) == f"judge_http_{status}"


def test_a_refusal_spends_one_wave_of_calls_which_the_next_run_reuses(workdir, monkeypatch):
    monkeypatch.setattr(execution, "_FIRST_JUDGMENT_WAIT_S", 60)
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key-41")
    refusal = json.dumps(says("Incorrect key canary-key-41"))
    with Server(echo) as app, Server(lambda _: reply(401, refusal)) as judge:
        evaluators = [RIGHT | {"on_execution_error": "fail"}, rubric_judge(judge.url)]
        limits = {"system": 3, "judge": 2}
        workdir.project(rows(30), url=app.url, evaluators=evaluators, concurrency=limits)
        workdir.policy(FLOOR)
        refused = workdir.cli("run", "--include-content")
        run = workdir.store.run("latest").run
        assert (refused.code, run.status, run.stop_reason) == (2, "RUN_ERROR", "refused")
        assert len(app.calls) <= 3 and len(judge.calls) <= 2
        assert "The provider says: Incorrect key [secret]" in refused.err
        judge.answer, judge.calls = lambda _: completion(PASS), []
        assert workdir.cli("run").code == 0
    assert (len(app.calls), len(judge.calls)) == (30, 30)


def test_the_provider_s_words_reach_a_log_only_under_egress(workdir, monkeypatch):
    monkeypatch.setenv("CI", "true")
    with Server(echo) as app, Server(lambda _: reply(402, "canary")) as judge:
        keys = {"url": app.url, "evaluators": [RIGHT, rubric_judge(judge.url)]}
        withheld = workdir.project(rows(2), **keys).cli("gate", "--json")
        listed = workdir.project(rows(2), **keys, egress=["error_detail"]).cli("gate")
    assert "credit or quota is spent (HTTP 402)" in withheld.json["message"]
    assert ("canary" in f"{withheld}", "canary" in listed.err) == (False, True)


def test_an_unset_key_takes_no_call_and_only_matters_if_one_is_needed(workdir, monkeypatch):
    with Server(echo) as app, Server(lambda _: completion(PASS)) as judge:
        evaluators = [RIGHT, rubric_judge(judge.url, api_key_env="JUDGE_KEY")]
        refused = workdir.project(rows(30), url=app.url, evaluators=evaluators).cli("gate")
        assert (refused.code, app.calls, judge.calls) == (2, [], [])
        assert "the environment variable JUDGE_KEY is not set" in refused.err
        monkeypatch.setenv("JUDGE_KEY", "a-key-41")
        assert workdir.cli("run").code == 0
        monkeypatch.delenv("JUDGE_KEY")
        assert workdir.cli("run").code == 0


def test_a_refusal_does_not_wait_for_a_call_that_hangs(workdir, monkeypatch):
    monkeypatch.setattr(execution, "_FINISH_AFTER_REFUSAL_S", 0)

    async def hang_on_one(call):
        await asyncio.sleep(600 * call.json["q"])
        return echo(call)

    with Server(hang_on_one) as app, Server(lambda _: reply(402)) as judge:
        workdir.project(rows(2), url=app.url, evaluators=[RIGHT, rubric_judge(judge.url)])
        assert workdir.cli("gate").code == 2
    assert workdir.store.run("latest").run.abandoned == [(1, 0)]


def chat(server, **options):
    return {"name": "app", "chat": endpoint(server.url, user="{{input.q}}") | options}


def test_a_rejected_tool_ends_the_run_unless_it_came_from_the_case():
    refusal = json.dumps(says("Invalid schema for function 'find'", param="tools[0].function"))
    with Server(lambda _: reply(400, refusal)) as server:
        case = {"q": 1, "tools": TOOLS}
        assert call_once(chat(server, tools="{{input.tools}}"), case).error_kind == "http_400"
        with pytest.raises(ProviderError, match="the system refused the request: a parameter"):
            call_once(chat(server, tools=TOOLS), case)


def test_a_refused_chat_system_spares_its_baseline_and_fails_no_case(workdir):
    with Server(lambda _: completion("ok")) as old, Server(lambda _: reply(402)) as new:
        says_ok = {"type": "regex", "criterion": "right", "pattern": "ok"}
        evaluators = [says_ok | {"on_execution_error": "fail"}]
        workdir.project(rows(40), system=chat(new), evaluators=evaluators).policy(FLOOR, NO_WORSE)
        workdir.config("old.yaml", system=chat(old, model="older"), evaluators=evaluators)
        gate = "gate", "--baseline-config", "old.yaml"
        assert (workdir.cli(*gate).code, len(old.calls), len(new.calls) <= 8) == (2, 0, True)
        assert workdir.store.run("latest").run.abandoned is None
        new.answer, new.calls = old.answer, []
        assert (workdir.cli(*gate, "--resume").code, len(old.calls), len(new.calls)) == (0, 40, 40)


def test_a_refused_chat_system_spares_its_baseline_on_a_service(workdir, monkeypatch, tmp_path):
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", TOKEN)
    service = serving("runner", "--data", tmp_path / "data", "--allow-env", "OPENAI_API_KEY")
    with Server(lambda _: completion("ok")) as old, Server(lambda _: reply(402)) as new:
        evaluators = [{"type": "regex", "criterion": "right", "pattern": "ok"}]
        workdir.project(rows(9), system=chat(new), evaluators=evaluators).policy(NO_WORSE)
        workdir.config("old.yaml", system=chat(old, model="older"), evaluators=evaluators)
        with service as runner:
            done = workdir.cli("gate", "--baseline-config", "old.yaml", "--runner-url", runner.url)
    assert (done.code, "credit or quota is spent" in done.err, old.calls) == (2, True, [])
