"""Checks that the config gives a way to know each cost that it limits."""

from collections.abc import Iterator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.errors import Problem
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.runtime.budget import unknown_cost_advice
from oloproof_runner.runtime.pricing import Prices
from oloproof_runner.systems.kind import AnswerSource

_TOKENS = ("input_tokens", "output_tokens")


def cost_problems(draft: ConfigDraft) -> Iterator[Problem]:
    config = draft.config
    if config is None or config.budget is None or not config.budget.requires_costs:
        return
    unknown = {}
    if config.system.kind.source is not AnswerSource.RECORDING:
        unknown["the system"] = why_cost_is_unknown(config)
    prices = Prices(config.pricing)
    for evaluator in config.evaluators:
        for chat in _chat_models(evaluator):
            is_priced = prices.price_of(chat.model) or _may_price_a_served_model(config)
            if not (is_priced or _may_report_dollars(chat)):
                unknown[f"the judge {evaluator.criterion!r}"] = prices.no_price_for(chat.model)
    for whose, why in unknown.items():
        if why:
            message = f"cannot count the cost of {whose}: {why}"
            yield draft.document.problem(("budget", "usd"), message, unknown_cost_advice(whose))


def why_cost_is_unknown(config: SuiteConfig) -> str | None:
    """Say why no call of the system can have a cost, or return None if some may."""
    kind, prices = config.system.kind, Prices(config.pricing)
    absent = kind.unreported_usage()
    if isinstance(kind.options, ChatModelConfig):
        absent = set() if _may_report_dollars(kind.options) else {"cost_usd"}
    if "cost_usd" not in absent:
        return None
    usage = f"system.{kind.key}.usage"
    price = prices.price_of(kind.requested_model)
    for name, rate in zip(_TOKENS, price.rates[:2] if price else (1, 0), strict=True):
        if rate and name in absent:
            return f"{usage} has no path for cost_usd or {name}"
    if price or (kind.reports_model and config.pricing and not kind.requested_model):
        return None
    if kind.reports_model and _may_price_a_served_model(config):
        return None
    if kind.requested_model:
        return prices.no_price_for(kind.requested_model)
    if kind.reports_model:
        return "`pricing` is empty"
    return f"neither system.priced_as nor system.{kind.key}.model_path says which model to price"


def _may_price_a_served_model(config: SuiteConfig) -> bool:
    """Whether a price is for a model that the config does not request, so that a reply may."""
    requested = {chat.model for one in config.evaluators for chat in _chat_models(one)}
    requested.add(config.system.kind.requested_model or "")
    return any(price.model not in requested for price in config.pricing)


def _may_report_dollars(chat: ChatModelConfig) -> bool:
    """Whether replies are known to carry a cost, or come from the user's own function."""
    return not chat.api.uses_http or chat.api.reports_cost


def _chat_models(part: object) -> Iterator[ChatModelConfig]:
    """Yield the models that a judge, or any stage of it, requests."""
    if isinstance(part, ChatModelConfig):
        yield part
    elif isinstance(part, Model):
        for _, value in part:
            yield from _chat_models(value)
