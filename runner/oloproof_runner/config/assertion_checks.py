"""Checks each row's `assert` before any call. Only a problem's detail quotes what the row says."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from oloproof_runner.config.document import ConfigDocument
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.config.validation import Validator
from oloproof_runner.dataset.keys import closest_row_key
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.egress import Egress
from oloproof_runner.errors import Detail, OptionError, Problem, did_you_mean, misspelled
from oloproof_runner.evaluators.assertions import AssertionJudge, Assertions
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.evaluators.row_options import (
    ROW_OPTIONS,
    Item,
    keys_of,
    may_read_artifacts,
    model_key,
    row_types,
)
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT
from oloproof_runner.values.placeholders import find
from oloproof_runner.values.templates import JUDGE_FIELD, Template, lookup, named_texts

_OWN_CODE = "A dataset cannot name code. Make it an evaluator of `type: python` in the config."
_ABSENT = '{"type": "regex", "pattern": "%s", "pass_if": "no_match"}'
# What to write for promptfoo's types, and for guesses at ours.
_OTHER_TYPES = {
    "equals": '{"type": "exact_match", "value": "..."}',
    "not-equals": _ABSENT % "^...$",
    "icontains": '{"type": "contains", "value": "...", "normalize": ["case"]}',
    "not-contains": _ABSENT % "...",
    "not-icontains": _ABSENT % "(?i)...",
    "not-regex": _ABSENT % "...",
    "contains-any": '{"type": "regex", "pattern": "this|that"}',
    "icontains-any": '{"type": "regex", "pattern": "(?i)this|that"}',
    "contains-all": '{"type": "contains", "value": "..."} for each text',
    "icontains-all": '{"type": "regex", "pattern": "(?i)..."} for each text',
    "starts-with": '{"type": "regex", "pattern": "^..."}',
    **dict.fromkeys(
        ("is-json", "contains-json"),
        '{"type": "json_schema", "parse": "json", "schema": {"type": "object"}}',
    ),
    **dict.fromkeys(
        ("llm-rubric", "model-graded-closedqa", "g-eval", "factuality", "answer-relevance"),
        '{"type": "rubric_judge", "rubric_text": "..."}',
    ),
    "similar": '{"type": "similarity", "value": "...", "threshold": 0.8}',
    "rouge-n": '{"type": "rouge", "value": "...", "threshold": 0.5}',
    "context-faithfulness": '{"type": "groundedness_judge"}',
    "assert-set": "its assertions in the row's own list",
    "latency": "a metric on latency_ms in the config, and a rule on it",
    "cost": "a metric on cost_usd in the config, and a rule on it",
}
# What to do with promptfoo's keys.
_OTHER_KEYS = {
    "metric": "Remove it. The evaluator's `criterion` names the metric.",
    "weight": "Remove it. A case passes only if all its assertions pass.",
    "transform": "Use `field`, `parse`, `extract` or `normalize`.",
}
_PROMPT_KEYS = ("rubric_text", "question", "options", "levels")
_MAX_REFUSED_ROWS = 20
# The openings of validators' messages that come before any value of the row.
_WITHOUT_CONTENT = re.compile(
    r"must be (?:a (?:string|list|map|(?:whole )?number)|one string|true or false"
    r"|(?:at least|at most|above|below) [\d.]+)|(?:value )?is empty|has no (?:value|rubric)"
    r"|not a (?:regular expression|valid JSON Schema)|a row cannot name a file"
)


class _InvalidError(Exception):
    """An item is invalid. `key` is the option at fault, and only `quoted` holds content."""

    def __init__(self, key: str | None, message: str, advice: str, quoted: str = "") -> None:
        self.key, self.message, self.advice, self.quoted = key, message, advice, quoted


class AssertionChecks:
    def __init__(self, draft: ConfigDraft, dataset_name: str, *, imported: bool = False) -> None:
        self._draft, self._dataset_name, self.file = draft, dataset_name, dataset_name
        self._owners = {n: e for n, e in enumerate(draft.evaluators) if isinstance(e, Assertions)}
        self._has_assertions = False
        self._used_models: set[str | None] = set()
        self._n_refused = 0
        kind = draft.system.kind if draft.system else None
        # A function's decorator may declare more artifacts, which are known once it is imported.
        self._system = (
            kind if kind and (imported or not kind.decorator_declares_artifacts) else None
        )

    @property
    def can_refuse(self) -> bool:
        return bool(self._owners)

    def check(
        self, line: int | None, scenario: Scenario, ignored_keys: Iterable[str] = ()
    ) -> list[Problem]:
        if self._n_refused >= _MAX_REFUSED_ROWS:
            return []
        if not scenario.assertions:
            return self._misnamed(line, ignored_keys) if self._owners else []
        is_first, self._has_assertions = not self._has_assertions, True
        if not self._owners:
            # An evaluator that could not be read may be the one.
            if not is_first or None in self._draft.evaluators:
                return []
            advice = "Add `{type: assertions, criterion: ok}` to the config's evaluators."
            return [Problem("no evaluator applies these checks", self.file, line, "assert", advice)]
        self._used_models.update(map(model_key, scenario.assertions))
        problems = list(self._row_problems(line, scenario, lambda _: True))
        self._n_refused += bool(problems)
        return problems

    def recheck(self, scenario: Scenario) -> Iterator[Problem]:
        """Check a valid row again under another system, which matters only for artifacts."""
        return self._row_problems(None, scenario, may_read_artifacts)

    def _misnamed(self, line: int | None, ignored_keys: Iterable[str]) -> list[Problem]:
        """Refuse a misspelt `assert`, which would leave the case out of the metric."""
        keys = [key for key in ignored_keys if closest_row_key(key, 0.8) == "assert"]
        self._n_refused += bool(keys)
        message = "this key is ignored, and the row has no assert"
        advice = "Rename it to assert, or move it under metadata."
        return [Problem(message, self.file, line, key, advice) for key in keys]

    def _row_problems(
        self, line: int | None, scenario: Scenario, is_checked: Callable[[Item], bool]
    ) -> Iterator[Problem]:
        case = "" if line else f"case {scenario.id!r}: "
        for index, item in enumerate(scenario.assertions):
            try:
                for owner in self._owners.values() if is_checked(item) else ():
                    self._check_item(owner, item, scenario)
            except _InvalidError as error:
                key = ".".join(filter(None, (f"assert[{index}]", error.key)))
                problem = Problem(case + error.message, self.file, line, key, error.advice)
                detail = Detail(Egress.RAW_INPUTS, case + error.quoted) if error.quoted else None
                yield replace(problem, detail=detail)

    def _check_item(self, owner: Assertions, item: Item, scenario: Scenario) -> None:
        cls = _class_of(item)
        _require_row_options(cls, item)
        if (key := model_key(item)) and key not in owner.models:
            message = f"calls a model, and the evaluator {owner.criterion!r} names none"
            advice = f"Add `{key}: {{provider: ..., model: ...}}` to it in the config."
            raise _InvalidError("type", message, advice)
        evaluator = _evaluator_of(owner, cls, item)
        _require_filled_placeholders(evaluator, item, scenario)
        _require_verdict(evaluator, scenario)
        if system := self._system:
            declared = set(map(artifact_kind, system.artifact_kinds))
            for kind in sorted(set(evaluator.needs_artifacts) - declared):
                message = f"reads the artifact {kind}, which the system does not declare"
                raise _InvalidError(None, message, f"Add it to {system.artifacts_key}.")

    def unused_evaluators(self) -> Iterator[Problem]:
        for index in () if self._has_assertions else self._owners:
            message = f"no row of {self._dataset_name} has an `assert`"
            advice = "Add checks to the rows, or remove this evaluator."
            yield self._draft.document.problem(("evaluators", index), message, advice)

    def warnings(self) -> Iterator[Problem]:
        for index, owner in self._owners.items():
            for key in sorted(owner.models.keys() - self._used_models):
                where = "evaluators", index, key
                yield self._draft.document.problem(where, "no row calls this model", "Remove it.")


def _class_of(item: Item) -> type[Evaluator]:
    types, name = row_types(), item.get("type")
    choices = f"Choose from: {', '.join(types)}."
    if not isinstance(name, str):
        raise _InvalidError("type", "is required", choices)
    if name in types:
        return types[name]
    if name in ("python", "javascript"):
        raise _InvalidError("type", "is not allowed in a row", _OWN_CODE)
    if name in EVALUATOR_TYPES:
        raise _InvalidError(
            "type", "is not allowed in a row", "Make it an evaluator in the config."
        )
    if ours := _OTHER_TYPES.get(name.lower().replace("_", "-")):
        advice = f"Write {ours}."
    else:
        meant = misspelled(name, types)
        advice = f"Did you mean {meant!r}?" if meant else choices
    raise _InvalidError("type", "unknown type", advice, f"unknown type {name[:80]!r}")


def _require_row_options(cls: type[Evaluator], item: Item) -> None:
    own = keys_of(cls)
    allowed = [key for key in own if key in ROW_OPTIONS]
    for key in item:
        if key in allowed:
            continue
        if key in own:
            advice = f"Remove it. A row may set: {', '.join(allowed[1:])}."
            if (model := model_key(item)) and key in AssertionJudge.model_fields:
                advice = f"Put it under the evaluator's `{model}:` in the config."
            raise _InvalidError(key, "is not allowed in a row", advice)
        # promptfoo gives every type its argument as `value`.
        meant = [
            one for one in ("pattern", "rubric_text", "schema") if one in own and key == "value"
        ]
        advice = f"Did you mean {meant[0]!r}?" if meant else did_you_mean(key, allowed)
        advice = _OTHER_KEYS.get(key, advice)
        if jsontext.is_field_name(key):
            raise _InvalidError(key, "unknown key", advice)
        raise _InvalidError(None, "has an unknown key", advice, f"has the unknown key {key[:80]!r}")


def _evaluator_of(owner: Assertions, cls: type[Evaluator], item: Item) -> Evaluator:
    try:
        return owner.evaluator_of(item)
    except OptionError as error:
        found = [ConfigDocument().problem_from_text((error.key,), str(error))]
    except ValueError:
        # The config's own validator has the better words, and is too slow for every row.
        found, own = [], keys_of(cls)
        given = {key: one for key, one in owner.given_options(item).items() if key in own}
        Validator(ConfigDocument(), found).build(cls, {**item, **given})
    first = found[0] if found else Problem("is not valid")
    key = next((one for one in keys_of(cls) if (first.key or "").startswith(one)), None)
    if first.message == "is required":
        raise _InvalidError(key, first.message, "Add it to the assertion.")
    quoted = ". ".join(filter(None, (first.message, first.suggestion))).removesuffix(".")
    plain = _WITHOUT_CONTENT.match(first.message)
    message = plain[0] if plain else f"is not valid for {item['type']}"
    advice = "Correct the row. In a terminal, `oloproof check` gives the details."
    raise _InvalidError(key, message, advice, quoted)


def _require_verdict(evaluator: Evaluator, scenario: Scenario) -> None:
    if evaluator.gives_scores:
        advice = "Make it an evaluator in the config, with a rule on its mean."
        if "threshold" in keys_of(type(evaluator)):
            advice = "Add a threshold, the lowest score that passes."
        raise _InvalidError(None, "gives a score, and an assertion must pass or fail", advice)
    if text := evaluator.row_problem(scenario):
        raise _InvalidError(None, "cannot read this row's `expected`", "Correct the row.", text)
    if reason := evaluator.row_exclusion(scenario):
        has_value = "value" in keys_of(type(evaluator))
        advice = (
            f"Give {'it a `value`, or ' if has_value else ''}the row what it reads in `expected`."
        )
        raise _InvalidError(None, f"has nothing to check in this row ({reason})", advice)


def _require_filled_placeholders(evaluator: Evaluator, item: Item, scenario: Scenario) -> None:
    """Refuse a placeholder that would stay text, so that no check looks for the wrong thing."""
    templates = getattr(evaluator, "case_templates", ())
    for key in item.keys() - {"schema"}:
        for _, text in named_texts(item[key]):
            # promptfoo reads the file in its place.
            if text.startswith("file://") and key != "pattern":
                advice = "Write the file's text in the row. To find this text, use a regex."
                raise _InvalidError(key, "a row cannot name a file", advice)
            for found in find(text):
                if key in templates and JUDGE_FIELD.fullmatch(found.text):
                    continue
                is_field = isinstance(scenario.input, dict) and found.name in scenario.input
                is_escaped = text.endswith("\\", 0, found.start)
                if (found.is_certain or is_field) and not is_escaped:
                    quoted = f"{found.text[:60]} is not filled"
                    message = "has a placeholder that is not filled"
                    raise _InvalidError(key, message, _placeholder_advice(key), quoted)
            for path in Template.parse(text, field=JUDGE_FIELD).fields if key in templates else ():
                if lookup(path, scenario) is ABSENT:
                    message, advice = "reads a field that the row lacks", "Add it to the row."
                    raise _InvalidError(key, message, advice, f"the row has no {path}")


def _placeholder_advice(key: str) -> str:
    if key in _PROMPT_KEYS:
        return (
            "A rubric may read its row, as in {{input.field}}, but no variable and no file. "
            "To keep it as text, put it between {% raw %} and {% endraw %}."
        )
    return "Write the value itself. To find this text, use a regex with a backslash before { and $."
