"""Finds the parts of a JSON Schema that a validator would silently ignore."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from oloproof_runner.evaluators import json_schema_formats
from oloproof_runner.values.placeholders import is_whole_placeholder

# The keywords that check one type of value, and let every other type pass.
_KEYWORDS_OF_TYPE = {
    "a map": "properties required additionalProperties patternProperties propertyNames "
    "minProperties maxProperties dependencies dependentRequired dependentSchemas "
    "unevaluatedProperties",
    "a list": "items prefixItems additionalItems contains minContains maxContains minItems "
    "maxItems uniqueItems unevaluatedItems",
    "a text": "pattern minLength maxLength",
    "a number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
}
TYPE_OF_KEYWORD = {word: of for of, words in _KEYWORDS_OF_TYPE.items() for word in words.split()}
_OF_ANY_TYPE = "type enum const format allOf anyOf oneOf not if then else $ref"
_CHECKING = (*TYPE_OF_KEYWORD, *_OF_ANY_TYPE.split())
# A validator reads these while it handles the keyword that each belongs to.
_READ_WITH = {
    "then": "if",
    "else": "if",
    "minContains": "unevaluatedItems",
    "maxContains": "unevaluatedItems",
    "exclusiveMinimum": "minimum",
    "exclusiveMaximum": "maximum",
}
_ANNOTATIONS = frozenset(
    "title description default example examples deprecated readOnly writeOnly id definitions "  # noqa: SIM905
    "contentEncoding contentMediaType contentSchema discriminator nullable propertyOrdering "
    "enumNames enumDescriptions errorMessage note notes".split()
)
_OTHER_NAMES = {"min": "minimum", "max": "maximum", "regex": "pattern", "choices": "enum"}
_TYPE_NAMES = ("object", "array", "string", "number", "integer", "boolean")


def ignored_parts(schema: dict[str, Any], known: Collection[str]) -> Iterator[str]:
    """Yield `problem; advice` for each ignored key of a subschema. `known` is its draft's."""
    for key, value in schema.items():
        if key in known or _READ_WITH.get(key) in known:
            yield from _ignored_value(key, value)
        elif key in _CHECKING:
            advice = "use this draft's keyword, or name another draft in $schema"
            yield f"{key!r} belongs to another draft of JSON Schema, so it checks nothing; {advice}"
        elif key not in _ANNOTATIONS and not key.startswith("x-"):
            if meant := _closest_keyword(key):
                yield f"{key!r} is not a keyword, so it checks nothing; did you mean {meant!r}?"
            elif isinstance(value, dict) and value.get("type") in _TYPE_NAMES:
                yield f"{key!r} is not a keyword, so it checks nothing; put it under properties"
    # Up to draft 7, which lacks `dependentRequired`, keywords beside `$ref` are ignored.
    if "$ref" in schema and "dependentRequired" not in known:
        for key in schema:
            if key in _CHECKING and key != "$ref":
                yield f"in this draft, {key!r} checks nothing beside $ref; put both under allOf"


def _ignored_value(key: str, value: Any) -> Iterator[str]:
    if key == "format" and value not in (*json_schema_formats.CHECKED, *json_schema_formats.HINTS):
        close = get_close_matches(value.lower(), json_schema_formats.CHECKED, n=1, cutoff=0.65)
        advice = f"did you mean {close[0]!r}?" if close else "remove it, or write a pattern"
        yield f"the format {value!r} cannot be checked; {advice}"
    if key in ("const", "enum", "pattern", "required"):
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and is_whole_placeholder(text):
                yield f"{text} is not filled in a schema; write the value itself"


def _closest_keyword(key: str) -> str | None:
    """Return the keyword that an unknown key is probably a misspelling of."""
    by_lower = {word.lower(): word for word in _CHECKING} | _OTHER_NAMES
    plain = key.lower().replace("_", "").replace("-", "").strip(" :")
    # In a short word, two swapped letters fall below the similarity cutoff.
    swapped = [word for word in by_lower if sorted(word) == sorted(plain)]
    close = swapped or get_close_matches(plain, by_lower, n=1, cutoff=0.8)
    return by_lower[close[0]] if close else None
