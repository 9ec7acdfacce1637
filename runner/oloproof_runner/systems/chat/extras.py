"""Fills a chat system's headers, query and parameters for each case."""

from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote

from oloproof_runner.models.base import RequestExtras
from oloproof_runner.net.header_templates import HeaderTemplates, fill_header
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.chat.options import ChatConfig
from oloproof_runner.values.templates import FieldError, JsonTemplate, Row, Template


class ExtrasTemplate:
    def __init__(self, options: ChatConfig, environment: Environment) -> None:
        variables, secrets = environment.variables, environment.secrets
        self._headers = HeaderTemplates(options.headers, variables, secrets, "system.chat.headers")
        self._query = {name: Template.parse(one, variables) for name, one in options.query.items()}
        self._parameters = JsonTemplate(options.parameters, variables)

    def fill(self, row: Row) -> RequestExtras:
        """Raise FieldError for a case that cannot be sent."""
        query = {name: _fill_query(one, row) for name, one in self._query.items()}
        return RequestExtras(self._headers.fill(row), query, self._parameters.fill(row))


def value_checks(options: ChatConfig) -> Iterator[tuple[str, Callable[[Row], object]]]:
    """Yield each header and query parameter that reads the case, with a check of its value."""
    for name, text in options.headers.items():
        if (template := Template.parse(text)).fields:
            yield f"headers.{name}", partial(fill_header, name, template)
    for name, text in options.query.items():
        if (template := Template.parse(text)).fields:
            yield f"query.{name}", partial(_fill_query, template)


def _fill_query(template: Template, row: Row) -> str:
    try:
        quote(text := template.fill(row))
    except UnicodeEncodeError:
        raise FieldError(" or ".join(template.fields), "text that is not valid Unicode") from None
    return text
