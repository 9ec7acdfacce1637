"""The `json_schema` evaluator."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field

from oloproof_runner.errors import OptionError
from oloproof_runner.evaluators import json_schema_formats
from oloproof_runner.evaluators.base import CheckResult, UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.json_schema_keywords import TYPE_OF_KEYWORD, ignored_parts
from oloproof_runner.evaluators.near_misses import holds_json
from oloproof_runner.evaluators.text_base import TextEvaluator, failed_nearly
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import composed, composed_pattern
from oloproof_runner.values.excerpts import quoted, truncate
from oloproof_runner.values.normalization import Step, normalize_text

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_TYPE_NAMES = {dict: "a map", list: "a list", str: "a text", int: "a number", float: "a number"}
# A subschema, and the resolver of the references in it.
Subschema = tuple[Any, Any]


class JsonSchema(TextEvaluator):
    """Passes when the output is valid under a JSON Schema."""

    type: Literal["json_schema"] = "json_schema"
    definition: dict[str, Any] | str = Field(alias="schema")
    """The schema itself, or the path of a JSON file that holds it."""

    revision: ClassVar[int] = 2

    @property
    def can_stall(self) -> bool:
        return True

    def with_files(self, root: Path) -> Self:
        from jsonschema import SchemaError
        from referencing.exceptions import Unresolvable

        schema = self.definition
        try:
            if isinstance(schema, str):
                schema = jsontext.loads_unique((root / schema).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise OptionError("schema", f"cannot read {schema} as UTF-8 JSON: {error}") from error
        if not isinstance(schema, dict):
            raise OptionError("schema", f"{self.definition} must hold a JSON object")
        if not isinstance(schema.get("$schema", ""), str):
            raise OptionError("schema", "not a valid JSON Schema: $schema must be a text")
        dialect = _dialect(schema)
        try:
            dialect.check_schema(schema)
            for part in _subschemas(schema):
                for text in ignored_parts(part, dialect.VALIDATORS):
                    raise OptionError("schema", text)
        except Unresolvable as error:
            message = f"the $ref {error.ref!r} is not in the schema; put its target under $defs"
            raise OptionError("schema", message) from error
        except SchemaError as error:
            raise OptionError("schema", f"not a valid JSON Schema: {error.message}") from error
        if schema and schema.keys().isdisjoint(dialect.VALIDATORS):
            message = (
                "none of its keys checks anything, so every output would pass; give the schema "
                "itself, with keywords such as type, properties and required"
            )
            raise OptionError("schema", message)
        return self.model_copy(update={"definition": schema})

    @cached_property
    def _schema(self) -> dict[str, Any]:
        schema = deepcopy(self.definition)
        assert isinstance(schema, dict)
        for part in list(_subschemas(schema)):
            _normalize(part)
        return schema

    @cached_property
    def _validator(self) -> "Validator":
        from jsonschema import FormatChecker
        from referencing import Registry

        schema = self._schema
        checker = FormatChecker(formats=())
        for name in json_schema_formats.CHECKED:
            checker.checks(name)(partial(json_schema_formats.conforms, name))
        dialect = _dialect(schema)
        if self.normalize:
            dialect = _normalizing(dialect, self.steps)
            # At a `$ref` to the root, this key would bring the plain dialect back.
            schema = {key: part for key, part in schema.items() if key != "$schema"}
        # Without a registry of its own, the library fetches a remote $ref over the network.
        validator: Validator = dialect(schema, registry=Registry(), format_checker=checker)
        return validator

    @cached_property
    def _root(self) -> "_Location":
        return _Location([(self._schema, _resolver(self._schema))], "the output")

    def warm_up(self) -> None:
        _ = self._root

    def compare(self, output: Any, case: Case) -> CheckResult:
        value = composed(output)
        # Only the first error, since a large output may have very many.
        if error := next(self._validator.iter_errors(value), None):
            near_miss = "json_in_text" if self._is_valid_once_parsed(value) else None
            return failed_nearly(_explanation(error, self.field), near_miss)
        self._root.require_checked(value)
        return True

    def _is_valid_once_parsed(self, value: Any) -> bool:
        return not self.parse and holds_json(
            value, lambda parsed: self._validator.is_valid(composed(parsed))
        )


def _explanation(error: "ValidationError", field: str | None) -> str:
    """Name the place in the output, the keyword that it fails, and how."""
    from jsonschema.exceptions import best_match

    error = best_match([error]) or error
    path = ".".join(map(str, [*filter(None, [field]), *error.absolute_path]))
    message, shown = error.message, repr(error.instance)
    if message.startswith(shown):
        message = quoted(error.instance) + message.removeprefix(shown)
    keyword = error.validator or "false"
    return f"{truncate(path) or 'the output'} fails `{keyword}`: {truncate(message)}"


def _dialect(schema: Any) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, default=Draft202012Validator)


def _normalizing(dialect: Any, steps: tuple[Step, ...]) -> Any:
    """Return the dialect with `enum` and `const` accepting a text that normalises to a choice."""
    from jsonschema.validators import extend

    def check(keyword: str, validator: Any, wanted: Any, value: Any, schema: Any) -> Any:
        choices = wanted if keyword == "enum" else [wanted]
        texts = (normalize_text(one, steps) for one in choices if isinstance(one, str))
        if isinstance(value, str) and normalize_text(value, steps) in texts:
            return ()
        return dialect.VALIDATORS[keyword](validator, wanted, value, schema)

    keywords = dialect.VALIDATORS.keys() & {"enum", "const"}
    checks = {keyword: partial(check, keyword) for keyword in keywords}
    return extend(dialect, checks)  # type: ignore[no-untyped-call]


def _resource(contents: Any, schema: Any) -> Any:
    from referencing.jsonschema import DRAFT202012, specification_with

    return specification_with(schema.get("$schema", ""), DRAFT202012).create_resource(contents)


def _resolver(schema: Any) -> Any:
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    return REGISTRY.resolver_with_root(_resource(schema, schema))


def _subschemas(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a schema and all its subschemas. Raises Unresolvable for a `$ref` with no target."""
    pending: list[Subschema] = [(schema, _resolver(schema))]
    seen: set[int] = set()
    while pending:
        part, resolver = pending.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        resource = _resource(part, schema)
        pending += ((one.contents, resolver.in_subresource(one)) for one in resource.subresources())
        if isinstance(reference := part.get("$dynamicRef"), str):
            resolver.lookup(reference)
        if isinstance(reference := part.get("$ref"), str):
            target = resolver.lookup(reference)
            if reference.startswith("#") and id(target.contents) not in seen:
                # `check_schema` skips what lies under keys that the draft does not know.
                if not reference.startswith(("#/$defs/", "#/definitions/")):
                    _dialect(schema).check_schema(target.contents)
                pending.append((target.contents, target.resolver))


def _normalize(part: dict[str, Any]) -> None:
    """Put the texts that are compared with an output in NFC, and apply OpenAPI's `nullable`."""
    for key in part.keys() & {"const", "enum", "required", "dependentRequired"}:
        part[key] = composed(part[key])
    for key in part.keys() & {"properties", "patternProperties", "dependentSchemas"}:
        part[key] = {composed_pattern(name): inner for name, inner in part[key].items()}
    if "pattern" in part:
        part["pattern"] = composed_pattern(part["pattern"])
    if part.get("nullable") is True and isinstance(part.get("type"), str):
        part["type"] = [part["type"], "null"]


def _with_applicators(parts: list[Subschema]) -> list[Subschema]:
    """Return the subschemas, and those that they apply to the same value, as through `allOf`."""
    found: dict[int, Subschema] = {}
    pending = list(parts)
    while pending:
        part, resolver = pending.pop()
        if not isinstance(part, dict) or id(part) in found:
            continue
        if "$id" in part:
            resolver = resolver.in_subresource(_resource(part, part))
        found[id(part)] = part, resolver
        inner = [one for key in ("allOf", "anyOf", "oneOf") for one in part.get(key, ())]
        pending += ((one, resolver) for one in (*inner, part.get("then"), part.get("else")))
        if "$ref" in part:
            target = resolver.lookup(part["$ref"])
            pending.append((target.contents, target.resolver))
    return list(found.values())


class _Location:
    """The subschemas that apply to one location in the output."""

    def __init__(self, parts: list[Subschema], name: str) -> None:
        self._parts, self._name = _with_applicators(parts), name
        keys = {key for part, _ in self._parts for key in part}
        types = {TYPE_OF_KEYWORD[key] for key in keys & TYPE_OF_KEYWORD.keys()}
        if any(part.get("format") in json_schema_formats.CHECKED for part, _ in self._parts):
            types.add("a text")
        self._only_checks = types if keys.isdisjoint(("type", "enum", "const")) else set()

    @cached_property
    def _properties(self) -> dict[str, "_Location"]:
        found: dict[str, list[Subschema]] = {}
        for part, resolver in self._parts:
            for key, inner in part.get("properties", {}).items():
                found.setdefault(key, []).append((inner, resolver))
        return {key: _Location(parts, f"the output's {key!r}") for key, parts in found.items()}

    @cached_property
    def _items(self) -> "_Location":
        parts = [
            (p.get("items"), resolver) for p, resolver in self._parts if "prefixItems" not in p
        ]
        return _Location(parts, f"an item of {self._name}")

    def require_checked(self, value: Any) -> None:
        """Raise UnjudgedError if no keyword checks a value of this type.

        Any text passes `required` or `maximum`, which is no evidence that the output is valid.
        """
        if self._only_checks:
            found = _TYPE_NAMES.get(type(value)) or jsontext.dumps(value)
            if found not in self._only_checks:
                reason = "output_is_text" if isinstance(value, str) else "output_type_unchecked"
                wanted = " or ".join(sorted(self._only_checks))
                message = f"{self._name} is {found}, and the schema checks only {wanted}"
                if holds_json(value, lambda _: True):
                    message += "; `parse: json` reads the JSON in a text"
                raise UnjudgedError(reason, message)
        if isinstance(value, dict):
            for key, location in self._properties.items():
                # Null is the usual way to leave a field empty.
                if value.get(key) is not None:
                    location.require_checked(value[key])
        elif isinstance(value, list) and self._parts:
            for item in value:
                self._items.require_checked(item)
