"""`system.http`: an HTTP endpoint."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oloproof_runner.net.header_templates import fill_header
from oloproof_runner.net.url_template import UrlTemplate
from oloproof_runner.net.urls import parse_url
from oloproof_runner.privacy.template_variables import answer_variables, url_texts
from oloproof_runner.systems.http.options import HttpConfig, UsagePaths
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.values import env_variables
from oloproof_runner.values.templates import Row, Template

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class HttpKind(SystemKind[HttpConfig]):
    key = "http"
    options_type = HttpConfig
    confined = True
    input_templates = ("url", "headers", "body")
    variable_templates = ("url", "headers", "body", "auth")
    artifacts_key = "system.http.artifacts"

    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        from oloproof_runner.systems.http.system import HttpSystem

        return HttpSystem(self, environment)

    @property
    def artifact_kinds(self) -> list[str]:
        return [*self.config.records, *self.options.artifacts]

    @property
    def reports_model(self) -> bool:
        return self.options.model_path is not None

    @property
    def command_key(self) -> str | None:
        auth = self.options.auth
        return "system.http.auth.command" if auth and auth.command else None

    def unreported_usage(self) -> set[str]:
        return {name for name, path in self.options.usage or UsagePaths() if path is None}

    def field_checks(self) -> Iterator[tuple[str, Callable[[Row], object]]]:
        if (url := UrlTemplate(self.options.url)).has_fields:
            yield "url", url.fill
        for name, text in self.options.headers.items():
            if (template := Template.parse(text)).fields:
                yield f"headers.{name}", partial(fill_header, name, template)

    def answer_variables(self) -> list[str]:
        return answer_variables([url_texts(self.options.url), self.options.body])

    def target(self, root: Path) -> object:
        return self._request(), self.options.headers, self.options.output_path

    def may_send_same_request(self, other: SystemKind[Any]) -> bool:
        if isinstance(other, HttpKind):
            return self._request() == other._request()
        return super().may_send_same_request(other)

    def _request(self) -> tuple[object, ...]:
        """Return what is sent and where, with one spelling for each address."""
        http = self.options
        url = None if env_variables.variables(http.url) else parse_url(http.url.strip())
        if url is None:
            return http.url, http.method, http.body
        host = "localhost" if url.hostname in _LOOPBACK_NAMES else url.hostname
        port = url.port or {"http": 80, "https": 443}[url.scheme]
        return host, port, url.path.rstrip("/"), url.query, http.method, http.body


KIND = HttpKind
