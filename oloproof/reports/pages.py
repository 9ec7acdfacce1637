"""The Jinja environment, macros and stylesheet that the report and the workspace share.

A page imports `oloproof/macros.html` and `oloproof/cases.html`, and loads `style.css` and
`cases.js`. None of them has a style attribute or an inline handler, so they work under a strict
content security policy.
"""

import re
from importlib.resources import files
from typing import Any

from jinja2 import (
    BaseLoader,
    ChoiceLoader,
    Environment,
    PackageLoader,
    PrefixLoader,
    StrictUndefined,
)
from markupsafe import Markup

from oloproof.screen import visible
from oloproof_gatekeeper.text import plural


def asset(name: str) -> str:
    """Return `style.css` or `cases.js`."""
    return (files("oloproof.reports") / "templates" / name).read_text("utf-8")


def environment(*loaders: BaseLoader) -> Environment:
    """Return an environment with our templates under `oloproof/`, after the given ones."""
    ours = PrefixLoader({"oloproof": PackageLoader("oloproof.reports")})
    pages = Environment(
        loader=ChoiceLoader([*loaders, ours]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "plural": plural,
        "number": "{:,}".format,
        "percent": lambda share: f"{share * 100:.2f}%",
        "sentence": _sentence,
    }
    return pages


def _escape_controls(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return visible(value, keep="\n\t") if is_text else value


def _sentence(text: str) -> Markup:
    """Escape a sentence, and render the text between backticks as code."""
    parts = re.split("`([^`]+)`", visible(text))
    forms = Markup("{}"), Markup("<code>{}</code>")
    return Markup().join(forms[index % 2].format(part) for index, part in enumerate(parts))
