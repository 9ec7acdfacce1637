"""Checks each scenario against the config and the policy while the dataset is read."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from oloproof_runner.config.cost_checks import why_cost_is_unknown
from oloproof_runner.config.document import ConfigDocument
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.config.misnamed_keys import MisnamedExpected
from oloproof_runner.config.policy import PolicyDraft
from oloproof_runner.config.slices import RowSlice, row_slices
from oloproof_runner.config.spellings import SpellingCheck
from oloproof_runner.config.template_keys import judge_templates
from oloproof_runner.config.unfilled_placeholders import possible_fields
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.egress import Egress
from oloproof_runner.errors import Detail, Problem
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.values.dotted_paths import ABSENT
from oloproof_runner.values.templates import JUDGE_FIELD, FieldError, Template, lookup


class ScenarioChecks:
    def __init__(self, draft: ConfigDraft, dataset_name: str) -> None:
        self._draft, self.file = draft, dataset_name
        self._row_checkers = [
            evaluator
            for evaluator in draft.evaluators
            if evaluator and type(evaluator).row_problem is not Evaluator.row_problem
        ]
        kind = draft.system.kind if draft.system else None
        self._fields = list(_fields(draft))
        self._field_checks = (
            [(f"system.{kind.key}.{option}", check) for option, check in kind.field_checks()]
            if kind
            else []
        )
        self._possible_fields = possible_fields(draft)
        self._misnamed = MisnamedExpected([one for one in draft.evaluators if one])
        self._group_sizes: Counter[str] = Counter()
        # A warning is dropped as soon as one case passes its test, so later cases skip that test.
        self._unused_warnings = dict(_unused_warnings(draft))
        self._spellings = [
            SpellingCheck("group_id", "groups", lambda scenario: [scenario.group_id]),
            *(SpellingCheck(name, "slices", found.names) for _, name, found in _row_slices(draft)),
        ]

    @property
    def can_refuse(self) -> bool:
        return bool(self._row_checkers or self._fields)

    def check(
        self,
        line: int | None,
        scenario: Scenario,
        problems: list[Problem],
        ignored_keys: Collection[str] = (),
    ) -> None:
        # Once `columns` says where expected values are, no other column is taken for them.
        is_mapped = self._draft.columns and self._draft.columns.expected
        suspects = () if is_mapped else ignored_keys
        for key, message, advice in self._misnamed.find_in(scenario, suspects):
            problems.append(Problem(message, self.file, line, key, advice))
        for name in list(self._possible_fields):
            parts = scenario.input, scenario.expected, scenario.metadata
            if name in ignored_keys or any(isinstance(one, dict) and name in one for one in parts):
                problems.append(self._possible_fields.pop(name))
        for evaluator in self._row_checkers:
            if text := evaluator.row_problem(scenario):
                message, _, advice = text.partition("; ")
                advice = f"Correct the row, or {advice}." if advice else "Correct the row."
                message = f"case {scenario.id!r}, for {evaluator.criterion}: {message}"
                problems.append(Problem(message, self.file, line, "expected", advice))
        if self._fields:
            problems += self._field_problems(line, scenario)
        if scenario.group_id is not None:
            self._group_sizes[scenario.group_id] += 1
        for spellings in self._spellings:
            spellings.observe(self.file, line, scenario)
        if self._unused_warnings:
            self._unused_warnings = {
                w: is_used for w, is_used in self._unused_warnings.items() if not is_used(scenario)
            }

    def _field_problems(self, line: int | None, scenario: Scenario) -> Iterator[Problem]:
        for path, reader in self._fields:
            if lookup(path, scenario) is ABSENT:
                message = f"case {scenario.id!r} lacks this field, which {reader} reads"
                advice = "Add it to the row, or correct the placeholder."
                yield Problem(message, self.file, line, path, advice)
        for reader, check in self._field_checks:
            try:
                check(scenario)
            except FieldError as error:
                if error.found:
                    message = f"case {scenario.id!r} has {error.found} for {reader}"
                    advice = "Correct the row, or send the value in the body."
                    yield Problem(message, self.file, line, error.path, advice)
            except ValueError as error:
                problem = ConfigDocument().problem_from_text((), str(error))
                message = f"case {scenario.id!r}, for {reader}: {problem.message}"
                yield replace(problem, message=message, file=self.file, line=line)

    @property
    def warnings(self) -> list[Problem]:
        inconsistent = (one.warning for one in self._spellings if one.warning)
        return [*self._unused_warnings, *inconsistent, *_unreported_usage(self._draft)]

    def group_problems(self, policy: PolicyDraft) -> Iterator[Problem]:
        limit = policy.policy.max_cluster_size if policy.policy else None
        for group, size in self._group_sizes.most_common(1):
            if limit is not None and size > limit:
                message = f"is {limit}, but the largest group holds {size} cases"
                quoted = f"is {limit}, but the group {group!r} holds {size} cases"
                advice = "Raise it to the most that a cluster can ever hold."
                problem = policy.document.problem(("max_cluster_size",), message, advice)
                yield replace(problem, detail=Detail(Egress.RAW_INPUTS, quoted))


def _fields(draft: ConfigDraft) -> Iterator[tuple[str, str]]:
    """Yield each field that a template reads in a case, with the name of the template."""
    if draft.system:
        kind = draft.system.kind
        for path, option in kind.fields().items():
            yield path, f"system.{kind.key}.{option}"
    for judge in filter(None, draft.evaluators):
        for _, text in judge_templates(judge):
            for path in dict.fromkeys(Template.parse(text, field=JUDGE_FIELD).fields):
                yield path, f"the judge {judge.criterion!r}"


def _unused_warnings(draft: ConfigDraft) -> Iterator[tuple[Problem, Callable[[Scenario], bool]]]:
    """Yield a warning for each evaluator and slice, with the test that shows a case uses it."""
    for index, evaluator in enumerate(draft.evaluators):
        if evaluator:
            message = f"every case is excluded from {evaluator.criterion!r}"
            advice = "Check that the rows' `expected` has the field that it reads."
            yield (
                draft.document.problem(("evaluators", index), message, advice),
                _applies_to(evaluator),
            )
    for index, declaration, found in _row_slices(draft):
        message, advice = f"no case has {declaration}", "Check the key's spelling."
        yield draft.document.problem(("slices", index), message, advice), _has_slice_value(found)


def _row_slices(draft: ConfigDraft) -> Iterator[tuple[int, str, RowSlice]]:
    for declaration, found in row_slices(draft.slices).items():
        yield draft.slices.index(declaration), declaration, found


def _unreported_usage(draft: ConfigDraft) -> Iterator[Problem]:
    """Warn of a budget or a metric that reads what the system is not configured to report."""
    config = draft.config
    if config is None:
        return
    absent = config.system.kind.unreported_usage() - {"cost_usd"}
    no_cost = why_cost_is_unknown(config)
    advice = f"Give its path in the response under system.{config.system.kind.key}.usage."
    if config.budget and config.budget.tokens and {"input_tokens", "output_tokens"} <= absent:
        message = "the system's calls do not count towards this"
        yield draft.document.problem(("budget", "tokens"), message, advice)
    for index, metric in enumerate(config.metrics):
        if (source := metric.spec().source) in absent:
            message = f"the system reports no {source}, so every case will be missing"
            yield draft.document.problem(("metrics", index), message, advice)
        elif source == "cost_usd" and no_cost:
            message = f"the system reports no cost_usd, so every case will be missing: {no_cost}"
            hint = "Have it report dollars, or give its model a price under `pricing`."
            yield draft.document.problem(("metrics", index), message, hint)


def _applies_to(evaluator: Evaluator) -> Callable[[Scenario], bool]:
    return lambda scenario: evaluator.row_exclusion(scenario) is None


def _has_slice_value(found: RowSlice) -> Callable[[Scenario], bool]:
    return lambda scenario: bool(found.names(scenario))
