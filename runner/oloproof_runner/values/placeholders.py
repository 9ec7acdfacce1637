"""Finds template placeholders in text, such as `{{input.x}}` and `${NAME}`.

Nothing between `{% raw %}` and `{% endraw %}` is a placeholder.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# What other tools' templates call the parts of a case.
_CASE_PARTS = frozenset(
    "input inputs expected output outputs metadata vars item sample case env secrets".split()  # noqa: SIM905
)
_RAW = re.compile(r"\{% raw %\}((?:(?!\{% raw %\}).)*?)\{% endraw %\}", re.DOTALL)
# After a space the name needs a dot or a slash, since `{{file: string}}` is prose.
FILE = re.compile(
    r"""\{\{\s*+file:(?:\s++(?=[^{}]*[./]))?([^{}\s"'](?:[^{}\n\0]*[^{}\s\0])?)\s*+\}\}"""
)
VARIABLE_FORM = re.compile(r"\$\{\s*+(?=[^\W\d])[^{}]*+\}")
_FORMS = re.compile(
    r"""(?P<braces> \{\{ [-~\#/$.\s]*+ (?=[^\W\d]) [^{}]*+ \}\} )
    | (?P<unclosed> \{\{ \s*+ (?:input|expected|output|metadata) \. [\w.]*+ )
    | (?P<statement> \{% [-+\s]*+ (?:for|if|set|include|raw)\b [^{}%]*+ %\} )
    | (?P<variable> \$\{ \s*+ (?=[^\W\d]) [^{}]*+ \} )
    | (?P<field> \{ [a-z]++ (?:\.\w++)++ \} )""",
    re.VERBOSE,
)
_BARE = re.compile(r"\$[A-Z][A-Z0-9_]+|\$\(.+\)|\{(?:input|expected|output)\}")
_WORD = re.compile(r"[^\W\d]\w*")
# A template expression: a path, optionally followed by a filter, an index or a call. Prose and JSON
# inside braces do not match.
_EXPRESSION = re.compile(r"\W*[\w.-]+\s*(?:[|\[(].*)?-?\}\}", re.DOTALL)
_PATH_INTO_CASE = re.compile(rf"\b(?:{'|'.join(_CASE_PARTS)})(?:\.\w|\[|\s*\||\s*\)|\s*\}}\}})")


@dataclass(frozen=True, slots=True)
class Placeholder:
    text: str
    start: int
    is_variable: bool
    """Whether it has a shell's syntax for an environment variable."""
    is_certain: bool
    """False for forms such as `{{name}}`, which ordinary prose may contain."""

    @property
    def name(self) -> str:
        found = _WORD.search(self.text)
        return found[0] if found else ""


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Split a text at its raw blocks. Yield each piece, and whether it is raw."""
    for index, piece in enumerate(_RAW.split(text)):
        yield piece, bool(index % 2)


def literal(text: str) -> str:
    """Return the text without the tags around its raw blocks."""
    return _RAW.sub(r"\1", text)


def find(text: str) -> Iterator[Placeholder]:
    if _BARE.fullmatch(text):
        yield Placeholder(text, 0, text.startswith("$"), is_certain=True)
        return
    blanked = _RAW.sub(lambda block: "{}".center(len(block[0])), text)
    for found in _FORMS.finditer(blanked):
        written, form = found[0], found.lastgroup
        [name] = _WORD.findall(written)[:1]
        if FILE.fullmatch(written):
            certain = True
        elif form == "braces":
            if not (
                _EXPRESSION.fullmatch(written)
                or _PATH_INTO_CASE.search(written)
                or "#" in written[:3]
            ):
                continue
            certain = name in _CASE_PARTS or bool(_PATH_INTO_CASE.search(written))
        elif form == "field" and name not in _CASE_PARTS:
            continue
        else:
            certain = form != "variable" or name.isupper() or name in _CASE_PARTS
        yield Placeholder(written, found.start(), form == "variable", certain)


def is_whole_placeholder(text: str) -> bool:
    return any(found.text == text and found.is_certain and "{" in text for found in find(text))
