"""Checks the rows against the metadata slices, and against the rules that are scoped on them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from oloproof_gatekeeper.policy import ComparisonRule, Rule
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.config.policy import PolicyDraft
from oloproof_runner.config.slices import row_slices, split_row_scope
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.egress import Egress
from oloproof_runner.errors import Detail, Problem

MAX_ITEMS = 100
_MAX_REMEMBERED, _MAX_LISTED, _MAX_QUOTED = 1_000, 5, 60
_SEPARATORS = re.compile(r"""[,;|\[\]"']""")
_SYNONYMS = {"true": {"yes", "y", "1", "x"}, "false": {"no", "n", "0"}}
_CSV_LIST = "In CSV, a list takes numbered columns: {0}.0, {0}.1."


@dataclass
class _RuledScope:
    """A rule on a metadata slice, and what the rows so far hold for it."""

    index: int
    rule: Rule
    declaration: str
    value: str
    has_case: bool = False
    other_values: dict[str, None] = field(default_factory=dict)
    near_miss: Problem | None = None


class ScopeChecks:
    def __init__(self, draft: ConfigDraft, policy: PolicyDraft, dataset_name: str) -> None:
        self._document, self.file = policy.document, dataset_name
        self._declared = list(row_slices(draft.slices))
        self._ruled = [
            _RuledScope(index, rule, *parts)
            for index, rule in enumerate(policy.rules)
            if rule and (parts := split_row_scope(rule.scope, self._declared))
        ]
        self._slices = row_slices([*self._declared, *(one.declaration for one in self._ruled)])
        self._keys: set[str] = set()

    def check(self, line: int | None, scenario: Scenario, problems: list[Problem]) -> None:
        if self._ruled and len(self._keys) < _MAX_REMEMBERED:
            self._keys.update(f"metadata.{key}"[:_MAX_QUOTED] for key in scenario.metadata)
        for declaration, found in self._slices.items():
            values = found.names(scenario)
            if len(values) > MAX_ITEMS and declaration in self._declared:
                message = f"case {scenario.id!r} has more than {MAX_ITEMS} items, each a slice"
                advice = "Slice by a key that holds a few labels."
                problems.append(Problem(message, self.file, line, declaration, advice))
            for ruled in self._ruled:
                if ruled.declaration == declaration:
                    self._observe(ruled, line, values)

    def _observe(self, ruled: _RuledScope, line: int | None, values: list[str]) -> None:
        if ruled.value in values:
            ruled.has_case = True
            return
        if not ruled.has_case and len(ruled.other_values) < _MAX_REMEMBERED:
            ruled.other_values.update(dict.fromkeys(value[:_MAX_QUOTED] for value in values))
        if not ruled.near_miss and any(_resembles(value, ruled.value) for value in values):
            message = f"this case is not in the scope of {ruled.rule.id}, though its value is close"
            advice = f"If it belongs there, write {ruled.value!r}. "
            advice += _CSV_LIST.format(ruled.declaration)
            ruled.near_miss = Problem(message, self.file, line, ruled.declaration, advice)

    def problems(self) -> Iterator[Problem]:
        """Yield a problem for each rule that could never pass, since no row is in its scope."""
        for ruled in self._ruled:
            has_key = ruled.other_values or ruled.declaration in self._declared
            if not (ruled.has_case or (has_key and isinstance(ruled.rule, ComparisonRule))):
                yield self._empty_scope(ruled)

    def warnings(self) -> Iterator[Problem]:
        for ruled in self._ruled:
            # A comparison also counts the cases that the baseline has in the slice.
            if not ruled.has_case:
                yield self._empty_scope(ruled)
            elif ruled.near_miss:
                yield ruled.near_miss

    def _empty_scope(self, ruled: _RuledScope) -> Problem:
        message = f"no case is in {ruled.rule.scope}"
        advice = f"Correct the value, or give some cases that {ruled.declaration}."
        if ruled.value.startswith("["):
            advice = "A list puts a case in a slice for each item. Name one item."
        elif ruled.value not in _SYNONYMS and (word := get_close_matches(ruled.value, _SYNONYMS)):
            advice = f"Did you mean {word[0]!r}?"
        elif ruled.near_miss:
            advice += f" {_CSV_LIST.format(ruled.declaration)}"
        problem = self._document.problem(("rules", ruled.index, "scope"), message, advice)
        others = list(ruled.other_values)
        if others:
            close = get_close_matches(ruled.value, others, n=1)
        else:
            close = get_close_matches(ruled.declaration, self._keys - {ruled.declaration}, 1, 0.85)
        if not (close or others):
            return problem
        if close:
            quoted = f"{message}; did you mean {close[0]!r}?"
        else:
            quoted = f"{message}; the rows have {', '.join(map(repr, others[:_MAX_LISTED]))}"
            quoted += " and more" * (len(others) > _MAX_LISTED)
        return replace(problem, detail=Detail(Egress.RAW_INPUTS, quoted))


def _resembles(value: str, wanted: str) -> bool:
    """Whether a value is another spelling of the wanted one, or a list in one text that has it."""
    parts = {part.strip() for part in _SEPARATORS.split(value.casefold())}
    return not parts.isdisjoint({wanted.casefold(), *_SYNONYMS.get(wanted, ())})
