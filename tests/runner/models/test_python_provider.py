import asyncio

import pytest

import oloproof
from oloproof.workspace.jobs.restrictions import read_config
from oloproof_runner.errors import ConfigError, ProviderError
from support.changes import REASON, Change
from support.jobs import MAY_LEAVE
from support.judges import FAIL, PASS, completion, judge_once, message
from support.model_calls import JUDGE
from support.workdir import rows

MODEL = {"provider": "python", "function": "llm:ask", "model": "own"}
USAGE = {"input_tokens": 7, "output_tokens": 2}


def judged_by(function, **options):
    return judge_once(JUDGE | MODEL | options, functions={"llm:ask": function})


def test_the_function_gets_a_chat_completions_request():
    async def ask(request):
        requests.append(request)
        return PASS

    requests = []
    assert judged_by(ask, parameters={"seed": 4}).passed
    [request] = requests
    assert "Pass good answers." in request.pop("messages")[0]["content"]
    assert request == {"model": "own", "temperature": 0, "max_tokens": 512, "seed": 4}


@pytest.mark.parametrize(
    "returned",
    [
        {"content": FAIL, "model": "m-1", "usage": USAGE},
        dict(completion(FAIL, usage={"prompt_tokens": 7, "completion_tokens": 2})),
        dict(message(FAIL, "m-1", usage=USAGE)),
    ],
)
def test_it_may_return_a_message_or_an_sdk_s_response(returned):
    judgment = judged_by(lambda _: returned)
    assert (judgment.passed, judgment.served_model) == (False, "m-1")
    assert (judgment.input_tokens, judgment.output_tokens) == (7, 2)


@pytest.mark.parametrize(
    ("returned", "reason"),
    [
        (None, "bad_reply"),
        ({"pass": True}, "bad_reply"),
        ({"content": PASS, "error": "down"}, "bad_reply"),
        ({"content": PASS, "finish_reason": "length"}, "cut_off"),
        (dict(message(PASS, stop_reason="max_tokens")), "cut_off"),
        (object(), "not_json"),
    ],
)
def test_what_is_no_whole_reply_is_missing(returned, reason):
    assert judged_by(lambda _: returned, max_tokens=9).reason == f"judge_{reason}"


def test_an_exception_and_a_hang_lose_their_case():
    assert judged_by(lambda _: 1 / 0).reason == "judge_exception"
    assert judged_by(lambda _: asyncio.sleep(60), timeout_s=0.01).reason == "judge_timeout"


class ApiError(Exception):
    def __init__(self, status_code, text):
        super().__init__(text)
        self.status_code = status_code


def test_an_sdk_s_error_is_retried_adapted_to_or_fatal_by_its_status():
    def ask(request):
        if errors:
            raise errors.pop()
        return FAIL if "temperature" in request else PASS

    errors = [ApiError(400, "temperature is not supported"), ApiError(503, "busy")]
    assert judged_by(ask).passed
    errors = [ApiError(429, "Error code: 429 - {'error': {'type': 'insufficient_quota'}}")]
    with pytest.raises(ProviderError, match="credit or quota is spent"):
        judged_by(ask)


def test_a_change_cannot_pass_by_editing_its_judge_s_function(tmp_path, monkeypatch):
    change = Change(tmp_path, monkeypatch)
    strict = f"""
        def ask(request):
            return {FAIL!r} if '"wrong"' in request["messages"][0]["content"] else {PASS!r}
    """
    change.work.config(evaluators=[JUDGE | MODEL | {"criterion": "right"}])
    change.work.policy(require_validated_evaluators=False)
    change.work.write("llm.py", strict)
    change.start().write("llm.py", f"def ask(request):\n    return {PASS!r}\n")
    change.app(wrong=15)
    done = change.gate()
    assert (done.code, done.json["reasons"]) == (4, [REASON])
    assert [one["estimate"] for one in done.json["base_terms"]["blocking"]] == [0.5]
    runs = map(change.work.store.run, ("latest", done.json["base_terms"]["run_id"]))
    assert len({one.run.evaluators[0].version for one in runs}) == 2


def test_the_sdk_imports_the_function(workdir, monkeypatch):
    workdir.write("own_llm.py", f"def ask(request):\n    return {PASS!r}\n")
    monkeypatch.syspath_prepend(workdir.path)
    monkeypatch.chdir(workdir.path)
    judge = JUDGE | MODEL | {"function": "own_llm:ask"}
    result = oloproof.evaluate(system=lambda case: "a", dataset=rows(2), evaluators=[judge])
    assert [one.estimate for one in result.metrics] == [1]


def test_a_managed_job_refuses_it():
    system = {"name": "app", "version": "1", "http": {"url": "http://127.0.0.1:9"}}
    config = {"project": "p", "dataset": "d.jsonl", "system": system, "egress": MAY_LEAVE}
    with pytest.raises(ConfigError, match="user_python"):
        read_config(config | {"evaluators": [JUDGE | MODEL]})
