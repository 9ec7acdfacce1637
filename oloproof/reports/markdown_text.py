"""Escapes user text for GitHub Markdown.

Escaping punctuation is not enough: GitHub finds mentions, addresses, issue numbers and emoji
after it has parsed the text. It leaves code alone, so all but plain words go into code spans.
"""

import re

from oloproof.screen import visible
from oloproof_runner.values.excerpts import truncate

_MAX_NAME_LENGTH = 400
_MAX_SENTENCE_LENGTH = 1000
# A zero-width space goes inside a mention, each end of an HTML comment, a workflow command and a
# run of backticks. Code spans alone would not stop a program that reads the raw text.
_BREAK_POINTS = re.compile(
    r"(?<=@)|(?<=<)(?=!--)|(?<=--)(?=>)|(?<=##)(?=\w*\[)|(?<=:)(?=:)|(?<=`)(?=`)"
)
_WORDS = re.compile(r"\(?`[^`]+`[.,:;)]*(?!\S)|\S+")
_PARTS = re.compile(r"(\(?)(.+?)([.,;)]{0,2}[.,:;)]?)")
_PLAIN = re.compile(
    r"(?!www$|[0-9a-f]{7,}$)[^\W\d_]+(?:['-][^\W\d_]+)*|[+-]?[0-9]{1,6}(?:[.,][0-9]{1,6})*%?",
    re.IGNORECASE,
)


def code(text: str, *, in_table: bool = False) -> str:
    """Return the text as one code span, on one line."""
    text = _BREAK_POINTS.sub("\u200b", visible(truncate(text, _MAX_NAME_LENGTH)))
    if in_table:
        text = text.replace("|", "\\|")
    if not text.strip():
        return '`""`'
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def prose(text: str, *, in_table: bool = False) -> str:
    """Escape a sentence that may quote user text. Text between backticks stays code."""

    def escape(word: str) -> str:
        parts = _PARTS.fullmatch(word)
        assert parts
        before, core, after = parts.groups()
        if len(core) > 2 and core[0] == core[-1] == "`":
            core = code(core[1:-1], in_table=in_table)
        elif not _PLAIN.fullmatch(core):
            core = code(core, in_table=in_table)
        return before + core + after

    line = " ".join(map(escape, _WORDS.findall(visible(truncate(text, _MAX_SENTENCE_LENGTH)))))
    # A number at the start of a line would open a list.
    return re.sub(r"^([0-9]+)([.)])(?= |$)", r"\1\\\2", line)
