from functools import partial

import pytest

from oloproof import current_case
from oloproof_runner.config.metrics import Cost
from oloproof_runner.config.project import build_project
from oloproof_runner.errors import ConfigError
from oloproof_runner.runtime.charges import charges_of, set_cost
from oloproof_runner.runtime.pricing import Price, Prices
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext
from support.judges import completion, judge_once, rubric_judge
from support.server import Server, in_turn, reply
from support.systems import call_once, http
from support.workdir import RIGHT, rows

MILLION = 1_000_000
TOKENS = {"input_tokens": "in", "output_tokens": "out"}
USED = {"in": MILLION, "out": MILLION}
UNCALLED = "http://127.0.0.1:1"


def price(model, reading, writing):
    return {"model": model, "input_per_mtok": reading, "output_per_mtok": writing}


PRICING = [price("small", 1, 2), price("large", 10, 20), price("free", 0, 0), price("my m", 3, 0)]


def called(answer, priced_as=None, **suite):
    with Server(answer) as server:
        system = http(server.url, usage=TOKENS | {"cost_usd": "usd"}, model_path="model")
        return call_once(system | {"priced_as": priced_as}, pricing=PRICING, **suite)


@pytest.mark.parametrize(
    ("body", "priced_as", "cost"),
    [
        (USED | {"model": "small"}, None, 3),
        (USED | {"model": "small", "usd": 0}, "large", 0),
        (USED | {"model": "small"}, "large", 30),
        (USED | {"model": "small"}, "unlisted", 3),
        (USED | {"model": "small-2025"}, None, None),
        (USED, None, None),
        ({"in": MILLION, "model": "small"}, None, None),
        ({"in": MILLION, "model": "my m"}, None, 3),
        ({}, "small", None),
        ({"in": 0, "out": 0}, "small", None),
        ({}, "free", 0),
    ],
)
def test_a_cost_is_reported_or_priced_or_missing(body, priced_as, cost):
    assert called(lambda _: body, priced_as).cost_usd == cost


def test_a_reported_cost_of_zero_needs_no_pricing():
    with Server(lambda _: {"usd": 0}) as server:
        assert call_once(http(server.url, usage={"cost_usd": "usd"})).cost_usd == 0


def test_every_attempt_is_priced_and_one_unknown_cost_hides_the_total():
    failed = reply(500, '{"usd": 0.5}'), reply(500, '{"usd": 0.5}')
    priced = called(in_turn(lambda _: failed[0], lambda _: USED), "small")
    assert priced.cost_usd == 3.5
    set_cost(priced, charges_of(priced), Prices([Price(**price("small", 2, 2))]))
    assert priced.cost_usd == 4.5
    assert called(in_turn(lambda _: failed[1], lambda _: {}), "small").cost_usd is None


CACHING = price("m", 10, 0) | {"cache_read_per_mtok": 1, "cache_write_per_mtok": 20}
COST = [Cost(id="cost", type="cost")]
IN_DETAILS = {"cached_tokens": 2 * MILLION, "cache_write_tokens": MILLION}
APART = {"cache_read_input_tokens": 2 * MILLION, "cache_creation_input_tokens": MILLION}
IN_BEDROCK = {"cacheReadInputTokens": 2 * MILLION, "cacheWriteInputTokens": MILLION}


@pytest.mark.parametrize(
    ("key", "millions", "cached"),
    [
        ("prompt_tokens", 4, {"prompt_tokens_details": IN_DETAILS}),
        ("prompt_tokens", 4, APART),
        ("input_tokens", 4, {"input_tokens_details": IN_DETAILS}),
        ("input_tokens", 1, APART),
        ("inputTokens", 1, IN_BEDROCK),
    ],
)
def test_cached_tokens_have_their_own_prices(key, millions, cached):
    with Server(lambda _: {"usage": {key: millions * MILLION, **cached}}) as server:
        system = http(server.url, usage={"input_tokens": f"usage.{key}"}) | {"priced_as": "m"}
        call = call_once(system, pricing=[CACHING], metrics=COST)
    assert (call.cost_usd, call.input_tokens) == (32, millions * MILLION)
    for is_exact, cost in ((True, None), (False, 40)):
        set_cost(call, charges_of(call), Prices([Price(**price("m", 10, 0))], is_exact=is_exact))
        assert call.cost_usd == cost


def test_a_metric_takes_no_guess_at_the_price_of_a_chat_models_cached_tokens():
    used = {"input_tokens": MILLION, "output_tokens": 0, **APART}
    with Server(lambda _: {"content": "a", "stop_reason": "end_turn", "usage": used}) as server:
        chat = {"provider": "anthropic", "model": "m", "base_url": server.url, "user": "{{input}}"}
        run = partial(call_once, {"chat": chat}, variables={"ANTHROPIC_API_KEY": "k"})
        assert run(pricing=[CACHING], metrics=COST).cost_usd == 32
        assert run(pricing=[price("m", 10, 0)], budget={"usd": 99}).cost_usd == 40
        with pytest.raises(ConfigError, match="no cache_read_per_mtok for m"):
            run(pricing=[price("m", 10, 0)], budget={"usd": 99}, metrics=COST)


@pytest.mark.parametrize("name", ["Ann's order is late", "sk-0123456789", "m" * 201])
def test_a_model_name_that_may_be_content_is_stored_as_a_digest(name):
    with Server(lambda _: {"model": name}) as server:
        system = http(server.url, model_path="model", headers={"X-Key": "${KEY}"})
        call = call_once(
            system | {"priced_as": name}, variables={"KEY": "sk-0123456789"}, pricing=PRICING
        )
    assert call.served_model.startswith("sha256:")
    assert name not in call.charges_json
    assert jsontext.digest("sk-0123456789")[:23] not in call.charges_json


def python_call(*reports, priced_as=None, **suite):
    def answer(_):
        for report in reports:
            current_case().usage(**report)

    system = {"callable": "app:answer", "priced_as": priced_as}
    return call_once(system, functions={"app:answer": answer}, pricing=PRICING, **suite)


def test_a_python_system_is_priced_by_each_model_that_it_names():
    used = {"input_tokens": MILLION, "output_tokens": MILLION}
    small, large = used | {"model": "small"}, used | {"model": "large"}
    call = python_call(small, large, small | {"cost_usd": 0.25}, {"cost_usd": 0.5})
    assert (call.cost_usd, call.input_tokens) == (33.75, 3 * MILLION)
    assert call.served_model == "large & small"
    assert python_call(used, priced_as="small").cost_usd == 3
    assert python_call(used, {"cost_usd": 0.5}, priced_as="small").cost_usd == 0.5
    assert python_call(small, used | {"model": "other"}).cost_usd is None
    assert python_call(small, used).cost_usd is None


def test_a_known_part_of_a_cost_is_kept_only_if_it_exceeds_the_ceiling():
    call = python_call({"cost_usd": 5}, {"input_tokens": 1, "model": "other"})
    for ceiling, cost in ((1, 5), (5, None)):
        set_cost(call, charges_of(call), Prices([]), ceiling)
        assert call.cost_usd == cost


def test_a_budget_refuses_the_first_reply_whose_cost_is_unknown():
    budget = {"usd": 100}
    with pytest.raises(ConfigError, match=r"budget\.usd: .* no price for other"):
        called(lambda _: USED | {"model": "other"}, budget=budget)
    with pytest.raises(ConfigError, match="neither dollars nor both counts"):
        called(lambda _: {"finish_reason": "length", "in": 5}, "small", budget=budget)
    with pytest.raises(ConfigError, match="names no model"):
        python_call(budget=budget)
    assert called(lambda _: reply(400), budget=budget).error_kind == "http_400"
    assert python_call(budget=budget | {"ignore_unknown_costs": True}).status == "OK"


def test_a_budget_refuses_a_judges_reply_whose_cost_is_unknown():
    with Server(lambda _: completion('{"pass": true}')) as server, pytest.raises(ConfigError) as e:
        judge_once(rubric_judge(server.url), pricing=PRICING, budget={"usd": 1})
    assert "cannot count the cost of the judge" in str(e.value)


JUDGE = rubric_judge(UNCALLED)
PAID = http(UNCALLED, usage={"cost_usd": "usd"})
COUNTED = http(UNCALLED, usage=TOKENS)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"system": http(UNCALLED)}, "no path for cost_usd or input_tokens"),
        ({"system": COUNTED, "pricing": PRICING}, "neither system.priced_as nor"),
        ({"system": COUNTED | {"priced_as": "x"}, "pricing": PRICING}, "no price for x"),
        ({"system": http(UNCALLED, usage=TOKENS, model_path="m")}, "`pricing` is empty"),
        ({"system": PAID, "evaluators": [JUDGE]}, "the judge 'good'"),
        ({"system": PAID, "evaluators": [JUDGE], "pricing": PRICING}, None),
        ({"system": COUNTED | {"priced_as": "small"}, "pricing": PRICING}, None),
        ({"system": http(UNCALLED) | {"priced_as": "free"}, "pricing": PRICING}, None),
        ({"system": {"callable": "app:answer"}}, None),
    ],
)
def test_a_budget_is_refused_where_the_config_shows_an_unknown_cost(tmp_path, keys, words):
    values = {"project": "p", "evaluators": [RIGHT], "budget": {"usd": 1}} | keys
    values["system"] = {"name": "s", **keys["system"]}
    if words is None:
        build_project(tmp_path, values, rows(1), None, Settings()).suite.close()
        return
    with pytest.raises(ConfigError, match=rf"budget\.usd: .*{words}"):
        build_project(tmp_path, values, rows(1), None, Settings())
