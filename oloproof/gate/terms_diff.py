"""Lists the ways in which a project's cases, evaluators and validations differ from its base's."""

from collections import Counter
from collections.abc import Iterator, Sequence

from oloproof.decisions.base_terms import CaseIds, TermChanges
from oloproof.labels.records import ValidationEvidence
from oloproof_gatekeeper.text import plural
from oloproof_runner.config.project import Project
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.suite import Scenario, Suite, pair_key
from oloproof_runner.runtime.pricing import Prices
from oloproof_runner.values import jsontext

_MAX_IDS = 5
_MAX_ID_LENGTH = 80
# Adding to one of these lists changes nothing that the base's rules read.
_LISTS = ("metrics", "slices")
_VALUES = ("replicates", "min_slice_support", "predictive")
_CASES = ("dataset", "columns", "sheet")
TERM_KEYS = (*_CASES, "evaluators", "validations", "pricing", *_LISTS, *_VALUES)
"""The keys of the config that are terms. The others say what is tested, and how it is run."""


def project_changes(project: Project, base: Project) -> TermChanges:
    ours, theirs = project.config, base.config
    changes = _case_changes(project.suite, base.suite)
    evaluators = [one.criterion for one in theirs.evaluators if not _has(ours.evaluators, one)]
    relaxed = [*_first_call_changes(ours, theirs), *_scope_changes(project, base)]
    settings = _changed_settings(ours, theirs)
    return changes.model_copy(
        update={"evaluators": evaluators, "settings": settings, "relaxations": relaxed}
    )


def validation_changes(
    ours: Sequence[ValidationEvidence], theirs: Sequence[ValidationEvidence]
) -> list[str]:
    differing = (one for one in (*theirs, *ours) if (one in ours) != (one in theirs))
    return list(dict.fromkeys(one.criterion for one in differing))


def _has(items: Sequence[object], item: object) -> bool:
    # Python takes `true` for `1`, and an evaluator does not.
    return repr(item) in map(repr, items)


def _changed_settings(ours: SuiteConfig, theirs: SuiteConfig) -> list[str]:
    is_repriced = theirs.reads_cost and Prices(ours.pricing).rates != Prices(theirs.pricing).rates
    is_renamed = ours.system.priced_as != theirs.system.priced_as
    return [
        *(("pricing",) if is_repriced else ()),
        *(("system.priced_as",) if is_renamed else ()),
        *(k for k in _LISTS if not all(_has(getattr(ours, k), one) for one in getattr(theirs, k))),
        *(k for k in _VALUES if not _has([getattr(ours, k)], getattr(theirs, k))),
    ]


def _first_call_changes(ours: SuiteConfig, theirs: SuiteConfig) -> Iterator[str]:
    of_every_call = {one.id for one in theirs.metrics if not one.spec().first_call_only}
    for metric in ours.metrics:
        if metric.spec().first_call_only and metric.id in of_every_call:
            yield f"metric {metric.id}: replicates went from unset to first"


def _scope_changes(project: Project, base: Project) -> Iterator[str]:
    """Yield each rule of the base that lost cases. Which cases they are is content."""
    ruled = RowScopes.of(base.policy, base.config.slices)
    if not (ruled and base.policy) or project.suite.digest == base.suite.digest:
        return
    ours, theirs = (
        Counter((scope, _name(case)) for case in suite for scope in ruled.holding(case))
        for suite in (project.suite, base.suite)
    )
    lost = Counter(scope for scope, _ in (theirs - ours).elements())
    for rule in base.policy.rules:
        if n_cases := lost[rule.scope]:
            yield f"rule {rule.id}: {plural(n_cases, 'case')} left {rule.scope}"


def _case_changes(ours: Suite, theirs: Suite) -> TermChanges:
    if ours.digest == theirs.digest:
        return TermChanges()
    new = Counter(map(_name, _lacking(ours, theirs)))
    removed: list[str] = []
    edited: list[str] = []
    for case in _lacking(theirs, ours):
        (edited if new[_name(case)] > 0 else removed).append(case.id)
        new[_name(case)] -= 1
    return TermChanges(
        removed_cases=first_ids(removed),
        edited_cases=first_ids(edited),
        n_added_cases=len(ours) - len(theirs) + len(removed),
    )


def _lacking(suite: Suite, other: Suite) -> Iterator[Scenario]:
    rows = set(map(_row, other))
    return (case for case in suite if _row(case) not in rows)


def _row(case: Scenario) -> str:
    # `key` ignores the order of an input's keys, which can change a prompt.
    return jsontext.short_key(case.key + jsontext.dumps(case.input))


def _name(case: Scenario) -> str:
    """Return what an edit keeps: the case's id, or its input if the id is a digest of the row."""
    is_generated = pair_key(case.id, None, None) == pair_key("0" * 16, None, None)
    return pair_key(case.id, case.input if is_generated else None, None)


def first_ids(ids: list[str]) -> CaseIds:
    return CaseIds(count=len(ids), first_ids=[one[:_MAX_ID_LENGTH] for one in ids[:_MAX_IDS]])
