"""Renders a report as one self-contained HTML file."""

from base64 import b64encode
from functools import cache
from hashlib import sha256

from jinja2 import Template
from markupsafe import Markup

from oloproof.decisions.result import GateResult
from oloproof.reports.builder import EVERYTHING, build_report
from oloproof.reports.case_table import case_table
from oloproof.reports.diagnoses import diagnoses
from oloproof.reports.latency import latency
from oloproof.reports.pages import asset, environment


def render_html(result: GateResult, *, include_content: bool = False) -> str:
    """Render the page. Without `include_content` it has no content, whatever `egress:` lists."""
    allowed = EVERYTHING if include_content else frozenset()
    style, script = asset("style.css"), asset("cases.js")
    return _template().render(
        report=build_report(result, allowed),
        latency=latency(result),
        table=case_table(result, allowed),
        diagnoses=diagnoses(result.candidate, allowed),
        include_content=include_content,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_csp_hash(style)}; "
        f"script-src {_csp_hash(script)}; base-uri 'none'; form-action 'none'",
    )


@cache
def _template() -> Template:
    """Return the template. It is cached, since compiling costs more than rendering."""
    return environment().get_template("oloproof/report.html")


def _csp_hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
