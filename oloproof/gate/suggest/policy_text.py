"""Writes a suggested policy as YAML with comments."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from oloproof.screen import plain
from oloproof.stdout import LOG_COMMAND
from oloproof_gatekeeper.policy import IntervalThresholdRule, ReleasePolicy, Rule
from oloproof_runner.config.yaml_reader import BOOLEAN_WORDS

_WIDTH = 100
_PLAIN = re.compile(r"[A-Za-z_][\w./=-]*", re.ASCII)


@dataclass(frozen=True)
class SuggestedRule:
    rule: Rule
    comment: str
    warning: str = ""
    """A weakness that the user must hear of, even with the policy sent to a file."""


def policy_text(
    header: Sequence[str],
    policy: ReleasePolicy,
    rules: Sequence[SuggestedRule],
    footer: Sequence[str],
) -> str:
    lines = [*_paragraphs(header), "version: 1"]
    if policy.max_cluster_size is not None:
        lines += _comment(
            "This is the suite's largest group, and the intervals assume that real traffic has no "
            "larger one. If it can, raise this, and lower any floor that then no longer passes."
        )
        lines.append(f"max_cluster_size: {policy.max_cluster_size}")
    lines.append("rules:")
    for one in rules:
        first, *others = (f"{key}: {_value(value)}" for key, value in _keys(one.rule))
        lines += _comment(f"{one.comment} {one.warning}", "  ")
        lines += [f"  - {first}", *(f"    {line}" for line in others), ""]
    return "\n".join([*lines, *_paragraphs(footer)]).rstrip()


def _keys(rule: Rule) -> Iterator[tuple[str, object]]:
    """Yield the rule's keys as a policy file spells them."""
    keys = rule.model_dump(mode="json", exclude_defaults=True)
    yield from ((key, keys.pop(key)) for key in ("id", "metric"))
    if isinstance(rule, IntervalThresholdRule):
        yield keys.pop("direction"), keys.pop("threshold")
    elif "max_failures" not in keys:
        yield "kind", keys.pop("kind", rule.kind)
    yield from keys.items()


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if not isinstance(value, str):
        return str(value).removesuffix(".0")
    if _PLAIN.fullmatch(value) and value.lower() not in (*BOOLEAN_WORDS, "true", "false", "null"):
        return value
    quoted = yaml.safe_dump(value, default_style='"', width=math.inf, allow_unicode=False)
    # The escaped form parses to the same text.
    return LOG_COMMAND.sub(r"#\\x23", quoted.rstrip("\n"))


def _paragraphs(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in ("#", *_comment(text))][1:]


def _comment(text: str, indent: str = "") -> list[str]:
    """Return the lines of a comment. No character of a name can end it."""
    prefix = f"{indent}# "
    return textwrap.wrap(
        plain(text),
        _WIDTH,
        initial_indent=prefix,
        subsequent_indent=prefix,
        break_on_hyphens=False,
        break_long_words=False,
    )
