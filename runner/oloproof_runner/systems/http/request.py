"""Builds the request that `system.http` sends for each case."""

import re
from collections.abc import Mapping
from typing import Any

from multidict import CIMultiDict
from yarl import URL

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.net import proxies
from oloproof_runner.net.client import client_url
from oloproof_runner.net.header_templates import HeaderTemplates
from oloproof_runner.net.url_template import UrlTemplate
from oloproof_runner.privacy import template_variables
from oloproof_runner.privacy.secrets import mask_url_keys
from oloproof_runner.privacy.template_variables import may_be_a_key, url_texts
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.http.options import HttpConfig
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.placeholders import find
from oloproof_runner.values.templates import FieldError, JsonTemplate

_USER = re.compile(r"^([^/?#]*//)([^/?#:]*)(?::[^/?#]*)?@")
_ADDRESS = re.compile(r"(?:[^/?#]*//)?(?P<user>[^/?#]*@)?[^/?#]*")


class RequestTemplate:
    def __init__(self, http: HttpConfig, environment: Environment) -> None:
        """Read the variables and register the secrets, or raise ConfigError."""
        variables, secrets = environment.variables, environment.secrets
        texts = [url_texts(http.url), http.body]
        # The server's address stays readable, or an error could not say what is unreachable.
        template_variables.register(
            [url_texts(_without_address(http.url)), http.body], variables, secrets
        )
        self._url, url = _parse_url(http.url, variables)
        self.server = url.with_user(None)
        """The URL of every request, unless it has a case's fields."""
        secrets.add_url(self._url.text)
        self._templates = HeaderTemplates(http.headers, variables, secrets, "system.http.headers")
        self.headers = CIMultiDict({"Content-Type": "application/json"})
        """The headers that every request has."""
        if http.is_text:
            self.headers["Accept"] = "text/plain, */*;q=0.1"
        elif http.stream is not None:
            kind = "application/x-ndjson" if http.stream.format == "ndjson" else "text/event-stream"
            self.headers["Accept"] = f"{kind}, application/json"
        self.headers.update(self._templates.fixed)
        if credentials := proxies.basic_credentials(url, secrets):
            self.headers.setdefault("Authorization", credentials)
        self.proxy = proxies.proxy_for(url) if environment.proxied else None
        if self.proxy is not None:
            proxies.basic_credentials(self.proxy, secrets)
        self._body = JsonTemplate("{{input}}" if http.body is None else http.body, variables)

        # API keys are left out: they must never be hashed, and rotating one should not end reuse.
        self.variable_names = template_variables.answer_variables(texts) + [
            variable
            for name, written in http.headers.items()
            for variable in env_variables.variables(written)
            if not (may_be_a_key(name) or may_be_a_key(variable))
        ]
        shown, undisclosed = _identity(http.url.strip(), url)
        # Names only: a header's value may be a key that was written into the file.
        self.declaration = {"url": shown, "headers": sorted(http.headers)}
        self.undisclosed: list[Any] = [http.headers, *undisclosed]
        """What else is part of the system's identity."""

    def fill(self, scenario: Scenario) -> tuple[URL, CIMultiDict[str], bytes]:
        """Return a case's URL, headers and body. Copy the headers before changing them."""
        headers = self.headers
        try:
            if self._templates.by_case:
                headers = headers.copy()
                headers.update(self._templates.fill(scenario))
            url = (
                URL(self._url.fill(scenario), encoded=True) if self._url.has_fields else self.server
            )
            return url, headers, jsontext.dumps(self._body.fill(scenario)).encode()
        except FieldError as error:
            problem = Problem(f"case {scenario.id!r} {error}", key="system.http")
            raise ContractError(problem) from error


def _parse_url(written: str, variables: Mapping[str, str]) -> tuple[UrlTemplate, URL]:
    try:
        template = UrlTemplate(written, variables)
        try:
            url = client_url(template.text)
        except ValueError:
            raise ValueError("does not name a valid host") from None
        template.spell_as(str(url.with_user(None)))
    except ValueError as error:
        raise ConfigError(Problem(str(error), key="system.http.url")) from None
    return template, url


def _without_address(url: str) -> str:
    """Return a URL without its scheme, host and port."""
    found = _ADDRESS.match(url)
    assert found is not None
    return f"//{found['user'] or ''}{url[found.end() :]}"


def _identity(written: str, url: URL) -> tuple[str, list[Any]]:
    """Return the URL as a run records it, and its other parts that an identity covers.

    Neither has a password, or the value of a variable.
    """
    if any(find(written)):
        without_password = _USER.sub(r"\1\2@", written)
        return mask_url_keys(_USER.sub(r"\1", written)), [without_password]
    server, undisclosed = url.with_user(None), [url.user, url.raw_query_string]
    if mask_url_keys(route := str(server.with_query(None))) != route:
        undisclosed.append(url.raw_path)
    return mask_url_keys(str(server)), undisclosed
