"""Builds the request that `system.http` sends for each case."""

from typing import Any

from multidict import CIMultiDict
from yarl import URL

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.net import proxies
from oloproof_runner.net.client import client_url
from oloproof_runner.net.header_templates import HeaderTemplates
from oloproof_runner.privacy.secrets import is_key_name, mask_url_keys
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.http.options import HttpConfig
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.templates import FieldError, JsonTemplate


class RequestTemplate:
    def __init__(self, http: HttpConfig, environment: Environment) -> None:
        """Read the variables and register the secrets, or raise ConfigError."""
        variables, secrets = environment.variables, environment.secrets
        url = _client_url(http.url)
        self.server = url.with_user(None)
        secrets.add_url(http.url.strip())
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
        self.variable_names = [
            variable
            for name, written in http.headers.items()
            for variable in env_variables.variables(written)
            if not (is_key_name(name) or is_key_name(variable))
        ]
        # Names only: a header's value may be a key that was written into the file.
        self.declaration = {"url": mask_url_keys(str(self.server)), "headers": sorted(http.headers)}
        self.undisclosed: list[Any] = [http.headers, url.user, url.raw_query_string]
        """What else is part of the system's identity."""
        if mask_url_keys(route := str(self.server.with_query(None))) != route:
            self.undisclosed.append(url.raw_path)

    def fill(self, scenario: Scenario) -> tuple[URL, CIMultiDict[str], bytes]:
        """Return a case's URL, headers and body. Copy the headers before changing them."""
        headers = self.headers
        try:
            if self._templates.by_case:
                headers = headers.copy()
                headers.update(self._templates.fill(scenario))
            return self.server, headers, jsontext.dumps(self._body.fill(scenario)).encode()
        except FieldError as error:
            problem = Problem(f"case {scenario.id!r} {error}", key="system.http")
            raise ContractError(problem) from error


def _client_url(text: str) -> URL:
    try:
        return client_url(text.strip())
    except ValueError:
        raise ConfigError(Problem("does not name a valid host", key="system.http.url")) from None
