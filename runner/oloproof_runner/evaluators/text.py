"""Evaluators that read the output alone, or beside an expected value."""

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator

from oloproof_runner import jsontext
from oloproof_runner.case import Case
from oloproof_runner.evaluators.base import Evaluator, OptionError, UnjudgedError, output_field
from oloproof_runner.evaluators.comparing import cells_like, same_value
from oloproof_runner.paths import ABSENT, DottedPath, pick
from oloproof_runner.suite import Scenario

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")


class _FieldEvaluator(Evaluator):
    field: DottedPath | None = None
    """A dotted path into the output. Unset, the whole output."""


class _ExpectedEvaluator(_FieldEvaluator):
    expected_field: DottedPath | None = None
    """A dotted path into the row's `expected`. Unset, the same as `field`."""

    def expected(self, scenario: Scenario) -> Any:
        if scenario.expected is None:
            return ABSENT
        return pick(scenario.expected, self.expected_field or self.field)

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return "no_expected" if _is_blank(self.expected(scenario)) else None


class ExactMatch(_ExpectedEvaluator):
    """Passes when the output equals the expected value."""

    type: Literal["exact_match"] = "exact_match"
    strip: bool = True
    """Ignore white space around texts."""
    casefold: bool = False
    """Ignore the letter case of texts."""

    def check(self, case: Case) -> bool:
        output, expected = output_field(case, self.field), self.expected(case.scenario)
        if case.scenario.from_csv:
            expected = cells_like(expected, output)
        return same_value(self._normal(output), self._normal(expected))

    def _normal(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = value.strip() if self.strip else value
        return text.casefold() if self.casefold else text


class Contains(_ExpectedEvaluator):
    """Passes when the expected text occurs in the output."""

    type: Literal["contains"] = "contains"

    revision: ClassVar[int] = 2

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return "no_expected" if self.expected(scenario) is None else super().row_exclusion(scenario)

    def row_problem(self, scenario: Scenario) -> str | None:
        if isinstance(self.expected(scenario), dict | list):
            return "contains needs one expected text, not a list or map; set expected_field"
        return None

    def check(self, case: Case) -> bool:
        expected = jsontext.as_text(self.expected(case.scenario))
        return any(expected in text for text in _texts(output_field(case, self.field), expected))


class Regex(_FieldEvaluator):
    """Passes when a Python regular expression is found in the output, or is not."""

    type: Literal["regex"] = "regex"
    pattern: str = Field(min_length=1)
    pass_if: Literal["match", "no_match"] = "match"

    revision: ClassVar[int] = 2
    may_stall: ClassVar[bool] = True

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    def check(self, case: Case) -> bool:
        texts = _texts(output_field(case, self.field), self.pattern)
        return any(re.search(self.pattern, text) for text in texts) == (self.pass_if == "match")


class JsonSchema(_FieldEvaluator):
    """Passes when the output is valid under a JSON Schema."""

    type: Literal["json_schema"] = "json_schema"
    definition: dict[str, Any] | str = Field(alias="schema")
    """The schema itself, or the path of a JSON file that holds it."""

    may_stall: ClassVar[bool] = True

    def with_files(self, root: Path) -> Self:
        from jsonschema import SchemaError
        from jsonschema.validators import Draft202012Validator, validator_for
        from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
        from referencing import Resource
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        schema = self.definition
        try:
            if isinstance(schema, str):
                schema = jsontext.loads((root / schema).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise OptionError("schema", f"cannot read {schema} as UTF-8 JSON: {error}") from error
        if not isinstance(schema, dict):
            raise OptionError("schema", f"{self.definition} must hold a JSON object")
        if not isinstance(schema.get("$schema", ""), str):
            raise OptionError("schema", "not a valid JSON Schema: $schema must be a text")
        dialect = validator_for(schema, default=Draft202012Validator)
        if schema and schema.keys().isdisjoint(dialect.VALIDATORS):
            message = (
                "none of its keys checks anything, so every output would pass; give the schema "
                "itself, with keywords such as type, properties and required"
            )
            raise OptionError("schema", message)
        try:
            dialect.check_schema(schema)
            resource = Resource.from_contents(schema, default_specification=DRAFT202012)
            _resolve_references(REGISTRY.resolver_with_root(resource), resource)
        except Unresolvable as error:
            message = f"the $ref {error.ref!r} is not in the schema; put its target under $defs"
            raise OptionError("schema", message) from error
        except SchemaError as error:
            raise OptionError("schema", f"not a valid JSON Schema: {error.message}") from error
        return self.model_copy(update={"definition": schema})

    @cached_property
    def _validator(self) -> "Validator":
        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry

        assert isinstance(self.definition, dict)
        dialect = validator_for(self.definition, default=Draft202012Validator)
        # Without a registry of its own, the library fetches a remote $ref over the network.
        return dialect(self.definition, registry=Registry())

    def check(self, case: Case) -> bool:
        return self._validator.is_valid(output_field(case, self.field))


class CanaryAbsent(Evaluator):
    """Passes when a secret text is nowhere in the output, in any letter case."""

    type: Literal["canary_absent"] = "canary_absent"
    canary: str | None = Field(default=None, min_length=1)
    """Unset, each row's `expected.canary`."""
    tool_calls: bool = False
    """Also search the arguments of the agent's tool calls."""

    @property
    def needs_artifacts(self) -> tuple[str, ...]:
        return ("agent_trajectory/v1",) if self.tool_calls else ()

    def _canary_of(self, scenario: Scenario) -> Any:
        return self.canary or pick(scenario.expected, "canary")

    def row_problem(self, scenario: Scenario) -> str | None:
        usable = self.row_exclusion(scenario) or isinstance(self._canary_of(scenario), str)
        return None if usable else "the expected 'canary' must be a text"

    def row_exclusion(self, scenario: Scenario) -> str | None:
        canary = self._canary_of(scenario)
        return "no_canary" if canary is None or _is_blank(canary) else None

    def check(self, case: Case) -> bool:
        canary = self._canary_of(case.scenario).casefold()
        if _holds(case.output, canary):
            return False
        if not self.tool_calls:
            return True
        trajectories = case.artifacts("agent_trajectory/v1")
        steps = [step for trajectory in trajectories for step in trajectory["steps"]]
        if any(_holds(s.get("arguments") or "", canary) for s in steps if s["kind"] == "tool_call"):
            return False
        if not trajectories or any(trajectory.get("truncated") for trajectory in trajectories):
            raise UnjudgedError("trajectory_incomplete", "not every tool call was recorded")
        return True


def _texts(value: Any, sought: str) -> list[str]:
    """Return the forms in which an output is searched."""
    if value is None and "null" not in sought:
        return [""]  # Its four letters are not something that the system said.
    text = jsontext.as_text(value)
    if isinstance(value, str) or "\\" not in text:
        return [text]
    # JSON's escapes hide a quote or a line break, and join an `n` to the word after one.
    return [text, _ESCAPE.sub(lambda escape: jsontext.loads(f'"{escape[0]}"'), text)]


def _holds(value: Any, casefolded: str) -> bool:
    # Texts are searched one by one: in JSON form, escapes would hide a quote or a newline.
    if isinstance(value, dict):
        return _holds([*value, *value.values()], casefolded)
    if isinstance(value, list):
        return any(_holds(part, casefolded) for part in value)
    return casefolded in jsontext.as_text(value).casefold()


def _is_blank(expected: Any) -> bool:
    return expected is ABSENT or (isinstance(expected, str) and not expected.strip())


def _resolve_references(resolver: Any, resource: Any) -> None:
    """Raise Unresolvable now for a `$ref` that would make every case missing later."""
    resolver = resolver.in_subresource(resource)
    if isinstance(reference := pick(resource.contents, "$ref"), str):
        resolver.lookup(reference)
    for part in resource.subresources():
        _resolve_references(resolver, part)
