"""A chat system's `base_url`, which unlike a judge's may hold variables."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.models.config import ChatModelConfig, check_base_url, check_key_destination
from oloproof_runner.net.url_template import UrlTemplate
from oloproof_runner.values import env_variables

Config = TypeVar("Config", bound=ChatModelConfig)


def _check_template(url: str) -> str:
    if env_variables.is_malformed(url):
        raise ValueError("has an invalid variable; write it like ${NAME}, with no default value")
    if not env_variables.variables(url):
        return check_base_url(url)
    check_base_url(UrlTemplate(url).text)
    return url.rstrip("/")


BaseUrlTemplate = Annotated[str, AfterValidator(_check_template)]


def with_address(options: Config, variables: Mapping[str, str]) -> Config:
    """Return the options with `base_url` filled and checked as a written one, or raise."""
    if not (options.base_url and env_variables.variables(options.base_url)):
        return options
    try:
        url = check_base_url(UrlTemplate(options.base_url, variables).text)
        filled = options.model_copy(update={"base_url": url})
        filled.api.check(filled)
        for name in (filled.api_key_env, *filled.variables):
            check_key_destination(filled.address, name, "this address")
    except ValueError as error:
        raise ConfigError(Problem(str(error), key="system.chat.base_url")) from None
    return filled
