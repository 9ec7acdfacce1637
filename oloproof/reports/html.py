"""The report as one HTML file that loads nothing."""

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


def render_html(outcome: GateResult, *, include_content: bool = False) -> str:
    """Without `include_content` it holds no content, whatever `egress:` lists."""
    allowed = EVERYTHING if include_content else frozenset()
    style, script = asset("style.css"), asset("cases.js")
    return _template().render(
        report=build_report(outcome, allowed),
        latency=latency(outcome),
        table=case_table(outcome, allowed),
        diagnoses=diagnoses(outcome.candidate, allowed),
        include_content=include_content,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_source(style)}; "
        f"script-src {_source(script)}; base-uri 'none'; form-action 'none'",
    )


@cache
def _template() -> Template:
    """Compiling it costs more than filling it in."""
    return environment().get_template("oloproof/report.html")


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
