"""Tells apart the variables in a template that hold credentials from those that hold settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from oloproof_runner.privacy.secrets import Secrets, is_key_name
from oloproof_runner.values import env_variables
from oloproof_runner.values.templates import named_texts

# `key` alone is no sign of a credential here: PROMPT_KEY and partition_key change an answer.
_CREDENTIAL_KEY = re.compile(r"(api|access|app|client|private|subscription)[_-]?key", re.IGNORECASE)
_KEY = re.compile("key", re.IGNORECASE)
# TOKEN_BUDGET, PASS_THRESHOLD and eos_token only sound like credentials.
_SETTING = re.compile(
    r".*[_-](budget|limit|threshold|count|rate|score|size|mode|model|type|method)"
    r"|(.*[_-])?(max|min|[be]os|stop|pad)[_-]token",
    re.IGNORECASE,
)
_URL_USER = re.compile(r"[^/?#]*//([^/?#]*)@")


def url_texts(url: str) -> list[dict[str, str]]:
    """Return a URL's parts by name, as the functions below take them."""
    before, _, query = url.partition("?")
    found = _URL_USER.match(before)
    user, has_password, password = (found[1] if found else "").partition(":")
    return [
        # A user with no password is the key itself.
        {"user": user, "password": password} if has_password else {"password": user},
        {"url": before[found.end() :] if found else before},
        *({name: value} for name, _, value in (pair.partition("=") for pair in query.split("&"))),
        {"url": " ".join(pair.partition("=")[0] for pair in query.split("&"))},
    ]


def _uses(value: Any) -> Iterator[tuple[str, str]]:
    """Yield each variable in a JSON value or a model, after the key that it is under."""
    return (
        (key, name) for key, text in named_texts(value) for name in env_variables.variables(text)
    )


def may_be_a_key(name: str) -> bool:
    return is_key_name(name) and not _SETTING.fullmatch(name)


def _names_a_credential(name: str) -> bool:
    return may_be_a_key(name) and bool(
        _CREDENTIAL_KEY.search(name) or is_key_name(_KEY.sub("", name))
    )


def answer_variables(value: Any) -> list[str]:
    """Return the variables whose new value ends reuse: all but the credentials."""
    names = (
        name
        for key, name in _uses(value)
        if not (_names_a_credential(key) or _names_a_credential(name))
        if not (key.lower() == "key" and is_key_name(name))
    )
    return list(dict.fromkeys(names))


def register(value: Any, variables: Mapping[str, str], secrets: Secrets) -> None:
    """Mask the variables' values in errors, and those that may be keys in outputs too."""
    for key, name in _uses(value):
        found = variables.get(name, "")
        if may_be_a_key(key) or may_be_a_key(name):
            secrets.add(found)
        else:
            secrets.add_setting(name, found)
