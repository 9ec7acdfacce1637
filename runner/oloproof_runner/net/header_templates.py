"""Configured HTTP headers, with their variables expanded once and a case's fields filled in."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.values import env_variables, jsontext
from oloproof_runner.values.templates import FieldError, Row, Template

_NOT_IN_A_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# A reverse proxy routes by these.
_ROUTING = re.compile(
    r"(.*-)?host|forwarded|x-forwarded-(server|port|proto|prefix|uri)|x-(original|rewrite)-ur[il]",
    re.IGNORECASE,
)


def _is_header_name(name: str) -> str:
    if not re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", name):
        raise ValueError("not a valid header name; write it like X-Api-Key, with no space or colon")
    return name


HeaderName = Annotated[str, AfterValidator(_is_header_name)]


def require_distinct_names(headers: dict[str, str]) -> dict[str, str]:
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("two names differ only in letter case; keep one")
    return headers


class HeaderTemplates:
    def __init__(
        self, written: Mapping[str, str], variables: Mapping[str, str], secrets: Secrets, key: str
    ) -> None:
        """Register the headers' secrets, or raise ConfigError. `key` is their place in a config."""
        self.fixed: dict[str, str] = {}
        """The headers that are the same for every case."""
        self.by_case: dict[str, Template] = {}
        problems: list[Problem] = []
        for name, text in written.items():
            try:
                self._add(name, text, variables, secrets)
            except ConfigError as error:
                problems += (replace(one, key=f"{key}.{name}") for one in error.problems)
        if problems:
            raise ConfigError(*problems)

    def _add(self, name: str, text: str, variables: Mapping[str, str], secrets: Secrets) -> None:
        if unset := env_variables.unset(text, variables):
            raise ConfigError(*unset)
        for variable in env_variables.variables(text):
            secrets.add(variables[variable])
        if name.lower() in ("content-length", "transfer-encoding"):
            raise ConfigError(Problem("is set for each request", suggestion="Remove it."))
        template = Template.parse(text, variables)
        # A key read from a file often ends in a newline.
        value = template.join(["x"] * len(template.fields)).strip()
        if _NOT_IN_A_HEADER.search(value):
            raise ConfigError("the value contains a line break or control character")
        if template.fields:
            if problem := routing_problem(name, template):
                raise ConfigError(problem)
            self.by_case[name] = template
            return
        self.fixed[name] = value
        secrets.add_header(name, value)
        if name.lower() == "authorization":
            secrets.add(value.rpartition(" ")[2])

    def fill(self, row: Row) -> dict[str, str]:
        """Return the headers that depend on the case, or raise FieldError."""
        return {name: fill_header(name, one, row) for name, one in self.by_case.items()}


def routing_problem(name: str, template: Template) -> str | None:
    if template.fields and _ROUTING.fullmatch(name):
        return "a case may not choose the host; write this header's value itself"
    return None


def fill_header(name: str, template: Template, row: Row) -> str:
    """Return one header's value for a case, or raise FieldError."""
    written = list(map(jsontext.as_text, template.values(row)))
    for path, text in zip(template.fields, written, strict=True):
        if _NOT_IN_A_HEADER.search(text):
            raise FieldError(path, "a line break or a control character")
        if ";" in text and name.lower() == "cookie":
            raise FieldError(path, "a semicolon, which would add a cookie,")
    return template.join(written).strip()
